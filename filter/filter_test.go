package filter_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/filter"
	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
)

var noHosts = &filter.Options{Resolver: func(string) ([]netip.Addr, error) { return nil, errors.New("no such host") }}

// In each text, «» marks where the error points.
var mistakes = []struct {
	link          filter.LinkType
	text, message string
}{
	{filter.Raw, "ip and «vlan 5»", "link type RAW"},
	{filter.LinuxSLL, "«mpls»", "link type LINUX_SLL"},
	{filter.Null, "tcp or «ether broadcast»", "Ethernet header"},
	{filter.Ethernet, "«inbound»", "direction of a packet"},
	{filter.LinuxSLL, "«ifindex 1»", "number of an interface"},
	{105, "len > 9 and «tcp»", "IEEE802_11"},
	{filter.Ethernet, "pppoes and «llc ui»", "a PPPoE session"},
	{filter.Ethernet, "mpls and «arp»", "cannot follow `mpls`"},
	{filter.Ethernet, "1 = 2 and mpls and «vlan»", "cannot follow `mpls`"},
	{filter.Ethernet, "vxlan and «protochain 4»", "cannot follow"},
	{filter.Ethernet, "geneve «16777216»", "above the largest"},
	{filter.Ethernet, "llc «x»", "type of LLC frame"},
	{filter.Ethernet, "decnet host «64.1»", "DECnet address"},
	{filter.Ethernet, "«gateway» a", "Ethernet address"},
	{filter.Ethernet, "wlan «addr1» 1:2:3:4:5:6", "802.11"},
	{filter.Ethernet, "src net «@bad»", "only a policy"},
	{filter.Ethernet, "payload ~ «@bad»", "only a policy"},
	{filter.Ethernet, "host «nowhere.example»", "does not resolve"},
}

func TestMistakes(t *testing.T) {
	for _, c := range mistakes {
		text := strings.NewReplacer("«", "", "»", "").Replace(c.text)
		_, err := filter.Compile(text, c.link, noHosts)
		e, ok := errors.AsType[*filter.Error](err)
		if !ok || text[:e.Offset]+"«"+text[e.Offset:e.End]+"»"+text[e.End:] != c.text || !strings.Contains(e.Message, c.message) {
			t.Errorf("%s: got %#v, want %q", c.text, err, c.message)
		}
	}
}

func TestRegexErrorsPointIntoTheRegex(t *testing.T) {
	const before = "udp and payload ~ "
	_, bad := filter.Compile(before+"/a(b/", filter.Ethernet, nil)
	_, classic := must(filter.Compile(before+"/ab/", filter.Ethernet, nil)).BPF()
	for _, err := range []error{bad, classic} {
		if e, ok := errors.AsType[*filter.Error](err); !ok || e.Offset < len(before) {
			t.Errorf("got %#v", err)
		}
	}
}

func TestMeanings(t *testing.T) {
	ip, ip6 := testbed.Layers{}, testbed.Layers{Src: testbed.Client6, Dst: testbed.Server6}
	padded := append(ip.UDP(53, []byte("ping")), "pad"...)
	chain := func(headers int) []byte {
		return ip6.IP(testbed.DestOptions, slices.Concat(slices.Repeat(words(testbed.DestOptions<<8, 0, 0, 0), headers-1), words(6<<8, 0, 0, 0)))
	}
	for _, c := range []struct {
		text  string
		frame []byte
		want  bool
	}{
		{"", nil, true},
		{"payload len = 4 and payload[0:4] = 0x70696e67", padded, true},
		{"payload ~ /ing$/", padded, true},
		{"payload ~ /pad/", padded, false},
		{"not payload[4] = 0", padded, false},
		{"not payload[0] = 0 and not 0 + payload len = 0", ip.ARP(), true},
		{"payload ~ /^GET/ and payload len = 5", ip6.TCP(80, testbed.SYN, []byte("GET /")), true},
		{"payload[1] = 2", ip.ICMP(8, 0, []byte{1, 2}), true},
		{"fragment", padded, false},
		{"fragment", ip6.IP(44, words(17<<8, 1, 0, 0)), true},
		{"fragment and not payload len >= 0", slices.Concat(padded[:20], words(185), padded[22:]), true},
		{"protochain 6", chain(8), true},
		{"protochain 6", chain(9), false},
		{"byte 12 & 8 and not byte 13 & 8", padded, true},
		{"vxlan 7 and ether src 2:0:0:0:0:1 and udp port 53", ip6.UDP(4789, append(words(0x0800, 0, 0, 0x0700), padded...)), true},
		{"udp and source net 203.0/16 and destination host 203.0.113.2 and port domain", padded, true},

		// Other compilers have failed on these.
		{"(ip[12:4]=1 or ip[16:4]=1) and not (ip[12:4]=2 or ip[16:4]=2)", padded, false},
		{"ip[12:4] > 0x7fffffff and ip[12:4] = 0xcb007101 and ip[12:4] < 0xfffffffe and ip[12:4] / 0x80000000 = 1", padded, true},
		{"not net 127.0.0.1 and not net 127.0.0.0/8", padded, true},
		{"icmp and src host 203.0.113.1", ip.ICMP(8, 0, nil), true},
		{"ether broadcast", slices.Concat(words(0xffff, 0xffff, 0xffff), padded[6:]), true},
	} {
		s := sample{link: capture.Ethernet, packets: []capture.Packet{{Data: c.frame, WireLength: len(c.frame)}}}
		if got := s.verdicts(t, c.text)[0]; got != c.want {
			t.Errorf("%s: got %v on %x", c.text, got, c.frame)
		}
	}
}

func TestMatchAllocatesNothing(t *testing.T) {
	hit := testbed.Layers{}.UDP(53, []byte("ping"))
	for _, text := range []string{"udp port 53", "payload ~ /pi.g/"} {
		f := must(filter.Compile(text, filter.Ethernet, nil))
		if n := testing.AllocsPerRun(100, func() { f.Match(hit, len(hit)) }); n != 0 {
			t.Errorf("%s: %v allocations", text, n)
		}
	}
}

func TestGoroutinesShareAFilter(t *testing.T) {
	hit, miss := testbed.Layers{}.UDP(53, []byte("ping")), testbed.Layers{}.UDP(54, []byte("pong"))
	for _, text := range []string{"udp port 53", "payload ~ /pi.g/"} {
		f := must(filter.Compile(text, filter.Ethernet, nil))
		var group sync.WaitGroup
		for range 8 {
			group.Go(func() {
				for range 2000 {
					if !f.Match(hit, len(hit)) || f.Match(miss, len(miss)) {
						t.Errorf("%s: a wrong verdict", text)
						return
					}
				}
			})
		}
		group.Wait()
	}
}

func TestUnsafeBPFIsRefused(t *testing.T) {
	for _, text := range []string{"1,48 0 0 9", "2,21 5 0 1,6 0 0 0", "2,96 0 0 16,6 0 0 0"} {
		program, err := filter.ParseBPF(text)
		if err == nil {
			_, err = filter.FromBPF(program, nil)
		}
		if err == nil {
			t.Errorf("%s is accepted", text)
		}
	}
}

func FuzzCompile(f *testing.F) {
	frame := testbed.Layers{}.UDP(6081, make([]byte, 60))
	for _, c := range mistakes {
		f.Add(strings.NewReplacer("«", "", "»", "").Replace(c.text), frame)
	}
	for _, text := range []string{"geneve 0 and pppoes 1 and mpls 2", "llc xid or l1 or decnet src 1.2", "protochain 6 # tcp", "payload ~ /#/ and byte 1 & 2"} {
		f.Add(text, frame)
	}
	f.Fuzz(func(t *testing.T, text string, packet []byte) {
		text = expr.BlankComments(text)
		optimized, err := filter.Compile(text, filter.Ethernet, noHosts)
		if err != nil {
			if e, ok := errors.AsType[*filter.Error](err); !ok || e.Offset < 0 || e.Offset > e.End || e.End > len(text) {
				t.Fatalf("got %#v", err)
			}
			return
		}
		tree, _, _ := expr.Parse(text, expr.Options{})
		plain := must(filter.Compile(expr.Format(tree), filter.Ethernet, &filter.Options{NoOptimize: true}))
		if optimized.Match(packet, len(packet)) != plain.Match(packet, len(packet)) {
			t.Errorf("differs from %s, unoptimized", expr.Format(tree))
		}
	})
}

// BenchmarkCompileGrowth reports the time for 10,000 terms over that for 1,000, which should be at most 15.
func BenchmarkCompileGrowth(b *testing.B) {
	rng := rand.New(rand.NewPCG(1, 1))
	host := func() string { return fmt.Sprintf("10.%d.%d.%d", rng.IntN(256), rng.IntN(256), rng.IntN(256)) }
	for name, term := range map[string]func() string{
		"sources": func() string { return "src host " + host() },
		"hosts":   func() string { return "host " + host() },
		"ports":   func() string { return fmt.Sprint("port ", rng.IntN(65536)) },
		"flows":   func() string { return fmt.Sprintf("(src host %s and tcp dst port %d)", host(), rng.IntN(65536)) },
	} {
		b.Run(name, func(b *testing.B) {
			terms := make([]string, 10_000)
			for i := range terms {
				terms[i] = term()
			}
			timed := func(terms []string) time.Duration {
				start := time.Now()
				must(filter.Compile(strings.Join(terms, " or "), filter.Ethernet, nil))
				return time.Since(start)
			}
			var small, large time.Duration
			for b.Loop() {
				for part := range slices.Chunk(terms, 1000) {
					small += timed(part) / 10
				}
				large += timed(terms)
			}
			b.ReportMetric(float64(large)/float64(small), "growth")
			b.ReportMetric(large.Seconds()*1000/float64(b.N), "ms/10000-terms")
		})
	}
}
