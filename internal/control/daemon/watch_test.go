package daemon

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Thousands of files make the watcher skip polls, and a write in place changes no folder.
func TestWatcherOfThousandsWaitsForAWriter(t *testing.T) {
	t.Parallel()
	folder, files := t.TempDir(), map[string]os.FileInfo{}
	for i := range 20_000 {
		files[filepath.Join(folder, fmt.Sprint(i))] = nil
	}
	out, err := os.Create(filepath.Join(folder, "0"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = out.Close() }()
	var w watcher
	w.replace(files)

	// A busy machine may hold the writer up, so what counts is the longest pause that it really made.
	var longest time.Duration
	began, settled := time.Now(), w.run(t.Context())
	for written := began; time.Since(began) < time.Minute; {
		select {
		case <-settled:
			if longest = max(longest, time.Since(written)); longest < settlePolls*watchInterval {
				t.Errorf("the file settled, though it never stood still for more than %s", longest)
			}
			return
		case now := <-time.After(watchInterval / 4):
			if now.Sub(began) < 2*longestPause {
				if _, err := out.WriteString("#"); err != nil {
					t.Fatal(err)
				}
				longest, written = max(longest, time.Since(written)), now
			}
		}
	}
	t.Error("the file never settled")
}
