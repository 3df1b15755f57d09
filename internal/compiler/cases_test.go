package compiler_test

// These are the ways in which packets have slipped past other filters, or been dropped by them in error.

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

func tagsOf(depth int, kind, id uint16) []testbed.Tag {
	return slices.Repeat([]testbed.Tag{{Type: kind, ID: id}}, depth)
}

// everyWrapping returns IPv4 and IPv6 under every kind and number of tags, with options or extension headers.
// Each leaves room for a fragment header.
func everyWrapping() []testbed.Layers {
	chain := []uint8{testbed.HopByHop, testbed.DestOptions, testbed.Routing, testbed.AH, testbed.DestOptions, testbed.AH, testbed.Routing}
	var all []testbed.Layers
	for depth := range 5 {
		for _, kind := range []uint16{0x8100, 0x88a8, 0x9100} {
			tags := tagsOf(depth, kind, 10)
			if depth > 1 {
				tags[depth-1].Type = testbed.EtherVLAN
			}
			for _, words := range []int{0, 1, 10} {
				all = append(all, testbed.Layers{Tags: tags, Options: bytes.Repeat([]byte{1}, 4*words)})
			}
			for n := range len(chain) + 1 {
				all = append(all, testbed.Layers{Tags: tags, IPv6: true, Extensions: chain[:n]})
			}
		}
	}
	return all
}

func (s subject) want(t *testing.T, frame []byte, want string) {
	t.Helper()
	if label := s.decide(frame); fmt.Sprint(label.Verdict, " by ", label.Decider()) != want {
		t.Fatalf("got %s by %s, want %s, on %x", label.Verdict, label.Decider(), want, frame)
	}
}

const dropDNS = "version: 1\nrules: [{name: dns, match: udp dst port 53, action: drop}]"

func TestNoWrappingHidesAPort(t *testing.T) {
	s := newSubject(t, dropDNS)
	for _, l := range everyWrapping() {
		s.want(t, l.UDP(53, nil), "drop by dns")
		s.want(t, l.UDP(54, nil), "pass by default")
		s.want(t, l.TCP(53, testbed.SYN, nil), "pass by default")
		l.Fragment = &testbed.Fragment{More: true}
		s.want(t, l.UDP(53, nil), "drop by dns")
	}
}

func TestWrappingPastTheLimitsIsMalformed(t *testing.T) {
	s := newSubject(t, dropDNS)
	s.want(t, testbed.Layers{Tags: tagsOf(5, testbed.EtherVLAN, 10)}.UDP(54, nil), "drop by malformed")
	for _, kind := range []uint8{testbed.HopByHop, testbed.Routing, testbed.AH, testbed.DestOptions} {
		l := testbed.Layers{IPv6: true, Extensions: bytes.Repeat([]byte{kind}, 8)}
		s.want(t, l.UDP(53, nil), "drop by dns")
		l.Fragment = &testbed.Fragment{More: true}
		s.want(t, l.UDP(54, nil), "drop by malformed")
		l.Fragment, l.Extensions = nil, append(l.Extensions, kind)
		s.want(t, l.UDP(54, nil), "drop by malformed")
	}
}

func TestEveryTruncationIsMalformed(t *testing.T) {
	s := newSubject(t, dropDNS)
	for _, l := range everyWrapping() {
		for _, frame := range [][]byte{l.UDP(54, []byte("x")), l.TCP(80, testbed.ACK, nil), l.ICMP(8, 0, nil)} {
			for length := range frame {
				s.want(t, frame[:length], "drop by malformed")
			}
		}
	}
}

func TestVLANRuleLeavesOtherVLANsAlone(t *testing.T) {
	s := dropping(t, "vlan 10 and udp dst port 53")
	for depth := range 5 {
		s.want(t, testbed.Layers{Tags: tagsOf(depth, testbed.EtherVLAN, 20)}.UDP(53, nil), "pass by default")
		for place := range depth {
			tags := tagsOf(depth, testbed.EtherQinQ, 20)
			tags[place].ID = 0xf000 | 10 // the priority is no part of the number
			s.want(t, testbed.Layers{Tags: tags}.UDP(53, nil), "drop by rule")
		}
	}
}

func TestVLANIdiomsOfTcpdumpStillWork(t *testing.T) {
	for _, match := range []string{"ip or (vlan and ip)", "(vlan and ip) or ip", "ip or (vlan and (ip or (vlan and ip)))"} {
		s := dropping(t, match)
		for _, l := range everyWrapping() {
			if frame := l.UDP(53, nil); s.drops(frame) == l.IPv6 {
				t.Fatalf("%s: got %v on %x", match, l.IPv6, frame)
			}
		}
	}
}

func TestLaterFragmentHasNoTransportHeader(t *testing.T) {
	lookalike := append([]byte{0x12, 0x34, 0, 53, 0, 16, 0, 0}, "abcdefgh"...)
	for _, match := range []string{"udp dst port 53", "portrange 0-65535", "udp[2:2] = 53", "payload len >= 0", "payload[0] >= 0", "payload ~ /abc/"} {
		s := newSubject(t, fmt.Sprintf("version: 1\ndefault: drop\nrules: [{name: allow, match: '%s', action: pass}]", match))
		for _, l := range everyWrapping() {
			s.want(t, l.IP(testbed.ProtoUDP, lookalike), "pass by allow")
			for _, place := range []testbed.Fragment{{Offset: 8}, {Offset: 1480, More: true}, {Offset: 32768}} {
				l.Fragment = &place
				s.want(t, l.IP(testbed.ProtoUDP, lookalike), "drop by default")
			}
		}
	}
}

func TestFragmentsToAnUnprotectedPortAllPass(t *testing.T) {
	s := newSubject(t, "version: 1\nroutes: [{match: udp dst port 27015, profile: game}]\nprofiles: {game: {default: drop}}")
	// Every fragment's data looks like a header with the protected port.
	const size = 3000
	whole := testbed.Layers{}.UDP(5000, bytes.Repeat([]byte{27015 >> 8, 27015 & 0xff}, size/2))
	datagram := whole[len(whole)-size-8:]
	for _, l := range everyWrapping() {
		for _, step := range []int{8, 552, 1480} {
			for offset := 0; offset < len(datagram); offset += step {
				end := min(offset+step, len(datagram))
				l.Fragment = &testbed.Fragment{Offset: offset, More: end < len(datagram)}
				s.want(t, l.IP(testbed.ProtoUDP, datagram[offset:end]), "pass by default")
			}
		}
	}
}

func TestPaddingIsNoPayload(t *testing.T) {
	s := newSubject(t, `
version: 1
rules:
  - {name: scanned, match: 'payload ~ /pad/', action: drop}
  - {name: loaded, match: 'payload[payload len] >= 0', action: drop}
  - {name: empty, match: payload len = 0, action: pass}
  - {name: ends, match: 'payload ~ /^hi\z/', action: pass}
`)
	padding := bytes.Repeat([]byte("pad"), 6)
	for _, l := range everyWrapping() {
		for payload, want := range map[string]string{"": "pass by empty", "hi": "pass by ends", "pad": "drop by scanned"} {
			body := []byte(payload)
			for _, frame := range [][]byte{l.UDP(53, body), l.TCP(80, testbed.ACK, body), l.ICMP(8, 0, body)} {
				s.want(t, append(frame, padding...), want)
			}
			// Nor is what follows a UDP datagram inside its IP packet.
			datagram := append([]byte{0, 1, 0, 53, 0, byte(8 + len(body)), 0, 0}, body...)
			s.want(t, l.IP(testbed.ProtoUDP, append(datagram, padding...)), want)
		}
	}
}

func TestDefaultDropSparesWhatKeepsALinkUp(t *testing.T) {
	s := newSubject(t, "version: 1\ndefault: drop")
	for _, l := range everyWrapping() {
		spared, server, client := map[[2]uint8]bool{{3, 4}: true}, uint16(67), uint16(68)
		if l.IPv6 {
			spared, server, client = map[[2]uint8]bool{}, 547, 546
			for _, kind := range []uint8{2, 130, 131, 132, 133, 134, 135, 136, 137, 143} {
				spared[[2]uint8{kind, 0}] = true
			}
		}
		for message := range spared {
			s.want(t, l.ICMP(message[0], message[1], nil), "pass by essential")
		}
		for _, kind := range []uint8{0, 1, 3, 8, 128, 129, 138} {
			s.want(t, l.ICMP(kind, 0, nil), "drop by default")
		}
		s.want(t, l.UDP(client, nil), "drop by default")
		l.SrcPort = server
		s.want(t, l.UDP(client, nil), "pass by essential")
		s.want(t, l.TCP(client, testbed.SYN, nil), "drop by default")
		s.want(t, testbed.Layers{Tags: l.Tags}.ARP(), "pass by essential")
	}
}
