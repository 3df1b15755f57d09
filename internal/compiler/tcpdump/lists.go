package tcpdump

import (
	"encoding/binary"

	"github.com/baleen-xdp/baleen/internal/compiler/dialect"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/packet"
)

// A list is alternatives that differ only in their addresses or ports. It finds their header once, so that the code
// for a long list is a test for each entry, and not the twenty that the optimizer would have to take out again.
type list struct {
	expr.Expr // the first entry
	kind      listKind
	nets      []expr.Net
	ports     []*expr.Ports
}

type listKind struct {
	proto      expr.Proto
	dir        expr.Direction
	ports, ip6 bool
}

// gatherLists returns a tree in which every address and port is in a list.
func gatherLists(e expr.Expr) expr.Expr {
	switch e := e.(type) {
	case *expr.Ports:
		return &list{Expr: e, kind: listKind{proto: e.Proto, dir: e.Dir, ports: true}, ports: []*expr.Ports{e}}
	case *expr.Address:
		var lists []expr.Expr
		for _, net := range e.Nets {
			lists = appendAlternative(lists, &list{Expr: e, kind: listKind{proto: e.Proto, dir: e.Dir, ip6: net.Addr.Is6()}, nets: []expr.Net{net}})
		}
		return anyOf(lists)
	case *expr.Not:
		return &expr.Not{Term: gatherLists(e.Term)}
	case *expr.Or:
		var terms []expr.Expr
		for _, term := range e.Terms {
			terms = appendAlternative(terms, gatherLists(term))
		}
		return anyOf(terms)
	case *expr.And: // `not a and not b` is `not (a or b)`
		var terms []expr.Expr
		var excluded expr.Expr
		for _, term := range e.Terms {
			term = gatherLists(term)
			if not, negated := term.(*expr.Not); !negated {
				excluded = nil
			} else if absorb(excluded, not.Term) {
				continue
			} else {
				excluded = not.Term
			}
			terms = append(terms, term)
		}
		return &expr.And{Terms: terms}
	}
	return e
}

func anyOf(terms []expr.Expr) expr.Expr {
	if len(terms) == 1 {
		return terms[0]
	}
	return &expr.Or{Terms: terms}
}

func appendAlternative(terms []expr.Expr, next expr.Expr) []expr.Expr {
	if len(terms) > 0 && absorb(terms[len(terms)-1], next) {
		return terms
	}
	return append(terms, next)
}

// absorb adds the entries of next to last, if both are lists of one kind.
func absorb(last, next expr.Expr) bool {
	to, _ := last.(*list)
	from, _ := next.(*list)
	if to == nil || from == nil || to.kind != from.kind {
		return false
	}
	to.nets, to.ports = append(to.nets, from.nets...), append(to.ports, from.ports...)
	return true
}

func (f *fixed) needListed(l *list, no *ir.Label) {
	f.leaf = l.Expr
	if l.kind.ports {
		f.needPorts(l, no)
	} else {
		f.needAddress(l, no)
	}
}

// needEntry needs an entry of a list to fit the ends of the packet.
func (f *fixed) needEntry(l *list, no *ir.Label, fits func(entry int, at dialect.End, no *ir.Label)) {
	count := len(l.nets) + len(l.ports)
	if l.kind.dir != expr.SrcOrDst || l.kind.ip6 {
		f.NeedAny(count, no, func(i int, no *ir.Label) {
			f.NeedEnds(l.kind.dir, no, func(at dialect.End, no *ir.Label) { fits(i, at, no) })
		})
		return
	}
	// Once the first entry has failed, both ends have been loaded whole. The order of the rest cannot show, and one
	// end at a time makes two searches.
	f.NeedEither(no,
		func(no *ir.Label) { fits(0, dialect.Src, no) },
		func(no *ir.Label) { f.NeedAny(count, no, func(i int, no *ir.Label) { fits(i, dialect.Dst, no) }) },
		func(no *ir.Label) { f.NeedAny(count-1, no, func(i int, no *ir.Label) { fits(i+1, dialect.Src, no) }) })
}

func (f *fixed) needPorts(l *list, no *ir.Label) {
	numbers := []uint32{packet.ProtoTCP, packet.ProtoUDP, packet.ProtoSCTP}
	if l.kind.proto != expr.Unspecified {
		numbers = []uint32{dialect.Transports[l.kind.proto].Number}
	}
	f.needTransport(numbers, no, func(header offset, no *ir.Label) {
		var loaded [2]*ir.Value
		f.needEntry(l, no, func(i int, at dialect.End, no *ir.Label) {
			f.NeedBetween(f.loadEnd(l, &loaded[at], at, header, dialect.PortAt[at], 2), uint32(l.ports[i].Low), uint32(l.ports[i].High), no)
		})
	})
}

// loadEnd loads a port or an IPv4 address once for a whole list, unless only some entries get as far as to load it.
func (f *fixed) loadEnd(l *list, loaded **ir.Value, at dialect.End, header offset, field, size uint32) *ir.Value {
	if *loaded == nil || l.kind.ip6 || l.kind.dir == expr.SrcAndDst && at == dialect.Dst {
		*loaded = f.load(header, field, size)
	}
	return *loaded
}

var addressesAt = map[expr.Proto][2]uint32{
	expr.IP: dialect.IPv4AddressAt, expr.IP6: dialect.IPv6AddressAt, expr.ARP: dialect.ARPAddressAt, expr.RARP: dialect.ARPAddressAt,
}

func (f *fixed) needAddress(l *list, no *ir.Label) {
	protos := []expr.Proto{expr.IP, expr.ARP, expr.RARP}
	switch {
	case l.kind.proto != expr.Unspecified:
		protos = []expr.Proto{l.kind.proto}
	case l.kind.ip6:
		protos = []expr.Proto{expr.IP6}
	case f.labels > 0:
		protos = protos[:1]
	}
	f.NeedAny(len(protos), no, func(i int, other *ir.Label) {
		f.needProtocol(protos[i], other)
		var loaded [2]*ir.Value
		f.needEntry(l, no, func(entry int, at dialect.End, no *ir.Label) {
			address, mask := l.nets[entry].Addr.AsSlice(), l.nets[entry].Mask.AsSlice()
			for word := 0; word < len(address); word += 4 {
				if bits := binary.BigEndian.Uint32(mask[word:]); bits != 0 {
					found := f.loadEnd(l, &loaded[at], at, f.network(), addressesAt[protos[i]][at]+uint32(word), 4)
					f.NeedMasked(found, bits, binary.BigEndian.Uint32(address[word:]), no)
				}
			}
		})
	})
}
