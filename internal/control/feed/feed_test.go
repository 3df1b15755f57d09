package feed_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/control/feed"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

const token = "SECRET"

func networks(count int) (list string) {
	for i := range count {
		list += fmt.Sprintf("10.0.%d.0/24\n", i)
	}
	return list
}

func serving(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }
}

// A rig has one feed, on a server whose handler can be replaced.
type rig struct {
	*testing.T
	feed.Store
	feed    *policy.Feed
	handler *atomic.Value
}

func feedOf(t *testing.T, section, address, first string) *policy.Feed {
	t.Helper()
	text := fmt.Sprintf("version: 1\n%s: {a: {url: '%s/%s?key=%[3]s'}}", section, address, token)
	p, err := policy.Parse(t.Context(), "p.yaml", []byte(text), policy.Options{Fetch: func(*policy.Feed) ([]byte, error) { return []byte(first), nil }})
	if err != nil {
		t.Fatal(err)
	}
	return p.Feeds[0]
}

func newRig(t *testing.T, section, first string) rig {
	r := rig{T: t, handler: new(atomic.Value)}
	r.Store = feed.Store{Dir: t.TempDir(), Write: func(path string, content []byte) error { return os.WriteFile(path, content, 0o600) }}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) { r.handler.Load().(http.HandlerFunc)(w, request) }))
	t.Cleanup(server.Close)
	r.feed = feedOf(t, section, server.URL, first)
	r.handler.Store(serving(first))
	r.wantCopy(first, "")
	return r
}

func (r rig) refresh(handler http.HandlerFunc) feed.State {
	r.Helper()
	r.handler.Store(handler)
	state, err := r.Refresh(r.Context(), r.feed)
	if err != nil {
		r.Fatal(err)
	}
	return state
}

func (r rig) wantCopy(want, wantDoubt string) {
	r.Helper()
	content, doubt, err := r.Get(r.Context(), r.feed, false)
	if said := fmt.Sprint(doubt); err != nil || string(content) != want || (doubt == nil) != (wantDoubt == "") || !strings.Contains(said, wantDoubt) || strings.Contains(said, token) {
		r.Errorf("got %d bytes with the doubt %q (%v), want %d with %q", len(content), said, err, len(want), wantDoubt)
	}
}

func TestBadDownloadChangesNothing(t *testing.T) {
	r := newRig(t, "sets", networks(100))
	for doubt, handler := range map[string]http.HandlerFunc{
		"503": func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, networks(100), http.StatusServiceUnavailable)
		},
		"304":        func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNotModified) },
		"line 1":     serving("<html>the key " + token + " has expired</html>\n"),
		"no entries": serving(""),
		"100 to 49":  serving(networks(49)),
		"100 to 201": serving(networks(201)),
		"IPv4":       serving(networks(100) + "11.0.0.0/8\n"),
		"IPv6":       serving(networks(100) + "2000::/3\n"),
		"too often": func(w http.ResponseWriter, request *http.Request) {
			http.Redirect(w, request, "/"+token, http.StatusFound)
		},
		"cut short": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "9999")
			_, _ = io.WriteString(w, networks(99))
		},
		"64 MiB": func(w http.ResponseWriter, _ *http.Request) {
			for err, block := error(nil), make([]byte, 1<<20); err == nil; {
				_, err = w.Write(block)
			}
		},
	} {
		r.refresh(handler)
		r.wantCopy(networks(100), doubt)
	}
	r.refresh(serving(networks(50)))
	r.wantCopy(networks(50), "")
	if files, err := os.ReadDir(r.Dir + "/" + r.feed.ID()); err != nil || len(files) != 2 {
		t.Errorf("want a state and one copy, got %v (%v)", files, err)
	}
}

func TestPatternsAndNamesAreCheckedToo(t *testing.T) {
	for section, good := range map[string]string{"patterns": "/a/\n/b/\n/c/\n", "names": "a.test\nb.test\nc.test\n"} {
		r := newRig(t, section, good)
		r.refresh(serving(good + "<html>/(/\n"))
		r.wantCopy(good, "line 4")
		first, _, _ := strings.Cut(good, "\n")
		r.refresh(serving(first))
		r.wantCopy(good, "3 to 1 entries")
	}
}

func TestAcceptTakesWhatWasHeld(t *testing.T) {
	r := newRig(t, "sets", networks(100))
	r.refresh(serving(networks(1)))
	r.refresh(serving("down"))
	for _, want := range []bool{true, false} {
		if accepted, err := r.Accept(r.feed.ID()); accepted != want || err != nil {
			t.Fatalf("accepted: %v (%v)", accepted, err)
		}
		r.wantCopy(networks(1), "")
	}
}

func TestUnchangedListIsNotSentAgain(t *testing.T) {
	r := newRig(t, "sets", networks(9))
	var sent atomic.Int32
	handler := func(w http.ResponseWriter, request *http.Request) {
		if w.Header().Set("ETag", `"v2"`); request.Header.Get("If-None-Match") != `"v2"` {
			sent.Add(1)
		}
		http.ServeContent(w, request, "", time.Time{}, strings.NewReader(networks(10)))
	}
	before, after := r.refresh(handler), r.refresh(handler)
	if r.wantCopy(networks(10), ""); sent.Load() != 1 || !after.Good.Current.After(before.Good.Current) {
		t.Errorf("it was sent %d times, and the states are %+v and %+v", sent.Load(), before, after)
	}
}

func TestPausesDoubleUpToTheRefresh(t *testing.T) {
	r := newRig(t, "sets", networks(9))
	for failures, pause := range map[int]time.Duration{0: time.Hour, 1: 5 * time.Second, 3: 20 * time.Second, 99: time.Hour} {
		state := feed.State{Tried: time.Now(), Failures: failures}
		if state.IsDue(r.feed, state.Tried.Add(pause-1)) || !state.IsDue(r.feed, state.Tried.Add(pause)) {
			t.Errorf("after %d failures, the pause is not %s", failures, pause)
		}
	}
}

func TestRedirectHidesTheToken(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		_, _ = io.WriteString(w, networks(10)+request.Referer())
	}))
	defer other.Close()
	r := newRig(t, "sets", networks(9))
	r.refresh(http.RedirectHandler(other.URL, http.StatusFound).ServeHTTP)
	r.wantCopy(networks(10), "")
}

func TestUnknownCertificateIsRefused(t *testing.T) {
	server := httptest.NewUnstartedServer(serving(networks(9)))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	_, _, err := feed.Store{Dir: t.TempDir()}.Get(t.Context(), feedOf(t, "sets", server.URL, networks(9)), true)
	if err == nil || !strings.Contains(err.Error(), "certificate") || strings.Contains(err.Error(), token) {
		t.Errorf("the error is %v", err)
	}
}
