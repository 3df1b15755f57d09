// Package regextest holds what the tests of every regex engine share: Hyperscan as the oracle, and inputs.
package regextest

import (
	"bufio"
	"cmp"
	_ "embed" // for the oracle's source
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/bench/stream"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/regex"
)

//go:embed oracle/hyperscan.c
var oracleSource string

// Hyperscan is a process that holds one compiled database at a time.
type Hyperscan struct {
	t        testing.TB
	requests io.Writer
	answers  *bufio.Reader
	process  int
	folder   string
}

// NewHyperscan builds and starts the oracle, which ends with the test.
func NewHyperscan(t testing.TB) *Hyperscan {
	t.Helper()
	program := filepath.Join(t.TempDir(), "hyperscan")
	build := exec.Command(testbed.NeedTool(t, "gcc"), "-O2", "-x", "c", "-", "-o", program, "-lhs")
	build.Stdin = strings.NewReader(oracleSource)
	if output, err := build.CombinedOutput(); err != nil {
		testbed.Missing(t, "Hyperscan (Debian's libhyperscan-dev)\n%v\n%s", err, output)
	}
	oracle := exec.Command(program)
	requests, err := oracle.StdinPipe()
	check(t, err)
	answers, err := oracle.StdoutPipe()
	check(t, err)
	check(t, oracle.Start())
	t.Cleanup(func() {
		check(t, requests.Close())
		check(t, oracle.Wait())
	})
	return &Hyperscan{t, requests, bufio.NewReader(answers), oracle.Process.Pid, filepath.Dir(program)}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (h *Hyperscan) send(format string, args ...any) {
	_, err := fmt.Fprintf(h.requests, format+"\n", args...)
	check(h.t, err)
}

func (h *Hyperscan) ask(format string, args ...any) string {
	h.send(format, args...)
	answer, err := h.answers.ReadString('\n')
	check(h.t, err)
	return strings.TrimSpace(answer)
}

// Compile replaces the database with one for lines such as /foo/i, or returns Hyperscan's refusal.
func (h *Hyperscan) Compile(lines ...string) error {
	for i, line := range lines {
		open, closing := strings.IndexByte(line, '/'), strings.LastIndexByte(line, '/')
		letters, parameters, _ := strings.Cut(line[closing+1:], "{")
		flags := 0
		for bit, letter := range "ismHV8WPL" {
			if strings.ContainsRune(letters, letter) {
				flags |= 1 << bit
			}
		}
		given := map[string]string{"min_offset": "-1", "max_offset": "-1", "min_length": "-1"}
		for parameter := range strings.SplitSeq(strings.TrimSuffix(parameters, "}"), ",") {
			name, value, _ := strings.Cut(parameter, "=")
			given[name] = value
		}
		id := cmp.Or(strings.TrimSuffix(line[:open], ":"), strconv.Itoa(i+1))
		h.send("p %d %s %s %s %s x%x", flags, id, given["min_offset"], given["max_offset"], given["min_length"], line[open+1:closing])
	}
	if answer := h.ask("c"); answer != "ok" {
		return fmt.Errorf("hyperscan: %s", answer)
	}
	return nil
}

// Match reports whether any pattern matches.
func (h *Hyperscan) Match(payload []byte) bool { return h.ask("s x%x", payload) == "1" }

// Events returns every match, in the order of regex.Database.Events.
func (h *Hyperscan) Events(payload []byte) (events []regex.Event) {
	var numbers []int
	for field := range strings.FieldsSeq(h.ask("e x%x", payload)) {
		number, err := strconv.Atoi(field)
		check(h.t, err)
		numbers = append(numbers, number)
	}
	for event := range slices.Chunk(numbers, 3) {
		events = append(events, regex.Event{ID: uint32(event[0]), Start: event[1], End: event[2]})
	}
	slices.SortFunc(events, func(a, b regex.Event) int { return cmp.Or(cmp.Compare(a.End, b.End), cmp.Compare(a.ID, b.ID)) })
	return slices.Compact(events)
}

// Nanoseconds is the mean time of a scan, over some runs.
func (h *Hyperscan) Nanoseconds(payload []byte, runs int) float64 {
	return h.time("t %d x%x", runs, payload)
}

func (h *Hyperscan) time(format string, args ...any) float64 {
	ns, err := strconv.ParseFloat(h.ask(format, args...), 64)
	check(h.t, err)
	return ns
}

// Timers replaces the stream of frames. Both timers copy each frame, and scan then scans it from offset skip.
func (h *Hyperscan) Timers(frames [][]byte, skip int) (scan, empty stream.Timer) {
	var data []byte
	for _, frame := range frames {
		data = append(binary.NativeEndian.AppendUint32(data, uint32(len(frame))), frame...)
	}
	path := filepath.Join(h.folder, "stream")
	check(h.t, os.WriteFile(path, data, 0o600))
	h.ask("f %d x%x", skip, path)
	timer := func(request string) stream.Timer {
		return stream.Timer{Process: h.process, Run: func(runs int) float64 { return h.time("%s %d x", request, runs) }}
	}
	return timer("r"), timer("n")
}
