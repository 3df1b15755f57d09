package metrics

import (
	"bufio"
	"compress/gzip"
	"io"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
)

// maxScrapes keeps scrapes from piling up while an apply holds the filters.
const maxScrapes = 4

// Handler answers scrapes, and tells warn why one is incomplete.
func Handler(source Source, process func() Process, warn func(format string, args ...any)) http.Handler {
	running := make(chan struct{}, maxScrapes)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case running <- struct{}{}:
			defer func() { <-running }()
		default:
			http.Error(w, "too many scrapes are under way", http.StatusServiceUnavailable)
			return
		}
		f, err := read(r.Context(), source)
		if err != nil {
			warn("reading the filters for metrics: %v", err)
		}
		registry := prometheus.NewRegistry()
		registry.MustRegister(collector{f, process()})
		families, err := registry.Gather()
		if err != nil {
			warn("gathering metrics: %v", err)
		}

		// A failure to write means that the client is gone.
		var body io.Writer = w
		w.Header().Set("Content-Type", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
		if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
			w.Header().Set("Content-Encoding", "gzip")
			packed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
			defer func() { _ = packed.Close() }()
			body = packed
		}
		text := bufio.NewWriterSize(body, 64<<10)
		for _, family := range families {
			_, _ = expfmt.MetricFamilyToText(text, family)
		}
		if f != nil {
			writeTraffic(text, f.Reading)
		}
		_ = text.Flush()
	})
}
