package headers

import (
	"encoding/binary"

	"github.com/baleen-xdp/baleen/internal/compiler/lower"
	"github.com/baleen-xdp/baleen/internal/packet"
)

// InTunnel reports whether a tunnel was unwrapped, so that the headers found are those of the inner packet.
func (p *Packet) InTunnel() bool { return p.found[lower.InTunnel] != 0 }

// EthernetAt is the offset of the Ethernet header: 0, unless a tunnel holds another frame.
func (p *Packet) EthernetAt() int { return int(p.found[lower.FrameAt]) }

// TagsEnd is the offset at which the Ethernet header and its VLAN tags end. A short frame may end sooner.
func (p *Packet) TagsEnd() int { return int(p.found[lower.TagsEnd]) }

// EtherType is the type after the tags.
func (p *Packet) EtherType() uint16 { return uint16(p.found[lower.EtherType]) }

// PPPoESession returns the number of the Ethernet frame's session, whether or not that was unwrapped.
func (p *Packet) PPPoESession() (session uint16, ok bool) {
	at := p.TagsEnd()
	if at < p.EthernetAt()+packet.EtherSize || at+packet.PPPoESize > len(p.Frame) || binary.BigEndian.Uint16(p.Frame[at-2:]) != packet.EtherPPPoE {
		return 0, false
	}
	return binary.BigEndian.Uint16(p.Frame[at+packet.PPPoESessionAt:]), true
}

// BeforePayload returns the frame up to its payload. It is empty if there is none.
func (p *Packet) BeforePayload() []byte { return p.Frame[:p.found[lower.PayloadAt]] }

// AfterPayload returns what follows the payload, such as padding. It is the whole frame if there is no payload.
func (p *Packet) AfterPayload() []byte { return p.Frame[p.found[lower.PayloadEnd]:] }
