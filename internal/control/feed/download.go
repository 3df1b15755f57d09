package feed

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/baleen-xdp/baleen/internal/source"
)

const (
	// timeLimit is below the daemon's for a file of a policy.
	timeLimit    = 25 * time.Second
	maxSize      = 64 << 20
	maxRedirects = 5
)

// validators let a server answer that nothing has changed.
type validators struct {
	ETag         string `json:"etag,omitempty"`
	LastModified string `json:"last_modified,omitempty"`
}

var errUnchanged = errors.New("the server says that nothing has changed")

func checkRedirect(next *http.Request, via []*http.Request) error {
	next.Header.Del("Referer") // it would hand the token to another host
	switch {
	case len(via) > maxRedirects:
		return errors.New("it redirects too often")
	case via[len(via)-1].URL.Scheme == "https" && next.URL.Scheme != "https":
		return errors.New("it redirects from HTTPS to plain HTTP")
	}
	return nil
}

// download's error has no part of the URL but its host.
func download(ctx context.Context, address string, known validators) ([]byte, validators, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeLimit, fmt.Errorf("the download took more than %s", timeLimit))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, http.NoBody)
	if err != nil {
		return nil, known, withoutURL(err)
	}
	request.Close = true
	for name, value := range map[string]string{"User-Agent": "baleen", "If-None-Match": known.ETag, "If-Modified-Since": known.LastModified} {
		if value != "" {
			request.Header.Set(name, value)
		}
	}
	response, err := (&http.Client{CheckRedirect: checkRedirect}).Do(request)
	if err != nil {
		return nil, known, withoutURL(err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusNotModified && known != (validators{}) {
		return nil, known, errUnchanged
	} else if response.StatusCode != http.StatusOK {
		return nil, known, fmt.Errorf("the server answers %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	content, err := io.ReadAll(io.LimitReader(response.Body, maxSize+1))
	if err != nil {
		return nil, known, fmt.Errorf("the download was cut short: %w", withoutURL(err))
	} else if len(content) > maxSize {
		return nil, known, fmt.Errorf("the download is larger than the limit of %d MiB", maxSize>>20)
	}
	return content, validators{response.Header.Get("ETag"), response.Header.Get("Last-Modified")}, nil
}

func withoutURL(err error) error {
	if withURL, is := errors.AsType[*url.Error](err); is {
		err = withURL.Err
	}
	return errors.New(source.HideURLs(err.Error()))
}
