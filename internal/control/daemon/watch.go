package daemon

import (
	"context"
	"maps"
	"os"
	"sync/atomic"
	"time"

	"github.com/baleen-xdp/baleen/internal/retry"
)

const (
	watchInterval = 200 * time.Millisecond
	// settlePolls is how long changed files must stay as they are before they are read, so that a writer can finish.
	settlePolls = 3
	// With thousands of files, it polls only their folders for idleFactor times as long as polling them all takes,
	// unless one changes, or it is time to see whether the files have settled.
	idleFactor, longestPause = 30, time.Second
)

// A watcher polls files by path. Unlike inotify, that follows renames, swapped links and folders, and network file systems.
type watcher struct {
	// fresh has the files of a reload that the polling has not taken over yet. A missing one is nil.
	fresh atomic.Pointer[map[string]os.FileInfo]
}

// replace takes the files as they were before they were read, so that no change falls between the two.
func (w *watcher) replace(files map[string]os.FileInfo) {
	if len(files) > 0 {
		w.fresh.Store(&files)
	}
}

// run signals once after each burst of changes. Nothing waits for its goroutine, since a stat can hang.
func (w *watcher) run(ctx context.Context) <-chan struct{} {
	settled := make(wakeUp, 1)
	go func() {
		var files, folders map[string]os.FileInfo
		var changed bool
		var due time.Time
		for quiet := 0; retry.Sleep(ctx, watchInterval); quiet++ {
			if fresh := w.fresh.Swap(nil); fresh != nil {
				files, folders, changed = *fresh, maps.Clone(*fresh), false
				maps.DeleteFunc(folders, func(_ string, info os.FileInfo) bool { return info == nil || !info.IsDir() })
			}
			began, mayHaveSettled := time.Now(), changed && quiet >= settlePolls
			if !restat(folders) && !mayHaveSettled && began.Before(due) {
				continue
			}
			if restat(files) {
				changed, quiet = true, 0
			}
			due = began.Add(min(idleFactor*time.Since(began), longestPause))
			if changed && quiet >= settlePolls {
				changed = false
				settled.send()
			}
		}
	}()
	return settled
}

// restat brings the files up to date, and reports whether any has changed.
func restat(files map[string]os.FileInfo) (changed bool) {
	for path, was := range files {
		files[path], _ = os.Stat(path)
		changed = changed || !sameVersion(was, files[path])
	}
	return changed
}

func sameVersion(a, b os.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && a.Mode() == b.Mode()
}
