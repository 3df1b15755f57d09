package e2e

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

// A synCase is a frame, and the options of its reply in hexadecimal, with dots for what varies. No options means no reply.
type synCase struct {
	name  string
	frame []byte
	reply string
	// knownLive marks a frame that only the running filter knows not to answer.
	knownLive bool
}

func synCases() (cases []synCase) {
	type L = testbed.Layers
	const stamps = "080a........00000009"
	for _, ip6 := range []bool{false, true} {
		full, least, header := "020405b4", "02040218", 20
		pick := func(v4, v6 string) netip.Addr { return netip.MustParseAddr(map[bool]string{false: v4, true: v6}[ip6]) }
		if ip6 {
			full, least, header = "020405a0", "020404c4", 40
		}
		add := func(name string, l L, flags uint8, payload string, reply string) *synCase {
			l.IPv6, l.SrcPort = ip6, uint16(2000+len(cases))
			cases = append(cases, synCase{name: fmt.Sprint(name, ", IPv6 ", ip6), frame: l.TCP(cookiePort, flags, []byte(payload)), reply: reply})
			return &cases[len(cases)-1]
		}
		syn := func(name string, l L, reply string) *synCase { return add(name, l, testbed.SYN, "", reply) }
		options := func(name, reply string, options ...byte) { syn(name, L{TCPOptions: options}, reply) }
		all := full + "0402" + stamps + "010303.."

		syn("no options", L{}, least)
		padded := syn("padded", L{}, least)
		padded.frame = append(padded.frame, bytes.Repeat([]byte{0xee}, 300)...)
		options("Linux", all, linuxOptions...)
		options("Windows", full, 2, 4, 5, 0xb4, 1, 3, 3, 8, 1, 1, 4, 2)
		options("jumbo", full, 2, 4, 0x23, 0x00)
		options("timestamps alone", least+"0101"+stamps, 1, 8, 10, 0, 0, 0, 9, 0, 0, 0, 0, 0)
		options("unknown options", all, slices.Concat([]byte{34, 2, 253, 18}, make([]byte, 16), linuxOptions)...)
		options("40 NOPs", least, bytes.Repeat([]byte{1}, 40)...)
		options("wrong sizes", least, 8, 2, 3, 4, 7, 7, 0, 30)
		syn("a tag", L{Tags: []testbed.Tag{{ID: 0x2005}}, TCPOptions: linuxOptions}, all)
		syn("three tags", L{Tags: []testbed.Tag{{Type: testbed.EtherQinQ, ID: 7}, {ID: 8}, {ID: 9}}}, least)

		options("an option of size 0", "", 2, 0, 0, 0)
		options("an option past the end", "", 1, 1, 8, 10)
		options("half an option", "", 1, 1, 1, 3)
		options("MPTCP", "", 30, 4, 1, 1)
		options("MD5", "", append([]byte{1, 1, 19, 18}, make([]byte, 16)...)...)
		add("data", L{}, testbed.SYN, "GET", "")
		for _, flag := range []uint8{testbed.ACK, testbed.FIN, testbed.RST, testbed.URG} {
			add(fmt.Sprint("flag ", flag), L{}, testbed.SYN|flag, "", "")
		}
		syn("a fragment", L{Fragment: &testbed.Fragment{More: true}}, "")
		syn("a longer IP header", L{Options: []byte{1, 1, 1, 1}, Extensions: []uint8{testbed.DestOptions}}, "")
		syn("a bad checksum", L{}, "").frame[14+header+17] ^= 1
		syn("to a group MAC", L{}, "").frame[0] |= 1
		syn("from a group MAC", L{}, "").frame[6] |= 1
		syn("to multicast", L{Dst: pick("224.0.0.1", "ff02::1")}, "")
		syn("from multicast", L{Src: pick("224.0.0.1", "ff02::1")}, "")
		syn("from nowhere", L{Src: pick("0.0.0.0", "::")}, "")
		syn("to another host", L{Dst: pick("203.0.113.3", "2001:db8::3")}, "").knownLive = true
		syn("from this host", L{Src: pick("203.0.113.2", "2001:db8::2")}, "").knownLive = true
		other := syn("to another MAC", L{}, "")
		other.frame[5], other.knownLive = 9, true
		closed := syn("to a closed port", L{}, "")
		closed.frame, closed.knownLive = L{IPv6: ip6}.TCP(cookiePort+1, testbed.SYN, nil), true
		if !ip6 {
			syn("a bad IP checksum", L{}, "").frame[14+11] ^= 1
			syn("to a broadcast", L{Dst: netip.MustParseAddr("203.0.113.255")}, "").knownLive = true
			syn("from a broadcast", L{Src: netip.MustParseAddr("203.0.113.255")}, "").knownLive = true
		}
	}
	return cases
}

// nextSYNACK reads frames, with their tags, until one is a SYN-ACK from the server.
func (l cookieLab) nextSYNACK(wire int) gopacket.Packet {
	for {
		frame, control := make([]byte, 2048), make([]byte, 64)
		size, controlSize, _, _, err := unix.Recvmsg(wire, frame, control, 0)
		if err == unix.EINTR {
			continue
		}
		l.ok(err)
		messages, err := unix.ParseSocketControlMessage(control[:controlSize])
		l.ok(err)
		frame = frame[:size]
		if facts := (*unix.TpacketAuxdata)(unsafe.Pointer(&messages[0].Data[0])); facts.Status&unix.TP_STATUS_VLAN_VALID != 0 {
			frame = slices.Insert(frame, 12, binary.BigEndian.AppendUint32(nil, uint32(facts.Vlan_tpid)<<16|uint32(facts.Vlan_tci))...)
		}
		packet := gopacket.NewPacket(frame, layers.LayerTypeEthernet, gopacket.Default)
		if tcp, is := packet.TransportLayer().(*layers.TCP); is && tcp.SYN && tcp.ACK && tcp.SrcPort == cookiePort {
			return packet
		}
	}
}

func (l cookieLab) checkReply(c synCase, reply gopacket.Packet) {
	syn := gopacket.NewPacket(c.frame, layers.LayerTypeEthernet, gopacket.Default)
	asked, tcp := syn.TransportLayer().(*layers.TCP), reply.TransportLayer().(*layers.TCP)
	l.ok(tcp.SetNetworkLayerForChecksum(reply.NetworkLayer()))
	err, wrongSums := reply.VerifyChecksums()
	l.ok(err)
	options := []byte(fmt.Sprintf("%x", tcp.Contents[20:]))
	for i := range min(len(options), len(c.reply)) {
		if c.reply[i] == '.' {
			options[i] = '.'
		}
	}
	tagsEnd := bytes.Index(c.frame, syn.NetworkLayer().LayerContents())
	for fault, found := range map[string]bool{
		"MACs":      reply.LinkLayer().LinkFlow() != syn.LinkLayer().LinkFlow().Reverse(),
		"tags":      !bytes.Equal(reply.Data()[12:tagsEnd], c.frame[12:tagsEnd]),
		"addresses": reply.NetworkLayer().NetworkFlow() != syn.NetworkLayer().NetworkFlow().Reverse(),
		"TCP":       tcp.DstPort != asked.SrcPort || tcp.Ack != asked.Seq+1 || tcp.Window == 0 || tcp.ECE || len(tcp.Payload) > 0,
		"checksums": len(wrongSums) > 0,
		"options":   string(options) != c.reply,
		"size":      len(reply.Data()) > max(60, tagsEnd+len(reply.NetworkLayer().LayerContents())+len(tcp.Contents)),
	} {
		if found {
			l.Errorf("%s: the reply has the wrong %s: %x", c.name, fault, reply.Data())
		}
	}
}

func TestLiveCookieFrames(t *testing.T) {
	onCookieHooks(t, func(l cookieLab, s lab, hook string) {
		l.listen(dualStack)
		l.apply(hook, "name: resets, match: 'tcp[tcpflags] == tcp-rst', action: drop", "name: cookies, action: syncookie", "name: rest, match: tcp, action: drop")
		wire, declined := l.wire(l.Client, unix.ETH_P_ALL), 0
		l.ok(unix.SetsockoptInt(wire, unix.SOL_PACKET, unix.PACKET_AUXDATA, 1))
		l.ok(unix.SetsockoptInt(wire, unix.SOL_PACKET, unix.PACKET_IGNORE_OUTGOING, 1))
		l.ok(unix.SetsockoptTimeval(wire, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &unix.Timeval{Sec: 20}))
		cases := synCases()
		for _, c := range cases {
			_, err := unix.Write(wire, c.frame)
			if l.ok(err); c.reply == "" {
				declined++
			} else {
				l.checkReply(c, l.nextSYNACK(wire))
			}
		}
		s.eventually("every frame is judged", func() bool { return s.status().packets("rest")+s.status().packets("cookies") >= len(cases) })
		s.wantPackets(map[string]int{"cookies": len(cases) - declined, "rest": declined})
	})
}

func TestCookieLimitCapsTheReplies(t *testing.T) {
	onCookieHooks(t, func(l cookieLab, s lab, hook string) {
		l.listen(dualStack)
		l.apply(hook, cookiesRule+", limit: {rate: 1/h, burst: 7}")
		l.Client.Send(eth0, floodFrames(l, testbed.Server4, linuxOptions, 50)...)
		s.eventually("every SYN is judged, and the replies arrive", func() bool {
			status := s.status()
			return status.Answered.Packets+status.Dropped.Packets == 50 && s.onClient().status().packets("sink") >= status.Answered.Packets
		})
		if answered, arrived := s.status().Answered.Packets, s.onClient().status().packets("sink"); answered != 7 || arrived != 7 {
			l.Errorf("%d SYNs were answered and %d replies arrived, want 7", answered, arrived)
		}
	})
}

func TestKernelEngineModelsCookies(t *testing.T) {
	testbed.NeedRoot(t)
	s := newShell(t)
	var frames [][]byte
	var want strings.Builder
	for i, c := range synCases() {
		frames = append(frames, c.frame)
		fmt.Fprintf(&want, "%d\t%s\n", i+1, map[bool]string{true: "syncookie\tcookies", false: "pass\tdefault"}[c.reply != "" || c.knownLive])
	}
	policy, capture := s.policy("name: stray, match: unsolicited, action: drop", "name: cookies, action: syncookie"), s.capture(frames...)
	for _, engine := range []string{"user", "kernel"} {
		s.run(0, "replay", policy, capture, "--verdicts", "--engine", engine).says().prints(want.String())
	}

	// The options are random, but mostly of the kinds and sizes that matter.
	random := testbed.Rand(t)
	for frames = nil; len(frames) < 1000; {
		options := make([]byte, 4*random.IntN(11))
		for i := range options {
			options[i] = cmp.Or([]byte{1, 1, 1, 2, 2, 3, 3, 4, 8, 10, 30, 0}[random.IntN(12)], byte(random.IntN(3)*20))
		}
		frame := testbed.Layers{IPv6: random.IntN(2) == 0, TCPOptions: options}.TCP(cookiePort, testbed.SYN, nil)
		if random.IntN(3) == 0 {
			frame[random.IntN(len(frame))] ^= 1 << random.IntN(8)
		}
		frames = append(frames, frame)
	}
	capture = s.capture(frames...)
	s.run(0, "replay", policy, capture, "--verdicts", "--engine", "kernel").prints(s.run(0, "replay", policy, capture, "--verdicts").stdout)
}
