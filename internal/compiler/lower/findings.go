package lower

import (
	"github.com/baleen-xdp/baleen/internal/compiler/dialect"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/service/export"
)

// A Finding is one thing that the dissector learns. An offset is 0 if there is no such header.
type Finding int

// The findings.
const (
	FrameAt Finding = iota
	TagsEnd
	EtherType
	NetworkAt
	NetworkEnd
	IPVersion // 0 unless the fixed header is whole
	Protocol  // 256 unless it is
	IsFragment
	TransportAt
	SourcePort // 65536 if there is none
	DestinationPort
	InTunnel
	PayloadAt
	PayloadEnd
	IsMalformed
	Findings
)

// Dissection returns a function that only dissects a frame as the policy would, and exports what it finds.
// Each Finding is the index of its word in export.ValuesMap.
func Dissection(p *policy.Policy) *ir.Func {
	c := dialect.Code{Builder: ir.NewBuilder(&ir.Data{})}
	d := dissected{Code: c, headers: declareHeaders(c), names: &names{data: c.Finish().Data}}
	var done ir.Label
	malformed := c.NewVar(c.Const(1))
	dissector{Code: c, headers: d.headers, bad: &done, lenient: p.JudgeMalformed, tunnels: p.Unwrap, lengthField: c.NewVar(c.Const(0))}.anyFrame()
	c.Set(malformed, c.Const(0))
	c.Bind(&done)

	has := func(bit uint32) *ir.Value { return c.WithConst(ir.Div, c.WithConst(ir.And, c.Get(d.found), bit), bit) }
	ifFound := func(bit uint32, v ir.Var) *ir.Value { return c.Value(ir.Mul, 0, has(bit), c.Get(v)) }
	findings := [Findings]*ir.Value{
		FrameAt: c.Get(d.frame), TagsEnd: c.Get(d.tagsEnd), EtherType: c.Get(d.etherType),
		NetworkAt: c.Get(d.network), NetworkEnd: c.Get(d.networkEnd),
		IPVersion: c.Value(ir.Add, 0, c.WithConst(ir.Mul, has(foundIP), 4), c.WithConst(ir.Mul, has(foundIP6), 6)),
		Protocol:  c.Get(d.protocol), IsFragment: has(foundFragment), TransportAt: ifFound(foundTransport, d.transport),
		SourcePort: c.Get(d.port[dialect.Src]), DestinationPort: c.Get(d.port[dialect.Dst]), InTunnel: has(foundTunnel),
		PayloadAt: ifFound(foundPayload, d.payload), PayloadEnd: ifFound(foundPayload, d.payloadEnd), IsMalformed: c.Get(malformed),
	}
	for first := 0; first < len(findings); first += ir.MaxCallArgs {
		some := findings[first:min(first+ir.MaxCallArgs, len(findings))]
		d.call(export.Service{First: first, Count: len(some)}, some...)
	}
	c.Return(c.Const(0))
	return c.Finish()
}
