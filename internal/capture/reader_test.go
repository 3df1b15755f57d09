package capture_test

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/gopacket/gopacket/pcapgo"

	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

var orders = []binary.ByteOrder{binary.LittleEndian, binary.BigEndian}

// pack lays out fixed-size values.
func pack(order binary.ByteOrder, values ...any) []byte {
	var out []byte
	for _, value := range values {
		if number, ok := value.(int); ok {
			value = uint32(number)
		}
		var err error
		if out, err = binary.Append(out, order, value); err != nil {
			panic(err)
		}
	}
	return out
}

func pcapHeader(order binary.ByteOrder, magic, link uint32) []byte {
	return pack(order, magic, uint16(2), uint16(4), 0, 0, 96, link)
}

func block(order binary.ByteOrder, kind int, values ...any) []byte {
	body := pack(order, values...)
	body = append(body, make([]byte, -len(body)&3)...)
	return pack(order, kind, len(body)+12, body, len(body)+12)
}

func section(order binary.ByteOrder) []byte {
	return block(order, 0x0a0d0d0a, 0x1a2b3c4d, uint16(1), uint16(0), int64(-1))
}

func device(order binary.ByteOrder, link capture.LinkType, snapshot int, options ...any) []byte {
	return block(order, 1, append([]any{link, uint16(0), snapshot}, options...)...)
}

func readAll(from io.Reader) ([]capture.Packet, error) {
	reader, err := capture.NewReader(from)
	var packets []capture.Packet
	for err == nil {
		var p capture.Packet
		if p, err = reader.Next(); err == nil {
			p.Data, p.Comment = bytes.Clone(p.Data), bytes.Clone(p.Comment)
			packets = append(packets, p)
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return packets, err
}

func describe(packets []capture.Packet) string {
	var out strings.Builder
	for _, p := range packets {
		fmt.Fprintf(&out, "%q/%d %d.%09d %s fcs%d\n", p.Data, p.WireLength, p.Time.Unix(), p.Time.Nanosecond(), p.Link, p.FCSLength)
	}
	return out.String()
}

func compress(t testing.TB, data []byte) []byte {
	var out bytes.Buffer
	writer := gzip.NewWriter(&out)
	if _, err := writer.Write(data); err != nil || writer.Close() != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

type sample struct {
	name string
	file []byte
	want string
}

func samples() []sample {
	var all []sample
	for i, order := range orders {
		other := orders[1-i]
		record := pack(order, uint32(0x90000000), 5, 3, 9, []byte("abc"))
		resolution := func(value byte) []byte { return pack(order, uint16(9), uint16(1), [4]byte{value}) }
		all = append(all,
			sample{"micro", slices.Concat(pcapHeader(order, 0xa1b2c3d4, 1), record), "\"abc\"/9 2415919104.000005000 EN10MB fcs0\n"},
			sample{"nano", slices.Concat(pcapHeader(order, 0xa1b23c4d, 276), record), "\"abc\"/9 2415919104.000000005 LINUX_SLL2 fcs0\n"},
			sample{"fcs", slices.Concat(pcapHeader(order, 0xa1b2c3d4, 0x24000001), record), "\"abc\"/9 2415919104.000005000 EN10MB fcs4\n"},
			sample{"patched", pack(order, pcapHeader(order, 0xa1b2cd34, 1), 1, 2, 1, 1, 0, 0, byte('a')), "\"a\"/1 1.000002000 EN10MB fcs0\n"},
			sample{"no packets", pcapHeader(order, 0xa1b2c3d4, 1), ""},
			sample{"no interface", section(order), ""},
			sample{"pcapng", slices.Concat(
				section(order),
				device(order, capture.Ethernet, 2),
				device(order, capture.Raw, 0, resolution(0x82), uint16(14), uint16(8), int64(-10)),
				device(order, capture.Ethernet, 0, resolution(12), uint16(13), uint16(1), [4]byte{32}),
				block(order, 6, 0, 0, 1_500_000, 1, 7, []byte("a")),
				block(order, 3, 5, []byte("bc")),
				block(order, 0xbad, []byte("custom")),
				block(order, 2, uint16(1), uint16(99), 0, 81, 1, 1, []byte("d")),
				block(order, 6, 2, 1000, 0, 0, 0),
				section(other),
				device(other, capture.Null, 0),
				block(other, 6, 0, 0, 1, 1, 1, []byte("e")),
			), `"a"/7 1.500000000 EN10MB fcs0
"bc"/5 1.500000000 EN10MB fcs0
"d"/1 10.250000000 RAW fcs0
""/0 4.294967296 EN10MB fcs4
"e"/1 0.000001000 NULL fcs0
`})
	}
	return all
}

func TestFormats(t *testing.T) {
	for _, s := range samples() {
		half := len(s.file) / 2
		for way, from := range map[string]io.Reader{
			"whole":         bytes.NewReader(s.file),
			"byte by byte":  iotest.OneByteReader(bytes.NewReader(s.file)),
			"gzip":          iotest.DataErrReader(bytes.NewReader(compress(t, s.file))),
			"gzip in parts": iotest.HalfReader(bytes.NewReader(append(compress(t, s.file[:half]), compress(t, s.file[half:])...))),
		} {
			if packets, err := readAll(from); err != nil || describe(packets) != s.want {
				t.Errorf("%s, %s: got %v\n%swant\n%s", s.name, way, err, describe(packets), s.want)
			}
		}
	}
}

func TestEveryCutGivesThePacketsBeforeIt(t *testing.T) {
	for _, s := range samples() {
		for _, file := range [][]byte{s.file, compress(t, s.file)} {
			for size := 1; size < len(file); size++ {
				packets, err := readAll(bytes.NewReader(file[:size]))
				if !strings.HasPrefix(s.want, describe(packets)) {
					t.Fatalf("%s cut at %d gives %s", s.name, size, describe(packets))
				}
				// A file that is cut between two blocks is whole.
				clean := err == nil && size%4 == 0 && file[0] != 0x1f
				placed := len(packets) == 0 || strings.Contains(fmt.Sprint(err), fmt.Sprintf("after packet %d:", len(packets)))
				if !clean && (!errors.Is(err, capture.ErrCutOff) || !placed) {
					t.Fatalf("%s cut at %d: %v", s.name, size, err)
				}
			}
		}
	}
}

func TestBadInput(t *testing.T) {
	order := binary.LittleEndian
	pcap := pack(order, pcapHeader(order, 0xa1b2c3d4, 1), 1, 0, 1, 1, byte(0))
	ng := slices.Concat(section(order), device(order, 1, 0))
	badChecksum := compress(t, pcap)
	badChecksum[len(badChecksum)-5]++
	for _, c := range []struct {
		file []byte
		kind error
		want string
	}{
		{nil, capture.ErrNotCapture, "empty"},
		{[]byte("version: 1\n"), capture.ErrNotCapture, "text"},
		{[]byte("\x28\xb5\x2f\xfd"), capture.ErrNotCapture, "zstdcat"},
		{pack(order, pcap, 1, 0, capture.MaxPacket+1, 0), capture.ErrCorrupt, "after packet 1: the next packet claims 262145 bytes"},
		{slices.Concat(pcap, pcap), capture.ErrCorrupt, "mergecap"},
		{slices.Concat(pcap, make([]byte, 64)), capture.ErrCorrupt, "zeros"},
		{badChecksum, capture.ErrCorrupt, "checksum"},
		{slices.Concat(ng, block(order, 6, 1, 0, 0, 0, 0)), capture.ErrCorrupt, "interface 1"},
		{slices.Concat(section(order), block(order, 3, 0)), capture.ErrCorrupt, "interface 0"},
		{slices.Concat(ng, block(order, 6, 0, 0, 0, 8, 8, 0)), capture.ErrCorrupt, "room for 4"},
		{pack(order, ng, 6, 12, 12), capture.ErrCorrupt, "cannot be 12 bytes"},
		{pack(order, ng, 5, 12, 16), capture.ErrCorrupt, "16 at its end"},
		{slices.Concat(ng, device(order, 1, 0, uint16(2), uint16(99))), capture.ErrCorrupt, "runs past"},
		{slices.Concat(ng, device(order, 1, 0, uint16(9), uint16(1), 20)), capture.ErrCorrupt, "resolution"},
	} {
		if _, err := readAll(bytes.NewReader(c.file)); !errors.Is(err, c.kind) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %v with %q", err, c.kind, c.want)
		}
	}
	if _, err := readAll(io.MultiReader(bytes.NewReader(pcap), iotest.ErrReader(os.ErrClosed))); !errors.Is(err, os.ErrClosed) {
		t.Errorf("got %v, want the reader's own error", err)
	}
}

func TestLongestPacketAndLongerBlock(t *testing.T) {
	order := binary.BigEndian
	data := bytes.Repeat([]byte("baleen.."), capture.MaxPacket/8)
	record, packet := pack(order, 1, 0, len(data), len(data), data), block(order, 6, 0, 0, 0, len(data), len(data), data)
	for _, file := range [][]byte{
		slices.Concat(pcapHeader(order, 0xa1b2c3d4, 1), record, record),
		slices.Concat(section(order), device(order, 1, 0), packet, block(order, 10, make([]byte, 3<<20)), packet),
	} {
		packets, err := readAll(bytes.NewReader(file))
		if err != nil || len(packets) != 2 || !bytes.Equal(packets[0].Data, data) || !bytes.Equal(packets[1].Data, data) {
			t.Errorf("got %d packets, %v", len(packets), err)
		}
	}
}

// publicCaptures returns the number of packets of each, as its index gives it.
func publicCaptures(t *testing.T) map[string]int {
	counts := map[string]int{}
	for _, folder := range []string{testbed.Data(t, "captures"), testbed.Data(t, "pcapng")} {
		index, err := os.ReadFile(filepath.Join(folder, "INDEX.tsv"))
		if err != nil {
			t.Fatal(err)
		}
		for _, line := range slices.Collect(strings.Lines(string(index)))[1:] {
			cells := strings.Split(line, "\t")
			if counts[filepath.Join(folder, cells[0])], err = strconv.Atoi(cells[2]); err != nil {
				t.Fatal(err)
			}
		}
	}
	return counts
}

func TestPublicCapturesAsTcpdumpReadsAndRewritten(t *testing.T) {
	tcpdump := testbed.NeedTool(t, "tcpdump")
	dump := func(file []byte) (string, error) {
		command := exec.CommandContext(t.Context(), tcpdump, "-r", "-", "-nqe", "-tt", "-xx", "--nano")
		command.Stdin = bytes.NewReader(file)
		out, err := command.Output()
		return string(out), err
	}
	compared := 0
	for path, count := range publicCaptures(t) {
		file, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		packets, err := readAll(bytes.NewReader(file))
		if err != nil || len(packets) != count {
			t.Errorf("%s: %d packets, %v; want %d", path, len(packets), err, count)
		}
		rewritten := writeAll(t, capture.NewWriter, packets)
		if again, err := readAll(bytes.NewReader(rewritten)); err != nil || describe(again) != describe(packets) {
			t.Errorf("%s changes when it is written again: %v", path, err)
		}
		// tcpdump refuses mixed interfaces, and gives a simple packet block no time.
		want, err := dump(file)
		if err != nil || strings.Contains("\n"+want, "\n0.000000000 ") {
			continue
		}
		compared++
		if got, err := dump(rewritten); err != nil || got != want {
			t.Errorf("%s: tcpdump reads our copy differently: %v", path, err)
		}
	}
	if compared < 130 {
		t.Errorf("tcpdump read only %d captures", compared)
	}
}

func manyPackets(t testing.TB, format capture.Format, count int) []byte {
	packets := make([]capture.Packet, count)
	for i := range packets {
		packets[i] = capture.Packet{Data: make([]byte, 60+i%100), WireLength: 200, Time: time.Unix(1, 0), Link: capture.LinuxSLL, Format: format}
	}
	return writeAll(t, capture.NewWriter, packets)
}

func TestNoAllocationPerPacket(t *testing.T) {
	for _, format := range []capture.Format{capture.PcapMicroseconds, capture.Pcapng} {
		reader, err := capture.NewReader(bytes.NewReader(manyPackets(t, format, 10_000)))
		if err != nil {
			t.Fatal(err)
		}
		var framer capture.Framer
		writer := capture.NewWriter(io.Discard)
		allocations := testing.AllocsPerRun(9_000, func() {
			p, readErr := reader.Next()
			_, frameErr := framer.Frame(&p)
			if err := errors.Join(readErr, frameErr, writer.Write(p)); err != nil {
				t.Fatal(err)
			}
		})
		if allocations != 0 {
			t.Errorf("format %d: %v allocations a packet", format, allocations)
		}
	}
}

func FuzzReader(f *testing.F) {
	for _, s := range samples() {
		f.Add(s.file)
	}
	f.Add(compress(f, samples()[0].file))
	f.Fuzz(func(t *testing.T, file []byte) {
		packets, err := readAll(bytes.NewReader(file))
		if err != nil && !errors.Is(err, capture.ErrNotCapture) && !errors.Is(err, capture.ErrCutOff) && !errors.Is(err, capture.ErrCorrupt) {
			t.Fatalf("an error of no kind: %v", err)
		}
		var framer capture.Framer
		again, err := readAll(bytes.NewReader(writeAll(t, capture.NewPcapngWriter, packets)))
		if err != nil || len(again) != len(packets) {
			t.Fatalf("%d of %d packets come back: %v", len(again), len(packets), err)
		}
		for i, p := range packets {
			if frame, _ := framer.Frame(&p); len(frame.Data) > capture.MaxPacket || !bytes.Equal(p.Data, again[i].Data) {
				t.Fatalf("packet %d changes, or gives a frame of %d bytes", i, len(frame.Data))
			}
		}
	})
}

func BenchmarkRead(b *testing.B) {
	const count = 200_000
	file := manyPackets(b, capture.PcapMicroseconds, count)
	b.Run("baleen", func(b *testing.B) {
		for b.Loop() {
			reader, err := capture.NewReader(bytes.NewReader(file))
			for err == nil {
				_, err = reader.Next()
			}
		}
		b.ReportMetric(float64(b.Elapsed())/float64(b.N*count), "ns/packet")
	})
	b.Run("pcapgo", func(b *testing.B) {
		for b.Loop() {
			reader, err := pcapgo.NewReader(bytes.NewReader(file))
			for err == nil {
				_, _, err = reader.ZeroCopyReadPacketData()
			}
		}
		b.ReportMetric(float64(b.Elapsed())/float64(b.N*count), "ns/packet")
	})
}
