package api

import (
	"fmt"
	"math"
	"time"

	"go4.org/netipx"

	"github.com/baleen-xdp/baleen/internal/duration"
	"github.com/baleen-xdp/baleen/internal/lang/addrlist"
	"github.com/baleen-xdp/baleen/internal/source"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// convert never returns nil, which JSON would spell as null.
func convert[From, To any](items []From, each func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = each(item)
	}
	return converted
}

func seconds(left time.Duration) int64 { return max(1, int64(math.Ceil(left.Seconds()))) }

// parseTime returns the usual time for empty text.
func parseTime(name, text string, usual time.Duration) (time.Duration, error) {
	if text == "" {
		return usual, nil
	}
	length, err := duration.Parse(text)
	if err != nil {
		return 0, invalidf("%s: %v", name, err)
	} else if length == 0 {
		return 0, invalidf("%s must be more than 0", name)
	}
	return length, nil
}

func parseRanges(name string, entries []string) (ranges []netipx.IPRange, _ warning.List, _ error) {
	var warnings source.Warnings
	for i, entry := range entries {
		addresses, doubt, err := addrlist.ParseEntry(source.Inline(fmt.Sprintf("%s[%d]", name, i), entry).Trim())
		if err != nil {
			return nil, nil, err
		} else if doubt != nil {
			warnings.Add(doubt)
		}
		ranges = append(ranges, addresses)
	}
	return ranges, warning.OfFile(warnings.List()), nil
}

func parseAddressSet(prefixes []string) (*netipx.IPSet, warning.List, error) {
	ranges, warnings, err := parseRanges("prefix", prefixes)
	if err != nil {
		return nil, nil, err
	}
	var builder netipx.IPSetBuilder
	for _, r := range ranges {
		builder.AddRange(r)
	}
	set, err := builder.IPSet()
	return set, warnings, err
}
