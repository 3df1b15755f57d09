package lower

import (
	"github.com/baleen-xdp/baleen/internal/compiler/dialect"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/service/overlay"
)

// needInSet looks in the set as the policy gives it, and then among the entries added since.
func (d dissected) needInSet(e *expr.AddressSet, no *ir.Label) {
	directions := []expr.Direction{e.Dir}
	if e.Dir == expr.SrcAndDst { // one end may be listed, and the other added
		directions = []expr.Direction{expr.Src, expr.Dst}
	}
	for _, dir := range directions {
		d.NeedEither(no, func(no *ir.Label) { d.needListed(e, dir, no) }, func(no *ir.Label) { d.needAdded(e, dir, no) })
	}
}

func (d dissected) needListed(e *expr.AddressSet, dir expr.Direction, no *ir.Label) {
	families := d.names.set(e.Set)
	d.NeedAny(len(families), no, func(i int, no *ir.Label) {
		family := families[i]
		d.needAddresses(e.Proto, family.ip6, no)
		d.NeedEnds(dir, no, func(at dialect.End, no *ir.Label) {
			switch {
			case family.nets != nil:
				d.NeedAny(len(family.nets), no, func(i int, no *ir.Label) { d.needAddress(at, family.nets[i], no) })
			case family.ip6:
				d.NeedTrue(d.Value(ir.InSet128, family.table, d.Plus(d.Get(d.network), dialect.IPv6AddressAt[at])), no)
			default:
				d.NeedTrue(d.Value(ir.InSet32, family.table, d.Get(d.address[at])), no)
			}
		})
	})
}

// needAdded costs one load and one branch while the set has no added entries.
func (d dissected) needAdded(e *expr.AddressSet, dir expr.Direction, no *ir.Label) {
	id := overlay.IDOf(e.Set)
	d.NeedTrue(d.Value(ir.Flag, id.Flag(), d.Const(0)), no)
	d.NeedAny(2, no, func(i int, no *ir.Label) {
		ip6 := i == 1
		d.needFound(addressKinds(e.Proto, ip6), no)
		d.NeedEnds(dir, no, func(at dialect.End, no *ir.Label) {
			address := d.Get(d.address[at])
			if ip6 {
				address = d.Plus(d.Get(d.network), dialect.IPv6AddressAt[at])
			}
			d.NeedTrue(d.call(overlay.Service{IP6: ip6}, d.Const(id[0]), d.Const(id[1]), address), no)
		})
	})
}
