package testbed

import (
	"fmt"
	"net/netip"
)

// A Customer is one of a host's, by number. Twenty share an address, and each has a port there, a game and a budget.
type Customer int

// CustomerGames are the standard profiles that customers take in turn. The last is the only one on TCP.
var CustomerGames = []string{"source", "raknet", "quake3", "teamspeak3", "minecraft"}

func (c Customer) String() string { return fmt.Sprint("customer-", int(c)) }

// Game is the name of its standard profile.
func (c Customer) Game() string { return CustomerGames[int(c)%len(CustomerGames)] }

func (c Customer) address() netip.AddrPort {
	const perAddress = 20
	host := c / perAddress
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{198, 18, byte(host >> 8), byte(host)}), uint16(27015+c%perAddress))
}

// Route is in YAML. The name of its profile has a prefix, such as "std/".
func (c Customer) Route(prefix string) string {
	protocol := "udp"
	if c.Game() == "minecraft" {
		protocol = "tcp"
	}
	return fmt.Sprintf("{name: %s, match: dst host %s and %s dst port %d, profile: %s%s, params: {strays: %d/s}}",
		c, c.address().Addr(), protocol, c.address().Port(), prefix, c.Game(), 1000+c%9*500)
}

// Frame takes its route.
func (c Customer) Frame(source netip.Addr, payload []byte) []byte {
	layers := Layers{Src: source, Dst: c.address().Addr()}
	if c.Game() == "minecraft" {
		return layers.TCP(c.address().Port(), ACK, payload)
	}
	return layers.UDP(c.address().Port(), payload)
}
