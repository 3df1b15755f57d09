package api

import (
	"encoding/base64"
	"net/netip"
	"slices"
	"strings"
)

// Paging is the query of a list. The library sees only embedded types that are exported.
type Paging struct {
	Limit int    `query:"limit" minimum:"1" maximum:"10000" default:"1000" doc:"The most items on a page."`
	After string `query:"after" doc:"The member next of the page before."`
}

// More ends a page.
type More struct {
	Next string `json:"next,omitempty" doc:"Left out on the last page."`
}

var errBadAfter = invalidf("the parameter after must be the member next of a page")

// A position is the key of an item, in whose order its list is paged. So items that come and go between two pages shift no others.
type position string

func addressPosition(p netip.Prefix, rest ...string) position {
	return position(append(append([]byte{byte(p.Addr().BitLen())}, p.Addr().AsSlice()...), byte(p.Bits()))) + position(strings.Join(rest, "\x00"))
}

func (p Paging) after() (position, error) {
	after, err := base64.RawURLEncoding.DecodeString(p.After)
	if err != nil {
		return "", errBadAfter
	}
	return position(after), nil
}

func (p position) next() More { return More{base64.RawURLEncoding.EncodeToString([]byte(p))} }

func page[From, To any](p Paging, items []From, positionOf func(From) position, each func(From) To) ([]To, More, error) {
	type placed struct {
		at   position
		item From
	}
	after, err := p.after()
	var rest []placed
	for _, item := range items {
		if at := positionOf(item); at > after {
			rest = append(rest, placed{at, item})
		}
	}
	slices.SortFunc(rest, func(a, b placed) int { return strings.Compare(string(a.at), string(b.at)) })
	var more More
	if len(rest) > p.Limit {
		rest, more = rest[:p.Limit], rest[p.Limit-1].at.next()
	}
	return convert(rest, func(p placed) To { return each(p.item) }), more, err
}
