package policy

import (
	"slices"
	"strings"

	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/lang/namelist"
	"github.com/baleen-xdp/baleen/internal/source"
)

// maxNames bounds all the lists of domain names together. Their table then takes 61 MiB of the kernel's memory.
const maxNames = 4_000_000

const memoryPerName = 16

var namesSchema = schema{
	what:    "a list of names",
	keys:    []string{"file", "list", "allow_empty", "url", "refresh", "max_change"},
	example: "example.org",
}

// Names is a list of domain names. It may be empty.
type Names struct {
	Name source.Snippet
	// File is as the policy names it, or empty.
	File string
	// List holds each name as it is written, but for a last dot. One that starts with "*." is every name below the rest.
	List []string
}

func (l *loader) domainNames(p pair) *Names {
	o := l.origin(p, p.key.text.Text, &namesSchema, ofNames)
	names := &Names{Name: p.key.text, File: o.path.Text}
	for n := range l.withProgress("reading names", o.items) {
		if entry, ok := l.item(n, &namesSchema); ok {
			l.addName(names, entry)
		}
	}
	if o.file == nil {
		return names
	}
	most := min(strings.Count(o.file.Text, "\n")+1, maxNames)
	if !l.reserve(memoryPerName * int64(most)) {
		return names
	}
	names.List = slices.Grow(names.List, most)
	entries := 0
	for entry := range namelist.Entries(o.file) {
		if l.shouldStop() {
			return names
		}
		l.addName(names, entry)
		entries++
	}
	l.checkFilled(o, entries)
	return names
}

func (l *loader) addName(names *Names, entry source.Snippet) {
	name, fault := namelist.Parse(entry.Text)
	switch {
	case fault != nil:
		l.fail(entry.Diagnose(fault))
	case l.budget.names >= maxNames && !l.opts.Stored:
		l.exceed(faultAt(entry, "one wildcard, such as *.example.org, can stand for all the names of a zone",
			"with this one, the policy's domain names pass the limit of %d in all", maxNames))
	default:
		names.List = append(names.List, name)
		l.budget.names++
	}
}

// TestsDNS reports whether any match has `dns name` or `dns type`.
func (p *Policy) TestsDNS() bool {
	return p.anyMatch(has[*expr.DNSName]) || p.anyMatch(has[*expr.DNSType])
}
