package daemon

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"sync"
	"time"

	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// The paths of the socket. They are private: a command that meets other ones works without the daemon.
const (
	helloPath   = "/control/1/hello"
	preparePath = "/control/1/prepare"
	commitPath  = "/control/1/commit"
	detachPath  = "/control/1/detach"
	confirmPath = "/control/1/confirm"
)

// commitTime is how long a prepared change waits for its commit, and holds its memory.
const commitTime = time.Minute

// A reply answers every request. Its warnings and its result hold beside an error too.
type reply struct {
	control.Result
	// PinDir answers a hello, and Ticket a prepare.
	PinDir string         `json:"pin_dir,omitempty"`
	Ticket string         `json:"ticket,omitempty"`
	Error  *control.Error `json:"error,omitempty"`
}

// commands answers the requests of apply, detach and confirm.
type commands struct {
	*Daemon
	prepared sync.Map // from a ticket to its *preparedChange
}

type preparedChange struct {
	*control.Prepared
	policy string
	expiry *time.Timer
}

func (d *Daemon) routes() http.Handler {
	c, mux := &commands{Daemon: d}, http.NewServeMux()
	mux.HandleFunc("GET "+helloPath, func(w http.ResponseWriter, _ *http.Request) {
		pinDir, err := filepath.Abs(d.controller.PinDir)
		d.answer(w, reply{PinDir: pinDir}, err)
	})
	mux.Handle("POST "+preparePath, route(d, c.prepare))
	mux.Handle("POST "+commitPath, route(d, c.commit))
	mux.Handle("POST "+detachPath, route(d, c.detach))
	mux.Handle("POST "+confirmPath, route(d, c.confirm))
	return mux
}

func route[Request any](d *Daemon, handle func(context.Context, Request) (reply, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request Request
		decoder := json.NewDecoder(r.Body)
		decoder.DisallowUnknownFields() // an option of a later release must not be ignored
		if err := decoder.Decode(&request); err != nil {
			d.answer(w, reply{}, fmt.Errorf("`baleen serve` cannot read the request, so restart it if Baleen was upgraded: %w", err))
			return
		}
		// The limit on reading would otherwise cancel a long compilation.
		_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
		answer, err := handle(r.Context(), request)
		d.changed.send()
		d.newDeadline.send()
		d.answer(w, answer, err)
	}
}

func (d *Daemon) answer(w http.ResponseWriter, r reply, err error) {
	d.logWarnings(r.Warnings)
	w.Header().Set("Content-Type", "application/json")
	if err != nil {
		d.Log.Error("a command failed", "error", err)
		r.Error = control.Classify(err)
		w.WriteHeader(http.StatusUnprocessableEntity)
	}
	_ = json.NewEncoder(w).Encode(r) // the command may be gone
}

func (c *commands) prepare(ctx context.Context, change control.Change) (r reply, err error) {
	if change.Bundle == nil {
		return r, errors.New("the request has no policy")
	}
	var prepared *control.Prepared
	prepared, r.Warnings, err = c.controller.Prepare(ctx, change)
	if err != nil {
		c.countReload(err)
		return r, err
	}
	ticket := rand.Text()
	c.prepared.Store(ticket, &preparedChange{prepared, change.Bundle.Name, time.AfterFunc(commitTime, func() {
		if _, unclaimed := c.prepared.LoadAndDelete(ticket); unclaimed {
			prepared.Close()
		}
	})})
	r.Ticket = ticket
	return r, nil
}

func (c *commands) commit(ctx context.Context, ticket string) (r reply, err error) {
	stored, found := c.prepared.LoadAndDelete(ticket)
	if !found {
		return r, errors.New("`baleen serve` has restarted or given up on this change, so nothing was changed: try again")
	}
	change := stored.(*preparedChange)
	change.expiry.Stop()
	defer change.Close()
	r.Result, err = change.Commit(ctx)
	if c.countReload(err); err != nil {
		return r, err
	}
	var names []string
	for _, outcome := range r.Outcomes {
		names = append(names, outcome.Interface)
	}
	c.logEvent(control.Event{Kind: control.Applied, Policy: change.policy, Interfaces: names, Cause: control.ByCommand})
	if c.Fleet != nil && c.keeper.Serves(ctx, r.Outcomes) {
		r.Warnings.Addf(warning.Daemon, "this node follows a fleet: the next revision replaces this policy, and SIGHUP to `baleen serve` ends it sooner")
	}
	return r, nil
}

func (c *commands) detach(ctx context.Context, interfaces []string) (r reply, err error) {
	if r.Result, err = c.controller.Detach(ctx, interfaces); err == nil {
		c.Log.Info("detached", "interfaces", r.Changed)
	}
	return r, err
}

func (c *commands) confirm(ctx context.Context, interfaces []string) (r reply, err error) {
	if r.Result, err = c.controller.Confirm(ctx, interfaces); err == nil {
		c.Log.Info("confirmed", "interfaces", r.Changed)
	}
	return r, err
}
