package testbed

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
)

// A Customer is one of a host's, by number. Each has an address and a port, a game and a budget.
type Customer int

// CustomerGames are the standard profiles that customers take in turn. The last is the only one on TCP.
var CustomerGames = []string{"source", "raknet", "quake3", "teamspeak3", "minecraft"}

func (c Customer) String() string { return fmt.Sprint("customer-", int(c)) }

// Game is the name of its standard profile.
func (c Customer) Game() string { return CustomerGames[int(c)%len(CustomerGames)] }

// A Layout is how a host hands out addresses and ports.
type Layout string

// The layouts.
const (
	PortRanges   Layout = "port-ranges"   // twenty customers share an address, and have consecutive ports
	OwnAddresses Layout = "own-addresses" // each has an address, with the usual port of its game
	RandomPorts  Layout = "random-ports"  // twenty share an address, and have ports anywhere
	// These are like OwnAddresses.
	WholeAddresses Layout = "whole-addresses" // a route takes all that goes to its address
	IPv6Addresses  Layout = "ipv6"
)

func (l Layout) address(c Customer) netip.AddrPort {
	const perAddress = 20
	host, port := c/perAddress, 27015+int(c%perAddress)
	switch l {
	case OwnAddresses, WholeAddresses, IPv6Addresses:
		host, port = c, []int{27015, 19132, 27960, 9987, 25565}[int(c)%len(CustomerGames)]
	case RandomPorts:
		const share = 3000 // of the ports, so that no two draw the same
		port = 1024 + share*int(c%perAddress) + rand.New(rand.NewPCG(1, uint64(c))).IntN(share)
	}
	if l == IPv6Addresses { // each in a /64 of its own
		return netip.AddrPortFrom(netip.AddrFrom16([16]byte{0x20, 0x01, 0x0d, 0xb8, 6: byte(host >> 8), 7: byte(host), 15: 1}), uint16(port))
	}
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{198, 18, byte(host >> 8), byte(host)}), uint16(port))
}

// Route is in YAML. The name of its profile has a prefix, such as "std/".
func (l Layout) Route(c Customer, prefix string) string {
	protocol := "udp"
	if c.Game() == "minecraft" {
		protocol = "tcp"
	}
	match := fmt.Sprint("dst host ", l.address(c).Addr())
	if l != WholeAddresses {
		match += fmt.Sprintf(" and %s dst port %d", protocol, l.address(c).Port())
	}
	return fmt.Sprintf("{name: %s, match: '%s', profile: %s%s, params: {strays: %d/s}}", c, match, prefix, c.Game(), 1000+c%9*500)
}

// Frame takes the customer's route.
func (l Layout) Frame(c Customer, source netip.Addr, payload []byte) []byte {
	layers := Layers{Src: source, Dst: l.address(c).Addr()}
	if c.Game() == "minecraft" {
		return layers.TCP(l.address(c).Port(), ACK, payload)
	}
	return layers.UDP(l.address(c).Port(), payload)
}
