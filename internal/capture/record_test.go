package capture_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/baleen-xdp/baleen/internal/capture"
)

func TestRecordsSurviveTheirComments(t *testing.T) {
	for _, name := range []string{"game/flood", "udp dst port 1", `"`, "x weight=9", "`a`", "'a'", "a\nb", "é\xff", "a=b"} {
		for _, weight := range []uint64{1, 64, 1 << 32} {
			want := capture.Record{Verdict: "drop", Rule: name, Route: name, Weight: weight}
			if p := (capture.Packet{Comment: want.Comment()}); p.Record() != want || p.Weight() != weight {
				t.Errorf("%s gives %+v, and a weight of %d", p.Comment, p.Record(), p.Weight())
			}
		}
	}
}

func TestOnlyARecordHasAWeight(t *testing.T) {
	for _, comment := range []string{"", "my weight=80", "verdict=drop weight=0", "verdict=drop weight=-1", "verdict=drop weight=99999999999999999999", `verdict=" weight=`} {
		if p := (capture.Packet{Comment: []byte(comment)}); p.Weight() != 1 {
			t.Errorf("%q weighs %d", comment, p.Weight())
		}
	}
}

func TestPacketOptionsAreReadAndWrittenBack(t *testing.T) {
	const record = "verdict=drop rule=ab"
	for _, order := range orders {
		option := func(code uint16, value []byte) []byte { return pack(order, code, uint16(len(value)), value) }
		packet := func(options ...[]byte) []byte {
			return block(order, 6, 0, 0, 0, 3, 3, []byte("abc\x00"), slices.Concat(options...))
		}
		packets, err := readAll(bytes.NewReader(slices.Concat(section(order), device(order, capture.Ethernet, 0),
			packet(option(1, []byte("note")), option(2, pack(order, 0x12)), option(1, []byte(record)), option(1, []byte("more"))),
			packet(),
			packet(option(2, pack(order, 1)), pack(order, uint16(1), uint16(99))))))
		if err != nil {
			t.Fatal(err)
		}
		again, err := readAll(bytes.NewReader(writeAll(t, capture.NewWriter, packets)))
		if err != nil || len(again) != 3 {
			t.Fatalf("%d packets come back: %v", len(again), err)
		}
		for i, p := range again {
			if p.Outbound != (i == 0) || string(p.Comment) != []string{record, "", ""}[i] {
				t.Errorf("%s: packet %d is %+v", order, i+1, p)
			}
		}
	}
}
