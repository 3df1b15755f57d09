package expr_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
)

// outsidePolicies matches the refusal of a word that pcap-filter has and policies do not.
var outsidePolicies = regexp.MustCompile(`not allowed in a policy|is for .* (links|logs)`)

// TestLibpcapSuite takes the rows of libpcap's own tests on which its versions agree.
func TestLibpcapSuite(t *testing.T) {
	table, err := os.ReadFile(testbed.Data(t, "filters/expressions.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	agreed := map[bool]int{}
	for line := range strings.Lines(string(table)) {
		row := strings.Split(line, "\t")
		link, text, valid, conditions := row[0], row[1], row[2] == "accepted", row[5]
		if link != "EN10MB" || valid != (row[3] == "yes") || conditions != "" || text == "" {
			continue
		}
		_, _, err := parse(text)
		if (err == nil) == valid {
			agreed[valid]++
		} else if err == nil || !outsidePolicies.MatchString(err.Error()) {
			t.Errorf("%s: error %v, but libpcap %s it", text, err, row[2])
		}
	}
	t.Logf("%d accepted and %d refused alike", agreed[true], agreed[false])
	if agreed[true] == 0 || agreed[false] == 0 {
		t.Error("the table has no usable rows")
	}
}

// classicBPF returns tcpdump's unoptimized code for an expression, which must hold no host name.
func classicBPF(t *testing.T, text string) (code string, ok bool) {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), testbed.NeedTool(t, "tcpdump"), "-y", "EN10MB", "-O", "-d", "--", text).Output()
	return string(out), err == nil
}

func pick(rng *rand.Rand, choices ...string) string { return choices[rng.IntN(len(choices))] }

// looseArithmetic leaves most groupings to precedence.
func looseArithmetic(rng *rand.Rand, depth int) string {
	switch n := rng.IntN(8); {
	case depth == 0:
		return pick(rng, "len", "len", "ip[1]", "3", "0x5", "07", "tcp-ack")
	case n == 0:
		return "- " + looseArithmetic(rng, depth-1)
	case n == 1:
		return "(" + looseArithmetic(rng, depth-1) + ")"
	}
	operator := pick(rng, " + ", " - ", " * ", " / ", " % ", " & ", " | ", " ^ ", " << ", " >> ")
	return looseArithmetic(rng, depth-1) + operator + looseArithmetic(rng, rng.IntN(depth))
}

// looseLogic scatters qualifiers and bare values, so that much of what it returns is invalid.
func looseLogic(rng *rand.Rand, depth int) string {
	switch n := rng.IntN(9); {
	case depth == 0:
		return pick(rng, "1", "2", "src port 3", "udp dst port 4", "dst or src port 5", "dst net 6", "arp", "(7) > len")
	case n == 0:
		return pick(rng, "not ", "!") + looseLogic(rng, depth-1)
	case n <= 2:
		return pick(rng, "(", "(", "(", "tcp port (") + looseLogic(rng, depth-1) + ")"
	}
	return looseLogic(rng, depth-1) + pick(rng, " and ", " or ") + looseLogic(rng, rng.IntN(depth))
}

// TestGroupingAgainstTcpdump has tcpdump compile an expression and our fully spelled form of it.
// The code is the same only if we group and inherit as it does.
func TestGroupingAgainstTcpdump(t *testing.T) {
	rng := testbed.Rand(t)
	texts := []string{"net 10 or 10.2 or 0.10 or 010.1 or 0 or 266", "host 10.2 or 10", "portrange 010-020", "net 10.1 mask 255.255"}
	texts = append(texts, "len = "+strings.Join(expr.ConstantNames(), " or len = "))
	for range 100 {
		texts = append(texts, fmt.Sprint(looseArithmetic(rng, 3), " > len"), "port 9 or "+looseLogic(rng, 3))
	}
	for _, text := range texts {
		want, valid := classicBPF(t, text)
		tree, _, err := parse(text)
		switch {
		case err != nil && (strings.Contains(err.Error(), "by zero") || strings.Contains(err.Error(), "shift")):
			// libpcap finds these only when it optimizes.
		case valid != (err == nil):
			t.Errorf("%s: error %v, but tcpdump accepts: %v", text, err, valid)
		case valid:
			if got, _ := classicBPF(t, expr.Format(tree)); got != want {
				t.Errorf("tcpdump reads %s\notherwise than %s", text, expr.Format(tree))
			}
		}
	}
}
