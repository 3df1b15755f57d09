// Package rexdb serves pattern databases to other people's XDP programs: the C header that scans, the tables
// that it reads, and the pinned map that holds them.
//
// Programs are compiled against the header and outlive a release. So c/format.h, which describes the tables, is
// frozen, and the encoder must keep writing that format however the plans of package regex change.
package rexdb

import (
	"embed"
	"strings"
)

//go:embed c/*.h
var sources embed.FS

// Header returns the C header.
func Header() string {
	var parts []string
	for _, name := range []string{"api", "format", "state", "automata", "filter", "skim", "program", "machine", "entry"} {
		text, err := sources.ReadFile("c/" + name + ".h")
		if err != nil {
			panic(err)
		}
		parts = append(parts, string(text))
	}
	return strings.Join(parts, "\n")
}
