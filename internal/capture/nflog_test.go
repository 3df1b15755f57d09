package capture_test

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"testing"

	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

// A query and its answer on a card below a bridge, and as Linux 6.18 logged them at several hooks.
const (
	query  = "fa2a6c353b756207904e590e0800450000496c9b400040114a05c0000201c0000202c33569870035844a717565727971756572797175657279717565727971756572797175657279717565727971756572797175657279"
	answer = "6207904e590efa2a6c353b750800450000220b0a40004011abbdc0000202c00002016987c335000e8423616e73776572"

	atInput            = "02000005080001000800010007000a00696e00000800040000000003080006000000000210000800000600006207904e590e000006000f000001000006001100000e000012001000fa2a6c353b756207904e590e0800000014000300000000006b33927600000000000c520b4d000900450000496c9b400040114a05c0000201c0000202c33569870035844a717565727971756572797175657279717565727971756572797175657279717565727971756572797175657279000000"
	atOutput           = "02000005080001000800030005000a0000000000080005000000000308000b000000000008000e000000000026000900450000220b0a40004011abbdc0000202c00002016987c335000e8423616e737765720000"
	atBridgePrerouting = "07000008080001000800000005000a00000000000800060000000002080004000000000310000800000600006207904e590e000006000f000001000006001100000e000012001000fa2a6c353b756207904e590e0800000014000300000000006b33927600000000000c51fd08000b000000000008000e000000000012001500fa2a6c353b756207904e590e080000004d000900450000496c9b400040114a05c0000201c0000202c33569870035844a717565727971756572797175657279717565727971756572797175657279717565727971756572797175657279000000"
	atNetdevIngress    = "05000009080001000800000005000a0000000000080004000000000210000800000600006207904e590e000006000f000001000006001100000e000012001000fa2a6c353b756207904e590e0800000014000300000000006b33927600000000000c51fb08000b000000000008000e000000000012001500fa2a6c353b756207904e590e080000004d000900450000496c9b400040114a05c0000201c0000202c33569870035844a717565727971756572797175657279717565727971756572797175657279717565727971756572797175657279000000"
	atNetdevEgress     = "05000009080001000800010005000a0000000000080005000000000214000300000000006b33927600000000000c529408000b000000000008000e0000000000120015006207904e590efa2a6c353b7508000000340009006207904e590efa2a6c353b750800450000220b0a40004011abbdc0000202c00002016987c335000e8423616e73776572"
	first40AtInput     = "02000007080001000800010005000a00000000000800040000000003080006000000000210000800000600006207904e590e000006000f000001000006001100000e000012001000fa2a6c353b756207904e590e0800000014000300000000006b33927600000000000c52102c000900450000496c9b400040114a05c0000201c0000202c33569870035844a717565727971756572797175"
)

func unhex(t *testing.T, text string) []byte {
	data, err := hex.DecodeString(text)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestNFLOGGivesTheFrameThatTheCardSaw(t *testing.T) {
	var framer capture.Framer
	whole := unhex(t, query)
	for _, c := range []struct {
		record   string
		want     []byte
		missing  int
		outbound bool
	}{
		{atInput, whole, 0, false},
		{atBridgePrerouting, whole, 0, false},
		{atNetdevIngress, whole, 0, false},
		{first40AtInput, slices.Concat(whole[:14+40], make([]byte, len(whole)-14-40)), len(whole) - 14 - 40, false},
		{atOutput, slices.Concat(make([]byte, 12), unhex(t, answer)[12:]), 0, true}, // it has no addresses yet
		{atNetdevEgress, unhex(t, answer), 0, true},
	} {
		got, err := framer.Frame(&capture.Packet{Data: unhex(t, c.record), Link: capture.NFLOG})
		if err != nil || !bytes.Equal(got.Data, c.want) || got.Missing != c.missing || got.Outbound != c.outbound {
			t.Errorf("%s:\ngot %x, %d missing, outbound %t, %v\nwant %x", c.record, got.Data, got.Missing, got.Outbound, err, c.want)
		}
	}
}

func TestNFLOGInEitherByteOrderKeepsItsVLANTag(t *testing.T) {
	want := testbed.Layers{Tags: []testbed.Tag{{ID: 7}}}.UDP(53, []byte("four"))
	for _, order := range orders {
		attribute := func(kind uint16, value ...byte) []byte {
			return pack(order, uint16(4+len(value)), kind, value, make([]byte, -len(value)&3))
		}
		record := slices.Concat([]byte{7, 0, 0, 1}, attribute(1, 8, 0, 0, 0),
			attribute(0x8000|20, slices.Concat(attribute(2, 0, 7), attribute(1, 0x81, 0))...),
			attribute(21, slices.Concat(want[:12], want[16:18])...), attribute(9, want[18:]...))
		packets, err := readAll(bytes.NewReader(slices.Concat(pcapHeader(order, 0xa1b2c3d4, 239), pack(order, 1, 0, len(record), len(record), record))))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := new(capture.Framer).Frame(&packets[0]); err != nil || !bytes.Equal(got.Data, want) {
			t.Errorf("%s: got %x, %v; want %x", order, got.Data, err, want)
		}
	}
}

func TestDamagedNFLOGGivesABoundedFrame(t *testing.T) {
	random := testbed.Rand(t)
	var framer capture.Framer
	for range 2000 {
		record := unhex(t, []string{atInput, atNetdevEgress}[random.IntN(2)])
		record[random.IntN(len(record))] = byte(random.Uint32())
		record = record[:random.IntN(len(record)+1)]
		order := binary.LittleEndian
		packets, err := readAll(bytes.NewReader(slices.Concat(pcapHeader(order, 0xa1b2c3d4, 239), pack(order, 1, 0, len(record), 200, record))))
		if err != nil {
			t.Fatal(err)
		}
		if data, length, err := framer.Captured(packets[0]); err != nil || len(data) > length || length > capture.MaxPacket {
			t.Fatalf("%x gives %d bytes of %d, %v", record, len(data), length, err)
		}
	}
}
