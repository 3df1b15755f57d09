package notify

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"strings"
	"testing"
)

func post(t *testing.T, url string) error {
	t.Helper()
	hook, err := URL(url)
	if err != nil {
		t.Fatal(err)
	}
	err = hook.deliver(t.Context(), []byte("{}\n"), nil)
	if shown := fmt.Sprint(hook, err); strings.Contains(shown, "SECRET") {
		t.Errorf("the secret is in %q", shown)
	}
	return err
}

func TestURLGetsTheLine(t *testing.T) {
	requests := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		user, password, _ := r.BasicAuth()
		requests <- strings.Join([]string{r.Method, r.RequestURI, r.Header.Get("Content-Type"), user, password, string(body)}, " ")
	}))
	defer server.Close()
	if err := post(t, "http://me:SECRET@"+server.Listener.Addr().String()+"/SECRET?a=SECRET,b"); err != nil {
		t.Fatal(err)
	}
	if got := <-requests; got != "POST /SECRET?a=SECRET,b application/json me SECRET {}\n" {
		t.Error(got)
	}
}

func TestURLFailures(t *testing.T) {
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if status, err := strconv.Atoi(path.Base(r.URL.Path)); err == nil {
			http.Redirect(w, r, "/SECRET/200", status)
		} else if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = fmt.Fprintf(conn, "POST %s\r\n\r\n", r.RequestURI)
			_ = conn.Close()
		}
	})
	plain, untrusted := httptest.NewServer(handler), httptest.NewUnstartedServer(handler)
	defer plain.Close()
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	for _, c := range []struct {
		url, want string
		isFinal   bool
	}{
		{plain.URL + "/SECRET/307", "redirects are not followed", true},
		{plain.URL + "/SECRET/404", "404 Not Found", true},
		{plain.URL + "/SECRET/429", "429", false},
		{plain.URL + "/SECRET/503", "503", false},
		{plain.URL + "/SECRET/echo", "no valid answer", false},
		{untrusted.URL + "/SECRET/200", "certificate", false},
		{strings.Replace(plain.URL, "http", "https", 1) + "/SECRET/200", "does not speak TLS", false},
	} {
		if err := post(t, c.url); !strings.Contains(fmt.Sprint(err), c.want) || errors.As(err, new(finalError)) != c.isFinal {
			t.Errorf("%s: %#v", c.url, err)
		}
	}
}
