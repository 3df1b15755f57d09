package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

// mappedFrom is the size from which scan maps a file.
const mappedFrom = 1 << 20

func TestScan(t *testing.T) {
	for _, engine := range []string{"user", "kernel"} {
		t.Run(engine, func(t *testing.T) {
			if engine == "kernel" {
				testbed.NeedRoot(t)
			}
			s := newShell(t)
			patterns := s.write("p.txt", "\ufeff# floods\r\n101:/foo.*bar/i\r\n\r\n/a{3,10}/H\r\n7:/é+$/8\r\n")
			input, empty := s.write("in\tput", "FOO aaaa bar é"), s.write("empty", "")
			rows := func(name string, tails ...string) string { return name + strings.Join(tails, "\n"+name) + "\n" }
			name := strings.ReplaceAll(input, "\t", `\t`)
			s.run(0, "scan", patterns, empty, input, "--engine", engine).says().prints(rows(name, "\t4\t7", "\t101\t12", "\t7\t15"))

			s.stdin = strings.NewReader(s.read(input))
			s.run(1, "scan", "--start", patterns, s.path("absent"), s.dir, "-", "--engine", engine).
				says("absent: ", s.dir+": ").prints(rows("-", "\t4\t7\t4", "\t101\t12\t0", "\t7\t15\t13"))

			long := s.write("long", strings.Repeat("-", mappedFrom)+"aaa")
			done := s.run(0, "scan", patterns, long, "--engine", engine).prints(fmt.Sprintf("%s\t4\t%d\n", long, mappedFrom+3))
			if engine == "kernel" {
				done.says("1 file over")
			}
		})
	}
}

func TestScanNamesMistakes(t *testing.T) {
	s := newShell(t)
	input := s.write("input", "ab")
	for text, message := range map[string]string{
		"/a/\n/(b/":                "p.txt:2:",
		"# nothing\n":              "no patterns",
		"/a/ # why\n":              "cannot follow",
		"\xdb\xdb\xdb\xdb\x00\x04": "serialized",
	} {
		s.run(2, "scan", s.write("p.txt", text), input).prints("").says("p.txt:", message)
	}
	s.run(1, "scan", s.path("absent"), input).says("absent")
	s.run(2, "scan", "-", "-").says("only once")
	s.run(2, "scan", input).says("missing FILE")
	s.stdin = strings.NewReader("/a/\n1:/b/")
	s.run(0, "scan", "-", input).says("another pattern has the id 1").prints(input + "\t1\t1\n" + input + "\t1\t2\n")
}
