// Package gen makes random expressions, policies and frames for tests.
//
// All draw their addresses, ports and payloads from the same few, so that a random rule often matches a random frame.
package gen

import (
	"math/rand/v2"
	"net/netip"
)

var (
	hosts4 = addresses("192.0.2.1", "192.0.2.200", "198.51.100.7", "203.0.113.255", "224.0.0.251", "255.255.255.255", "0.0.0.0")
	hosts6 = addresses("2001:db8::1", "2001:db8::2", "2001:db8:ad::1", "2001:db8:0:0:8000::1", "fe80::1", "ff02::1")
	macs   = [][6]byte{{2, 0, 0, 0, 0, 1}, {2, 0, 0, 0, 0, 2}, {0x83, 0x33, 0xff, 0, 0, 1}, {0xff, 0xff, 0xff, 0xff, 0xff, 0xff}}
	ports  = []uint16{1, 22, 53, 67, 68, 80, 443, 546, 547, 27015, 65535}
	vlans  = []uint16{0, 10, 20, 4095}
	words  = []string{"foo", "bar", "FOO", "PING", "12", "aaaa", "\xff\xff\xff\xff", "\x00", "\n", "GET /"}
	// These mean the same to Go's regexp on Latin-1 text, so that tests can use it as an oracle.
	regexes = []string{
		`/foo/`, `/foobar/i`, `/^PING[0-9]{1,4}/`, `/bar\z/`, `/a{3,10}/`, `/^\xff{4}/`, `/\x00\x00/`, `/foo.*bar/s`, `/GET \/|12.{0,6}bar/`,
	}
)

func addresses(texts ...string) []netip.Addr {
	addrs := make([]netip.Addr, len(texts))
	for i, text := range texts {
		addrs[i] = netip.MustParseAddr(text)
	}
	return addrs
}

type dice struct{ *rand.Rand }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) bytes(n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(d.Uint32())
	}
	return b
}

func (d dice) host(ipv6 bool) netip.Addr {
	if ipv6 {
		return pick(d, hosts6...)
	}
	return pick(d, hosts4...)
}

func (d dice) prefix(ipv6 bool) netip.Prefix {
	host := d.host(ipv6)
	return netip.PrefixFrom(host, d.IntN(host.BitLen()+1)).Masked()
}
