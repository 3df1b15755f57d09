package compiler_test

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/dev/testbed/gen"
)

const unwrapAll = "unwrap: [gre, ipip, vxlan]\n"

// tunnel wraps a frame. A tunnel with no Ethernet header keeps the frame's addresses, and needs untagged IP.
func tunnel(rng *rand.Rand, frame []byte, mayLoseEthernet bool) []byte {
	outer := testbed.Layers{IPv6: rng.IntN(2) == 0}
	gre := func(etherType uint16, inner []byte) []byte {
		header := binary.BigEndian.AppendUint16([]byte{0, 0}, etherType)
		for _, flag := range []byte{0x80, 0x20, 0x10} {
			if rng.IntN(2) == 0 {
				header[0] |= flag
				header = append(header, 1, 2, 3, 4)
			}
		}
		return outer.IP(47, append(header, inner...))
	}
	etherType := binary.BigEndian.Uint16(frame[12:])
	protocol, isIP := map[uint16]uint8{0x0800: 4, 0x86dd: 41}[etherType]
	if isIP && mayLoseEthernet && rng.IntN(3) > 0 {
		wrapped := [][]byte{gre(etherType, frame[14:]), outer.IP(protocol, frame[14:])}[rng.IntN(2)]
		copy(wrapped, frame[:12])
		return wrapped
	}
	if rng.IntN(2) == 0 {
		outer.Tags = []testbed.Tag{{ID: 10}}
	}
	wrapped := [][]byte{gre(0x6558, frame), outer.UDP(4789, slices.Concat([]byte{8, 0, 0, 0, 0, 0, 7, 0}, frame))}[rng.IntN(2)]
	return append(wrapped, make([]byte, rng.IntN(3))...)
}

func TestInnerPacketsGetTheVerdictThatTheyGetBare(t *testing.T) {
	rng := testbed.Rand(t)
	for i := range testbed.Rounds(40) {
		text := gen.Policy(rng, i%12)
		bare, unwrapping := newSubject(t, text), newSubject(t, unwrapAll+text)
		for _, frame := range randomFrames(rng, 300) {
			wrapped := tunnel(rng, frame, !strings.Contains(text, "ether["))
			if got, want := unwrapping.decide(wrapped), bare.decide(frame); got != want {
				t.Fatalf("got %v, want %v, on %x\n%s", got, want, wrapped, text)
			}
		}
	}
}

func TestOnlyTheNamedTunnelsAreOpened(t *testing.T) {
	inner := testbed.Layers{}.UDP(53, nil)
	gre := slices.Concat([]byte{0, 0, 8, 0}, inner[14:])
	s := newSubject(t, "version: 1\nunwrap: [gre]\nrules: [{name: dns, match: udp dst port 53, action: drop}, {name: outer, match: proto 47 or proto 4, action: pass}]")
	for want, frames := range map[string][][]byte{
		"dns":       {testbed.Layers{}.IP(47, gre), inner},
		"malformed": {testbed.Layers{}.IP(47, gre[:3]), testbed.Layers{}.IP(47, gre[:30])},
		"outer": {
			testbed.Layers{}.IP(4, inner[14:]), testbed.Layers{}.IP(47, slices.Concat([]byte{0, 1}, gre[2:])),
			testbed.Layers{Fragment: &testbed.Fragment{More: true}}.IP(47, gre),
			testbed.Layers{}.IP(47, slices.Concat(gre[:4], testbed.Layers{}.IP(47, gre)[14:])),
		},
	} {
		for _, frame := range frames {
			if got := s.decide(frame).Rule; got != want {
				t.Errorf("%x is decided by %s, want %s", frame, got, want)
			}
		}
	}
}

func TestKernelUnwraps(t *testing.T) {
	testbed.NeedRoot(t)
	rng := testbed.Rand(t)
	frames := randomFrames(rng, 300)
	for i, frame := range frames[:250] {
		wrapped := tunnel(rng, frame, true)
		frames[i] = wrapped[:len(wrapped)-rng.IntN(10)/9*rng.IntN(len(frame))]
	}
	for _, rules := range []int{4, 40} {
		kernelAgrees(t, unwrapAll+gen.Policy(rng, rules), frames)
	}
}
