package e2e

import (
	"errors"
	"io"
	"os"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/baleen-xdp/baleen/internal/cli"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

const gamePolicy = `version: 1
sets:
  blocked: {file: blocked.txt}
rules:
  - {name: seen, match: udp, action: count}
  - {name: blocked, match: src net @blocked, action: drop}
routes:
  - {name: one, match: udp dst port 1, profile: game}
  - {name: two, match: udp dst port 2, profile: game}
profiles:
  game:
    rules:
      - {name: bad, match: payload ~ /bad/, action: drop, shared: true}
`

var (
	dns   = testbed.Layers{}.UDP(53, []byte("who"))
	good1 = testbed.Layers{}.UDP(1, []byte("fine"))
	bad1  = testbed.Layers{}.UDP(1, []byte("bad"))
	bad2  = testbed.Layers{}.UDP(2, []byte("so bad"))
)

func (s *shell) gamePolicy() string {
	s.write("blocked.txt", "198.51.100.0/24\n")
	return s.write("game.yaml", gamePolicy)
}

func TestReplayTable(t *testing.T) {
	s := newShell(t)
	s.run(0, "replay", s.gamePolicy(), s.capture(dns, good1, bad1, bad2, bad2)).says().prints(`ROUTE  RULE          VERDICT  PACKETS  BYTES
-      malformed     drop           0      0
-      seen          count          5    232
-      blocked       drop           0      0
-      game/bad      drop           3    141
one    game/default  pass           1     46
two    game/default  pass           0      0
-      default       pass           1     45

ROUTE  PROFILE  PASSED  DROPPED
one    game          1        1
two    game          0        2

5 packets: 2 passed, 3 dropped
`)
}

func TestReplayJSON(t *testing.T) {
	s := newShell(t)
	c := s.run(0, "replay", s.gamePolicy(), s.capture(dns, good1, bad1, bad2, bad2), "--json").says().counters()
	if c.packets("seen") != 5 || c.packets("bad") != 3 || c.packets("") != -1 {
		t.Errorf("rules: %+v", c.Rules)
	}
	if c.Passed.Packets != 2 || c.Dropped.Packets != 3 || c.Dropped.Bytes != len(bad1)+2*len(bad2) {
		t.Errorf("passed %+v, dropped %+v", c.Passed, c.Dropped)
	}
	if r := c.Routes; len(r) != 2 || r[0].Passed.Packets != 1 || r[0].Dropped.Packets != 1 || r[1].Route != "two" || r[1].Dropped.Packets != 2 {
		t.Errorf("routes: %+v", r)
	}
}

func TestReplayNumbersSeveralCapturesAsOne(t *testing.T) {
	s := newShell(t)
	s.stdin = strings.NewReader(s.pcap(wholePackets, bad1))
	capture := s.capture(dns, good1)
	s.run(0, "replay", s.gamePolicy(), capture, "-", capture, "--verdicts").says().
		prints("1\tpass\tdefault\n2\tpass\tgame/default\n3\tdrop\tgame/bad\n4\tpass\tdefault\n5\tpass\tgame/default\n")
}

func TestReplayOfDamagedCaptures(t *testing.T) {
	s := newShell(t)
	policy, whole := s.gamePolicy(), s.pcap(wholePackets, bad1, good1)
	cut := s.write("cut.pcap", whole[:len(whole)-3])
	s.run(1, "replay", policy, cut, s.capture(dns), "--verdicts").says("cut.pcap").prints("1\tdrop\tgame/bad\n2\tpass\tdefault\n")
	if c := s.run(1, "replay", policy, cut, "--json").counters(); c.packets("bad") != 1 {
		t.Errorf("the results so far are %+v", c)
	}
	s.run(1, "replay", policy, policy).prints("").says("game.yaml")
	s.run(1, "replay", policy, s.dir).prints("").says("baleen: ")
	s.run(1, "replay", policy, cut, s.path("absent.pcap"), "--verdicts").prints("").says("absent.pcap")
	if c := s.run(0, "replay", policy, s.capture(), "--json").says().counters(); c.packets("seen") != 0 {
		t.Errorf("an empty capture gives %+v", c)
	}
}

func TestReplayCountsSnappedPackets(t *testing.T) {
	s := newShell(t)
	capture := s.write("snapped.pcap", s.pcap(len(bad1), bad1, bad2, bad2))
	s.run(0, "replay", s.gamePolicy(), capture, "--verdicts").says("warning", "2 packets").
		prints("1\tdrop\tgame/bad\n2\tpass\tgame/default\n3\tpass\tgame/default\n")
}

func (s *shell) wantFrames(file string, want ...[]byte) {
	s.Helper()
	var reader gopacket.PacketDataSource
	var err error
	if strings.HasPrefix(file, "\n\r\r\n") {
		reader, err = pcapgo.NewNgReader(strings.NewReader(file), pcapgo.DefaultNgReaderOptions)
	} else {
		reader, err = pcapgo.NewReader(strings.NewReader(file))
	}
	s.ok(err)
	var got [][]byte
	for {
		frame, _, err := reader.ReadPacketData()
		if errors.Is(err, io.EOF) {
			break
		}
		s.ok(err)
		got = append(got, frame)
	}
	if !reflect.DeepEqual(got, want) {
		s.Errorf("the capture holds %q, want %q", got, want)
	}
}

func TestReplayWritesCaptures(t *testing.T) {
	s := newShell(t)
	policy, capture := s.gamePolicy(), s.capture(bad1, dns, bad2)
	passed, dropped := s.write("passed", strings.Repeat("old", 1000)), s.path("dropped.pcapng")
	s.run(0, "replay", policy, capture, "--write-passed", passed, "--write-dropped", dropped).says()
	s.wantFrames(s.read(passed), dns)
	s.wantFrames(s.read(dropped), bad1, bad2)
	s.wantFrames(s.run(0, "replay", policy, capture, "--write-dropped", "-").says("2 dropped").stdout, bad1, bad2)
	s.wantFrames(s.run(0, "replay", policy, s.capture(dns), "--write-dropped", "-").stdout)
	s.run(1, "replay", policy, capture, "--write-passed", s.path("no/folder")).prints("").says("no/folder")
}

func TestReplayOverwritesNoInput(t *testing.T) {
	s := newShell(t)
	policy, capture, kept := s.gamePolicy(), s.capture(dns), s.write("kept", "an earlier result")
	s.ok(os.Link(capture, s.path("alias")))
	for _, input := range []string{policy, capture, s.path("alias"), s.path("blocked.txt")} {
		before := s.read(input)
		s.run(2, "replay", policy, capture, "--write-passed", kept, "--write-dropped", input).says("is an input")
		if s.read(input) != before {
			t.Errorf("%s changed", input)
		}
	}
	stdin, err := os.Open(capture)
	s.ok(err)
	defer func() { s.ok(stdin.Close()) }()
	s.stdin = stdin
	s.run(2, "replay", policy, "-", "--write-passed", capture).says("is an input")
	for _, output := range []string{kept, s.path("new")} {
		s.run(2, "replay", policy, capture, "--write-passed", output, "--write-dropped", output).says("same file")
	}
	if s.read(kept) != "an earlier result" {
		t.Error("a refused command changed an output")
	}
}

func TestKernelEngineAgrees(t *testing.T) {
	testbed.NeedRoot(t)
	s := newShell(t)
	jumbo := testbed.Layers{}.UDP(2, append(make([]byte, 8000), "bad"...))
	frames := [][]byte{dns, good1, bad1, bad2[:13], bad2[:14], jumbo}
	policy, capture := s.gamePolicy(), s.capture(frames...)
	for _, format := range []string{"--verdicts", "--json"} {
		want := s.run(0, "replay", policy, capture, format).says().stdout
		s.run(0, "replay", policy, capture, format, "--engine", "kernel").prints(want).says("warning", "2 frames")
	}

	// The first buffer of a test run ends somewhere among these sizes.
	frames = nil
	for size := 3000; size < 4200; size++ {
		frames = append(frames, testbed.Layers{}.UDP(1, append(make([]byte, size), "bad"...)))
	}
	if c := s.run(0, "replay", policy, s.capture(frames...), "--json", "--engine", "kernel").counters(); c.packets("bad") != len(frames) {
		t.Errorf("the pattern is found in %d of %d frames", c.packets("bad"), len(frames))
	}
}

func TestReplayMemoryDoesNotGrow(t *testing.T) {
	const perBlock, fileHeader = 1000, 24
	s := newShell(t)
	policy, block := s.gamePolicy(), s.pcap(wholePackets, slices.Repeat([][]byte{good1, bad2}, perBlock/2)...)
	allocated := func(blocks int) int64 {
		parts := []io.Reader{strings.NewReader(block[:fileHeader])}
		for range blocks {
			parts = append(parts, strings.NewReader(block[fileHeader:]))
		}
		s.stdin = io.MultiReader(parts...)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		code := cli.Run(s.env(io.Discard, io.Discard), []string{"replay", policy, "-", "--verdicts", "--write-dropped", os.DevNull})
		runtime.ReadMemStats(&after)
		if code != 0 {
			t.Fatalf("exit %d", code)
		}
		return int64(after.TotalAlloc - before.TotalAlloc)
	}
	const blocks = 300
	if small, large := allocated(1), allocated(blocks); large-small > blocks*perBlock/2 {
		t.Errorf("%d packets allocate %d bytes, and %d allocate %d", perBlock, small, blocks*perBlock, large)
	}
}
