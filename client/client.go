// Package client speaks the API of `baleen serve --api SOCKET`, which docs/api.md describes.
//
// Times and rates are spelled as in a policy, such as "90s" and "1000/s". A call that the daemon refuses returns an *Error.
// Lists are fetched whole, page by page. Where a call takes a route, the empty name means the whole host.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
)

const largestPage = "10000"

// A Client may be used by any goroutine.
type Client struct {
	base string
	http *http.Client
}

// New returns a client of the daemon on a Unix socket. It connects with the first call.
func New(socket string) *Client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}
	// A connection costs little here, and one that is kept would fail a call after the daemon's restart.
	return NewHTTP("http://localhost", &http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}})
}

// NewHTTP returns a client of a daemon behind a reverse proxy. The base is the part of the URLs before /v1/.
func NewHTTP(base string, through *http.Client) *Client {
	return &Client{strings.TrimSuffix(base, "/") + "/v1/", through}
}

// Status returns the counters.
func (c *Client) Status(ctx context.Context, route string) (all Status, err error) {
	query := onRoute(route)
	for query.Set("limit", largestPage); ; {
		var page struct {
			Status
			Next string
		}
		if err := c.call(ctx, http.MethodGet, "status", query, nil, &page); err != nil {
			return Status{}, err
		}
		page.Routes, page.Rules = append(all.Routes, page.Routes...), append(all.Rules, page.Rules...)
		if all = page.Status; page.Next == "" {
			return all, nil
		}
		query.Set("after", page.Next)
	}
}

// Attacks returns those on record, the oldest first.
func (c *Client) Attacks(ctx context.Context, route string) ([]Attack, error) {
	return list[Attack](ctx, c, "attacks", "attacks", onRoute(route))
}

// Sets returns the names of the sets in force.
func (c *Client) Sets(ctx context.Context) ([]string, error) {
	return list[string](ctx, c, "sets", "sets", url.Values{})
}

// Entries returns those that were added to a set. The policy's own are not among them.
func (c *Client) Entries(ctx context.Context, set string) ([]Entry, error) {
	return list[Entry](ctx, c, entriesOf(set), "entries", url.Values{})
}

// AddEntries adds all of them, or none.
func (c *Client) AddEntries(ctx context.Context, set string, entries NewEntries) (Result, error) {
	return c.change(ctx, http.MethodPost, entriesOf(set), nil, entries)
}

// DeleteEntries takes them as they were added.
func (c *Client) DeleteEntries(ctx context.Context, set string, prefixes ...string) (Result, error) {
	return c.change(ctx, http.MethodDelete, entriesOf(set), url.Values{"prefix": prefixes}, nil)
}

// Rules returns the added rules, in the order in which a packet meets them.
func (c *Client) Rules(ctx context.Context) ([]Rule, error) {
	var all struct{ Rules []Rule }
	err := c.call(ctx, http.MethodGet, "rules", nil, nil, &all)
	return all.Rules, err
}

// AddRule replaces any added rule of that name.
func (c *Client) AddRule(ctx context.Context, name string, rule NewRule) (Result, error) {
	return c.change(ctx, http.MethodPut, "rules/"+url.PathEscape(name), nil, rule)
}

// DeleteRule removes an added rule.
func (c *Client) DeleteRule(ctx context.Context, name string) (Result, error) {
	return c.change(ctx, http.MethodDelete, "rules/"+url.PathEscape(name), nil, nil)
}

// Bans returns those in force.
func (c *Client) Bans(ctx context.Context, route string) ([]Ban, error) {
	return list[Ban](ctx, c, "bans", "bans", onRoute(route))
}

// LiftBans ends those that cover any part of the prefixes.
func (c *Client) LiftBans(ctx context.Context, route string, prefixes ...string) (Result, error) {
	return c.change(ctx, http.MethodDelete, "bans", onRoute(route, prefixes...), nil)
}

// Known returns the known sources in some prefixes, or all if there are none.
func (c *Client) Known(ctx context.Context, route string, prefixes ...string) ([]KnownSource, error) {
	return list[KnownSource](ctx, c, "known", "known", onRoute(route, prefixes...))
}

// Trust makes addresses known.
func (c *Client) Trust(ctx context.Context, sources NewKnown) (Result, error) {
	return c.change(ctx, http.MethodPost, "known", nil, sources)
}

// Forget ends the trust of the sources in some prefixes.
func (c *Client) Forget(ctx context.Context, route string, prefixes ...string) (Result, error) {
	return c.change(ctx, http.MethodDelete, "known", onRoute(route, prefixes...), nil)
}

// Check validates a policy, and changes nothing.
func (c *Client) Check(ctx context.Context, policy Policy) (Result, error) {
	return c.change(ctx, http.MethodPost, "check", nil, policy)
}

// Apply returns once the policy is in force.
func (c *Client) Apply(ctx context.Context, change Change) (Result, error) {
	return c.change(ctx, http.MethodPost, "apply", nil, change)
}

// Confirm keeps the policies that wait on some interfaces, or on all if there are none.
func (c *Client) Confirm(ctx context.Context, interfaces ...string) (Result, error) {
	return c.change(ctx, http.MethodPost, "confirm", url.Values{"interface": interfaces}, nil)
}

func entriesOf(set string) string { return "sets/" + url.PathEscape(set) + "/entries" }

func onRoute(route string, prefixes ...string) url.Values {
	query := url.Values{"prefix": prefixes}
	if route != "" {
		query.Set("route", route)
	}
	return query
}

func list[T any](ctx context.Context, c *Client, path, member string, query url.Values) (all []T, err error) {
	for query.Set("limit", largestPage); ; {
		var page map[string]json.RawMessage
		var items []T
		var next string
		if err := c.call(ctx, http.MethodGet, path, query, nil, &page); err != nil {
			return nil, err
		}
		if err := json.Unmarshal(page[member], &items); err != nil {
			return nil, fmt.Errorf("reading the %s: %w", member, err)
		}
		if all = append(all, items...); page["next"] == nil {
			return all, nil
		}
		if err := json.Unmarshal(page["next"], &next); err != nil {
			return nil, fmt.Errorf("reading the %s: %w", member, err)
		}
		query.Set("after", next)
	}
}

func (c *Client) change(ctx context.Context, method, path string, query url.Values, body any) (result Result, err error) {
	err = c.call(ctx, method, path, query, body, &result)
	return result, err
}

func (c *Client) call(ctx context.Context, method, path string, query url.Values, body, into any) error {
	var content bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&content).Encode(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, &content)
	if err != nil {
		return err
	}
	request.URL.RawQuery = query.Encode()
	request.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusOK {
		return json.NewDecoder(response.Body).Decode(into)
	}
	const longestError = 1 << 20
	refusal := &Error{Status: response.StatusCode, Message: response.Status}
	_ = json.NewDecoder(io.LimitReader(response.Body, longestError)).Decode(refusal) // a proxy's own error may be no JSON
	return refusal
}
