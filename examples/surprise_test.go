package examples

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/cli"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

// surprise makes a capture of 18 s of a game, which a player joins every second. From the 11th to the 14th second, forged
// sources send what looks like a move, but for a mark somewhere inside.
func surprise(t *testing.T) []byte {
	const port, ticksASecond, seconds = 27015, 1000, 18
	file, write := newCapture(t)
	random := rand.NewPCG(1, 1)
	noise := func(most uint64) []byte {
		return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, random.Uint64()), random.Uint64())[:2+random.Uint64()%(most-1)]
	}
	for tick := range ticksASecond * seconds {
		at, second := time.Duration(tick)*time.Second/ticksASecond, tick/ticksASecond
		if tick%8 == 0 {
			player := byte(second + tick/8%6)
			from := testbed.Layers{Src: netip.AddrFrom4([4]byte{192, 0, 2, 1 + player}), SrcPort: 50000 + uint16(player)}
			write(at, from.UDP(port, slices.Concat([]byte{0x17, 1}, noise(12), noise(16))))
		}
		if n := random.Uint64(); second >= 11 && second < 14 {
			from := testbed.Layers{Src: netip.AddrFrom4([4]byte{198, 18, byte(n), byte(n >> 8)}), SrcPort: 1<<15 | uint16(n>>16)}
			write(at, from.UDP(port, slices.Concat([]byte{0x17, 1}, noise(10), []byte("KRILL/v2"), noise(10))))
		}
	}
	return file.Bytes()
}

func TestTheGuardStopsTheSurprise(t *testing.T) {
	var stdout, stderr bytes.Buffer
	env := cli.Env{Stdout: &stdout, Stderr: &stderr, Getenv: func(string) string { return "" }}
	if code := cli.Run(env, []string{"replay", "guard.yaml", "surprise.pcap"}); code != 0 || stderr.Len() > 0 {
		t.Fatalf("exit %d: %s", code, &stderr)
	}
	for _, want := range []string{"UDP flood against 203.0.113.2 udp port 27015", "and ended after", "drop: dst host 203.0.113.2 and udp dst port 27015", `KRILL\/v2`} {
		if !strings.Contains(stdout.String(), want) {
			t.Errorf("want %q in:\n%s", want, &stdout)
		}
	}
}
