package daemon

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"time"

	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// helloTime is how long a command waits to hear from the daemon before it works without.
const helloTime = 3 * time.Second

// A Changer makes a command's changes: the daemon if one answers, so that they are in its log and metrics,
// or else the command's own controller. The outcome is the same.
type Changer interface {
	Prepare(context.Context, control.Change) (Prepared, warning.List, error)
	Detach(ctx context.Context, interfaces []string) (control.Result, error)
	Confirm(ctx context.Context, interfaces []string) (control.Result, error)
	// Reload has the daemon read its policy again, and waits for the outcome. It fails if there is no daemon.
	Reload(context.Context) ([]Reload, warning.List, error)
}

// Prepared is as control.Prepared.
type Prepared interface {
	Commit(context.Context) (control.Result, error)
	Close()
}

// Connect finds the Changer. A daemon that hangs, or that is of a release with another protocol, is passed over with a warning.
// That is safe, since every release takes the same locks, and follows the record.
func Connect(ctx context.Context, own *control.Controller) (Changer, warning.List, error) {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return dialSocket(ctx, own) }
	c := client{&http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}}
	greeting, cancel := context.WithTimeout(ctx, helloTime)
	defer cancel()
	hello, err := c.send(greeting, http.MethodGet, helloPath, nil)
	var warnings warning.List
	switch {
	case errors.Is(err, errNoDaemon):
	case errors.Is(err, context.DeadlineExceeded):
		warnings.Addf(warning.Daemon, "`baleen serve` does not answer, so this command works without it: restart it (systemctl restart baleen)")
	case err != nil:
		warnings.Addf(warning.Daemon, "`baleen serve` is of another release, so this command works without it: restart it (systemctl restart baleen)")
	default:
		pinDir, err := filepath.Abs(own.PinDir)
		if err == nil && pinDir != hello.PinDir {
			err = fmt.Errorf("`baleen serve` uses this state folder with BALEEN_PIN_DIR=%s, not %s", hello.PinDir, pinDir)
		}
		return c, nil, err
	}
	return direct{own}, warnings, nil
}

func dialSocket(ctx context.Context, own *control.Controller) (conn net.Conn, err error) {
	err = atSocket(own.Folder().Path(socketName), func(address string) (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", address)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoDaemon, err)
	}
	return conn, nil
}

// IsRunning reports whether a daemon listens on the socket.
func IsRunning(ctx context.Context, own *control.Controller) bool {
	conn, err := dialSocket(ctx, own)
	return err == nil && conn.Close() == nil
}

var errNoDaemon = errors.New("nothing listens on the socket")

type direct struct{ *control.Controller }

func (d direct) Prepare(ctx context.Context, change control.Change) (Prepared, warning.List, error) {
	prepared, warnings, err := d.Controller.Prepare(ctx, change)
	if err != nil {
		return nil, warnings, err
	}
	return prepared, warnings, nil
}

func (direct) Reload(context.Context) ([]Reload, warning.List, error) {
	return nil, nil, errors.New("no `baleen serve` answers, so nothing was reloaded: start it, or use `baleen apply`")
}

type client struct{ http *http.Client }

func (c client) Prepare(ctx context.Context, change control.Change) (Prepared, warning.List, error) {
	r, err := c.post(ctx, preparePath, change)
	return ticket{c, r.Ticket}, r.Warnings, err
}

func (c client) Detach(ctx context.Context, interfaces []string) (control.Result, error) {
	r, err := c.post(ctx, detachPath, interfaces)
	return r.Result, err
}

func (c client) Confirm(ctx context.Context, interfaces []string) (control.Result, error) {
	r, err := c.post(ctx, confirmPath, interfaces)
	return r.Result, err
}

func (c client) Reload(ctx context.Context) ([]Reload, warning.List, error) {
	r, err := c.post(ctx, reloadPath, nil)
	return r.Reloads, r.Warnings, err
}

// A ticket stands for a change that the daemon has prepared.
type ticket struct {
	client
	text string
}

func (t ticket) Commit(ctx context.Context) (control.Result, error) {
	r, err := t.post(ctx, commitPath, t.text)
	return r.Result, err
}

// Close has nothing to do: the daemon lets go of a change that is not committed in time.
func (ticket) Close() {}

// post returns the daemon's error as a *control.Error.
func (c client) post(ctx context.Context, path string, request any) (reply, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return reply{}, err
	}
	r, err := c.send(ctx, http.MethodPost, path, bytes.NewReader(body))
	switch {
	case err != nil:
		return r, fmt.Errorf("`baleen serve` gave no answer, so see `baleen status` for what is in force: %w", err)
	case r.Error != nil:
		return r, r.Error
	}
	return r, nil
}

func (c client) send(ctx context.Context, method, path string, body io.Reader) (r reply, err error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://daemon"+path, body)
	if err != nil {
		return r, err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return r, err
	}
	defer func() { _ = response.Body.Close() }()
	err = json.NewDecoder(response.Body).Decode(&r)
	return r, err
}
