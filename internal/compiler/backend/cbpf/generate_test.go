package cbpf_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/compiler/backend/cbpf"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/interp"
	"github.com/baleen-xdp/baleen/internal/compiler/verify/verifytest"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/dev/testbed/gen"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/ir/irtest"
)

func mustLower(t *testing.T, text string) *ir.Func {
	t.Helper()
	f, err := lowered(text)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func TestExpressionsAgreeOnCutPackets(t *testing.T) {
	rng := testbed.Rand(t)
	for range 200 {
		text, f := randomFilter(t, rng)
		programs, machine := generated(t, f), interp.New(f)
		for range 150 {
			frame := gen.Frame(rng)
			packet := frame[:min(len(frame), rng.IntN(140))]
			for _, program := range programs {
				if got, _ := execute(program, packet, uint32(len(frame))); got != machine.Run(packet, uint32(len(frame))) {
					t.Fatalf("%s gives %d on %x\n%s", text, got, packet, cbpf.Format(program, cbpf.Assembly))
				}
			}
		}
	}
}

func TestProgramsSurviveTheRoundTrip(t *testing.T) {
	rng := testbed.Rand(t)
	for range 2000 {
		original := randomProgram(rng, 1+rng.IntN(30))
		f, err := cbpf.Lift(original)
		if err != nil {
			t.Fatal(err)
		}
		programs, machine := generated(t, f), interp.New(f)
		for range 40 {
			packet := irtest.Packet(rng)[rng.IntN(15):]
			want, _ := execute(original, packet, 70)
			plain, _ := execute(programs[0], packet, 70)
			optimized, _ := execute(programs[1], packet, 70)
			if lifted := machine.Run(packet, 70); lifted != want || plain != want || optimized != want {
				t.Fatalf("on %x, got %d, %d and %d, want %d\n%s\n%s\n%s", packet, lifted, plain, optimized, want,
					cbpf.Format(original, cbpf.Assembly), cbpf.Format(programs[0], cbpf.Assembly), cbpf.Format(programs[1], cbpf.Assembly))
			}
		}
	}
}

// longFilter has jumps that are far too long for 8 bits.
func longFilter(count int) string {
	terms := make([]string, count)
	for i := range terms {
		terms[i] = fmt.Sprintf("(ether[0:2] = %d and ether[2] = %d)", i, (i+1)%256)
	}
	return "(" + strings.Join(terms, " or ") + ") and ether[3] + ether[4] != 9"
}

func TestLongJumps(t *testing.T) {
	for _, program := range generated(t, mustLower(t, longFilter(600))) {
		for i := range 4 * 610 {
			packet := []byte{byte(i >> 10), byte(i >> 2), byte(i>>2 + i&1), 4, byte(5 + i&2)}
			if got, _ := execute(program, packet, 5); (got != 0) != (i&3 == 3 && i < 4*600) {
				t.Fatalf("got %d on %x", got, packet)
			}
		}
	}
}

func TestCostsNoMoreThanItMust(t *testing.T) {
	frame := make([]byte, 60)
	frame[12], frame[14], frame[23], frame[37] = 0x08, 0x45, 17, 53
	for text, want := range map[string]int{
		"ip":                            3,
		"ip and udp dst port 53":        10,
		"ether[40] = ether[40]":         2, // one load stands in for the guard
		"ip[2:2] - (ip[0]&15)*4 != 100": 7,
	} {
		program := generated(t, mustLower(t, text))[1]
		if result, steps := execute(program, frame, 60); result == 0 || steps > want {
			t.Errorf("%s gives %d in %d steps, want at most %d\n%s", text, result, steps, want, cbpf.Format(program, cbpf.Assembly))
		}
	}
}

func TestNamesWhatDoesNotFit(t *testing.T) {
	if _, err := cbpf.Generate(verifytest.Prove(t, mustLower(t, "payload ~ /a/"))); err == nil || !strings.Contains(err.Error(), "regex") {
		t.Errorf("a regex: got %v", err)
	}
	if err := cbpf.FitsSocket(generated(t, mustLower(t, longFilter(1100)))[0]); err == nil || !strings.Contains(err.Error(), "4096") {
		t.Errorf("a long filter: got %v", err)
	}
}
