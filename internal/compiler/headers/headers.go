// Package headers gives Go code the headers of a frame, as found by the very dissector that policies run.
package headers

import (
	"context"
	"net/netip"

	"github.com/baleen-xdp/baleen/internal/compiler/backend/jit"
	"github.com/baleen-xdp/baleen/internal/compiler/lower"
	"github.com/baleen-xdp/baleen/internal/compiler/opt"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/service"
	"github.com/baleen-xdp/baleen/internal/service/export"
)

// A Packet is a frame and what was found in it.
type Packet struct {
	Frame []byte
	found [lower.Findings]uint32
}

// A Dissector serves one goroutine at a time.
type Dissector struct {
	run      jit.Func
	exported []uint64
}

// NewDissector returns the dissector of a policy, of which it heeds only `malformed` and `unwrap`.
func NewDissector(p *policy.Policy) *Dissector {
	result, err := opt.Verified(context.Background(), lower.Dissection(p), opt.Options{})
	if err != nil {
		panic(err) // there are only a few dissectors, and a test verifies each
	}
	state := new(service.State)
	return &Dissector{jit.Compile(result.Code).NewMachine(state.Serve).Run, state.Words(export.ValuesMap)}
}

// Dissect finds the headers of an Ethernet frame.
func (d *Dissector) Dissect(frame []byte) Packet {
	d.run(frame, uint32(len(frame)))
	p := Packet{Frame: frame}
	for i := range p.found {
		p.found[i] = uint32(d.exported[i])
	}
	return p
}

// Finding returns one result of the dissector as it is.
func (p *Packet) Finding(f lower.Finding) uint32 { return p.found[f] }

// Malformed reports whether the dissector stopped at a fault.
func (p *Packet) Malformed() bool { return p.found[lower.IsMalformed] != 0 }

// Fragment reports whether the packet is any fragment of an IP datagram.
func (p *Packet) Fragment() bool { return p.found[lower.IsFragment] != 0 }

// IPVersion is 4, 6, or 0 if there is no whole IP header.
func (p *Packet) IPVersion() int { return int(p.found[lower.IPVersion]) }

// Protocol is the number of the protocol above IP.
func (p *Packet) Protocol() (number uint8, ok bool) {
	return uint8(p.found[lower.Protocol]), p.IPVersion() != 0
}

// Addresses are invalid if there is no whole IP header.
func (p *Packet) Addresses() (source, destination netip.Addr) {
	switch ip := p.IP(); p.IPVersion() {
	case 4:
		return packet.IPv4Addresses(ip)
	case 6:
		return packet.IPv6Addresses(ip)
	}
	return source, destination
}

// Ports are those of TCP, UDP or SCTP.
func (p *Packet) Ports() (source, destination uint16, ok bool) {
	return uint16(p.found[lower.SourcePort]), uint16(p.found[lower.DestinationPort]), p.found[lower.SourcePort] < 1<<16
}

// IP returns the frame from its IP header on, or nil.
func (p *Packet) IP() []byte {
	if p.IPVersion() == 0 {
		return nil
	}
	return p.Frame[p.found[lower.NetworkAt]:]
}

// Transport returns the IP packet from its transport header on, or nil.
func (p *Packet) Transport() []byte {
	if p.found[lower.TransportAt] == 0 {
		return nil
	}
	return p.Frame[p.found[lower.TransportAt]:p.found[lower.NetworkEnd]]
}

// Payload returns nil if the packet has none, which differs from an empty one.
func (p *Packet) Payload() []byte {
	if p.found[lower.PayloadAt] == 0 {
		return nil
	}
	return p.Frame[p.found[lower.PayloadAt]:p.found[lower.PayloadEnd]]
}
