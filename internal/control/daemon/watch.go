package daemon

import (
	"os"
)

// settleTicks is how long changed files must stay as they are before they are read, so that a writer can finish.
const settleTicks = 3

// A watcher polls files by path. Unlike inotify, that follows renames, swapped links and folders, and network file systems.
type watcher struct {
	files   map[string]os.FileInfo // nil for one that is missing
	changed bool
	quiet   int
}

// add comes before the file is read, so that no change falls between the two.
func (w *watcher) add(path string) {
	if w.files == nil {
		w.files = map[string]os.FileInfo{}
	}
	w.files[path], _ = os.Stat(path)
}

// settled is called at each tick. It is true once after each burst of changes.
func (w *watcher) settled() bool {
	w.quiet++
	for path, was := range w.files {
		if w.add(path); !sameVersion(was, w.files[path]) {
			w.changed, w.quiet = true, 0
		}
	}
	if !w.changed || w.quiet < settleTicks {
		return false
	}
	w.changed = false
	return true
}

func sameVersion(a, b os.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && a.Mode() == b.Mode()
}
