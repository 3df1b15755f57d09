package addrlist

import (
	"math"
	"net/netip"
	"strconv"

	"github.com/baleen-xdp/baleen/internal/source"
)

// readCounts reads a first address and a count of addresses from each line, as they are cut out of a delegation file.
func readCounts(l *list) error { return l.eachSized(sizedEntry) }

// sizedEntry takes a count for IPv4, and as the registries do, a prefix length for IPv6.
func sizedEntry(first netip.Addr, size source.Snippet) (entry, error) {
	if first.Is6() {
		return lengthEntry(first, size)
	}
	count, err := strconv.ParseUint(size.Text, 10, 33)
	last := uint64(toUint32(first)) + count - 1
	if err != nil || count == 0 || last > math.MaxUint32 {
		return entry{}, refuse(size, "the count is at least 1, and the block ends by 255.255.255.255",
			"%q is not a count of addresses from %s", source.Abbreviate(size.Text), first)
	}
	return entry{first: first, last: fromUint32(uint32(last))}, nil
}
