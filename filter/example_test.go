package filter_test

import (
	"errors"
	"fmt"
	"log"
	"net/netip"

	"github.com/baleen-xdp/baleen/filter"
)

// query is the headers of a UDP packet from 192.0.2.1 port 40000 to 198.51.100.7 port 53.
var query = []byte{
	0x45, 0, 0, 28, 0, 0, 0, 0, 64, 17, 0, 0, 192, 0, 2, 1, 198, 51, 100, 7,
	0x9c, 0x40, 0, 53, 0, 8, 0, 0,
}

func Example() {
	f, err := filter.Compile("udp dst port 53 and src net 192.0.2.0/24", filter.Raw, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(f.Match(query, len(query)))
	// Output: true
}

func ExampleOptions() {
	hosts := map[string][]netip.Addr{
		"UCB": {netip.MustParseAddr("203.0.113.9")},
		"MIT": {netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("2001:db8::1")},
	}
	options := &filter.Options{Resolver: func(host string) ([]netip.Addr, error) { return hosts[host], nil }}
	f, err := filter.Compile("src host (UCB or MIT)", filter.Raw, options)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(f.Match(query, len(query)))
	// Output: true
}

func ExampleError() {
	const expression = "tcp and port 80000"
	_, err := filter.Compile(expression, filter.Ethernet, nil)
	if mistake, ok := errors.AsType[*filter.Error](err); ok {
		fmt.Printf("%q: %s\n", expression[mistake.Offset:mistake.End], mistake.Message)
	}
	// Output: "80000": port 80000 is above the largest, 65535
}

func ExampleFromBPF() {
	program, err := filter.ParseBPF("4,48 0 0 9,21 0 1 17,6 0 0 262144,6 0 0 0") // ip[9] = 17
	if err != nil {
		log.Fatal(err)
	}
	f, err := filter.FromBPF(program, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(f.Match(query, len(query)))
	// Output: true
}

// The program is ready for SetBPF of x/net/ipv4, or for SO_ATTACH_FILTER.
func ExampleFilter_BPF() {
	f, err := filter.Compile("arp", filter.Ethernet, nil)
	if err != nil {
		log.Fatal(err)
	}
	program, err := f.BPF()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(program), "instructions, from", program[0].Disassemble())
	// Output: 4 instructions, from ldh [12]
}
