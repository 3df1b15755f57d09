package daemon

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/baleen-xdp/baleen/internal/control/metrics"
	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/inspect/live"
)

// serveMetrics serves /metrics and /healthz, which change nothing.
func (d *Daemon) serveMetrics() (stop func(), err error) {
	if d.Listen == "" {
		return func() {}, nil
	}
	listener, err := net.Listen("tcp", d.Listen)
	if err != nil && d.MustListen {
		return nil, fmt.Errorf("--listen: %w", err)
	} else if err != nil {
		d.Log.Error("no metrics or health check: choose another address with --listen", "error", err)
		return func() {}, nil
	}
	d.Log.Info("listening", "address", listener.Addr().String())
	mux := http.NewServeMux()
	warn := func(format string, args ...any) { d.Log.Warn(fmt.Sprintf(format, args...)) }
	mux.Handle("GET /metrics", metrics.Handler(live.Open(d.controller), d.processMetrics, warn))
	mux.HandleFunc("GET /healthz", d.healthCheck)
	server := &http.Server{Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute}
	go func() { _ = server.Serve(listener) }() // returns when it is closed
	return func() { _ = server.Close() }, nil
}

func (d *Daemon) processMetrics() metrics.Process {
	s := d.Stats()
	p := metrics.Process{
		Reloads: s.Reloads, FailedReloads: s.FailedReloads, LastReloadFailed: s.LastReloadFailed,
		Unconfirmed: s.Pending, Healthy: len(s.Problems) == 0,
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
