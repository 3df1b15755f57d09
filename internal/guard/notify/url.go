package notify

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

type webhook struct {
	url *url.URL
	// transport, unlike a client, follows no redirect, and does not put the URL in its errors.
	transport *http.Transport
}

// URL returns a hook that posts each event. All of the URL but its scheme, host and port is taken for a secret.
func URL(text string) (Hook, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.Contains(text, " ") {
		return nil, errors.New("it must be a valid URL that starts with https:// or http:// and a host")
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || port == 0) {
		return nil, errors.New("its port must be from 1 to 65535")
	}
	// Events are rare, and an idle connection may not have lasted through the flood.
	return webhook{u, &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10}}, nil
}

func (w webhook) String() string { return w.url.Scheme + "://" + w.url.Host }

func (w webhook) deliver(ctx context.Context, line []byte, _ *slog.Logger) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url.String(), bytes.NewReader(line))
	if err != nil {
		return finalError{withoutSecrets(err)}
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "baleen")
	if user := w.url.User; user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	response, err := w.transport.RoundTrip(request)
	if err != nil {
		return withoutSecrets(err)
	}
	_ = response.Body.Close() // unread, since a server's words often quote the URL
	return statusError(response.StatusCode)
}

func statusError(status int) error {
	err := errors.New(strings.TrimSpace(fmt.Sprint("it answered ", status, " ", http.StatusText(status))))
	switch class := status / 100; {
	case class == 2:
		return nil
	case class == 3:
		return finalError{fmt.Errorf("%w, and redirects are not followed", err)}
	case class == 4 && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests:
		return finalError{err}
	}
	return err
}

// withoutSecrets keeps only the errors that cannot quote the request, or an answer that echoes it.
func withoutSecrets(err error) error {
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return network
	}
	if certificate, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return certificate
	}
	switch {
	case errors.As(err, new(tls.RecordHeaderError)):
		return errors.New("it does not speak TLS")
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("it closed the connection without an answer")
	}
	return errors.New("there was no valid answer in HTTP")
}
