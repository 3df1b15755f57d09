package addrlist_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"go4.org/netipx"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/lang/addrlist"
	"github.com/baleen-xdp/baleen/internal/source"
)

func read(text string) (*netipx.IPSet, addrlist.Summary, error) {
	return readAs(addrlist.Options{}, text)
}

func readAs(opts addrlist.Options, text string) (*netipx.IPSet, addrlist.Summary, error) {
	var builder addrlist.Builder
	summary, err := addrlist.Read(context.Background(), &source.File{Name: "f", Text: text}, &builder, opts)
	if err != nil {
		return nil, summary, err
	}
	set, err := builder.Without(&addrlist.Builder{})
	return set, summary, err
}

func show(set *netipx.IPSet) string {
	var words []string
	for _, r := range set.Ranges() {
		switch prefix, ok := r.Prefix(); {
		case r.From() == r.To():
			words = append(words, r.From().String())
		case ok:
			words = append(words, prefix.String())
		default:
			words = append(words, r.String())
		}
	}
	return strings.Join(words, " ")
}

var sortedRanges = func() (rows string) {
	for i := 1; i <= 8; i++ {
		rows += fmt.Sprintf("10.0.%d.0,10.0.%[1]d.255,ZY\n", i)
	}
	return rows
}()

var goodLists = []struct{ text, want, warning string }{
	{"", "", ""},
	{"# nothing today\n", "", ""},
	{"ip,comment\n", "", ""},
	{"start,end,country\n", "", ""},
	{sortedRanges + "10.0.9.32,10.3.0.175,ZZ\n10.2.0.1,10.5.0.9,ZY\n", "10.0.1.0-10.0.8.255 10.0.9.32-10.5.0.9", ""},
	{"192.0.2.1\n\n  2001:DB8::/32 \n192.0.2.1\n", "192.0.2.1 2001:db8::/32", ""},
	{"192.0.2.0/25\n192.0.2.128/25\n192.0.2.7\n255.255.255.255\n255.255.255.255", "192.0.2.0/24 255.255.255.255", ""},
	{"; Spamhaus DROP\n192.0.2.0/24 ; SBL1\n10.0.0.0/8;SBL2, 198.51.100.1\n", "10.0.0.0/8 192.0.2.0/24", ""},
	{"192.0.2.1 # was 192.0.2.9, 192.0.2.8\n192.0.2.3#x\n192.0.2.5 // \"x\n192.0.2.7 ; 10.0.0.1 moved here", "192.0.2.1 192.0.2.3 192.0.2.5 192.0.2.7", ""},
	{"192.0.2.1 ; \"one\n192.0.2.3 ; two\"\n", "192.0.2.1 192.0.2.3", ""},
	{"192.0.2.1 - scanner\n192.0.2.3 ssh, twice\n192.0.2.5\t12\n", "192.0.2.1 192.0.2.3 192.0.2.5", ""},
	{"192.0.2.1-192.0.2.9\n10.0.0.1 - 10.0.0.5 note\n10.1.0.1–10.1.0.5\n10.2.0.1-50", "10.0.0.1-10.0.0.5 10.1.0.1-10.1.0.5 10.2.0.1-10.2.0.50 192.0.2.1-192.0.2.9", ""},
	{"2001:db8::1-2001:db8::9\n[2001:db8:1::1]", "2001:db8::1-2001:db8::9 2001:db8:1::1", ""},
	{"192.0.2.1,192.0.2.9\n10.0.0.0, 10.255.255.255 ; private\n224.0.0.0,255.255.255.255,ZZ", "10.0.0.0/8 192.0.2.1-192.0.2.9 224.0.0.0/3", "read as the range"},
	{"start;end\n192.0.2.1;192.0.2.9\n", "192.0.2.1-192.0.2.9", ""},
	{"# start;end\n192.0.2.1;192.0.2.9\n", "192.0.2.1-192.0.2.9", ""},
	{"End IP,Country,Start IP\n10.9.0.1,ZZ,10.0.0.1\n", "10.0.0.1-10.9.0.1", ""},
	{"# feed\nStart\tEnd\tNetblock\tAttacks\n192.000.002.000\t192.000.002.255\t24\t5\n", "192.0.2.0/24", ""},
	{"IP\n192.0.2.1\nIP\n192.0.2.3\n", "192.0.2.1 192.0.2.3", ""},
	{"ip.src\n192.0.2.1\n", "192.0.2.1", ""},
	{"IP Address   Count\n192.0.2.16   28\n", "192.0.2.16", ""},
	{"\"first_seen\",\"dst_ip\",\"note\"\n\"2026-01-02 03:04:05\",\"192.0.2.1\",\"a, \"\"b\"\"\"\n,,\n\"\",\"192.0.2.3\",\"\"\n", "192.0.2.1 192.0.2.3", ""},
	{"ip,note\n192.0.2.1,\"two\n10.0.0.1\nlines\"\n192.0.2.3,x\n", "192.0.2.1 192.0.2.3", ""},
	{"name;network\nSmith, J;192.0.2.0/24\nTicket #5;10.0.0.0/8\n", "10.0.0.0/8 192.0.2.0/24", ""},
	{"name\tip\n\t192.0.2.1\nb\t192.0.2.3\n", "192.0.2.1 192.0.2.3", ""},
	{"\treporter\tip\n0\t10.0.0.1\t192.0.2.1\n", "192.0.2.1", ""},
	{"AS1 | 192.0.2.1 | 25.12.2026 | 12:30:45 | 00:11:22:33:44:55 | 1.2.0.192.example.net\n", "192.0.2.1", ""},
	{"reporter,ip\n10.0.0.1,192.0.2.1\n", "192.0.2.1", ""},
	{"ipv4,ipv6\n192.0.2.1,\n,2001:db8::1\n", "192.0.2.1 2001:db8::1", ""},
	{"sep=;\nip;n\n192.0.2.1;1,5\n", "192.0.2.1", ""},
	{"network,prefix length\n192.0.2.0,24\n", "192.0.2.0/24", ""},
	{"network,prefix\n192.0.2.0,24\n", "192.0.2.0/24", ""},
	{"network,netmask\n192.0.2.0,255.255.255.0\n", "192.0.2.0/24", ""},
	{"ip,count\n192.0.2.0,24\n", "192.0.2.0", ""},
	{"192.0.2.0,24\n192.0.2.3,24\n", "192.0.2.0 192.0.2.3", ""},
	{"10.0.0.0/255.0.0.0\n192.0.2.0 255.255.255.0\n12.0.0.0 mask 255.0.0.0\n14.0.0.0,255.0.0.0\n16.0.0.1 255.255.255.255", "10.0.0.0/8 12.0.0.0/8 14.0.0.0/8 16.0.0.1 192.0.2.0/24", ""},
	{"192.0.2.0 /24\n10.*.*.*\n'12.0.0.1',", "10.0.0.0/8 12.0.0.1 192.0.2.0/24", ""},
	{"010.001.002.030\n192.0.02.09", "10.1.2.30 192.0.2.9", ""},
	{"::ffff:192.0.2.1\n::ffff:10.0.0.0/104", "10.0.0.0/8 192.0.2.1", ""},
	{"::ffff:0:0/96", "::ffff:0.0.0.0/96", ""},
	{`{"cidr":"192.0.2.0\/24","sblid":"SBL1"}` + "\n" + `{"cidr":"2001:db8::/32"}` + "\n" + `{"type":"metadata","records":2}`, "192.0.2.0/24 2001:db8::/32", ""},
	{"Blocked hosts, December\n\nip,n\n192.0.2.1,1\n", "192.0.2.1", "f:1:1: warning: this line has no address"},
	{"localhost\n192.0.2.1\n", "192.0.2.1", "f:1:1: warning: this line has no address"},
	{"192.0.2.77/24\n10.1.1.1/8\n", "10.0.0.0/8 192.0.2.0/24", "read as 192.0.2.0/24 (and 1 more like it)"},
	{"192.0.2.1:8080\n[2001:db8::1]:443", "192.0.2.1 2001:db8::1", "the port is ignored"},
}

func TestReadsListsAsPublished(t *testing.T) {
	for _, c := range goodLists {
		set, summary, err := read(c.text)
		if err != nil {
			t.Errorf("%q: %v", c.text, err)
			continue
		}
		warnings := fmt.Sprint(summary.Warnings)
		if got := show(set); got != c.want || !strings.Contains(warnings, c.warning) || (c.warning == "") != (len(summary.Warnings) == 0) {
			t.Errorf("%q:\n got %s, %s\nwant %s, %s", c.text, got, warnings, c.want, c.warning)
		}
	}
}

var badLists = []struct{ text, place, want string }{
	{"192.0.2.256\n192.0.2.1", "1:1", "from 0 to 255"},
	{"192.0.2\n192.0.2.1", "1:1", "four numbers"},
	{"l92.0.2.1\n192.0.2.1", "1:1", "not an IP address"},
	{"192,0,2,1\n192.0.2.1", "1:1", "not an IP address"},
	{"10/8\n192.0.2.1", "1:1", "four numbers"},
	{"2001:db8:1\n192.0.2.1", "1:1", "not an IP address"},
	{"example.net\n192.0.2.1", "1:1", "no host names"},
	{"192.0.2,192.0.2.9", "1:1", "four numbers"},
	{"192.0.2.1,192.0.2", "1:11", "four numbers"},
	{"192.0.2.1,192.0.2.999", "1:11", "from 0 to 255"},
	{"192.0.2.1 - 192.0.2.x", "1:1", "not an IP address"},
	{"192.0.2.1\n192.0.2.3-", "2:1", "no end"},
	{"192.0.2.1\noops\n", "2:1", "put # before"},
	{"192.0.2.0/33", "1:1", "from 0 to 32"},
	{"192.0.2.0/0.0.0.255", "1:1", "192.0.2.0/24"},
	{"192.0.2.1/0.0.0.0", "1:1", "192.0.2.1/32"},
	{"192.0.2.0 255.0.255.0", "1:1", "netmask"},
	{"192.0.2.010", "1:1", "192.0.2.8 if it is octal"},
	{"fe80::1%eth0", "1:1", "zone"},
	{"192.0.2.9-192.0.2.1", "1:1", "ends before"},
	{"192.0.2.1,2001:db8::1", "1:11", "one IPv4 and one IPv6"},
	{"10.1.2.3,192.0.2.1", "1:10", "may be two addresses"},
	{"10.0.0.0,10.0.0.31,ZY\n10.0.0.32,10.3.0.175,ZZ\n", "2:11", "may be two addresses"},
	{sortedRanges + "10.0.0.32,10.3.0.175,ZZ\n", "9:11", "may be two addresses"},
	{"192.0.2.1;192.0.2.9", "1:11", "may start a comment"},
	{"192.0.2.1 ; 192.0.2.9", "1:13", "may start a comment"},
	{"192.0.2.1 192.0.2.9", "1:11", "a second address"},
	{"192.0.2.1 to 192.0.2.9", "1:11", "a second address"},
	{"192.0.2.1,192.0.2.5,192.0.2.9", "1:11", "nothing says which"},
	{"10.0.0.0/8,192.0.2.0/24", "1:12", "not the ends of a range"},
	{"src,dst\n192.0.2.1,192.0.2.9", "2:11", "nothing says which"},
	{"ip,gateway\n192.0.2.1,10.0.0.1\n,10.0.0.1", "3:2", "in column 2"},
	{"ip,gateway\n,10.0.0.1", "2:2", "in column 2"},
	{"ip,gateway\n192.0.2,10.0.0.1", "2:9", "in column 2"},
	{"start,end\n192.0.2.1,192.0.2.9\n192.0.2.20,oops", "3:12", "not an IP address"},
	{"name,ip\na,192.0.2.1\nb,\n", "3:1", "no address in column 2"},
	{"name;ip\na;192.0.2.1\n;192.0.2.3", "3:1", "empty first cell"},
	{"name;ip\n;192.0.2.3", "2:1", "empty first cell"},
	{"ip,note\n192.0.2.1,\"cut", "2:1", "never closed"},
	{"192.0.2.0,24\n10.0.0.0,8", "1:11", "may be prefix lengths"},
	{"0.0.0.0 ads.example.net", "1:1", "hosts file"},
	{"deny 192.0.2.1;", "1:1", "not in a column of its own"},
	{"<html>\n<body>Not found</body>", "1:1", "HTML"},
	{"```\n192.0.2.1\n```", "3:1", "Markdown"},
	{"Too many requests", "1:1", "not an IP address"},
	{"10.0.0.1\n" + `["192.0.2.1"]`, "2:1", "JSON array"},
	{`{"cidr":"192.0.2.0/24"`, "1:22", "bad JSON"},
	{`{"cidr":"192.0.2.0/44"}`, "1:10", "prefix length"},
	{`{"asn":64496}`, "1:1", "no address"},
	{`{"ip":"192.0.2.1","network":"192.0.2.0/24"}`, "1:20", "two addresses"},
}

func TestNamesTheCause(t *testing.T) {
	for _, c := range badLists {
		_, _, err := read(c.text)
		d, ok := errors.AsType[*source.Diagnostic](err)
		if !ok || d.Position.String() != "f:"+c.place || !strings.Contains(d.Message+d.Hint, c.want) || d.Hint == "" {
			t.Errorf("%q: want %q at %s, got %v", c.text, c.want, c.place, err)
		}
	}
}

func randomPrefix(rng *rand.Rand) netip.Prefix {
	if rng.IntN(8) == 0 {
		return netip.PrefixFrom(netip.AddrFrom16([16]byte{0x20, 1, 0xd, 0xb8, byte(rng.Uint32()), byte(rng.Uint32())}), 40+rng.IntN(89)).Masked()
	}
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 0, byte(rng.Uint32()), byte(rng.Uint32())}), 23+rng.IntN(10)).Masked()
}

// netipx, given the prefixes directly, is the oracle for every way of writing them.
func TestEveryLayoutGivesTheSameSet(t *testing.T) {
	layouts := []struct{ header, row string }{
		{"", "%[1]s"}, {"", "%[1]s ; SBL1"}, {"", "%[2]s-%[3]s"}, {"", "%[2]s - %[3]s # x"}, {"", "%[2]s,%[3]s,ZZ"},
		{"", "add bad %[1]s packets 1 bytes 2"}, {"", "ExitAddress %[1]s 2026-01-02 03:04:05"}, {"network,prefix_size\n", "%[2]s,%[4]d"},
		{"", `[{"properties": {"addressPrefixes": ["%[1]s"]}}]`}, {"", "add element inet f bad { %[2]s-%[3]s }"},
		{"id;from;to\n", `7;"%[2]s";"%[3]s"`}, {"Seen\tCIDR\n", "2026-01-02\t%[1]s"}, {"", `{"cidr":"%[1]s"}`},
	}
	rng := testbed.Rand(t)
	for range 20 {
		for _, layout := range layouts {
			var oracle netipx.IPSetBuilder
			var builder, except addrlist.Builder
			text := layout.header
			for range 200 {
				prefix := randomPrefix(rng)
				oracle.AddPrefix(prefix)
				text += fmt.Sprintf(layout.row+"\n", prefix, prefix.Addr(), netipx.PrefixLastIP(prefix), prefix.Bits())
			}
			for range 20 {
				prefix := randomPrefix(rng)
				oracle.RemovePrefix(prefix)
				except.Add(netipx.RangeOfPrefix(prefix))
			}
			summary, readErr := addrlist.Read(t.Context(), &source.File{Text: text}, &builder, addrlist.Options{})
			got, gotErr := builder.Without(&except)
			want, wantErr := oracle.IPSet()
			if err := errors.Join(readErr, gotErr, wantErr); err != nil {
				t.Fatal(err)
			}
			if !got.Equal(want) || summary.Entries != 200 {
				t.Fatalf("%q: %d entries\n got %s\nwant %s", layout.row, summary.Entries, show(got), show(want))
			}
		}
	}
}

// Whatever one slip does to a line, the line is never skipped unnoticed: not even the first, as a header.
func TestMistypedLineIsNeverSkipped(t *testing.T) {
	for _, entry := range []string{"192.0.2.1", "10.0.0.0/8", "2001:db8::/32", "fe80::1", "10.0.0.1-10.0.0.9"} {
		for at := range len(entry) {
			for _, slip := range []string{"", "x", "O", ",", " ", ".", ":", "'"} {
				for _, typed := range []string{entry[:at] + slip + entry[at+1:], entry[:at] + slip + entry[at:]} {
					if _, summary, err := read(typed + "\n198.51.100.1\n"); err == nil && summary.Entries != 2 {
						t.Errorf("%q is skipped", typed)
					}
				}
			}
		}
	}
}

func largeList(entries int) string {
	rng := rand.New(rand.NewPCG(1, 2))
	var text []byte
	for i := range entries {
		bits := rng.Uint32()
		addr := netip.AddrFrom4([4]byte{byte(bits >> 24), byte(bits >> 16), byte(bits >> 8), byte(bits)})
		text = append(netip.PrefixFrom(addr, 32-i%4).Masked().AppendTo(text), '\n')
	}
	return string(text)
}

func TestProgressRisesToTheTotal(t *testing.T) {
	text := largeList(200_000)
	var done []int64
	_, err := addrlist.Read(t.Context(), &source.File{Text: text}, &addrlist.Builder{}, addrlist.Options{Progress: func(n, _ int64) { done = append(done, n) }})
	if err != nil || len(done) < 3 || !slices.IsSorted(done) || done[len(done)-1] != int64(len(text)) {
		t.Errorf("got %v, %v for %d bytes", done, err, len(text))
	}
}

func TestStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	file := &source.File{Text: largeList(100_000)}
	for _, opts := range []addrlist.Options{{}, {Stored: true}, {Format: "words"}} {
		if _, err := addrlist.Read(ctx, file, &addrlist.Builder{}, opts); !errors.Is(err, context.Canceled) {
			t.Errorf("%+v: got %v", opts, err)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, c := range goodLists {
		f.Add(c.text)
	}
	for _, c := range badLists {
		f.Add(c.text)
	}
	for _, c := range formatCases {
		f.Add(c.text)
	}
	for _, c := range refusals {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, format := range addrlist.Formats() {
			_, _, err := readAs(addrlist.Options{Format: format}, text)
			if d, ok := errors.AsType[*source.Diagnostic](err); err != nil && (!ok || d.Line == 0 || d.Error() == "") {
				t.Fatalf("as %s, an error with no place: %v", format, err)
			}
		}
		set, summary, err := read(text)
		if err != nil {
			if d, ok := errors.AsType[*source.Diagnostic](err); !ok || d.Line == 0 || d.Error() == "" {
				t.Fatalf("an error with no place: %v", err)
			}
		} else if (summary.Entries == 0) != (len(set.Ranges()) == 0) && summary.Format != "ipset" {
			t.Fatalf("%d entries give %q", summary.Entries, show(set))
		}
	})
}

// The peer is the plain way to load a list: netip.ParsePrefix into a netipx.IPSetBuilder.
func BenchmarkMillionPrefixes(b *testing.B) {
	text := largeList(1_000_000)
	for name, text := range map[string]string{"plain": text, "csv": strings.ReplaceAll(text, "\n", ",\"note\",2026-01-02\n")} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, _, err := read(text); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	b.Run("netipx", func(b *testing.B) {
		for b.Loop() {
			var builder netipx.IPSetBuilder
			for line := range strings.FieldsSeq(text) {
				builder.AddPrefix(netip.MustParsePrefix(line))
			}
			if _, err := builder.IPSet(); err != nil {
				b.Fatal(err)
			}
		}
	})
}
