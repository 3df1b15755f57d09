package daemon

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/memory"
	"github.com/baleen-xdp/baleen/internal/source"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// The paths of the socket. They are private: a command that meets other ones works without the daemon.
const (
	helloPath   = "/control/1/hello"
	preparePath = "/control/1/prepare"
	commitPath  = "/control/1/commit"
	detachPath  = "/control/1/detach"
	confirmPath = "/control/1/confirm"
	reloadPath  = "/control/1/reload"
)

const followsFleet = "this node follows a fleet: the next revision replaces this policy, and `baleen reload` ends it sooner"

// commitTime is how long a prepared change waits for its commit, and holds its memory.
const commitTime = time.Minute

const (
	// maxRequest has room for a policy and its files, each total at its limit, in base64.
	maxRequest = 3 * source.MaxSize
	// memoryPerRequestByte covers the decoder's buffer as it doubles, and what it decodes.
	memoryPerRequestByte = 3
	// maxWaiting is how many prepared changes may wait for their commit. One more puts the oldest out.
	maxWaiting = 16
)

// A reply answers every request. Its warnings and its result hold beside an error too.
type reply struct {
	control.Result
	// PinDir answers a hello, and Ticket a prepare.
	PinDir string `json:"pin_dir,omitempty"`
	Ticket string `json:"ticket,omitempty"`
	// Reloads answer a reload.
	Reloads []Reload       `json:"reloads,omitempty"`
	Error   *control.Error `json:"error,omitempty"`
}

// A Reload is what a reload did on one interface.
type Reload struct {
	Interface string `json:"interface"`
	// Skipped says why the interface was left as it was, if it was.
	Skipped string `json:"skipped,omitempty"`
}

// commands answers the requests of apply, detach, confirm and reload.
type commands struct {
	*Daemon
	// preparing holds a token while a policy is read and compiled. One at a time, they cannot add up.
	preparing chan struct{}

	lock    sync.Mutex
	waiting []*preparedChange // the oldest first
}

type preparedChange struct {
	*control.Prepared
	ticket, policy string
	expiry         *time.Timer
}

func newCommands(d *Daemon) *commands { return &commands{Daemon: d, preparing: make(chan struct{}, 1)} }

func (c *commands) routes() http.Handler {
	d, mux := c.Daemon, http.NewServeMux()
	mux.HandleFunc("GET "+helloPath, func(w http.ResponseWriter, _ *http.Request) {
		pinDir, err := filepath.Abs(d.controller.PinDir)
		d.answer(w, reply{PinDir: pinDir}, err)
	})
	mux.Handle("POST "+preparePath, c.inTurn(route(d, c.prepare)))
	mux.Handle("POST "+commitPath, route(d, c.commit))
	mux.Handle("POST "+detachPath, route(d, c.detach))
	mux.Handle("POST "+confirmPath, route(d, c.confirm))
	mux.HandleFunc("POST "+reloadPath, c.reload)
	return mux
}

func (c *commands) inTurn(handle http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case c.preparing <- struct{}{}:
			defer func() { <-c.preparing }()
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(talkTime)) // the wait was not the command's fault
			handle(w, r)
		case <-r.Context().Done():
		}
	}
}

func route[Request any](d *Daemon, handle func(context.Context, Request) (reply, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		size := r.ContentLength
		if size < 0 || size > maxRequest {
			d.answer(w, reply{}, fmt.Errorf("a request must give its length, and the limit is %d MiB", maxRequest>>20))
			return
		}
		if err := memory.Room(memoryPerRequestByte * size); err != nil {
			_, _ = io.Copy(io.Discard, r.Body) // or the command would see a broken pipe, and not the reason
			d.answer(w, reply{}, err)
			return
		}
		var request Request
		decoder := json.NewDecoder(r.Body)
		decoder.DisallowUnknownFields() // an option of a later release must not be ignored
		if err := decoder.Decode(&request); err != nil {
			d.answer(w, reply{}, fmt.Errorf("`baleen serve` cannot read the request, so restart it if Baleen was upgraded: %w", err))
			return
		}
		// The limit on reading would otherwise cancel a long compilation.
		_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
		d.controller.AwaitSetUp(false) // a command sees every interface
		answer, err := handle(r.Context(), request)
		d.changed.send()
		d.newDeadline.send()
		d.answer(w, answer, err)
	}
}

func (d *Daemon) answer(w http.ResponseWriter, r reply, err error) {
	if d.logWarnings(r.Warnings); err != nil {
		d.Log.Error("a command failed", "error", err)
	}
	writeReply(w, r, err)
}

func writeReply(w http.ResponseWriter, r reply, err error) {
	w.Header().Set("Content-Type", "application/json")
	if err != nil {
		r.Error = control.Classify(err)
		w.WriteHeader(http.StatusUnprocessableEntity)
	}
	_ = json.NewEncoder(w).Encode(r) // the command may be gone
}

func (c *commands) prepare(ctx context.Context, change control.Change) (r reply, err error) {
	if change.Bundle == nil {
		return r, errors.New("the request has no policy")
	}
	change.New = true
	var prepared *control.Prepared
	prepared, r.Warnings, err = c.controller.Prepare(ctx, change)
	if err != nil {
		c.countReload(err)
		return r, err
	}
	r.Ticket = c.hold(prepared, change.Bundle.Name)
	return r, nil
}

// hold keeps a change for its commit, and returns its ticket.
func (c *commands) hold(prepared *control.Prepared, policy string) string {
	c.keepNewest(maxWaiting - 1)
	c.lock.Lock()
	defer c.lock.Unlock()
	ticket := rand.Text()
	c.waiting = append(c.waiting, &preparedChange{prepared, ticket, policy, time.AfterFunc(commitTime, func() {
		if unclaimed := c.claim(ticket); unclaimed != nil {
			unclaimed.Close()
		}
	})})
	return ticket
}

// keepNewest gives up all but so many of the waiting changes.
func (c *commands) keepNewest(count int) {
	c.lock.Lock()
	defer c.lock.Unlock()
	for len(c.waiting) > count {
		c.waiting[0].expiry.Stop()
		c.waiting[0].Close()
		c.waiting = slices.Delete(c.waiting, 0, 1)
	}
}

// claim returns nil if no change waits under the ticket.
func (c *commands) claim(ticket string) *preparedChange {
	c.lock.Lock()
	defer c.lock.Unlock()
	at := slices.IndexFunc(c.waiting, func(change *preparedChange) bool { return change.ticket == ticket })
	if at < 0 {
		return nil
	}
	change := c.waiting[at]
	change.expiry.Stop()
	c.waiting = slices.Delete(c.waiting, at, at+1)
	return change
}

func (c *commands) commit(ctx context.Context, ticket string) (r reply, err error) {
	change := c.claim(ticket)
	if change == nil {
		return r, errors.New("`baleen serve` has restarted or given up on this change, so nothing was changed: try again")
	}
	defer change.Close()
	c.commanded.Store(true)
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
		r.Warnings.Addf(warning.Daemon, followsFleet)
	}
	return r, nil
}

func (c *commands) detach(ctx context.Context, interfaces []string) (r reply, err error) {
	c.commanded.Store(true)
	if r.Result, err = c.controller.Detach(ctx, interfaces); err == nil {
		c.Log.Info("detached", "interfaces", r.Changed)
	}
	return r, err
}

func (c *commands) confirm(ctx context.Context, interfaces []string) (r reply, err error) {
	r.Result, err = c.Daemon.confirm(ctx, interfaces)
	return r, err
}

// reload waits for a reload that begins after the request. That does its own logging.
func (c *commands) reload(w http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
	request := make(reloadRequest, 1)
	for requests := c.requests; ; requests = nil {
		select {
		case requests <- request:
		case run := <-request:
			writeReply(w, replyTo(run.result.Report), run.err)
			return
		case <-r.Context().Done():
			return
		}
	}
}

func replyTo(report control.Report) (r reply) {
	r.Warnings = report.Warnings
	for _, e := range report.Events {
		if e.Err == nil && (e.Kind == control.Applied || e.Kind == control.Adopted || e.Kind == control.Skipped) {
			for _, name := range e.Interfaces {
				r.Reloads = append(r.Reloads, Reload{name, e.Reason})
			}
		}
	}
	return r
}
