package capture_test

import (
	"bytes"
	"io"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

func writeAll(t testing.TB, newWriter func(io.Writer) *capture.Writer, packets []capture.Packet) []byte {
	var out bytes.Buffer
	writer := newWriter(&out)
	for _, p := range packets {
		if err := writer.Write(p); err != nil {
			t.Fatal(err)
		}
	}
	if err := writer.Close(); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestTcpdumpReadsAnEmptyOutput(t *testing.T) {
	for _, newWriter := range []func(io.Writer) *capture.Writer{capture.NewWriter, capture.NewPcapngWriter} {
		command := exec.CommandContext(t.Context(), testbed.NeedTool(t, "tcpdump"), "-r", "-", "--count")
		command.Stdin = bytes.NewReader(writeAll(t, newWriter, nil))
		if out, err := command.Output(); err != nil || string(out) != "0 packets\n" {
			t.Errorf("got %q, %v", out, err)
		}
	}
}

var mixed = []capture.Packet{
	{Data: []byte("one"), WireLength: 60, Time: time.Unix(1, 2000), Link: capture.Ethernet},
	{Data: []byte("second"), WireLength: 6, Time: time.Unix(3, 4), Link: capture.Raw, Format: capture.PcapNanoseconds},
	{Data: []byte("four"), WireLength: 4, Time: time.Unix(5, 0), Link: capture.Ethernet},
}

func TestPcapgoReadsMixedLinkTypes(t *testing.T) {
	reader, err := pcapgo.NewNgReader(bytes.NewReader(writeAll(t, capture.NewPcapngWriter, mixed)), pcapgo.NgReaderOptions{WantMixedLinkType: true})
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range mixed {
		data, info, err := reader.ReadPacketData()
		if err != nil || !bytes.Equal(data, want.Data) || info.Length != want.WireLength || !info.Timestamp.Equal(want.Time) ||
			info.AncillaryData[0] != layers.LinkType(want.Link) {
			t.Errorf("got %q, %+v, %v; want %+v", data, info, err, want)
		}
	}
}

func TestPcapRefusesASecondLinkType(t *testing.T) {
	writer := capture.NewWriter(io.Discard)
	if err := writer.Write(mixed[0]); err != nil {
		t.Fatal(err)
	}
	if err := writer.Write(mixed[1]); err == nil || !strings.Contains(err.Error(), "pcapng") {
		t.Errorf("got %v", err)
	}
}

func TestWriterReportsAFailedWrite(t *testing.T) {
	reader, closed := io.Pipe()
	if err := reader.Close(); err != nil {
		t.Fatal(err)
	}
	if err := capture.NewWriter(closed).Close(); err == nil {
		t.Error("no error")
	}
}
