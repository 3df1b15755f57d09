// Package filter compiles tcpdump's filter expressions and matches packets against them, with no cgo.
//
// An expression means what it means to libpcap (see `man pcap-filter`), quirks included: `udp` misses a frame with a
// VLAN tag, and a test that reads past the captured bytes rejects the packet. A filter is optimized, then proved
// safe, and runs as machine code on amd64 and on an interpreter elsewhere.
package filter

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"golang.org/x/net/bpf"

	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/compiler/tcpdump"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/source"
)

// A LinkType says which header a packet starts with. The numbers are those in pcap files, so another package's link
// type converts directly. With a type that is not named here, an expression can test only `len` and `link[...]`.
type LinkType uint16

// The link types.
const (
	Null      LinkType = 0 // BSD loopback
	Ethernet  LinkType = 1
	Raw       LinkType = 101 // IPv4 or IPv6
	Loop      LinkType = 108 // OpenBSD loopback
	LinuxSLL  LinkType = 113
	IPv4      LinkType = 228
	IPv6      LinkType = 229
	LinuxSLL2 LinkType = 276
)

// Options changes how a filter is compiled. A nil *Options means the zero value.
type Options struct {
	// Resolver returns the addresses of a host name. If it is nil, the system looks names up.
	Resolver func(host string) ([]netip.Addr, error)
	// NoOptimize turns the optimizer off. The filter matches the same packets.
	NoOptimize bool
}

// An Error is a mistake at some place in the text of a filter.
type Error struct {
	// The mistake is text[Offset:End].
	Offset, End int
	Message     string
	// Hint says how to mend it, and may be empty.
	Hint string
}

func (e *Error) Error() string { return fmt.Sprintf("filter: at offset %d: %s", e.Offset, e.Message) }

func public(err error) error {
	if fault, ok := errors.AsType[*source.Fault](err); ok {
		return &Error{Offset: fault.Start, End: fault.End, Message: fault.Message, Hint: fault.Hint}
	}
	return fmt.Errorf("filter: %w", err)
}

// A Filter matches packets. It is safe for use by many goroutines, and needs no closing.
type Filter struct {
	run     tcpdump.Runner
	classic func() (tcpdump.Classic, error)
}

// Compile compiles an expression for packets of a link type. The empty expression matches every packet.
// A mistake in the expression is an [*Error].
func Compile(expression string, link LinkType, options *Options) (*Filter, error) {
	var parsing expr.Options
	if options != nil {
		parsing.Resolver = options.Resolver
	}
	tree, _, err := expr.Parse(expression, parsing)
	if err != nil {
		return nil, public(err)
	}
	lowered, err := tcpdump.FromExpression(tree, capture.LinkType(link))
	if err != nil {
		return nil, public(err)
	}
	return finish(lowered, options)
}

// FromBPF verifies a classic BPF program, and compiles it. It matches the packets for which the program returns
// anything but 0.
func FromBPF(program []bpf.RawInstruction, options *Options) (*Filter, error) {
	lifted, err := tcpdump.FromClassic(program)
	if err != nil {
		return nil, public(err)
	}
	return finish(lifted, options)
}

// ParseBPF reads a classic BPF program as `tcpdump -ddd` prints it, or with commas for line breaks, as iptables takes
// it. A mistake in the text is an [*Error].
func ParseBPF(text string) ([]bpf.RawInstruction, error) {
	program, err := tcpdump.ParseClassic(text)
	if err != nil {
		return nil, public(err)
	}
	return program, nil
}

func finish(f *tcpdump.Filter, options *Options) (*Filter, error) {
	f.Unoptimized = options != nil && options.NoOptimize
	program, err := f.Compile()
	if err != nil {
		return nil, public(err)
	}
	return &Filter{run: program.Native(), classic: sync.OnceValues(f.Classic)}, nil
}

// Match reports whether a packet matches. The packet is the bytes that were captured, and wireLength, which `len`
// tests, is how long it was before that: len(packet), unless the capture cut it. Match allocates nothing.
func (f *Filter) Match(packet []byte, wireLength int) bool {
	return f.run(packet, uint32(wireLength)) != 0
}

// BPF returns the filter as a classic BPF program, which Linux accepts on a socket. It fails if the expression has
// a regex, or takes more instructions than a socket allows.
func (f *Filter) BPF() ([]bpf.RawInstruction, error) {
	program, err := f.classic()
	if err == nil {
		err = program.FitsSocket()
	}
	if err != nil {
		return nil, public(err)
	}
	return slices.Clone(program.Instructions), nil
}
