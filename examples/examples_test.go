// Package examples holds no code: it tests the example policies, and makes the example capture.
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

var update = flag.Bool("update", false, "write the example capture")

var examples = map[string]map[verdict.Verdict][]message{
	"game-server.yaml": {verdict.Pass: slices.Concat(hostTraffic, gameSessions), verdict.Drop: gameFloods},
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

// gameFlood makes a capture of three players' sessions in the midst of a flood.
func gameFlood(t *testing.T) []byte {
	var file bytes.Buffer
	writer := pcapgo.NewWriter(&file)
	if err := writer.WriteFileHeader(65535, layers.LinkTypeEthernet); err != nil {
		t.Fatal(err)
	}
	now := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	write := func(m message, from netip.Addr) {
		frame := m.frame(testbed.Layers{Src: from})
		now = now.Add(time.Millisecond)
		if err := writer.WritePacket(gopacket.CaptureInfo{Timestamp: now, CaptureLength: len(frame), Length: len(frame)}, frame); err != nil {
			t.Fatal(err)
		}
	}
	random := rand.NewPCG(1, 1)
	for _, m := range slices.Concat(hostTraffic[:4], gameSessions) {
		for _, player := range []string{"192.0.2.10", "192.0.2.77", "2001:db8:cafe::7"} {
			write(m, netip.MustParseAddr(player))
			for range 4 {
				write(gameFloods[random.Uint64()%uint64(len(gameFloods))], netip.AddrFrom4([4]byte{198, 51, 100, byte(random.Uint64())}))
			}
		}
	}
	return file.Bytes()
}

func TestCaptureIsCurrent(t *testing.T) {
	const file = "game-flood.pcap"
	want := gameFlood(t)
	if *update {
		if err := os.WriteFile(file, want, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(file); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%s is out of date (%v): run go test ./examples -run TestCaptureIsCurrent -update", file, err)
	}
}
