package learn

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

const (
	// A kind is told by bytes among the first kindBytes, each of which has at most maxVariants values.
	kindBytes   = 16
	maxVariants = 24
	maxKinds    = 48
	// With fewer packets than this, a kind is seldom seen, and what is steady in it may be so by chance.
	oftenSeen = 50
	// absent stands for a byte past the end of a payload.
	absent = 256
)

// A kind is one sort of message of a protocol.
type kind struct {
	packets []*packet
	// row holds the bytes that are the same in all, or unknown.
	row         []int
	least, most int // length
	text        bool
	drifts      drifts
}

func byteAt(p *packet, at int) int {
	if at < len(p.payload) {
		return int(p.payload[at])
	}
	return absent
}

// findKinds divides a service's packets, up to depth times, by bytes that take few values and say something of the rest.
// What an outer division showed to be steady is trusted even in a kind that is seldom seen.
func findKinds(packets []*packet, depth int, trusted []int) []*kind {
	whole := describe(packets, trusted)
	for at := 0; at < kindBytes && depth > 0 && len(packets) >= oftenSeen/2; at++ {
		groups := divide(packets, at)
		if groups == nil || whole.drifts[at] != "" || whole.textFrom(at) && at > 0 && at <= len(whole.row) && whole.row[at-1] == unknown {
			continue
		}
		var kinds []*kind
		bits := 0.0
		for _, group := range groups {
			row := append(slices.Clone(whole.row), slices.Repeat([]int{unknown}, max(0, at+1-len(whole.row)))...)
			row[at] = byteAt(group[0], at)
			if row[at] == absent {
				row = row[:len(whole.row)]
			}
			for _, k := range findKinds(group, depth-1, row) {
				kinds, bits = append(kinds, k), bits+k.bits()*float64(len(k.packets))/float64(len(packets))
			}
		}
		// The byte itself is worth 8 bits. A set of flags gives no more, and may well have values that were not seen.
		if len(kinds) <= maxKinds && (bits > whole.bits()+9 || whole.bits() < 16) {
			return kinds
		}
		return []*kind{whole}
	}
	return []*kind{whole}
}

// divide groups packets by a byte, if it has a few values and the sample seems to hold them all.
func divide(packets []*packet, at int) (groups [][]*packet) {
	var byValue [absent + 1][]*packet
	for _, p := range packets {
		byValue[byteAt(p, at)] = append(byValue[byteAt(p, at)], p)
	}
	seenOnce := 0
	for _, group := range byValue {
		if len(group) > 0 {
			groups = append(groups, group)
		}
		if len(group) == 1 {
			seenOnce++
		}
	}
	// The share of values seen once estimates the share of packets with a value never seen.
	if len(groups) < 2 || len(groups) > maxVariants || seenOnce > max(1, len(packets)/1000) || len(groups) == 2 && byValue[absent] != nil {
		return nil
	}
	return groups
}

func describe(packets []*packet, trusted []int) *kind {
	k := &kind{packets: packets, least: math.MaxInt, drifts: findDrifts(packets)}
	for _, p := range packets {
		k.least, k.most = min(k.least, len(p.payload)), max(k.most, len(p.payload))
	}
	often := len(packets) >= oftenSeen
	for at := range min(k.least, studiedBytes) {
		b := byteAt(packets[0], at)
		steady := !slices.ContainsFunc(packets, func(p *packet) bool { return byteAt(p, at) != b })
		// Past the first few, a steady zero is more likely the top of a number, or a field that is seldom used.
		if isTrusted := at < len(trusted) && trusted[at] != unknown; !isTrusted && (!often || !steady || b == 0 && at >= 4) || k.drifts[at] != "" {
			b = unknown
		}
		k.row = append(k.row, b)
	}
	for len(k.row) > 0 && k.row[len(k.row)-1] == unknown {
		k.row = k.row[:len(k.row)-1]
	}
	k.text = often && k.most > len(k.row) && k.textFrom(len(k.row))
	k.widen()
	return k
}

func (k *kind) textFrom(at int) bool {
	return !slices.ContainsFunc(k.packets, func(p *packet) bool { return !textClass.holds(p.payload[min(at, len(p.payload)):]) })
}

// widen allows for the lengths that a sample of this size would miss.
func (k *kind) widen() {
	switch {
	case len(k.packets) < oftenSeen:
		k.least, k.most = k.least/2, 2*k.most+64
	case k.least != k.most:
		margin := (k.most-k.least)/4 + 8 + 20*k.most/len(k.packets)
		k.least, k.most = k.least-margin, k.most+margin
	}
	k.least = max(k.least, len(k.row))
}

// bits estimates how unlikely random bytes are to pass for this kind.
func (k *kind) bits() float64 {
	const usualLengths = 1500
	bits := max(0, math.Log2(usualLengths/float64(k.most-k.least+1)))
	for _, b := range k.row {
		if b != unknown {
			bits += 8
		}
	}
	if k.text {
		bits += 1.4 * float64(k.least-len(k.row)+1)
	}
	return bits
}

// regex needs the flag s. An upper bound on a long message would cost a scan of it all, and keep out little.
func (k *kind) regex() string {
	const longest = 256
	start, least, most := "^"+join(rowAtoms(k.row)), k.least-len(k.row), k.most-len(k.row)
	switch {
	case k.text:
		return start + repeat(textClass.atom, least, unbounded) + `\z`
	case k.most > longest && k.least != k.most:
		return start + repeat(anyByte, min(least, longest), min(least, longest))
	}
	return start + repeat(anyByte, least, most) + `\z`
}

func (k *kind) note() string {
	least, most := math.MaxInt, 0
	for _, p := range k.packets {
		least, most = min(least, len(p.payload)), max(most, len(p.payload))
	}
	note := fmt.Sprintf("%d packets of %s bytes", len(k.packets), span(least, most))
	if len(k.packets) < oftenSeen {
		note += "; seldom seen, so its length is widened"
	}
	var open []string
	for at := 0; at < studiedBytes; at++ {
		from := at
		for at+1 < studiedBytes && k.drifts[at+1] == k.drifts[from] {
			at++
		}
		if k.drifts[from] != "" {
			open = append(open, fmt.Sprintf("%s at offset %s", k.drifts[from], span(from, at)))
		}
	}
	if len(open) > 0 {
		note += "; left open: " + strings.Join(open, ", ")
	}
	return note
}

func span(low, high int) string {
	if low == high {
		return fmt.Sprint(low)
	}
	return fmt.Sprintf("%d to %d", low, high)
}
