package e2e

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// Each of these policies is valid, and needs more memory than the daemon has.
func TestNoPolicyTakesTheDaemonsMemory(t *testing.T) {
	t.Parallel()
	const daemonsMemory = 384 << 20
	many := func(n int, format string) string {
		var text strings.Builder
		for i := range n {
			fmt.Fprintf(&text, format, i)
		}
		return text.String()
	}
	// No one set is large.
	sets := "version: 1\nsets:\n  s: &s\n" + many(100, "  - 2001:db8:%[1]x::1-2001:db8:%[1]x:ffff:ffff:ffff:ffff:fffe\n") + many(120, "  s%d: *s\n") +
		"rules:\n" + many(120, "- {name: r%[1]d, match: src net @s%[1]d, action: drop}\n")
	repeats := "version: 1\nrules: [{name: r, match: payload ~ @l, action: drop}]\npatterns:\n  l:\n" + many(100, "  - /flood%d.{32000}x/\n")
	aliases := "version: 1\nrules:\n- {name: m, action: count, match: &m '" + many(1000, "ip[%d]=1 or ") + "arp'}\n" +
		many(1000, "- {name: r%d, action: count, match: *m}\n")
	const refusal = "needs more memory than the limit of 128 MiB"

	s := newSite(t, 1)
	n := s.addNode("n").start()
	s.ok(unix.Prlimit(n.process.Process.Pid, unix.RLIMIT_DATA, &unix.Rlimit{Cur: daemonsMemory, Max: daemonsMemory}, nil))
	s.push(0, revisionText(1))
	n.comesTo(1, 1)

	s.push(1, repeats, "--wait").says(refusal)
	n.blocks(1)
	for _, text := range []string{sets, aliases} {
		n.run(2, "apply", n.write("large.yaml", text), "-i", eth0).says(refusal)
		n.blocks(1)
	}
	s.push(0, revisionText(2), "--wait")
	n.comesTo(3, 2)
}
