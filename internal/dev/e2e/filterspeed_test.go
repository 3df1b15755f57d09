package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/dev/testbed/gen"
)

// fastestCount runs a command three times, and returns what it printed and its least wall time.
func fastestCount(tb testing.TB, program string, args ...string) (count string, least time.Duration) {
	least = math.MaxInt64
	for range 3 {
		command := exec.CommandContext(tb.Context(), program, args...)
		command.Env = append(os.Environ(), asCommand+"=1")
		start := time.Now()
		output, err := command.Output()
		if err != nil {
			tb.Fatalf("%s: %v", command, err)
		}
		count, least = string(output), min(least, time.Since(start))
	}
	return count, least
}

// raceTcpdump has both programs count the matches of three expressions in a capture, and checks that they agree.
// It returns the geometric mean of Baleen's time divided by tcpdump's.
func raceTcpdump(tb testing.TB, packets int) float64 {
	tcpdump, rng := testbed.NeedTool(tb, "tcpdump"), testbed.Rand(tb)
	self, err := os.Executable()
	var file bytes.Buffer
	writer, path := capture.NewWriter(&file), filepath.Join(tb.TempDir(), "large.pcap")
	for range packets {
		frame := gen.PlainFrame(rng)
		err = errors.Join(err, writer.Write(capture.Packet{Data: frame, WireLength: len(frame), Time: time.Unix(1, 0), Link: capture.Ethernet}))
	}
	err = errors.Join(err, writer.Close())
	if err := errors.Join(err, os.WriteFile(path, file.Bytes(), 0o600)); err != nil {
		tb.Fatal(err)
	}

	hosts := []string{testbed.Client4.String()}
	for range 29 {
		hosts = append(hosts, fmt.Sprintf("10.%d.%d.1", rng.IntN(256), rng.IntN(256)))
	}
	product, expressions := 1.0, []string{
		"udp and src net 192.0.2.0/24 and dst port 53",
		"src host (" + strings.Join(hosts, " or ") + ")",
		"tcp and ip[2:2] - 4 * (ip[0] & 15) > 4 * (tcp[12] >> 4)",
	}
	for _, expression := range expressions {
		got, ours := fastestCount(tb, self, "filter", "-r", path, "--count", expression)
		want, theirs := fastestCount(tb, tcpdump, "-r", path, "--count", expression)
		if got != want {
			tb.Fatalf("%s: counted %q, and tcpdump %q", expression, got, want)
		}
		product *= float64(ours) / float64(theirs)
	}
	return math.Pow(product, 1/float64(len(expressions)))
}

func TestFilterCountsAsTcpdumpDoes(t *testing.T) { raceTcpdump(t, 5000) }

// BenchmarkFilterCount takes its own samples: use -benchtime 1x.
func BenchmarkFilterCount(b *testing.B) { b.ReportMetric(raceTcpdump(b, 2_000_000), "x-tcpdump") }
