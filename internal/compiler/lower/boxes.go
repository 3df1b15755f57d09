package lower

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"

	"github.com/baleen-xdp/baleen/internal/compiler/dialect"
	"github.com/baleen-xdp/baleen/internal/ir/table"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
)

// A packet's key for a classifier is its class, its two ports, and its two addresses. IPv6 packets have wide keys and
// classifiers of their own, and their class is their protocol. All other frames have narrow keys.
const (
	classWord   = 0
	portWord    = 1
	addressWord = 3

	narrowWords = addressWord + 2
	wideTail    = 8
	wideWords   = addressWord + wideTail
)

// The classes of narrow keys. Their order makes `ip` and `host` one range each.
const (
	classBrokenIP  = 0
	classIP        = 1 // plus the protocol
	classARP       = classIP + 256
	classRARP      = classARP + 1
	classBrokenIP6 = classRARP + 1
	classOther     = classBrokenIP6 + 1
)

// A keyWidth indexes what exists once for narrow keys and once for wide ones.
type keyWidth = int

const (
	narrow keyWidth = iota
	wide
)

// A region is a set of keys, as boxes of each width.
type region [2][]table.Box

func (r region) union(other region) region {
	return region{append(r[narrow], other[narrow]...), append(r[wide], other[wide]...)}
}

func (r region) intersection(other region) (both region) {
	for width := range r {
		for i := range r[width] {
			for j := range other[width] {
				if box, some := r[width][i].Meet(&other[width][j]); some {
					both[width] = append(both[width], box)
				}
			}
		}
	}
	return both
}

// classes returns all keys of one width whose class is in a range.
func classes(width keyWidth, low, high uint32) (r region) {
	var box table.Box
	box.Words[classWord] = table.Range{Low: low, High: high}
	box.Words[portWord+dialect.Src].High, box.Words[portWord+dialect.Dst].High = noPort, noPort
	for w := addressWord; w < [...]int{narrowWords, wideWords}[width]; w++ {
		box.Words[w].High = math.MaxUint32
	}
	r[width] = []table.Box{box}
	return r
}

func everyKey() region { return classes(narrow, 0, classOther).union(classes(wide, 0, 255)) }

// with sets one word of every box.
func (r region) with(word int, low, high uint32) region {
	for width := range r {
		r[width] = slices.Clone(r[width])
		for i := range r[width] {
			r[width][i].Words[word] = table.Range{Low: low, High: high}
		}
	}
	return r
}

// primitiveKeys must agree with dissected.primitive.
func primitiveKeys(e expr.Expr) (keys region, exact bool) {
	switch e := e.(type) {
	case *expr.Protocol:
		switch above, isTransport := dialect.Transports[e.Proto]; {
		case isTransport:
			return protocolKeys(above.Over, above.Number)
		case e.Proto == expr.IP:
			return classes(narrow, classBrokenIP, classARP-1), true
		case e.Proto == expr.IP6:
			return classes(narrow, classBrokenIP6, classBrokenIP6).union(classes(wide, 0, 255)), true
		}
	case *expr.Carries:
		if e.Proto == expr.Unspecified || e.Proto == expr.IP || e.Proto == expr.IP6 {
			return protocolKeys(e.Proto, e.Number)
		}
	case *expr.Ports:
		carriers := everyKey()
		if e.Proto != expr.Unspecified {
			carriers, _ = protocolKeys(expr.Unspecified, dialect.Transports[e.Proto].Number)
		}
		return atEnds(e.Dir, func(at dialect.End) region { return carriers.with(portWord+at, uint32(e.Low), uint32(e.High)) }), true
	case *expr.Address:
		for _, net := range e.Nets {
			if !isPrefix(net) {
				return keys, false
			}
			keys = keys.union(atEnds(e.Dir, func(at dialect.End) region { return addressKeys(e.Proto, at, net) }))
		}
		return keys, true
	}
	return keys, false
}

func protocolKeys(over expr.Proto, number uint32) (keys region, exact bool) {
	if over != expr.IP6 {
		keys = classes(narrow, classIP+number, classIP+number)
	}
	if over != expr.IP {
		keys = keys.union(classes(wide, number, number))
	}
	return keys, number < noProtocol && (over == expr.IP || extensionBits[number] == 0)
}

func atEnds(dir expr.Direction, keys func(dialect.End) region) region {
	switch dir {
	case expr.Src:
		return keys(dialect.Src)
	case expr.Dst:
		return keys(dialect.Dst)
	case expr.SrcAndDst:
		return keys(dialect.Src).intersection(keys(dialect.Dst))
	default:
		return keys(dialect.Src).union(keys(dialect.Dst))
	}
}

// isPrefix reports whether each word of a net is one range.
func isPrefix(net expr.Net) bool {
	for word := range slices.Chunk(net.Mask.AsSlice(), 4) {
		if mask := binary.BigEndian.Uint32(word); bits.OnesCount32(mask)+bits.TrailingZeros32(mask) != 32 {
			return false
		}
	}
	return true
}

var addressClasses = map[expr.Proto]table.Range{
	expr.Unspecified: {Low: classIP, High: classRARP}, expr.IP: {Low: classIP, High: classARP - 1},
	expr.ARP: {Low: classARP, High: classARP}, expr.RARP: {Low: classRARP, High: classRARP},
}

func addressKeys(qualifier expr.Proto, at dialect.End, net expr.Net) region {
	keys := classes(wide, 0, 255)
	if net.Addr.Is4() {
		keys = classes(narrow, addressClasses[qualifier].Low, addressClasses[qualifier].High)
	}
	address, mask := net.Addr.AsSlice(), net.Mask.AsSlice()
	for i := 0; i < len(address); i += 4 {
		low := binary.BigEndian.Uint32(address[i:])
		keys = keys.with(addressWord+(at*len(address)+i)/4, low, low|^binary.BigEndian.Uint32(mask[i:]))
	}
	return keys
}
