package capture_test

import (
	"bytes"
	"encoding/hex"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/capture"
)

func TestEthernet(t *testing.T) {
	const (
		none  = "000000000000"
		mac   = "020304050607"
		ip4   = "45000014 00000000 01110000 c0000201 e0fffffa"
		ip6   = "60000000 00003b01" + "fe800000000000000000000000000001" + "ff0200000000000000000001ff000002"
		frame = mac + mac + "0800 4500"
	)
	decode := func(text string) []byte {
		data, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	var framer capture.Framer // one for all, so that stale bytes would show
	for _, c := range []struct {
		link capture.LinkType
		data string
		wire int
		fcs  uint8
		want string
	}{
		{capture.Ethernet, frame, 0, 0, frame},
		{capture.Ethernet, frame + "deadbeef", 20, 4, frame},
		{capture.Raw, ip6, 40, 0, none + none + "86dd" + ip6},
		{capture.Ethernet, frame, 19, 0, frame + "000000"},
		{capture.Ethernet, frame, 21, 4, frame + "00"},
		{capture.Raw, ip4, 21, 0, none + none + "0800" + ip4 + "00"},
		{12, ip4, 20, 0, none + none + "0800" + ip4},
		{14, ip6, 40, 0, none + none + "86dd" + ip6},
		{capture.Raw, "", 0, 0, none + none + "0800"},
		{capture.IPv4, ip6, 40, 0, none + none + "0800" + ip6},
		{capture.IPv6, ip6, 40, 0, none + none + "86dd" + ip6},
		{capture.Null, "02000000" + ip4, 24, 0, none + none + "0800" + ip4},
		{capture.Null, "0000001e" + ip6, 44, 0, none + none + "86dd" + ip6},
		{capture.Loop, "00000018" + ip6, 44, 0, none + none + "86dd" + ip6},
		{capture.Null, "07000000 aabb", 6, 0, none + none + "0002 aabb"},
		{capture.Null, "0200", 2, 0, "0000"},
		{capture.LinuxSLL, "0000 0001 0006" + mac + "0000 0800" + ip4, 36, 0, none + mac + "0800" + ip4},
		{capture.LinuxSLL, "0001 0001 0006" + mac + "0000 0806 aa", 17, 0, "ffffffffffff" + mac + "0806 aa"},
		{capture.LinuxSLL, "0002 0001 0006" + mac + "0000 0800" + ip4, 36, 0, "01005e7ffffa" + mac + "0800" + ip4},
		{capture.LinuxSLL, "0004 0300 0004 c0000201 00000000 0004 424203", 19, 0, none + none + "0003 424203"},
		{capture.LinuxSLL, "0000 0001 0006" + mac + "0000 08", 15, 0, none + none + "00"},
		{capture.LinuxSLL2, "86dd 0000 00000002 0001 02 06" + mac + "0000" + ip6, 60, 0, "3333ff000002" + mac + "86dd" + ip6},
	} {
		got, err := framer.Frame(&capture.Packet{Data: decode(c.data), WireLength: c.wire, Link: c.link, FCSLength: c.fcs})
		if err != nil || !bytes.Equal(got.Data, decode(c.want)) {
			t.Errorf("%s %s: got %x, %v; want %s", c.link, c.data, got.Data, err, c.want)
		}
	}
}

func TestPaddingIsBounded(t *testing.T) {
	var framer capture.Framer
	for _, link := range []capture.LinkType{capture.Ethernet, capture.Raw} {
		if frame, err := framer.Frame(&capture.Packet{WireLength: 1 << 30, Link: link}); err != nil || len(frame.Data) != capture.MaxPacket {
			t.Errorf("%s: got %d bytes, %v", link, len(frame.Data), err)
		}
	}
}

func TestOtherLinkTypesAreRefusedByName(t *testing.T) {
	var framer capture.Framer
	for link, want := range map[capture.LinkType]string{9: "PPP", 127: "IEEE802_11_RADIOTAP", 999: "999"} {
		if _, err := framer.Frame(&capture.Packet{Link: link}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
