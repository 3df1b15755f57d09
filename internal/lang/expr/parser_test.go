package expr_test

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/source"
)

func resolve(host string) ([]netip.Addr, error) {
	switch host {
	case "UCB":
		return []netip.Addr{netip.MustParseAddr("::ffff:192.0.2.1")}, nil
	case "web.example", "tcp":
		return []netip.Addr{netip.MustParseAddr("2001:db8::2"), netip.MustParseAddr("192.0.2.2"), netip.MustParseAddr("192.0.2.2")}, nil
	}
	return nil, errors.New("no such host")
}

func parse(text string) (expr.Expr, []*source.Fault, error) {
	return expr.Parse(text, expr.Options{Policy: true, Resolver: resolve})
}

var trees = []struct{ text, want string }{
	{"pppoed or atalk or ip6 protochain 6", "ether proto 34915 or ether proto 32923 or ip6 proto 6"},
	{"tcp or udp and ip", "(tcp or udp) and ip"},
	{"tcp && ip || udp || arp", "(tcp and ip) or udp or arp"},
	{"! tcp and not not udp", "not tcp and udp"},
	{"TCP And Dst Port HTTP", "tcp and tcp dst port 80"},
	{"tcp and source net 128.32/16 and port 80", "tcp and src net 128.32.0.0/16 and port 80"},
	{"destination 192.0.2.1 or dest host ::1", "dst net 192.0.2.1/32 or dst net ::1/128"},
	{"not host 192.0.2.1 and 192.0.2.2", "not net 192.0.2.1/32 and net 192.0.2.2/32"},
	{"udp dst port (80 or not (0x51 and 010))", "udp dst port 80 or not (udp dst port 81 and udp dst port 8)"},
	{"src port 1 or (dst port 2) or 3", "src port 1 or dst port 2 or src port 3"},
	{"port not 1 or 2", "not port 1 or port 2"},
	{"port 1 or (2) or (3) + 1 > len", "port 1 or port 2 or (3 + 1) > len"},
	{"dst or src port 1 and dst and src port 2", "port 1 and src and dst port 2"},
	{"portrange 90-80 or 010-020 or ftp-ssh or 7", "portrange 80-90 or portrange 10-20 or tcp portrange 21-22 or port 7"},
	{"net 10 or 10.2 or 0", "net 10.0.0.0/8 or net 10.2.0.0/16 or net 0.0.0.0/32"},
	{"arp net 10.0.3.0 mask 255.0.255", "arp net 10.0.3.0 mask 255.0.255.0"},
	{"ip6 net ::ffff:1.2.3.0/120", "ip6 net ::ffff:1.2.3.0/120"},
	{"src host (UCB or web.example)", "src net 192.0.2.1/32 or src net (192.0.2.2/32 or 2001:db8::2/128)"},
	{`ip6 host \tcp`, "ip6 net 2001:db8::2/128"},
	{"src @a or @b.c-d or ip host @tcp", "src net @a or src net @b.c-d or ip net @tcp"},
	{"ether src 1:2:3:4:5:6 or 0a0b.0c0d.0e0f", "ether src host 01:02:03:04:05:06 or ether src host 0a:0b:0c:0d:0e:0f"},
	{`link proto \ip6 or proto gre or ip proto \udp or 6`, "ether proto 34525 or proto 47 or ip proto 17 or ip proto 6"},
	{"broadcast or multicast or ip6 multicast", "ether broadcast or ether multicast or ip6 multicast"},
	{"udp and !unsolicited", "udp and not unsolicited"},
	{"vlan and vlan (10) and fragment", "vlan and vlan 10 and fragment"},
	{"less 10 or greater 20", "len <= 10 or len >= 20"},
	{"((len)) == payload length", "len = payload len"},
	{"((len > 1))", "len > 1"},
	{"tcp[tcpflags] & (tcp-syn|TCP-FIN) != 0", "(tcp[13:1] & (2 | 1)) != 0"},
	{"payload[ip[0xa:2]:4] < -1", "payload[ip[10:2]:4] < (-1)"},
	{"len = 1 | 2 & 3 << len + 5 * -6", "len = (1 | (2 & (3 << (len + (5 * (-6))))))"},
	{"len = 2 * 7 % 4 + 1", "len = (2 * (7 % (4 + 1)))"},
	{"len = -1 ^ 2 | 3", "len = (-(1 ^ (2 | 3)))"},
	{"payload ~ @bad and tcp", "payload ~ @bad and tcp"},
	{`(payload~/a\/ b)/is)and tcp`, `payload ~ /a\/ b)/is and tcp`},
	{`payload ~ /[/][]/][^]/][[:alpha:]/][\]/]\\/ or payload ~ /x/`, `payload ~ /[/][]/][^]/][[:alpha:]/][\]/]\\/ or payload ~ /x/`},
}

func TestTrees(t *testing.T) {
	for _, c := range trees {
		tree, _, err := parse(c.text)
		if err != nil {
			t.Errorf("%s: %v", c.text, err)
		} else if got := expr.Format(tree); got != c.want {
			t.Errorf("%s\n got %s\nwant %s", c.text, got, c.want)
		}
	}
}

// describe returns the text with the fault's span in «», then its message and hint.
func describe(text string, f *source.Fault) (marked, says string) {
	return text[:f.Start] + "«" + text[f.Start:f.End] + "»" + text[f.End:], f.Message + "; " + f.Hint
}

var unmark = strings.NewReplacer("«", "", "»", "").Replace

var mistakes = []struct{ marked, says string }{
	{"«» ", "empty"},
	{"tcp and«»", "expression ends"},
	{"«(»tcp or udp", "never closed"},
	{"tcp«)»", "no `(` matches"},
	{"tcp and «prot» 80", "did you mean"},
	{"src «hots» 192.0.2.1", "did you mean `host`"},
	{"host 192.0.2.1 and «tpc»", "did you mean `tcp`"},
	{"port 80 and «fragmnet»", "did you mean `fragment`"},
	{"tcp «annd» udp", "did you mean `and`"},
	{"«ipv6» and udp", "did you mean `ip6`"},
	{"«tcp.port» == 80", "display filter"},
	{"tcp[13] & «tcp-synn» != 0", "did you mean `tcp-syn`"},
	{"tcp[13] & 2«»", "compare it"},
	{"«len-1» > 2", "spaces around"},
	{"host «nowhere.example»", "does not resolve"},
	{"host «1.2.3.256»", "not an IPv4 address"},
	{"host «1.2.3.4-1.2.3.9»", "goes in a set"},
	{"host «1::2::3»", "not an IPv6 address"},
	{"host «1:2:3:4:5:6»", "ether host"},
	{"host «10.0.0.0/8»", "net 10.0.0.0/8"},
	{"net «10.0.0.1/8»", "`10.0.0.0/8`"},
	{"net 10.0.0.0/«33»", "above 32"},
	{"net «10»/8", "10.0.0.0"},
	{"net «admins»", "@admins"},
	{"ip6 host «UCB»", "not an address of `ip6`"},
	{"«@admins»", "net @admins"},
	{"«tcp dst» 80", "port 80"},
	{"«ip port» 80", "has no ports"},
	{"(port 80) or «81»", "say what it is"},
	{"port (80 or «port» 81)", "group of values"},
	{"port 80«,» 443", "`or`"},
	{"port «80-90»", "portrange 80-90"},
	{"port «>» 1024", "portrange"},
	{"port «htttp»", "did you mean `http`"},
	{"portrange 1-«65536»", "above the largest"},
	{"udp port «ssh»", "tcp port"},
	{"ip proto «tcp»", `\tcp`},
	{"vlan «4096»", "above the largest"},
	{"ip[0:«3»] = 1", "1, 2 or 4"},
	{"len = «08»", "octal"},
	{"len = «0x100000000»", "32 bits"},
	{"len / («1 - 1») = 0", "division by zero"},
	{"len << «16 + 16» = 0", "more than 31"},
	{"payload ~ «/»a[/", "no closing slash"},
	{"payload «!»~ /a/", "`not` in front"},
	{"«stp»", "LLC frames"},
	{"«decnet»[0] = 1", "not allowed in a policy"},
	{"«inbound»", "not allowed in a policy"},
	{"udp and «vxlan»", "not allowed in a policy"},
	{"«ip protochain» 6", "not allowed in a policy"},
	{"wlan «addr1» 1:2:3:4:5:6", "802.11"},
}

func TestMistakes(t *testing.T) {
	for _, c := range mistakes {
		text := unmark(c.marked)
		_, _, err := parse(text)
		fault, ok := errors.AsType[*source.Fault](err)
		if !ok {
			t.Errorf("%s: got %v, want a fault", text, err)
		} else if marked, says := describe(text, fault); marked != c.marked || !strings.Contains(says, c.says) {
			t.Errorf("got %s: %s\nwant %s: %s", marked, says, c.marked, c.says)
		}
	}
}

func TestWarnings(t *testing.T) {
	for _, c := range []struct{ marked, says string }{
		{"tcp or udp «and» ip or arp", "`(a or b) and c`"},
		{"tcp and port 80 «or» 443", "`(a and b) or c`"},
		{"dst «80»", "0.0.0.80"},
		{"tcp and (port 80 or 443) and src or dst port 1", ""},
	} {
		text := unmark(c.marked)
		_, warnings, err := parse(text)
		if want := strings.Count(c.marked, "«"); err != nil || len(warnings) != want {
			t.Fatalf("%s: %d warnings and error %v, want %d warnings", text, len(warnings), err, want)
		}
		for _, warning := range warnings {
			if marked, says := describe(text, warning); marked != c.marked || !strings.Contains(says, c.says) {
				t.Errorf("got %s: %s\nwant %s: %s", marked, says, c.marked, c.says)
			}
		}
	}
}

func TestNamesAreResolvedOnceAndOnlyWhereTheyFit(t *testing.T) {
	for text, want := range map[string]int{"src UCB or dst UCB": 1, "src prot 80": 0, "host 1.2.3.4.5": 0, "net UCB": 0} {
		queries := 0
		_, _, err := expr.Parse(text, expr.Options{Resolver: func(host string) ([]netip.Addr, error) {
			queries++
			return resolve(host)
		}})
		if queries != want {
			t.Errorf("%s: %d queries (error %v), want %d", text, queries, err, want)
		}
	}
}

func TestDepthLimits(t *testing.T) {
	for _, c := range []struct {
		before, open, core, shut, after string
		limit                           int
	}{
		{"", "not (tcp and ", "udp", ")", "", expr.MaxNesting},
		{"port ", "(", "1", ")", "", expr.MaxNesting},
		{"vlan ", "(", "1", ")", "", expr.MaxNesting},
		{"", "(1 + ", "len", ")", " = 1", expr.MaxNesting},
		{"", "ip[", "0", "]", " = 1", expr.MaxNesting},
		{"len = ", "1 + ", "1", "", "", expr.MaxHeight - 1},
		{"len = ", "1 ^ ", "1", "", "", expr.MaxHeight - 1},
		{"len = ", "-", "1", "", "", expr.MaxHeight - 1},
		{"", "tcp and ip or ", "udp", "", "", expr.MaxHeight / 2},
	} {
		for _, n := range []int{c.limit, c.limit + 1, 20_000} {
			_, _, err := parse(c.before + strings.Repeat(c.open, n) + c.core + strings.Repeat(c.shut, n) + c.after)
			if (err == nil) != (n == c.limit) || err != nil && !strings.Contains(err.Error(), "more than") {
				t.Errorf("%d times %q: error %v", n, c.open, err)
			}
		}
	}
}

func hostList(n int) string {
	hosts := make([]string, n)
	for i := range hosts {
		hosts[i] = fmt.Sprintf("10.0.%d.%d", i>>8, i&0xff)
	}
	return "host " + strings.Join(hosts, " or ")
}

func TestLongListsAreFlat(t *testing.T) {
	tree, _, err := parse(hostList(10_000))
	if or, ok := tree.(*expr.Or); !ok || len(or.Terms) != 10_000 {
		t.Errorf("got %T and error %v, want one list of 10,000", tree, err)
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range trees {
		f.Add(c.text)
	}
	for _, c := range mistakes {
		f.Add(unmark(c.marked))
	}
	f.Fuzz(func(t *testing.T, text string) {
		checkSpan := func(at source.Span) {
			if at.Start < 0 || at.Start > at.End || at.End > len(text) {
				t.Fatalf("span %v is outside %q", at, text)
			}
		}
		tree, _, err := parse(text)
		if fault, ok := errors.AsType[*source.Fault](err); ok {
			checkSpan(fault.Span)
			return
		}
		expr.Walk(tree, func(e expr.Expr) { checkSpan(e.Where()) })

		// The first pass spells out a name's several addresses; from then on the text must be stable.
		reformat := func(text string) string {
			again, _, err := parse(text)
			if err != nil {
				t.Fatalf("%s: %v", text, err)
			}
			return expr.Format(again)
		}
		if formatted := expr.Format(tree); strings.Count(formatted, "(") < expr.MaxNesting/2 {
			if once := reformat(formatted); reformat(once) != once {
				t.Fatalf("%s became %s", once, reformat(once))
			}
		}
	})
}

// BenchmarkParse should show the same throughput at every size.
func BenchmarkParse(b *testing.B) {
	for _, n := range []int{100, 1_000, 10_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			text := hostList(n)
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				if _, _, err := parse(text); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
