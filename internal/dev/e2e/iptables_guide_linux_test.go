package e2e

import (
	"flag"
	"net/netip"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

var withNetfilter = flag.Bool("netfilter", false, "also run the rules of docs/iptables.md in iptables and nft, whose modules not every kernel has")

// A volley is a frame that is sent some times in a row, of which the guide's rules pass so many.
type volley struct {
	frame        []byte
	times, first int
}

func guideVolleys() []volley {
	from := func(address string, port uint16) testbed.Layers {
		return testbed.Layers{Src: netip.MustParseAddr(address), SrcPort: port}
	}
	admin, player, other := from("198.51.100.15", 1900), from("198.51.100.16", 5000), from("198.51.100.17", 5000)
	query := []byte("\xff\xff\xff\xffTSource Engine Query\x00")
	return []volley{
		{admin.TCP(22, testbed.SYN, nil), 1, 1},
		{admin.UDP(27015, nil), 1, 1},
		{player.TCP(22, testbed.SYN, nil), 1, 0},
		{player.TCP(25565, testbed.SYN, nil), 1, 1},
		{player.TCP(25565, testbed.SYN|testbed.FIN|testbed.ACK, nil), 1, 0},
		{from("198.51.100.16", 11211).UDP(9, query), 1, 0},
		{from("198.51.100.16", 19).TCP(80, testbed.ACK, nil), 1, 1},
		{player.UDP(27030, []byte("four")), 1, 0},
		{player.UDP(27030, []byte("five!")), 1, 1},
		{player.UDP(27031, nil), 1, 1},
		{player.UDP(27015, query), 40, 20},
		{other.UDP(27015, query), 40, 20},
		{player.UDP(27015, append([]byte{0}, query...)), 40, 40},
		{player.ICMP(8, 0, nil), 40, 5},
	}
}

// check allows for the tokens that come while a volley is sent, at one a second.
func (v volley) check(t *testing.T, number, passed int, began time.Time) {
	if passed < v.first || passed > min(v.first+int(time.Since(began).Seconds()), v.times) || v.first == 0 && passed > 0 {
		t.Errorf("%d of volley %d passed, want %d", passed, number, v.first)
	}
}

func TestIptablesGuide(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	guide := l.read(testbed.Root(t, "docs/iptables.md"))
	l.run(0, "apply", l.write("a.yaml", fenced("yaml", guide)[0]), "-i", eth0)
	for number, v := range guideVolleys() {
		began, passed := time.Now(), 0
		for range v.times {
			if !l.drops(eth0, v.frame, 1) {
				passed++
			}
		}
		v.check(t, number, passed, began)
	}

	// Each row of the table of lengths holds for the same datagram.
	rows := regexp.MustCompile("(?m)^\\|.*\\| (\\d+)[^|]* \\| `([^`]+)` \\|$").FindAllStringSubmatch(guide, -1)
	var tests []string
	for _, row := range rows {
		tests = append(tests, row[2]+" = "+row[1])
	}
	l.run(0, "apply", l.write("a.yaml", "version: 1\nrules: [{name: a, match: '"+strings.Join(tests, " and ")+"', action: drop}]\n"), "-i", eth0)
	if len(rows) != 4 || !l.drops(eth0, testbed.Layers{}.UDP(1, []byte("four")), 1) {
		t.Errorf("the lengths are not %q", tests)
	}
	if *withNetfilter {
		t.Run("iptables", func(t *testing.T) { tryNetfilter(t, fenced("iptables", guide)[0], "iptables-restore") })
		t.Run("nft", func(t *testing.T) { tryNetfilter(t, fenced("nft", guide)[0], "nft", "-f", "-") })
	}
}

func tryNetfilter(t *testing.T, rules string, load ...string) {
	l := newCookieLab(t)
	l.giveClient(testbed.Server4.Prev(), netip.MustParsePrefix("198.51.100.0/24"))
	run := func(input string, args ...string) (output []byte) {
		command := exec.Command(testbed.NeedTool(t, args[0]), args[1:]...)
		command.Stdin = strings.NewReader(input)
		l.Server.Do(func() {
			var err error
			if output, err = command.CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, output)
			}
		})
		return output
	}
	run(rules, load...)
	run("table ip after { counter passed {}; chain input { type filter hook input priority 100; ip saddr 198.51.100.0/24 counter name passed; }; }", "nft", "-f", "-")
	wire := l.wire(l.Client, 0)
	for number, v := range guideVolleys() {
		began := time.Now()
		for range v.times {
			_, err := unix.Write(wire, v.frame)
			l.ok(err)
		}
		passed, err := strconv.Atoi(string(regexp.MustCompile(`packets (\d+)`).FindSubmatch(run("", "nft", "reset", "counter", "ip", "after", "passed"))[1]))
		l.ok(err)
		v.check(t, number, passed, began)
	}
}
