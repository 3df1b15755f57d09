package addrlist

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/source"
)

// A format is a way to write a list.
type format struct {
	name string
	// starts, if not nil, reports whether a file is in this format, given its first line that is no comment
	// and the text from there on. It goes by marks that no other format has.
	starts func(line, text string) bool
	read   func(*list) error
	// hasColumns is set if it heeds a choice.
	hasColumns bool
}

// textFormat is that of a file which no other format claims.
const textFormat = "text"

// formats are tried in this order.
var formats = []format{
	{textFormat, nil, readText, true},
	{"delegated", startsDelegated, readDelegated, true},
	{"ipset", startsIPSet, readIPSet, true},
	{"nft", startsNft, readNft, true},
	{"json", startsJSON, readJSON, true},
	{"tor", startsTor, readTor, false},
	{"ipfilter", startsIPFilter, readIPFilter, false},
	{"p2p", startsP2P, readP2P, false},
	{"lines", nil, readLines, true},
	{"words", nil, readWords, false},
	{"ranges", startsIntegerRanges, readRanges, true},
	{"lengths", nil, readLengths, true},
	{"counts", nil, readCounts, true},
	{mmdbFormat, nil, readMMDB, true},
}

// Formats returns the names that Read takes.
func Formats() []string {
	names := make([]string, len(formats))
	for i, f := range formats {
		names[i] = f.name
	}
	return names
}

func formatOf(file *source.File, name string) format {
	if isMMDB(file.Text) { // no other format could read it
		name = mmdbFormat
	}
	if name != "" {
		return formats[slices.Index(Formats(), name)]
	}
	for line := range file.Lines() {
		if startsComment(line.Text) {
			continue
		}
		for _, f := range formats {
			if f.starts != nil && f.starts(head(line.Text, maxLineLength), file.Text[line.Extent().Start:]) {
				return f
			}
		}
		break
	}
	return formats[0]
}
