package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/baleen-xdp/baleen/internal/control/state"
)

const (
	socketName = "daemon.sock"
	// talkTime bounds the reading of a request, for a command that is suspended.
	talkTime = time.Minute
)

// serveSocket makes this the namespace's only daemon, and answers commands. On a disk that is full or read-only
// it goes on without a socket, since a filter matters more, and commands work without one.
func (d *Daemon) serveSocket() (stop func(), err error) {
	folder := d.controller.Folder()
	lock := flock.New(folder.Path(state.DaemonLockName))
	listener, err := listen(folder, lock)
	switch {
	case errors.Is(err, errAnotherDaemon):
		return nil, err
	case errors.Is(err, os.ErrPermission):
		return nil, fmt.Errorf("%w: run as root, or set BALEEN_STATE_DIR", err)
	case err != nil:
		d.Log.Error("cannot use the state folder, so other commands cannot reach the daemon", "error", err)
		return func() { _ = lock.Close() }, nil
	}
	commands := newCommands(d)
	server := &http.Server{Handler: commands.routes(), ReadTimeout: talkTime, ErrorLog: slog.NewLogLogger(d.Log.Handler(), slog.LevelError)}
	go func() { _ = server.Serve(listener) }() // returns when it is shut down
	return func() {
		_ = os.Remove(folder.Path(socketName))
		ctx, cancel := context.WithTimeout(context.Background(), stopTime)
		defer cancel()
		_ = errors.Join(server.Shutdown(ctx), lock.Close())
		commands.keepNewest(0)
	}, nil
}

var errAnotherDaemon = errors.New("another `baleen serve` runs in this network namespace")

// listen takes the daemon's lock first, since it replaces the socket of one that was killed.
func listen(folder *state.Folder, lock *flock.Flock) (*net.UnixListener, error) {
	if err := folder.Create(); err != nil {
		return nil, err
	}
	alone, err := lock.TryLock()
	if err != nil {
		return nil, err
	} else if !alone {
		return nil, errAnotherDaemon
	}
	path := folder.Path(socketName)
	_ = os.Remove(path) // or else listening fails
	return listenPrivately(path)
}

func listenPrivately(path string) (listener *net.UnixListener, err error) {
	err = atSocket(path, func(address string) (err error) {
		listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: address})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	listener.SetUnlinkOnClose(false) // its address is gone with the descriptor
	return listener, os.Chmod(path, 0o600)
}

// atSocket names the socket through a descriptor of its folder, whose path may be longer than a socket's address can be.
func atSocket(path string, use func(address string) error) error {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path)))
}
