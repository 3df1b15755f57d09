package control

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/baleen-xdp/baleen/internal/retry"
)

const (
	// watchdogDelay lets a daemon go back first, so that it is in the daemon's log and metrics.
	watchdogDelay = 200 * time.Millisecond
	// orphanWait is how long a daemon may still commit the change of a command that was killed.
	orphanWait = time.Minute
)

// StartWatchdog starts a process that takes back unconfirmed policies, whatever becomes of this one and of the daemon.
// Start it before a commit that needs a confirmation, and call done after that.
func (c *Controller) StartWatchdog() (done func(), err error) {
	if c.Watchdog == nil {
		return func() {}, nil
	}
	pipe, err := c.spawnWatchdog()
	if err != nil {
		return nil, fmt.Errorf("--confirm cannot start the process that goes back, so nothing was changed: %w", err)
	}
	return func() {
		_, _ = io.WriteString(pipe, "done") // one that does not hear it only stays longer
		_ = pipe.Close()
	}, nil
}

func (c *Controller) spawnWatchdog() (io.WriteCloser, error) {
	// Unlike its path, this is still the program after an upgrade has replaced the file.
	watchdog := exec.Command("/proc/self/exe", c.Watchdog...)
	watchdog.Args[0] = os.Args[0]
	watchdog.Env = append(os.Environ(), "BALEEN_PIN_DIR="+c.PinDir, "BALEEN_STATE_DIR="+c.StateDir)
	watchdog.SysProcAttr = ownSession()
	pipe, err := watchdog.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := watchdog.Start(); err != nil {
		return nil, err
	}
	go func() { _ = watchdog.Wait() }() // a daemon must leave no zombie
	return pipe, nil
}

// RunWatchdog is the body of that process. It returns when its starter is done and no policy waits.
// It watches from the start, since the starter may hang after its commit.
func (c *Controller) RunWatchdog(ctx context.Context, starter io.Reader) {
	committing := startCall(func() (struct{}, error) {
		if heard, _ := io.Copy(io.Discard, starter); heard == 0 {
			retry.Sleep(ctx, orphanWait)
		}
		return struct{}{}, nil
	})
	rollback := c.NewRollback()
	defer rollback.Close()
	rollback.delay = watchdogDelay
	for {
		committed := committing.returned()
		_, pause := rollback.Step(ctx) // nobody is there to tell
		if committed && !rollback.Waiting() || !retry.Sleep(ctx, pause) {
			return
		}
	}
}
