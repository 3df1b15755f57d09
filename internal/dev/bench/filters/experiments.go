package main

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

// frameSize is one cache line. Frames are padded or cut to it.
const frameSize = 64

// A family is a kind of filter that comes in sizes.
type family string

const (
	dependent   family = "hosts"
	independent family = "fields"
)

// An experiment is one filter and the frames to run it on.
type experiment struct {
	family     family
	size       int
	expression string
	plainC     string // the body of a function of p and length
	frames     []byte
}

func (e *experiment) String() string { return fmt.Sprintf("%s: %d", e.family, e.size) }
func (e *experiment) count() int     { return len(e.frames) / frameSize }

func (e *experiment) frame(i int) []byte { return e.frames[i*frameSize : (i+1)*frameSize] }

func address(n uint32) netip.Addr {
	return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, n)))
}

// traffic returns frames of which one in ten is IPv6 or ARP, in no order that a processor could learn.
func traffic(rng *rand.Rand, count int, ipv4 func() []byte) []byte {
	frames := make([]byte, count*frameSize)
	for at := 0; at < len(frames); at += frameSize {
		frame := ipv4()
		switch rng.IntN(20) {
		case 0:
			frame = testbed.Layers{}.ARP()
		case 1:
			frame = testbed.Layers{IPv6: true}.UDP(53, nil)
		}
		copy(frames[at:at+frameSize], frame)
	}
	return frames
}

// hostList tests one field against many values. Half of the IPv4 frames match, each any host alike.
func hostList(size, frames int) *experiment {
	rng := rand.New(rand.NewPCG(1, uint64(size)))
	var (
		hosts []uint32
		terms []string
	)
	for listed := map[uint32]bool{}; len(hosts) < size; {
		if host := rng.Uint32(); !listed[host] {
			listed[host], hosts = true, append(hosts, host)
			terms = append(terms, "ip src host "+address(host).String())
		}
	}
	return &experiment{
		family: dependent, size: size, expression: strings.Join(terms, " or "),
		plainC: "if (length < 30 || be16(p + 12) != 0x800) return 0;\nuint32_t key = be32(p + 26);\n" + searchInC(hosts),
		frames: traffic(rng, frames, func() []byte {
			source := rng.Uint32()
			if rng.IntN(2) == 0 {
				source = hosts[rng.IntN(size)]
			}
			return testbed.Layers{Src: address(source)}.TCP(80, testbed.ACK, nil)
		}),
	}
}

// maxSwitchCases keeps gcc quick: it takes minutes over a switch of 10,000.
const maxSwitchCases = 100

// searchInC looks for key with a switch, or by halving a long list.
func searchInC(values []uint32) string {
	var cases, items strings.Builder
	for _, v := range slices.Sorted(slices.Values(values)) {
		fmt.Fprintf(&cases, "case %#x:\n", v)
		fmt.Fprintf(&items, "%#x,\n", v)
	}
	if len(values) <= maxSwitchCases {
		return fmt.Sprintf("switch (key) {\n%s return 1;\n}\nreturn 0;", &cases)
	}
	return fmt.Sprintf(`static const uint32_t sorted[] = {%s};
const uint32_t *at = sorted;
for (size_t n = %d; n > 1; n -= n / 2)
	at += at[n / 2] <= key ? n / 2 : 0;
return *at == key;`, &items, len(values))
}

// fieldTests each look at another field. In C, end is where the IPv4 header ends.
var fieldTests = []struct{ expression, plainC string }{
	{"ip src net 198.18.0.0/16", "be16(p + 26) == 0xc612"},
	{"ip dst host 192.0.2.1", "be32(p + 30) == 0xc0000201"},
	{"ip proto \\tcp", "p[23] == 6"},
	{"dst port 80", "!(be16(p + 20) & 0x1fff) && length >= end + 4 && be16(p + end + 2) == 80"},
	{"tcp[tcpflags] & tcp-syn != 0", "length >= end + 14 && p[end + 13] & 2"},
}

// fieldList joins the first fieldTests. Each holds of five IPv4 frames in six.
func fieldList(size, frames int) *experiment {
	rng := rand.New(rand.NewPCG(2, 0))
	var terms, conditions []string
	for _, test := range fieldTests[:size] {
		terms, conditions = append(terms, test.expression), append(conditions, test.plainC)
	}
	mostly := func(usual, other uint32) uint32 {
		if rng.IntN(6) == 0 {
			return other
		}
		return usual
	}
	return &experiment{
		family: independent, size: size, expression: strings.Join(terms, " and "),
		plainC: "if (length < 34 || be16(p + 12) != 0x800) return 0;\nuint32_t end = 14 + 4 * (p[14] & 15);\n" +
			"return " + strings.Join(conditions, " && ") + ";",
		frames: traffic(rng, frames, func() []byte {
			layers := testbed.Layers{
				Src: address(mostly(0xc6120000|rng.Uint32N(1<<16), rng.Uint32())), Dst: address(mostly(0xc0000201, rng.Uint32())),
			}
			port := uint16(mostly(80, 443))
			if mostly(testbed.ProtoTCP, testbed.ProtoUDP) == testbed.ProtoUDP {
				return layers.UDP(port, nil)
			}
			return layers.TCP(port, uint8(mostly(testbed.SYN, testbed.ACK)), nil)
		}),
	}
}
