package cli

import (
	"fmt"
	"math"
	"math/big"

	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

type listRow struct {
	Set     string `json:"set"`
	Except  bool   `json:"except"`
	File    string `json:"file"`
	Format  string `json:"format"`
	Entries int    `json:"entries"`
	IPv4    uint64 `json:"ipv4_addresses"`
	IPv6    string `json:"ipv6_addresses"`
}

func listRows(lists []policy.List) []listRow {
	rows := make([]listRow, len(lists))
	for i, l := range lists {
		rows[i] = listRow{l.Set, l.Except, l.File, l.Format, l.Entries, l.IPv4, l.IPv6.String()}
	}
	return rows
}

// printLists shows how each file was read, so that a wrong reading stands out by its size.
func (a *app) printLists(lists []policy.List) {
	for _, l := range lists {
		owner := "set "
		if l.Except {
			owner = "exceptions of "
		}
		a.printf("%s%s: %s has format %s: %s, %d IPv4 addresses%s, %s IPv6 addresses\n", owner, escape.Line(l.Set), escape.Line(l.File),
			l.Format, countedEntries(l.Entries), l.IPv4, shareOfIPv4(l.IPv4), spellCount(l.IPv6))
	}
}

// shareOfIPv4 is empty below one percent.
func shareOfIPv4(count uint64) string {
	if percent := count * 100 >> 32; percent > 0 {
		return fmt.Sprintf(" (%d%% of all)", percent)
	}
	return ""
}

// spellCount gives a vast number as a power of two.
func spellCount(count *big.Int) string {
	const mostBits = 32
	exponent := count.BitLen() - 1
	switch {
	case exponent <= mostBits:
		return count.String()
	case count.TrailingZeroBits() == uint(exponent):
		return fmt.Sprint("2^", exponent)
	}
	rough, _ := count.Float64()
	return fmt.Sprintf("about 2^%.1f", math.Log2(rough))
}
