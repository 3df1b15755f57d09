package intake_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go4.org/netipx"

	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/compiler/headers"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/inspect/intake"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

var (
	be     = binary.BigEndian
	query  = testbed.Layers{}.UDP(27015, []byte("query"))
	answer = testbed.Layers{Src: testbed.Server4, Dst: testbed.Client4}.UDP(testbed.ClientPort, []byte("answer"))
)

// read returns why each packet was skipped.
func read(t *testing.T, in *intake.Intake, packets []capture.Packet) (skips []intake.Skip) {
	t.Helper()
	var file bytes.Buffer
	writer := capture.NewPcapngWriter(&file)
	for _, p := range packets {
		p.WireLength = cmp.Or(p.WireLength, len(p.Data))
		if err := writer.Write(p); err != nil {
			t.Fatal(err)
		}
	}
	if err := cmp.Or(writer.Close(), in.Read(&file, func(p *intake.Packet) error { skips = append(skips, p.Skip); return nil })); err != nil {
		t.Fatal(err)
	}
	return skips
}

func onEthernet(frames ...[]byte) (packets []capture.Packet) {
	for _, frame := range frames {
		packets = append(packets, capture.Packet{Data: frame, Link: capture.Ethernet})
	}
	return packets
}

func onDevice(index uint32, frame []byte, at time.Duration) capture.Packet {
	header := slices.Concat(frame[12:14], []byte{0, 0}, be.AppendUint32(nil, index), []byte{0, 1, 0, 6}, frame[6:12], []byte{0, 0})
	return capture.Packet{Data: append(header, frame[14:]...), Link: capture.LinuxSLL2, Time: time.Unix(1, 0).Add(at)}
}

func notesOn(t *testing.T, unwrap policy.Tunnels, packets []capture.Packet) string {
	t.Helper()
	in := intake.New(nil, unwrap)
	read(t, in, packets)
	return strings.Join(in.Notes(), "\n")
}

// Packets, many of them equal, come in on either member of a bond, and pass a VLAN and a bridge. Each takes its own time.
func TestEachPacketCountsOnceInAnyStack(t *testing.T) {
	random := testbed.Rand(t)
	for depth := range uint32(4) {
		const sent = 6000
		var packets []capture.Packet
		for i := range sent {
			payload := []byte("flood")
			if random.IntN(4) > 0 {
				payload = be.AppendUint32(nil, uint32(i))
			}
			tagged := append(testbed.Layers{Tags: []testbed.Tag{{ID: 7}}}.UDP(1, payload), make([]byte, 9)...)
			at := time.Duration(i) * time.Microsecond
			packets = append(packets, onDevice(10+random.Uint32N(min(depth+1, 2)), tagged, at))
			for upper := range depth {
				at += time.Duration(1+random.IntN(20)) * time.Microsecond
				packets = append(packets, onDevice(2+upper, testbed.Layers{}.UDP(1, payload), at))
			}
		}
		slices.SortStableFunc(packets, func(a, b capture.Packet) int { return a.Time.Compare(b.Time) })
		in := intake.New(nil, policy.Tunnels{})
		read(t, in, packets)
		if got := in.Skipped().Duplicate.Packets; got != uint64(depth*sent) {
			t.Errorf("%d of %d packets count, want %d", uint64(len(packets))-got, len(packets), sent)
		}
	}
}

func TestEqualPacketsThatAreNoCopies(t *testing.T) {
	otherSender := slices.Clone(query)
	otherSender[11]++
	packets := []capture.Packet{onDevice(2, query, 0), onDevice(3, otherSender, 0), onDevice(3, query, time.Second), onDevice(3, query, time.Second)}
	if skips := read(t, intake.New(nil, policy.Tunnels{}), packets); slices.Contains(skips, intake.Duplicate) {
		t.Errorf("got %q", skips)
	}
}

func TestCopiesInSLLAreNamed(t *testing.T) {
	cooked := func(kinds, copies int) (packets []capture.Packet) {
		for kind := range kinds {
			data := slices.Concat([]byte{0, 0, 0, 1, 0, 6}, make([]byte, 8), testbed.Layers{}.UDP(uint16(kind), nil)[12:])
			packets = append(packets, slices.Repeat([]capture.Packet{{Data: data, Link: capture.LinuxSLL}}, copies)...)
		}
		return packets
	}
	for copies, want := range map[int]bool{1: false, 2: true, 4: true, 100: false} {
		if notes := notesOn(t, policy.Tunnels{}, cooked(10, copies)); strings.Contains(notes, "more than once") != want {
			t.Errorf("%d of each packet: %q", copies, notes)
		}
	}
}

func inPPPoE(frame []byte) []byte {
	return testbed.Layers{}.Ethernet(0x8864, slices.Concat([]byte{0x11, 0, 0, 7}, be.AppendUint16(nil, uint16(len(frame)-12)), []byte{0, 0x21}, frame[14:]))
}

func inERSPAN(frame []byte) []byte {
	return testbed.Layers{}.IP(47, slices.Concat([]byte{0x10, 0, 0x88, 0xbe, 0, 0, 0, 1, 0x10, 0, 0, 1, 0, 0, 0, 0}, frame))
}

func inIP(frame []byte) []byte {
	return testbed.Layers{IPv6: true, Extensions: []uint8{testbed.DestOptions}}.IP(4, frame[14:])
}

func TestTheHintNamesWhatOpensAWrapper(t *testing.T) {
	for _, c := range []struct {
		frame     []byte
		has, with policy.Tunnels
		value     string
	}{
		{testbed.Layers{}.IP(47, slices.Concat([]byte{0, 0, 8, 0}, query[14:])), policy.Tunnels{ERSPAN: true}, policy.Tunnels{GRE: true}, "gre"},
		{testbed.Layers{Tags: []testbed.Tag{{ID: 7}}}.UDP(4789, slices.Concat([]byte{8, 0, 0, 0, 0, 0, 1, 0}, query)), policy.Tunnels{}, policy.Tunnels{VXLAN: true}, "vxlan"},
		{inIP(query), policy.Tunnels{}, policy.Tunnels{IPIP: true}, "ipip"},
		{inPPPoE(query), policy.Tunnels{}, policy.Tunnels{PPPoE: true}, "pppoe"},
		{inERSPAN(query), policy.Tunnels{GRE: true}, policy.Tunnels{ERSPAN: true}, "erspan"},
		{inERSPAN(inPPPoE(query)), policy.Tunnels{ERSPAN: true}, policy.Tunnels{ERSPAN: true, PPPoE: true}, "pppoe"},
		{inPPPoE(inERSPAN(query)), policy.Tunnels{PPPoE: true}, policy.Tunnels{ERSPAN: true, PPPoE: true}, "erspan"},
	} {
		found := headers.NewDissector(&policy.Policy{Unwrap: c.with}).Dissect(c.frame)
		if string(found.Payload()) != "query" {
			t.Fatalf("%+v does not open the frame of %s", c.with, c.value)
		}
		if notes := notesOn(t, c.has, onEthernet(c.frame, c.frame, query)); !strings.Contains(notes, "2 of 3") || !strings.Contains(notes, "["+c.value+"]") {
			t.Errorf("%s: %q", c.value, notes)
		}
		if notes := notesOn(t, c.with, onEthernet(c.frame)) + notesOn(t, c.has, onEthernet(c.frame, query)); notes != "" {
			t.Errorf("%s, opened or not in most packets: %q", c.value, notes)
		}
	}
	for _, frame := range [][]byte{inERSPAN(inIP(query)), inPPPoE(testbed.Layers{}.IP(47, slices.Concat([]byte{0, 0, 8, 0}, inIP(query)[14:])))} {
		if notes := notesOn(t, policy.Tunnels{ERSPAN: true, PPPoE: true, GRE: true}, onEthernet(frame)); notes != "" {
			t.Errorf("a tunnel in a tunnel cannot be opened: %q", notes)
		}
	}
}

func TestLocalSources(t *testing.T) {
	var builder netipx.IPSetBuilder
	builder.Add(testbed.Server4)
	builder.AddPrefix(netip.PrefixFrom(testbed.Server6, 128))
	local, _ := builder.IPSet()
	own := testbed.Layers{Src: testbed.Server4, Tags: []testbed.Tag{{ID: 7}}}
	packets := onEthernet(query, query[:20], answer, own.ARP(), testbed.Layers{Src: testbed.Server6}.UDP(1, nil), inERSPAN(query), inERSPAN(answer))
	const out = intake.Outbound
	if got := read(t, intake.New(local, policy.Tunnels{}), packets); !slices.Equal(got, []intake.Skip{"", "", out, out, out, "", ""}) {
		t.Errorf("without unwrap: %q", got)
	}
	if got := read(t, intake.New(local, policy.Tunnels{}, policy.Tunnels{ERSPAN: true}), packets); !slices.Equal(got, []intake.Skip{"", "", out, out, out, "", out}) {
		t.Errorf("with unwrap: %q", got)
	}
}

func TestCroppedFramesAreToldFromOtherShortOnes(t *testing.T) {
	frames := func(change func(i int, frame []byte) []byte) (all [][]byte) {
		for i := range 100 {
			all = append(all, change(i, testbed.Layers{IPv6: i%2 == 0}.UDP(1, make([]byte, 10*i))))
		}
		return all
	}
	crop := func(_ int, frame []byte) []byte { return frame[:min(len(frame), 128)] }
	snapped := onEthernet(frames(crop)...)
	for i := range snapped {
		snapped[i].WireLength = 2000
	}
	for name, c := range map[string]struct {
		packets []capture.Packet
		want    bool
	}{
		"cropped":            {onEthernet(frames(crop)...), true},
		"cropped in ERSPAN":  {onEthernet(frames(func(i int, f []byte) []byte { return inERSPAN(crop(i, f)) })...), true},
		"snapped":            {snapped, false},
		"each a byte short":  {onEthernet(frames(func(_ int, f []byte) []byte { return f[:len(f)-1] })...), false},
		"a few among longer": {onEthernet(frames(func(i int, f []byte) []byte { return [][]byte{crop(i, f), f}[min(i%10, 1)] })...), false},
	} {
		if notes := notesOn(t, policy.Tunnels{ERSPAN: true}, c.packets); strings.Contains(notes, "end at 128 bytes") != c.want || !c.want && notes != "" {
			t.Errorf("%s: %q", name, notes)
		}
	}
}

func TestSFlowIsNamedOnAnyPort(t *testing.T) {
	var datagram []byte
	for _, word := range []uint32{5, 1, 0xc0000201, 0, 77, 1000, 1, 1, 0} {
		datagram = be.AppendUint32(datagram, word)
	}
	for _, port := range []uint16{6343, 9999} {
		if notes := notesOn(t, policy.Tunnels{}, onEthernet(testbed.Layers{}.UDP(port, datagram))); !strings.Contains(notes, "sFlow") {
			t.Errorf("port %d: %q", port, notes)
		}
	}
	if notes := notesOn(t, policy.Tunnels{}, onEthernet(testbed.Layers{}.UDP(6343, []byte("a flood that only has the port")))); notes != "" {
		t.Error(notes)
	}
}

// The names of tcpdump's test captures say what they hold.
func TestPublicCapturesAreNamedForWhatTheyAre(t *testing.T) {
	paths, _ := filepath.Glob(filepath.Join(testbed.Data(t, "captures"), "*.pcap*"))
	for _, path := range paths {
		if strings.Contains(path, "vxlan-gpe") { // another protocol, which no policy opens
			continue
		}
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		in := intake.New(nil, policy.Tunnels{})
		_ = in.Read(bytes.NewReader(data), func(*intake.Packet) error { return nil }) // a few are of other link types
		notes := strings.ToLower(strings.Join(in.Notes(), "\n"))
		for _, kind := range []string{"sflow", "erspan", "vxlan", "crops", "more than once"} {
			if strings.Contains(notes, kind) != strings.Contains(filepath.Base(path), kind) {
				t.Errorf("%s: %q", filepath.Base(path), notes)
			}
		}
	}
}
