package cbpf_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/net/bpf"

	"github.com/baleen-xdp/baleen/internal/compiler/backend/cbpf"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/dev/testbed/gen"
)

// stepsOverLibpcap returns the instructions that our program runs on some frames, divided by those that libpcap's runs.
// It is not ok if libpcap finds the expression always false, which tcpdump refuses, or always true. For the latter
// libpcap only returns, while our program keeps the loads that reject a truncated packet.
func stepsOverLibpcap(t *testing.T, text string, frames [][]byte) (ratio float64, ok bool) {
	listing, err := exec.CommandContext(t.Context(), testbed.NeedTool(t, "tcpdump"), "-y", "EN10MB", "-ddd", "--", text).Output()
	if err != nil {
		return 0, false
	}
	theirs, err := cbpf.Parse(string(listing))
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	if len(theirs) == 1 {
		return 0, false
	}
	total := func(program []bpf.RawInstruction) (sum float64) {
		for _, frame := range frames {
			_, steps := execute(program, frame, uint32(len(frame)))
			sum += float64(steps)
		}
		return sum
	}
	return total(generated(t, mustLower(t, text))[1]) / total(theirs), true
}

// The logged ratios are the figures of docs/performance.md. They are counts, so the machine does not matter.
func TestRunsFewerInstructionsThanLibpcap(t *testing.T) {
	t.Run("random expressions", func(t *testing.T) {
		const expressions = 100
		rng := testbed.Rand(t)
		var frames [][]byte
		for range 200 {
			frames = append(frames, gen.PlainFrame(rng))
		}
		var logSum, compared float64
		for range expressions {
			if ratio, ok := stepsOverLibpcap(t, gen.PlainExpression(rng, 4), frames); ok {
				logSum, compared = logSum+math.Log(ratio), compared+1
			}
		}
		mean := math.Exp(logSum / compared)
		t.Logf("%.2f of libpcap's instructions (geometric mean of %.0f expressions)", mean, compared)
		if compared < expressions/2 || mean >= 1 {
			t.Error("want less than 1, on at least half of the expressions")
		}
	})
	t.Run("a list of 100 hosts", func(t *testing.T) {
		text, frames := hostList(testbed.Rand(t), 100)
		ratio, ok := stepsOverLibpcap(t, text, frames)
		t.Logf("%.2f of libpcap's instructions", ratio)
		if !ok || ratio > 0.3 {
			t.Error("want at most 0.3")
		}
	})
}

// hostList returns an expression that lists hosts, a frame from each, and as many frames from other hosts.
func hostList(rng *rand.Rand, count int) (text string, frames [][]byte) {
	var hosts []string
	for range 2 * count {
		host := netip.AddrFrom4([4]byte{10, byte(rng.Int()), byte(rng.Int()), 1})
		hosts, frames = append(hosts, host.String()), append(frames, testbed.Layers{Src: host}.UDP(53, nil))
	}
	return fmt.Sprintf("src host (%s)", strings.Join(hosts[:count], " or ")), frames
}
