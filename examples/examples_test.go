// Package examples holds no code: it tests the example policies, and makes the example captures.
package examples

import (
	"bytes"
	"flag"
	"math/rand/v2"
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/kernel/testrun"
	"github.com/baleen-xdp/baleen/internal/lang/lint"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

var update = flag.Bool("update", false, "write the example captures")

var examples = map[string]map[verdict.Verdict][]message{
	"game-server.yaml": {verdict.Pass: slices.Concat(hostTraffic, gameSessions), verdict.Drop: gameFloods},
	"guard.yaml":       {verdict.Pass: hostTraffic},
	"reflection.yaml":  {verdict.Pass: slices.Concat(hostTraffic, reflectionBystanders), verdict.Drop: reflectionFloods},
	"web-server.yaml":  {verdict.Pass: slices.Concat(hostTraffic, webSessions), verdict.Drop: webFloods},
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestNoWarnings(t *testing.T) {
	for file := range examples {
		p := must(policy.Load(t.Context(), file, policy.Options{}))
		for _, warning := range slices.Concat(p.Warnings, lint.Policy(p)) {
			t.Error(warning)
		}
	}
}

type judge func(frame []byte) verdict.Decision

func checkVerdicts(t *testing.T, newJudge func(*compiler.Program) judge) {
	for file, traffic := range examples {
		program := must(compiler.Policy(t.Context(), must(policy.Load(t.Context(), file, policy.Options{}))))
		judge := newJudge(program)
		for want, messages := range traffic {
			for _, m := range messages {
				for _, l := range []testbed.Layers{{}, {IPv6: true}} {
					got := program.Labels[judge(m.frame(l)).Counter()]
					if got.Verdict != want || m.rule != "" && got.Decider() != m.rule {
						t.Errorf("%s: %s (IPv6 %t): got %s by %s, want %s by %s", file, m.name, l.IPv6, got.Verdict, got.Decider(), want, m.rule)
					}
				}
			}
		}
	}
}

func TestVerdicts(t *testing.T) {
	checkVerdicts(t, func(program *compiler.Program) judge { return program.NewJudge().Judge })
}

func TestVerdictsInKernel(t *testing.T) {
	testbed.NeedRoot(t)
	checkVerdicts(t, func(program *compiler.Program) judge {
		trial := must(testrun.Load(must(program.XDP(t.Context(), compiler.Report))))
		t.Cleanup(trial.Close)
		return func(frame []byte) verdict.Decision { return verdict.Decision(must(trial.Run(frame))) }
	})
}

func TestOnOldKernel(t *testing.T) { testbed.OnOldKernel(t, "TestVerdictsInKernel", ".") }

var players = []netip.Addr{netip.MustParseAddr("192.0.2.10"), netip.MustParseAddr("192.0.2.77"), netip.MustParseAddr("192.0.2.201")}

func newCapture(t *testing.T) (*bytes.Buffer, func(at time.Duration, frame []byte)) {
	var file bytes.Buffer
	writer := pcapgo.NewWriter(&file)
	if err := writer.WriteFileHeader(65535, layers.LinkTypeEthernet); err != nil {
		t.Fatal(err)
	}
	noon := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	return &file, func(at time.Duration, frame []byte) {
		if err := writer.WritePacket(gopacket.CaptureInfo{Timestamp: noon.Add(at), CaptureLength: len(frame), Length: len(frame)}, frame); err != nil {
			t.Fatal(err)
		}
	}
}

// gameFlood makes a capture of three players and their server. A flood of junk and of forged copies begins after their first moves.
func gameFlood(t *testing.T) []byte {
	const port, moves, copiesOfEach = 27015, 20, 30
	file, writeAt := newCapture(t)
	var now time.Duration
	write := func(frame []byte) {
		now += 100 * time.Microsecond
		writeAt(now, frame)
	}
	random := rand.NewPCG(1, 1)
	for turn := range byte(moves) {
		move := []byte{turn, 0, 0, 0, turn, 0, 0, 0, 0x20, 0x9c}
		floods := [][]byte{move, []byte(outOfBand + "TSource Engine Query\x00"), []byte("junk")}
		for _, player := range players {
			write(testbed.Layers{Src: player}.UDP(port, move))
			write(testbed.Layers{Src: testbed.Server4, Dst: player, SrcPort: port}.UDP(testbed.ClientPort, move))
			for range copiesOfEach * int(min(turn, 1)) {
				n := random.Uint64()
				write(testbed.Layers{Src: netip.AddrFrom4([4]byte{198, 18, byte(n), byte(n >> 8)})}.UDP(port, floods[n>>16%3]))
			}
		}
	}
	return file.Bytes()
}

func TestPlayersGetThroughTheFlood(t *testing.T) {
	program := must(compiler.Policy(t.Context(), must(policy.Load(t.Context(), "game-server.yaml", policy.Options{}))))
	judge, reader := program.NewJudge(), must(pcapgo.NewReader(bytes.NewReader(gameFlood(t))))
	forged, leaked := 0, 0
	for frame, info, err := reader.ReadPacketData(); err == nil; frame, info, err = reader.ReadPacketData() {
		judge.SetTime(uint64(info.Timestamp.UnixNano()))
		source := netip.AddrFrom4([4]byte(frame[26:]))
		if source == testbed.Server4 {
			judge.Observe(frame)
		} else if passed := program.Labels[judge.Judge(frame).Counter()].Verdict == verdict.Pass; slices.Contains(players, source) {
			if !passed {
				t.Errorf("a packet of %s does not pass", source)
			}
		} else if forged++; passed {
			leaked++
		}
	}
	if leaked > 220 || forged < 1700 { // each budget has a burst of 100
		t.Errorf("%d of %d forged packets pass", leaked, forged)
	}
}

func TestCaptureIsCurrent(t *testing.T) {
	for file, want := range map[string][]byte{"game-flood.pcap": gameFlood(t), "surprise.pcap": surprise(t)} {
		if *update {
			if err := os.WriteFile(file, want, 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if got, err := os.ReadFile(file); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s is out of date (%v): run go test ./examples -run TestCaptureIsCurrent -update", file, err)
		}
	}
}
