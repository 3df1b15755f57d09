package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"syscall"
	"time"

	"github.com/baleen-xdp/baleen/internal/control/metrics"
	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/inspect/live"
)

// serveMetrics serves /metrics and /healthz, which change nothing.
func (d *Daemon) serveMetrics(ctx context.Context) (stop func(), err error) {
	if d.Listen == "" {
		return func() {}, nil
	}
	mux := http.NewServeMux()
	warn := func(format string, args ...any) { d.Log.Warn(fmt.Sprintf(format, args...)) }
	mux.Handle("GET /metrics", metrics.Handler(scraped{live.Open(d.controller), d}, d.processMetrics, warn))
	mux.HandleFunc("GET /healthz", d.healthCheck)
	server := &http.Server{Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute}
	listen := func() error {
		listener, err := net.Listen("tcp", d.Listen)
		if err == nil {
			d.Log.Info("listening", "address", listener.Addr().String())
			go func() { _ = server.Serve(listener) }() // returns when it is closed
		}
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	stop = func() {
		cancel()
		_ = server.Close()
	}
	switch err := listen(); {
	case err == nil:
	case d.BeforeNetwork && (errors.Is(err, syscall.EADDRNOTAVAIL) || errors.As(err, new(*net.DNSError))):
		d.Log.Warn("no metrics or health check until the host has the address", "error", err)
		go func() {
			for backoff := untilNetwork(); backoff.Wait(ctx); {
				if listen() == nil {
					return
				}
			}
		}()
	case d.MustListen:
		stop()
		return nil, fmt.Errorf("--listen: %w", err)
	default:
		d.Log.Error("no metrics or health check: choose another address with --listen", "error", err)
	}
	return stop, nil
}

// scraped is the filters, with one counter of each verdict for all of the guard's rules.
type scraped struct {
	live.Filters
	daemon *Daemon
}

func (s scraped) Status(ctx context.Context) (live.Status, error) {
	return s.daemon.ledger.withGuardAsOne(ctx, s.daemon.keeper.Health().Guarded != "")
}

func (d *Daemon) processMetrics() metrics.Process {
	s := d.Stats()
	p := metrics.Process{
		Reloads: s.Reloads, FailedReloads: s.FailedReloads, LastReloadFailed: s.LastReloadFailed,
		Unconfirmed: s.Pending, Healthy: len(s.Problems) == 0,
	}
	feeds, _ := d.controller.Feeds() // the upkeep reports a record that cannot be read
	for _, f := range feeds {
		p.Feeds = append(p.Feeds, metrics.Feed{ID: f.ID, List: f.List, Age: time.Since(f.Good.Current), Followed: f.InForce && f.Problem == ""})
	}
	if s.Guard != nil {
		p.Guard = &metrics.Guard{Watching: s.Guard.Watching, Started: s.Guard.Started, Active: s.Guard.Active}
	} else if s.Guarded != "" { // a policy has one, which has not started
		p.Guard = &metrics.Guard{}
	}
	if d.Fleet != nil {
		health := d.Fleet.Health()
		p.Fleet = &metrics.Fleet{Group: d.Fleet.Group, Revision: s.Revision.Number, Connected: health.Connected, Failing: health.Failing}
	}
	return p
}

func (d *Daemon) healthCheck(w http.ResponseWriter, _ *http.Request) {
	if problems := d.Stats().Problems; len(problems) > 0 {
		http.Error(w, escape.Except(strings.Join(problems, "\n"), "\n"), http.StatusServiceUnavailable)
		return
	}
	_, _ = fmt.Fprintln(w, "ok")
}
