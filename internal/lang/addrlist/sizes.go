package addrlist

import (
	"math/bits"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"github.com/baleen-xdp/baleen/internal/source"
)

// sizeEvidence watches the columns of numbers beside lone addresses. They are usually counts or scores, but if
// the addresses start blocks of just that prefix length or size, the numbers may be part of the entries.
type sizeEvidence struct {
	columns map[sizeKey]*sizeColumn
	order   []*sizeColumn
}

// A sizeKey tells columns apart, by their name or else by their place.
type sizeKey struct {
	name  string
	place int
}

type sizeColumn struct {
	rows          int
	length, count sizeFit
}

// A sizeFit counts the rows that bear out one reading of a column.
type sizeFit struct {
	rows    int
	bits    int // how many zero bits of the addresses it explains
	example source.Snippet
}

var (
	// unrelatedName is that of a column whose numbers say nothing of an entry's size.
	unrelatedName = regexp.MustCompile(`(?i)count|score|hit|port|attack|attempt|fail|confidence|weight|rank|level|packet|byte|flow|request|conn|asn|\bas\b|id\b|ttl|time|age\b|day|seen|vlan|code`)
	// blockName is that of a column whose addresses start blocks, beside which a count is one of addresses.
	blockName   = regexp.MustCompile(`(?i)start|first|begin|base|net|block|range|prefix`)
	countedName = regexp.MustCompile(`(?i)(addr|address|host|ip)_?count`)
)

// observe takes a number from the row of an address, whose own column has the name owner.
func (s *sizeEvidence) observe(addr netip.Addr, owner string, key sizeKey, cell source.Snippet) {
	text := strings.TrimPrefix(cell.Text, "/")
	if !consistsOf(text, digits) {
		return
	}
	column, known := s.columns[key]
	if !known && len(s.columns) < maxColumns {
		if !unrelatedName.MatchString(key.name) || strings.Contains(strings.ToLower(key.name), "count") && (blockName.MatchString(owner) || countedName.MatchString(key.name)) {
			column = &sizeColumn{}
			s.order = append(s.order, column)
		}
		if s.columns == nil {
			s.columns = map[sizeKey]*sizeColumn{}
		}
		s.columns[key] = column
	}
	if column != nil {
		number, _ := strconv.ParseUint(text, 10, 32)
		column.observe(addr, int(number), cell)
	}
}

func (c *sizeColumn) observe(addr netip.Addr, number int, cell source.Snippet) {
	const shortest, smallestBlockBits, octet = 8, 2, 8
	c.rows++
	if number >= shortest && number <= addr.BitLen() && prefixEntry(addr, number).doubt == certain {
		c.length.observe(addr.BitLen()-number, cell)
	} else if addr.Is4() {
		// A block need not be a prefix, but is made of them. Only a round size is a sign of one.
		round := min(bits.TrailingZeros(uint(number)), octet)
		switch aligned := bits.TrailingZeros32(toUint32(addr)); {
		case number > 0 && aligned >= round && (number == 1<<round || round == octet) && round > smallestBlockBits:
			c.count.observe(round, cell)
		case number == 1, number > 0 && min(aligned, round) >= smallestBlockBits:
			c.count.observe(0, cell)
		}
	}
}

func (f *sizeFit) observe(bits int, cell source.Snippet) {
	f.rows++
	if f.bits += bits; f.example.Text == "" && bits > 0 {
		f.example = cell
	}
}

func (s *sizeEvidence) verdict() error {
	const (
		fewestBits = 4
		otherwise  = "; if not, `format: lines` or a header row such as `ip,count`"
	)
	for _, c := range s.order {
		most := func(rows int) bool { return 4*rows > 3*c.rows }
		switch {
		case most(c.length.rows) && c.length.bits >= fewestBits:
			return refuse(c.length.example, "if they are, give the set `format: lengths`, or name the column `length`"+otherwise,
				"the numbers beside the addresses may be prefix lengths")
		case most(c.count.rows+c.length.rows) && c.count.bits+c.length.bits >= fewestBits && c.count.bits > 0:
			return refuse(c.count.example, "if they are, give the set `format: counts`"+otherwise,
				"the numbers beside the addresses may be counts of addresses")
		}
	}
	return nil
}
