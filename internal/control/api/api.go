// Package api is the HTTP API of `serve --api`. Its bodies are the types of package client, and its OpenAPI description is made from them.
package api

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/baleen-xdp/baleen/client"
	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/inspect/live"
	"github.com/baleen-xdp/baleen/internal/source"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// The limits.
const (
	// maxBody has room for as many entries as sets can take.
	maxBody       = 4 << 20
	maxPolicyBody = 32 << 20
	// talkTime is for a client to send a request, and again to take the answer.
	talkTime = 30 * time.Second
	// workTime covers the wait for a turn, and the work.
	workTime = 4 * time.Minute
)

// A Daemon is what the API works on.
type Daemon struct {
	Controller *control.Controller
	// Check and Apply are those of its keeper.
	Check func(context.Context, control.Submission) (routes int, _ warning.List, _ error)
	Apply func(context.Context, control.Submission) (interfaces int, _ warning.List, _ error)
	// Confirm is that of its controller.
	Confirm func(ctx context.Context, interfaces []string) (control.Result, error)
	Log     *slog.Logger
}

type service struct {
	Daemon
	filters live.Filters
	api     huma.API
	// Each kind of work has its own lane, so that no compiling holds up a reading or a ban.
	reading, changing, compiling lane
}

// A lane bounds the calls that work at once, and so their memory. A call enters with its whole request, and leaves before it answers.
type lane chan struct{}

// NewServer returns a server that does not listen yet.
func NewServer(d Daemon) *http.Server {
	mux := http.NewServeMux()
	config := huma.DefaultConfig("Baleen", "1")
	config.OpenAPIPath, config.DocsPath, config.SchemasPath, config.CreateHooks = "", "", "", nil
	config.RejectUnknownQueryParameters = true // a mistyped `route` would show every customer
	config.Formats = map[string]huma.Format{"application/json": {Marshal: writeJSON, Unmarshal: readJSON}}
	s := &service{d, live.Open(d.Controller), humago.New(mux, config), make(lane, 4), make(lane, 4), make(lane, 1)}
	s.addStatus()
	s.addSets()
	s.addRules()
	s.addSources()
	s.addPolicies()
	mux.HandleFunc("GET /v1/openapi.json", func(w http.ResponseWriter, _ *http.Request) { answer(w, http.StatusOK, s.api.OpenAPI()) })
	return &http.Server{
		Handler: strictly(mux), ReadTimeout: talkTime, WriteTimeout: 2*talkTime + workTime, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(d.Log.Handler(), slog.LevelError),
	}
}

// readJSON refuses null, which the library takes for a member that was left out. A rule with no `limit` drops everything.
func readJSON(data []byte, into any) error {
	err := json.Unmarshal(data, into)
	if untyped, is := into.(*any); is && err == nil {
		members, _ := (*untyped).(map[string]any)
		for name, value := range members {
			if value == nil {
				return fmt.Errorf("%q is null: give it a value, or leave it out", source.Abbreviate(name))
			}
		}
	}
	return err
}

func writeJSON(w io.Writer, value any) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, _ = io.WriteString(w, escape.JSON(text.String())) // the client may be gone
	return nil
}

func answer(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = writeJSON(w, body) // these bodies have nothing that can fail
}

// strictly refuses in JSON what the router would refuse in plain text, and the queries that would be read in part.
func strictly(mux *http.ServeMux) http.HandlerFunc {
	origins := http.NewCrossOriginProtection()
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		refuse := func(status int, format string, args ...any) {
			answer(w, status, client.Error{Status: status, Message: fmt.Sprintf(format, args...)})
		}
		if allowed := methodsFor(mux, r); allowed == nil {
			refuse(http.StatusNotFound, "the API has no such path: /v1/openapi.json lists them")
		} else if _, pattern := mux.Handler(r); pattern == "" {
			w.Header().Set("Allow", strings.Join(allowed, ", "))
			refuse(http.StatusMethodNotAllowed, "this path takes only %s", strings.Join(allowed, ", "))
		} else if err := checkQuery(r.URL.RawQuery); err != nil {
			refuse(http.StatusBadRequest, "%v", err)
		} else if err := origins.Check(r); err != nil { // a browser would lend any page its login to a proxy
			refuse(http.StatusForbidden, "%v", err)
		} else {
			r.Header.Set("Content-Type", "application/json") // whatever `curl -d` says
			mux.ServeHTTP(w, r)
		}
	}
}

func methodsFor(mux *http.ServeMux, r *http.Request) (allowed []string) {
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
		if _, pattern := mux.Handler(&http.Request{Method: method, URL: r.URL}); pattern != "" {
			allowed = append(allowed, method)
		}
	}
	return allowed
}

func checkQuery(raw string) error {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return fmt.Errorf("the query is malformed: %w", err)
	}
	for name, values := range query {
		if slices.Contains(values, "") { // as from a variable that is not set
			return fmt.Errorf("the parameter %q is empty", name)
		} else if len(values) > 1 && name != "prefix" && name != "interface" {
			return fmt.Errorf("the parameter %q is repeated", name)
		}
	}
	return nil
}

type reply[Body any] struct{ Body Body }

// add registers an operation. Its pattern is as in "GET sets/{set}".
func add[In, Out any](s *service, in lane, pattern, id, summary string, work func(context.Context, *In) (Out, error)) {
	method, path, _ := strings.Cut(pattern, " ")
	operation := huma.Operation{OperationID: id, Method: method, Path: "/v1/" + path, Summary: summary, MaxBodyBytes: maxBody, BodyReadTimeout: talkTime}
	if in == s.compiling {
		operation.MaxBodyBytes = maxPolicyBody
	}
	huma.Register(s.api, operation, func(ctx context.Context, input *In) (*reply[Out], error) {
		ctx, cancel := context.WithTimeout(ctx, workTime)
		defer cancel()
		select {
		case in <- struct{}{}:
			defer func() { <-in }()
		case <-ctx.Done():
			return nil, refusef(http.StatusServiceUnavailable, "other calls kept this one waiting for %s", workTime)
		}
		body, err := work(ctx, input)
		if err != nil {
			return nil, refusalOf(err)
		}
		return &reply[Out]{body}, nil
	})
}

// done logs a change, and makes its result.
func (s *service) done(count int, warnings warning.List, err error, deed string, attributes ...any) (client.Result, error) {
	if err == nil {
		s.Log.Info(deed, append(attributes, "count", count, "cause", "the API")...)
	}
	return resultOf(count, warnings), err
}
