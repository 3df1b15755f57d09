package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/control/api"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// An APISocket is where the API listens.
type APISocket struct {
	// Path is empty for no API.
	Path string
	// Group, unless nil, may use it too.
	Group *int
}

// openAPI listens at once, so that a bad path stops a start before it changes anything. Calls wait until serve is called.
func (d *Daemon) openAPI() (serve, stop func(), err error) {
	nothing := func() {}
	if d.API.Path == "" {
		return nothing, nothing, nil
	}
	listener, err := d.API.listen()
	if err != nil && d.BeforeNetwork {
		d.Log.Error("the API is left out, so that the host does not boot unfiltered", "error", err)
		return nothing, nothing, nil
	} else if err != nil {
		return nil, nil, fmt.Errorf("--api %s: %w", d.API.Path, err)
	}
	server := api.NewServer(api.Daemon{Controller: d.controller, Check: d.checkSubmission, Apply: d.applySubmission, Confirm: d.confirm, Log: d.Log})
	serve = func() { go func() { _ = server.Serve(listener) }() } // returns when it is shut down
	return serve, func() {
		ctx, cancel := context.WithTimeout(context.Background(), stopTime)
		defer cancel()
		_ = errors.Join(os.Remove(d.API.Path), server.Shutdown(ctx), listener.Close())
	}, nil
}

// listen makes the socket in a private folder, and moves it into place once it has its permissions.
func (s APISocket) listen() (*net.UnixListener, error) {
	if info, err := os.Lstat(s.Path); err == nil && info.Mode().Type() != fs.ModeSocket {
		return nil, errors.New("this is not a socket, so it is not replaced")
	}
	if conn, err := net.Dial("unix", s.Path); err == nil {
		return nil, errors.Join(errors.New("another process listens there"), conn.Close())
	}
	if err := os.MkdirAll(filepath.Dir(s.Path), 0o755); err != nil {
		return nil, err
	}
	private, err := os.MkdirTemp(filepath.Dir(s.Path), ".baleen")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(private) }()
	path := filepath.Join(private, "api.sock")
	listener, err := listenPrivately(path)
	if err != nil {
		return nil, err
	}
	if s.Group != nil {
		err = errors.Join(os.Chown(path, -1, *s.Group), os.Chmod(path, 0o660))
	}
	if err == nil {
		err = os.Rename(path, s.Path)
	}
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

func (d *Daemon) checkSubmission(ctx context.Context, s control.Submission) (routes int, _ warning.List, _ error) {
	p, warnings, err := d.keeper.Check(ctx, s, &control.Reader{Limit: d.ReadLimit})
	if err != nil {
		return 0, warnings, err
	}
	return len(p.Routes), warnings, nil
}

func (d *Daemon) applySubmission(ctx context.Context, s control.Submission) (interfaces int, _ warning.List, _ error) {
	d.controller.AwaitSetUp(false) // as for a command
	d.commanded.Store(true)
	report, err := d.keeper.Apply(ctx, s, &control.Reader{Limit: d.ReadLimit})
	d.countReload(err)
	d.log(report)
	d.changed.send()
	d.newDeadline.send()
	if err != nil {
		d.Log.Error("an apply through the API failed", "error", err)
		return 0, report.Warnings, err
	}
	if d.Fleet != nil {
		report.Warnings.Addf(warning.Daemon, followsFleet)
	}
	return len(report.Events[0].Interfaces), report.Warnings, nil
}

func (d *Daemon) confirm(ctx context.Context, interfaces []string) (control.Result, error) {
	result, err := d.controller.Confirm(ctx, interfaces)
	if err == nil {
		d.Log.Info("confirmed", "interfaces", result.Changed)
		d.changed.send()
	}
	return result, err
}
