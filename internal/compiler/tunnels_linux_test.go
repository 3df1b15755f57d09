package compiler_test

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/dev/testbed/gen"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

const unwrapAll = "unwrap: [gre, ipip, vxlan, erspan, pppoe]\n"

// tunnel wraps a frame. A tunnel with no Ethernet header keeps the frame's addresses, and needs untagged IP.
func tunnel(rng *rand.Rand, frame []byte, mayLoseEthernet bool) []byte {
	outer := testbed.Layers{IPv6: rng.IntN(2) == 0}
	// The last argument gives the flags that are not left to chance.
	greWith := func(etherType uint16, inner []byte, fixed map[byte]bool) []byte {
		header := binary.BigEndian.AppendUint16([]byte{0, 0}, etherType)
		for _, flag := range []byte{0x80, 0x20, 0x10} {
			if set, isFixed := fixed[flag]; set || !isFixed && rng.IntN(2) == 0 {
				header[0] |= flag
				header = append(header, 1, 2, 3, 4)
			}
		}
		return outer.IP(47, append(header, inner...))
	}
	gre := func(etherType uint16, inner []byte) []byte { return greWith(etherType, inner, nil) }
	erspan3 := func(frameType byte, inner []byte) []byte {
		platform := rng.IntN(2)
		header := []byte{0x20, 10, 0, 1, 9, 9, 9, 9, 0, 0, frameType<<2 | 1, 0xfe | byte(platform)}
		return gre(0x22eb, slices.Concat(header, make([]byte, 8*platform), inner))
	}
	etherType := binary.BigEndian.Uint16(frame[12:])
	protocol, isIP := map[uint16]uint8{0x0800: 4, 0x86dd: 41}[etherType]
	if isIP && mayLoseEthernet && rng.IntN(3) > 0 {
		wrapped := [][]byte{gre(etherType, frame[14:]), outer.IP(protocol, frame[14:])}[rng.IntN(2)]
		if len(frame) > 14 && frame[14]>>4 == map[uint16]byte{0x0800: 4, 0x86dd: 6}[etherType] && rng.IntN(3) == 0 {
			wrapped = erspan3(2, frame[14:])
		}
		copy(wrapped, frame[:12])
		return wrapped
	}
	if rng.IntN(2) == 0 {
		outer.Tags = []testbed.Tag{{ID: 10}}
	}
	wrapped := [][]byte{
		gre(0x6558, frame),
		outer.UDP(4789, slices.Concat([]byte{8, 0, 0, 0, 0, 0, 7, 0}, frame)),
		greWith(0x88be, frame, map[byte]bool{0x10: false}),
		greWith(0x88be, slices.Concat([]byte{0x10, 10, 0, 1, 0, 0, 0, 7}, frame), map[byte]bool{0x10: true}),
		erspan3(0, frame),
	}[rng.IntN(5)]
	return append(wrapped, make([]byte, rng.IntN(3))...)
}

// session returns a PPPoE frame from its EtherType on.
func session(ppp ...byte) []byte {
	return slices.Concat([]byte{0x88, 0x64, 0x11, 0, 0, 7, byte(len(ppp) >> 8), byte(len(ppp))}, ppp)
}

// inSession puts a frame's IP packet in PPPoE, after its tags. Other frames stay as they are.
func inSession(rng *rand.Rand, frame []byte) []byte {
	k := refDissect(frame, policy.Tunnels{})
	protocol, isIP := map[int][]byte{0x0800: {0, 0x21}, 0x86dd: {0, 0x57}}[k.etherType]
	at := 12 + 4*len(k.tags)
	if !isIP || len(frame) == at+2 {
		return frame
	}
	return slices.Concat(frame[:at], session(slices.Concat(protocol[rng.IntN(2):], frame[at+2:])...), make([]byte, rng.IntN(3)))
}

// wrap puts a frame in a tunnel, in PPPoE, or in both in any order. Only a whole frame keeps what `ether[...]` reads.
func wrap(rng *rand.Rand, frame []byte, keepWhole bool) []byte {
	if !keepWhole && rng.IntN(3) == 0 {
		if frame = inSession(rng, frame); rng.IntN(2) == 0 {
			return frame
		}
	}
	if frame = tunnel(rng, frame, !keepWhole); rng.IntN(4) == 0 {
		return inSession(rng, frame)
	}
	return frame
}

func TestInnerPacketsGetTheVerdictThatTheyGetBare(t *testing.T) {
	rng := testbed.Rand(t)
	for i := range testbed.Rounds(40) {
		text := gen.Policy(rng, i%12)
		bare, unwrapping := newSubject(t, text), newSubject(t, unwrapAll+text)
		for _, frame := range randomFrames(rng, 300) {
			wrapped := wrap(rng, frame, strings.Contains(text, "ether["))
			if got, want := unwrapping.decide(wrapped), bare.decide(frame); got != want {
				t.Fatalf("got %v, want %v, on %x\n%s", got, want, wrapped, text)
			}
		}
	}
}

// TestDamagedWrappersAgainstReference cuts frames short, and changes a bit in their first headers.
func TestDamagedWrappersAgainstReference(t *testing.T) {
	rng := testbed.Rand(t)
	frames := randomFrames(rng, 2000)
	for i, frame := range frames {
		frame = wrap(rng, frame, false)
		if i%2 == 0 {
			frame[rng.IntN(min(len(frame), 90))] ^= 1 << rng.IntN(8)
		}
		frames[i] = frame[:len(frame)-rng.IntN(4)/3*rng.IntN(len(frame))]
	}
	for i := range testbed.Rounds(32) {
		names := slices.DeleteFunc([]string{"gre", "ipip", "vxlan", "erspan", "pppoe"}, func(string) bool { return rng.IntN(3) == 0 })
		text := "unwrap: [" + strings.Join(names, ", ") + "]\n" + gen.Policy(rng, i%12)
		s := newSubject(t, text)
		ref := newReference(s.policy)
		for _, frame := range frames {
			if got, want := s.decide(frame), ref.judge(frame); got != want {
				t.Fatalf("got %v, want %v, on %x\n%s", got, want, frame, text)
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

func TestERSPANIsOpenedOnlyWhereItIsUnderstood(t *testing.T) {
	inner := testbed.Layers{}.UDP(53, nil)
	mirror := func(parts ...[]byte) []byte { return testbed.Layers{}.IP(47, slices.Concat(parts...)) }
	first, second, third := []byte{0, 0, 0x88, 0xbe}, []byte{0x10, 0, 0x88, 0xbe, 0, 0, 0, 1}, []byte{0, 0, 0x22, 0xeb, 0x20, 0, 0, 0, 0, 0, 0, 0, 0, 0}
	for _, c := range []struct {
		unwrap, want string
		frame        []byte
	}{
		{"erspan", "dns", mirror(first, inner)},
		{"gre", "outer", mirror(first, inner)},
		{"erspan", "outer", mirror([]byte{0, 0, 0x65, 0x58}, inner)},
		{"erspan", "outer", mirror(second, []byte{0x30, 0, 0, 0, 0, 0, 0, 0}, inner)},
		{"erspan", "outer", mirror(third, []byte{7 << 2, 0}, inner)},
		{"erspan", "malformed", mirror(second, []byte{0x10, 0, 0, 0, 0, 0, 0})},
		{"erspan", "malformed", mirror(third, []byte{0, 1, 0, 0, 0, 0})},
		{"erspan", "malformed", mirror(third, []byte{2 << 2, 0})},
	} {
		s := newSubject(t, "version: 1\nunwrap: ["+c.unwrap+"]\nrules: [{name: dns, match: udp dst port 53, action: drop}, {name: outer, match: proto 47, action: pass}]")
		if got := s.decide(c.frame).Rule; got != c.want {
			t.Errorf("with %s, %x is decided by %s, want %s", c.unwrap, c.frame, got, c.want)
		}
	}
}

// pppoeCases are frames from their EtherType on, by what decides them under `default: drop`.
var pppoeCases = map[string][][]byte{
	"essential": {
		{0x88, 0x63, 0x11, 0x07, 0, 0, 0, 0},                // an offer
		session(0xc0, 0x21, 9, 1, 0, 8, 0, 0, 0, 0),         // LCP
		session(0xc2, 0x23, 3, 1, 0, 4),                     // CHAP
		append(session(0x80, 0x21, 1, 1, 0, 4), 0, 0, 0, 0), // IPCP
		append([]byte{0x81, 0, 0, 7}, session(0x80, 0x57, 1, 1, 0, 4)...),
	},
	"default":   {session(0, 0xfd, 1, 2), session(0xfd, 0x21, 1, 2), session(0x02, 0x81, 1, 2, 3, 4)}, // compressed data, and MPLS
	"malformed": {session(0xc0, 0x21)[:7], session(0xc0, 0x21, 9, 1, 0, 4)[:13], append(session(0xc0), 0x21), session(0, 0x21, 0x45)},
}

func TestPPPoEUpkeepIsEssentialOnlyWhereItIsUnwrapped(t *testing.T) {
	opening, other := newSubject(t, "version: 1\nunwrap: [pppoe]\ndefault: drop"), newSubject(t, "version: 1\nunwrap: [gre]\ndefault: drop")
	for want, ends := range pppoeCases {
		for _, end := range ends {
			frame := append(make([]byte, 12), end...)
			if got := opening.decide(frame).Rule; got != want {
				t.Errorf("%x is decided by %s, want %s", frame, got, want)
			}
			if got := other.decide(frame).Rule; got != "default" {
				t.Errorf("without pppoe, %x is decided by %s", frame, got)
			}
		}
	}
}

func TestWrappedSYNGetsNoCookie(t *testing.T) {
	rng := testbed.Rand(t)
	s := newSubject(t, unwrapAll+"version: 1\nrules: [{name: cookies, action: syncookie}, {name: web, match: tcp dst port 443, action: pass}]")
	syn := testbed.Layers{}.TCP(443, testbed.SYN, nil)
	for range 50 {
		if wrapped := wrap(rng, syn, false); s.decide(wrapped).Rule != "web" {
			t.Fatalf("%x is not left to the next rule", wrapped)
		}
	}
	if got := s.decide(syn).Rule; got != "cookies" {
		t.Errorf("the bare SYN is decided by %s", got)
	}
}

func TestKernelUnwraps(t *testing.T) {
	testbed.NeedRoot(t)
	rng := testbed.Rand(t)
	frames := randomFrames(rng, 300)
	for i, frame := range frames[:250] {
		wrapped := wrap(rng, frame, false)
		frames[i] = wrapped[:max(14, len(wrapped)-rng.IntN(10)/9*rng.IntN(len(frame)))]
	}
	for _, end := range slices.Concat(pppoeCases["essential"], pppoeCases["default"], pppoeCases["malformed"]) {
		frames = append(frames, append(make([]byte, 12), end...))
	}
	kernelAgrees(t, unwrapAll+"version: 1\nmalformed: continue\ndefault: drop", frames)
	for _, rules := range []int{4, 40} {
		kernelAgrees(t, unwrapAll+gen.Policy(rng, rules), frames)
	}
}
