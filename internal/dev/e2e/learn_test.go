package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/cli"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

// players returns frames of a game, of which every so many, unless that is 0, is replaced by a flood's.
func players(rng *rand.Rand, count, floodEvery int) (frames [][]byte) {
	for i := range count {
		payload := fmt.Appendf(nil, "move %d %d %0*d", rng.Uint32(), rng.Uint32(), rng.IntN(150), 0)
		if floodEvery > 0 && i%floodEvery == 0 {
			payload = fmt.Appendf(nil, "%x booter %x", rng.Uint64()>>rng.IntN(60), rng.Uint64())
		}
		frames = append(frames, testbed.Layers{Src: netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)})}.UDP(27015, payload))
	}
	return frames
}

func TestLearn(t *testing.T) {
	s, rng := newShell(t), testbed.Rand(t)
	normal, attack := s.write("normal.pcap", s.pcap(wholePackets, players(rng, 600, 0)...)), s.write("attack.pcap", s.pcap(wholePackets, players(rng, 600, 2)...))
	learned := s.run(0, "learn", "--normal", normal, "--attack", attack).says().stdout
	if got := s.run(0, "replay", s.write("learned.yaml", learned), attack, "--json").counters().Dropped.Packets; got != 300 {
		t.Errorf("%d packets are dropped by\n%s", got, learned)
	}

	const old = "# ours\r\nversion: 1\r\nrules:\r\n  - {name: seen, action: count}\r\n"
	policy := s.write("policy.yaml", old)
	s.run(0, "learn", "--normal", normal, "--attack", attack, "--into", policy).prints(policy + ": added flood-1, to monitor only\n")
	if counters := s.run(0, "replay", policy, attack, "--json").counters(); !strings.HasPrefix(s.read(policy), old) ||
		counters.packets("flood-1") != 300 || counters.Dropped.Packets != 0 {
		t.Errorf("%+v from\n%s", counters, s.read(policy))
	}

	cut := s.write("cut.pcap", s.read(attack)[:len(s.read(attack))-5])
	if got := s.run(1, "learn", "--normal", normal, "--attack", cut).says("cut.pcap").stdout; !strings.Contains(got, "booter") {
		t.Errorf("from a cut-off capture:\n%s", got)
	}
	s.run(1, "learn", "--normal", s.write("empty.pcap", s.pcap(wholePackets))).says("no packets").prints("")
	s.run(2, "learn").says("missing --normal")
}

// BenchmarkLearn gives the time to learn from a million packets over the time to replay them.
func BenchmarkLearn(b *testing.B) {
	const distinct, packets = 20_000, 500_000
	dir, rng := b.TempDir(), testbed.Rand(b)
	write := func(name string, content []byte) string {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			b.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	long := func(name string, floodEvery int) string {
		var file bytes.Buffer
		var err error
		writer, frames := capture.NewWriter(&file), players(rng, distinct, floodEvery)
		for i := range packets {
			frame := frames[i%distinct]
			err = errors.Join(err, writer.Write(capture.Packet{Data: frame, WireLength: len(frame), Time: time.UnixMilli(int64(i)), Link: capture.Ethernet}))
		}
		if err := errors.Join(err, writer.Close()); err != nil {
			b.Fatal(err)
		}
		return write(name, file.Bytes())
	}
	timed := func(out io.Writer, args ...string) time.Duration {
		start := time.Now()
		if code := cli.Run(cli.Env{Stdout: out, Stderr: os.Stderr, Getenv: os.Getenv}, args); code != 0 {
			b.Fatalf("%v: exit %d", args, code)
		}
		return time.Since(start)
	}
	normal, attack := long("normal.pcap", 0), long("attack.pcap", 2)
	var learning, replaying time.Duration
	for b.Loop() {
		var learned bytes.Buffer
		learning += timed(&learned, "learn", "--normal", normal, "--attack", attack)
		replaying += timed(io.Discard, "replay", write("learned.yaml", learned.Bytes()), normal, attack)
	}
	b.ReportMetric(float64(learning)/float64(replaying), "ratio")
	b.ReportMetric(learning.Seconds()/float64(b.N), "learn-s/op")
}
