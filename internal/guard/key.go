package guard

import (
	"cmp"
	"fmt"
	"net/netip"

	"github.com/baleen-xdp/baleen/internal/guard/attack"
	"github.com/baleen-xdp/baleen/internal/packet"
)

// A key is where packets go: one service, or all of one protocol in a host, a subnet or a family of addresses.
type key struct {
	Prefix   netip.Prefix `json:"prefix"`
	Protocol int16        `json:"protocol"`
	Port     int32        `json:"port"`
}

const (
	// noPort is that of a protocol with none, and of a fragment after the first.
	noPort  = -1
	anyPort = -2
	// otherProtocols stands, in a key that is no service, for all but TCP, UDP and ICMP. A flood may draw them at random.
	otherProtocols = -1
)

// The widths of keys.
const (
	ofService = iota
	ofHost
	ofSubnet
	ofFamily
	widths
)

func keysOf(destination netip.Addr, protocol uint8, port int32) (keys [widths]key) {
	subnet := 24
	if destination.Is6() {
		subnet = 48
	}
	group := int16(protocol)
	if protocol != packet.ProtoTCP && protocol != packet.ProtoUDP && !packet.IsICMP(protocol) {
		group = otherProtocols
	}
	for width, bits := range [widths]int{destination.BitLen(), destination.BitLen(), subnet, 0} {
		keys[width] = key{netip.PrefixFrom(destination, bits).Masked(), group, anyPort}
	}
	keys[ofService].Protocol, keys[ofService].Port = int16(protocol), port
	return keys
}

func (k key) isService() bool { return k.Port != anyPort }

func (k key) compare(other key) int {
	return cmp.Or(k.Prefix.Compare(other.Prefix), cmp.Compare(k.Protocol, other.Protocol), cmp.Compare(k.Port, other.Port))
}

func addressMatch(prefix netip.Prefix) string {
	switch {
	case prefix.IsSingleIP():
		return "dst host " + prefix.Addr().String()
	case prefix.Bits() > 0:
		return "dst net " + prefix.String()
	case prefix.Addr().Is4():
		return "ip"
	}
	return "ip6"
}

// protocolMatch is the expression for all of a key but its prefix.
func (k key) protocolMatch() string {
	protocol := uint8(k.Protocol)
	switch {
	case k.Protocol == otherProtocols:
		return "not (tcp or udp or icmp or icmp6)"
	case !packet.HasPorts(protocol) && !packet.IsICMP(protocol): // not every name is a keyword too
		return fmt.Sprint("proto ", protocol)
	case k.Port >= 0:
		return fmt.Sprintf("%s dst port %d", packet.ProtocolName(protocol), k.Port)
	case k.Port == noPort && packet.HasPorts(protocol):
		return packet.ProtocolName(protocol) + " and fragment and not dst portrange 0-65535"
	}
	return packet.ProtocolName(protocol)
}

func (k key) target() attack.Target {
	t := attack.Target{Prefix: k.Prefix}
	if k.Protocol != otherProtocols {
		t.Protocol = packet.ProtocolName(uint8(k.Protocol))
	}
	if k.Port >= 0 {
		t.Port = new(uint16(k.Port))
	}
	return t
}

// widen returns what two targets, of which one holds the other's addresses, have in common.
func widen(a, b attack.Target) attack.Target {
	if b.Prefix.Bits() < a.Prefix.Bits() {
		a.Prefix = b.Prefix
	}
	if a.Protocol != b.Protocol {
		a.Protocol, a.Port = "", nil
	}
	if a.Port != nil && (b.Port == nil || *a.Port != *b.Port) {
		a.Port = nil
	}
	return a
}

// keyOf is the opposite of target, as far as a target tells.
func keyOf(t attack.Target) key {
	k := key{t.Prefix, otherProtocols, anyPort}
	for _, protocol := range []uint8{packet.ProtoTCP, packet.ProtoUDP, packet.ProtoICMP, packet.ProtoICMP6} {
		if packet.ProtocolName(protocol) == t.Protocol {
			k.Protocol = int16(protocol)
		}
	}
	if t.Port != nil {
		k.Port = int32(*t.Port)
	}
	return k
}
