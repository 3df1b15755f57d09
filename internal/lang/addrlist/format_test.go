package addrlist_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"math/big"
	"net/netip"
	"strings"
	"testing"

	"go4.org/netipx"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/lang/addrlist"
	"github.com/baleen-xdp/baleen/internal/source"
)

const (
	delegatedFile = "# notice\n2.3|arin|1|4|19700101|20260101|-0400\narin|*|ipv4|*|2|summary\narin|US|asn|64496|1|20200101|assigned|a1\n" +
		"arin|US|ipv4|192.0.2.0|48|20200101|allocated|a1\narin||ipv4|10.0.0.0|768||reserved|\narin|US|ipv6|2001:db8::|32|20200101|allocated|a1\n"
	// ipset 7.17 and nft 1.0.6 printed these.
	ipsetSaved = `create a hash:net family inet hashsize 1024 maxelem 65536 timeout 600 counters comment skbinfo bucketsize 12 initval 0x454a9e23
add a 192.0.2.48/28 timeout 599 nomatch packets 0 bytes 0 comment "y"
add a 192.0.2.50 timeout 599 packets 0 bytes 0
add a 192.0.2.0/25 timeout 599 packets 0 bytes 0 comment "x nomatch, 10.0.0.1" skbmark 0x1/0xff skbprio 1:10 skbqueue 3
create f hash:net family inet6 hashsize 1024 maxelem 65536 bucketsize 12 initval 0x0e18fe48
add f 2001:db8::/32
create e list:set size 8
add e a
`
	ipsetListed = "Name: b\nType: hash:ip\nRevision: 6\nHeader: family inet hashsize 1024 maxelem 65536 netmask 24 bucketsize 12 initval 0xd8309113\n" +
		"Size in memory: 248\nReferences: 0\nNumber of entries: 1\nMembers:\n10.1.2.0\n"
	nftListed = `table inet f {
	set a { # handle 2
		type ipv4_addr
		flags interval,timeout
		counter
		timeout 1h
		comment "hi { there"
		elements = { 10.0.0.0/8 counter packets 0 bytes 0 expires 59m59s988ms, 192.0.2.1 counter packets 0 bytes 0 timeout 5m expires 4m59s988ms comment "a, b } 12.0.0.1",
			     192.0.2.120-192.0.2.130 counter packets 0 bytes 0 expires 59m59s988ms }
	}

	set b {
		typeof ip6 saddr
		flags interval
		auto-merge
		elements = { ::1,
			     2001:db8::/32 }
	}

	set ports {
		type inet_service
		elements = { 22, 80 }
	}

	chain x {
		ip saddr { 1.1.1.1, 2.2.2.2 } drop
	}
}
`
	nftJSON = `{"nftables": [{"metainfo": {"version": "1.0.6", "json_schema_version": 1}}, {"set": {"family": "inet", "name": "a", "table": "f", "type": "ipv4_addr",
"elem": [{"elem": {"val": {"prefix": {"addr": "10.0.0.0", "len": 8}}, "expires": 3599}}, "192.0.2.1", {"range": ["192.0.2.120", "192.0.2.130"]}]}}]}`
	torFile = "@type tordnsel 1.0\nDownloaded 2026-01-02 03:04:05\nExitNode 0011BD24\nPublished 2026-01-02 03:04:05\nLastStatus 2026-01-02 03:04:05\n" +
		"ExitAddress 192.0.2.11 2026-01-02 03:04:05\nExitAddress 192.0.2.33 2026-01-02 03:04:05\n"
	ipfilterFile = "010.000.000.000 - 010.255.255.255 , 000 , a, 12.0.0.1\n192.000.002.000 - 192.000.002.255 , 200 , ours\n198.051.100.001 - 198.051.100.009 , 126 , b\n"
	awsFile      = `{"syncToken": "1", "createDate": "2026-01-02-03-04-05", "prefixes": [{"ip_prefix": "192.0.2.0/24", "network_border_group": "a"}],
"ipv6_prefixes": [{"ipv6_prefix": "2001:db8::/32", "service": "S3"}]}`
	both = "192.0.2.0/24 2001:db8::/32"
)

// A format with ! after it must be asked for.
var formatCases = []struct{ format, text, want, warning string }{
	{"delegated", delegatedFile, "192.0.2.0-192.0.2.47 2001:db8::/32", "delegated to nobody"},
	{"delegated", "d.txt:apnic|ZZ|ipv4|192.0.2.96|16|20200101|assigned", "192.0.2.96/28", ""},
	{"delegated", "apnic||ipv4|10.0.0.0|768||available\n", "10.0.0.0-10.0.2.255", ""},
	{"delegated", "2|ripencc|1|9|19830101|20260101|+0100\nripencc|ZZ|ipv4|192.0.2.0|256|20200101|allocated\n", "192.0.2.0/24", "counts 9 records"},
	{"ipset", ipsetSaved, "192.0.2.0-192.0.2.47 192.0.2.50 192.0.2.64/26 2001:db8::/32", "timeout is ignored"},
	{"ipset", ipsetListed, "10.1.2.0/24", ""},
	{"ipset", "create c bitmap:ip range 10.0.0.0-10.0.255.255 netmask 24\nadd c 10.0.3.0\n", "10.0.3.0/24", ""},
	{"ipset", "ipset -exist add a 192.0.2.1-192.0.2.9\nipset add a 192.0.2.9 nomatch -exist\n", "192.0.2.1-192.0.2.8", ""},
	{"ipset!", "192.0.2.0/24\n192.0.2.128/25 nomatch\n", "192.0.2.0/25", ""},
	{"nft", nftListed, "10.0.0.0/8 192.0.2.1 192.0.2.120-192.0.2.130 ::1 2001:db8::/32", "timeout is ignored"},
	{"nft", nftJSON, "10.0.0.0/8 192.0.2.1 192.0.2.120-192.0.2.130", "timeout is ignored"},
	{"nft", "#!/usr/sbin/nft -f\ndefine bad = {\n 192.0.2.0/24, # one\n 10.0.0.1 - 10.0.0.5,\n}\n", "10.0.0.1-10.0.0.5 192.0.2.0/24", ""},
	{"nft", "table ip f {\n\tset g {\n\t\ttype ipv4_addr\n\t}\n}\n", "", ""},
	{"json", awsFile, both, ""},
	{"json", `{"prefixes": [{"ipv4Prefix": "192.0.2.0/24", "scope": "x"}, {"ipv6Prefix": "2001:db8::/32"}]}`, both, ""},
	{"json", `{"changeNumber": 24, "values": [{"id": "a", "properties": {"regionId": 24, "addressPrefixes": ["192.0.2.0/24", "2001:db8::/32"], "networkFeatures": null}}]}`, both, ""},
	{"json", `{"regions": [{"cidrs": [{"cidr": "192.0.2.0/24", "tags": ["OCI"]}], "ipv6_cidrs": [{"cidr": "2001:db8::/32"}]}]}`, both, ""},
	{"json", `{"result": {"ipv4_cidrs": ["192.0.2.0\/24"], "ipv6_cidrs": ["2001:db8::/32"], "etag": "38f7"}, "success": true, "errors": []}`, both, ""},
	{"json", `{"ssh_keys": ["ssh-rsa AAAA"], "hooks": ["192.0.2.0/24"], "web": ["2001:db8::/32"], "domains": {"website": ["*.example.com"]}}`, both, ""},
	{"json", `[{"urls": ["a.example"]}, {"ips": ["192.0.2.0/24", "2001:db8::/32"], "tcpPorts": "80,443"}]`, both, ""},
	{"json", `{"items": [{"network": "192.0.2.0", "mask_len": 24, "cidr": "192.0.2.0/24", "mask": "255.255.255.0"}, {"ip": "2001:db8::", "prefixlen": "32"}]}`, both, ""},
	{"json", `{"client": "10.0.0.1", "data": [{"ipAddress": "192.0.2.1", "reporter": "10.0.0.2"}, {"start": "12.0.0.1", "end": "12.0.0.9"}]}`, "12.0.0.1-12.0.0.9 192.0.2.1", "is left out"},
	{"json", `[{"version": "1.2.3.4", "ips": ["192.0.2.1"]}, {"src": "10.0.0.1"}]`, "10.0.0.1 192.0.2.1", ""},
	{"json", `{"ip":"192.0.2.1","host":"10.0.0.1","length":24,"asn":{"network":"192.0.0.0/8"}}` + "\n# x\n" + `{"ip":"192.0.2.3"}`, "192.0.2.1 192.0.2.3", ""},
	{"json", `{"prefixes": []}`, "", ""},
	{"text", `{"cidr":"192.0.2.0/24"}` + "\n2001:db8::/32\n", both, ""},
	{"text", "[2001:db8::1]\n", "2001:db8::1", ""},
	{"tor", torFile, "192.0.2.11 192.0.2.33", ""},
	{"ipfilter", ipfilterFile, "10.0.0.0/8 198.51.100.1-198.51.100.9", "allows this range"},
	{"ipfilter", "010.000.000.000 , 010.255.255.255 , 000 , a\n12.0.0.0,12.0.0.9,127,b\n192.0.2.1\n", "10.0.0.0/8 192.0.2.1", "allows this range"},
	{"p2p", "# list\nA, Inc: 12.0.0.1:192.0.2.0-192.0.2.255\n12.0.0.2 b:10.0.0.1-10.0.0.9\n", "10.0.0.1-10.0.0.9 192.0.2.0/24", ""},
	{"ranges", `"3221225984","3221226239","ZZ","Nowhere"` + "\n" + `"281470849515521","281470849515521","-","-"`, "10.0.0.1 192.0.2.0/24", ""},
	{"ranges!", "start;end\n10.1.2.3;192.0.2.1;x\n200.0.0.1 200.0.0.9\n201.0.0.1 - 201.0.0.9,200\n", "10.1.2.3-192.0.2.1 200.0.0.1-200.0.0.9 201.0.0.1-201.0.0.9", ""},
	{"lines!", "192.0.2.0,24\n\"10.0.0.1\" 10.0.0.9\n12.0.0.0/8 nomatch\n", "10.0.0.1 12.0.0.0/8 192.0.2.0", ""},
	{"words!", "192.0.2.1, 192.0.2.100,\n10.0.0.0/8 12.0.0.1-12.0.0.9; ::1 } # 14.0.0.1\n", "10.0.0.0/8 12.0.0.1-12.0.0.9 192.0.2.1 192.0.2.100 ::1", ""},
	{"lengths!", "network,size\n192.0.2.0,24\n2001:db8::\t32\t64496\n", both, ""},
	{"counts!", "192.0.2.0|256\n2001:db8::|32\n", both, ""},
	{"text", "network,prefix_size\n192.0.2.0,24\n", "192.0.2.0/24", ""},
	{"text", "network,geoname_id,is_anonymous_proxy\n192.0.2.0/24,16,0\n", "192.0.2.0/24", ""},
	{"text", "10.0.0.1,10.0.0.9,ZZ\n2001:db8::,2001:db8::ffff,ZZ\n", "10.0.0.1-10.0.0.9 2001:db8::/112", ""},
	{"text", "192.0.2.0\t192.0.2.255\t24\t200\tA\n", "192.0.2.0/24", ""},
	{"text", "ip,port,action\n192.0.2.0,16,drop\n10.0.0.1,80,reject\n", "10.0.0.1 192.0.2.0", ""},
	{"text", "192.0.2.1 seen everywhere except here\n10.0.0.0/8\n224.0.0.0/3", "10.0.0.0/8 192.0.2.1 224.0.0.0/3", ""},
	{"text", "0.0.0.0/1\n128.0.0.0/1", "0.0.0.0/0", ""},
	{"text", "10.0.0.0/8\n12.0.0.0/8\n192.0.2.22", "10.0.0.0/8 12.0.0.0/8 192.0.2.22", "may be cut short"},
	{"text", "10.0.0.0/8\n192.0.2.0-19", "10.0.0.0/8 192.0.2.0-192.0.2.19", "may be cut short"},
	{"text", strings.Repeat("10.0.0.1\n", 30) + "192.0.2.1", "10.0.0.1 192.0.2.1", "may be cut short"},
}

func TestReadsEachFormat(t *testing.T) {
	for _, c := range formatCases {
		name, asked := strings.CutSuffix(c.format, "!")
		formats := []string{name, ""}
		if asked {
			formats = formats[:1]
		}
		for _, format := range formats {
			set, summary, err := readAs(addrlist.Options{Format: format}, c.text)
			if err != nil {
				t.Errorf("%q as %q: %v", c.text, format, err)
				continue
			}
			warnings := fmt.Sprint(summary.Warnings)
			if got := show(set); got != c.want || summary.Format != name || !strings.Contains(warnings, c.warning) || (c.warning == "") != (len(summary.Warnings) == 0) {
				t.Errorf("%q as %q:\n got %s: %s, %s\nwant %s: %s, %s", c.text, format, summary.Format, got, warnings, name, c.want, c.warning)
			}
		}
	}
}

// Released is what release bdde798 made of the text, if it took it.
var refusals = []struct{ text, want, released string }{
	{"192.0.2.0/27\n192.0.2.224/2", "cut short", "192.0.0.0/2"},
	{"10.0.0.0/8\n192.0.0.0/2", "cut short", "10.0.0.0/8 192.0.0.0/2"},
	{"2001:db8::/3\n10.0.0.1\n", "cut short", "10.0.0.1 2000::/3"},
	{"network,length\n10.0.0.0,8\n192.0.2.0,2", "cut short", "10.0.0.0/8 192.0.0.0/2"},
	{"192.0.2.0/25\n192.0.2.48/28 nomatch\n", "exception", "192.0.2.0/25"},
	{"ip,excluded\n192.0.2.0/25,no\n192.0.2.7,yes\n", "exception", "192.0.2.0/25"},
	{"192.0.2.1,allow\n10.0.0.1,deny\n", "cannot do both", "10.0.0.1 192.0.2.1"},
	{"192.0.2.1, 192.0.2.100,\n192.0.2.120, 192.0.2.250,\n", "format: words", "192.0.2.1-192.0.2.100 192.0.2.120-192.0.2.250"},
	{"192.0.2.1, 192.0.2.100\n", "format: words", "192.0.2.1-192.0.2.100"},
	{"network,prefix_size\n192.0.2.0,big\n", "not a prefix length", "192.0.2.0"},
	{"network,hosts\n10.0.0.0,16\n", "count of addresses", "10.0.0.0/16"},
	{"range,n,name\n10.0.0.0 - 10.0.0.9,000,a\n12.0.0.0 - 12.0.0.9,200,b\n", "level", "10.0.0.0-10.0.0.9 12.0.0.0-12.0.0.9"},
	{"table ip f {\n}\n10.0.0.1\n", "not among the elements", "10.0.0.1"},
	{"table ip f {\n}\nbad,10.0.0.1\n", "not among the elements", "10.0.0.1"},
	{"table ip f {\n}\nbad|10.0.0.1\n", "not a command", "10.0.0.1"},
	{"network,owner,size\n192.0.2.0,a,27\n", "prefix lengths", "192.0.2.0"},
	{"Network  Slash\n192.0.2.0  24\n", "prefix lengths", "192.0.2.0"},
	{"start,count\n192.0.2.0,256\n10.0.0.0,48\n", "counts of addresses", "10.0.0.0 192.0.2.0"},
	{"ip,nm\n192.0.2.0,255.255.255.0\n", "mask", "192.0.2.0"},
	{"network,broadcast\n192.0.2.0,192.0.2.255\n", "end of a range", "192.0.2.0"},
	{"ip,n\n192.0.2.1,3,10.0.0.1\n", "second address", "192.0.2.1"},
	{"10.0.0.0-10.0.0.9,0,a\n192.0.2.0-192.0.2.255,200,b\n", "level", "10.0.0.0-10.0.0.9 192.0.2.0/24"},
	{"10.0.0.0 - 10.0.0.255 , 000 , a\n10.0.0.4 - 10.0.0.7 , 200 , b\n", "another line blocks", "10.0.0.0/24"},
	{"Our copy\napnic|ZZ|ipv4|192.0.2.0|48|20200101|allocated\n", "delegation file", "192.0.2.0"},
	{"apnic|ZZ|ipv4|10.0.0.0|256|20200101|allocated\napnic|ZZ|ipv4|192.0.2.0|25", "middle of this line", "10.0.0.0 192.0.2.0"},
	{"apnic|ZZ|ipv4|255.255.255.0|512|20200101|allocated\n", "not a count", "255.255.255.0"},
	{`{"ip":"192.0.2.0","size":24}`, "prefix lengths", "192.0.2.0"},
	{`{"cidr":"10.0.0.0/8","except":["10.1.0.0/16"]}`, "exception", "10.0.0.0/8"},
	{"10.0.0.1" + strings.Repeat(",", 1<<20), "limit of 1 MiB", "10.0.0.1"},
	{"10.0.0.1" + strings.Repeat(",a", 1<<10), "limit of 1024 columns", "10.0.0.1"},
	{"create d hash:ip,port\nadd d 10.0.0.1,tcp:80\n", "not addresses alone", ""},
	{"add a 10.0.0.1\nadd b 10.0.0.2\n", "sets a and b", ""},
	{"add whitelist6 ::1\nadd blacklist4 10.0.0.2\n", "cannot do both", ""},
	{"add a 10.0.0.1\ndel a 10.0.0.1\n", "changes a set", ""},
	{"add a 10.0.0.0/8 nom", "no option", ""},
	{"table ip f { set c { type ipv4_addr . inet_service; elements = { 10.0.0.1 . 80 } } }", "not addresses alone", ""},
	{"table ip f { map d { type ipv4_addr : verdict; elements = { 10.0.0.1 : accept } } }", "not addresses alone", ""},
	{"table ip f { set a { elements = { 10.0.0.1 } }; set b { elements = { 10.0.0.2 } } }", "sets a and b", ""},
	{`{"nftables": [{"set": {"name": "c", "type": ["ipv4_addr", "inet_service"], "elem": [{"concat": ["10.0.0.1", 80]}]}}]}`, "not addresses alone", ""},
	{`{"allowedIPs": ["10.0.0.1"], "blocked": ["10.0.0.2"]}`, "cannot do both", ""},
	{`[["10.0.0.1", "10.0.0.9"]]`, "ends of a range", ""},
	{`["10.0.0.1", "10.0.0"]`, "is not one", ""},
	{`[{"ip": "10.0.0.1"}, {"ip": "10.0.0"}]`, "not an IP address", ""},
	{`{"10.0.0.1": false}`, "is a key", ""},
	{`{"message": "rate limit", "client": "10.0.0.1", "errors": []}`, "error message", ""},
	{strings.Repeat("[", 40) + strings.Repeat("]", 40), "levels of nesting", ""},
}

func TestRefusesWhatItWouldReadInPart(t *testing.T) {
	for _, c := range refusals {
		_, _, err := read(c.text)
		if d, ok := errors.AsType[*source.Diagnostic](err); !ok || !strings.Contains(d.Message+d.Hint, c.want) || d.Hint == "" || d.Line == 0 {
			t.Errorf("%.80q: want %q, got %v", c.text, c.want, err)
		}
	}
}

func TestStoredListOpensAsItWasReleased(t *testing.T) {
	for _, c := range refusals {
		set, summary, err := readAs(addrlist.Options{Stored: true}, c.text)
		switch {
		case (err != nil) != (c.released == ""):
			t.Errorf("%.80q: got %v, want %q", c.text, err, c.released)
		case err == nil && (show(set) != c.released || !strings.Contains(fmt.Sprint(summary.Warnings), "stored copy")):
			t.Errorf("%.80q: got %s, %v, want %s", c.text, show(set), summary.Warnings, c.released)
		}
	}
}

// Wherever a download ends, it is refused, or gives no address that the whole file does not.
func TestCutFileGivesNothingNew(t *testing.T) {
	for _, text := range []string{
		strings.Replace(delegatedFile, "|4|", "|0|", 1), nftListed, nftJSON, torFile, ipfilterFile, awsFile,
		"10.0.0.0/8\n12.0.0.0/8\n192.0.2.224/27\n192.0.0.0/24\n2001:db8:10::/48\n", "a:10.0.0.0-10.0.0.255\nb:12.0.0.0-12.0.0.255\n",
	} {
		all, _, err := read(text)
		if err != nil {
			t.Fatal(err)
		}
		for end := strings.IndexByte(text, '\n'); end > 0 && end < len(text); end++ {
			part, summary, err := read(text[:end])
			if err != nil || strings.Contains(fmt.Sprint(summary.Warnings), "cut short") {
				continue
			}
			for _, r := range part.Ranges() {
				if !all.ContainsRange(r) && r.From() != r.To() {
					t.Errorf("%q gives %s", text[:end], r)
				}
			}
		}
	}
}

// The oracle looks for the longest prefix of each address, as the kernel's ipset does.
func TestLongestPrefixDecidesNomatch(t *testing.T) {
	rng := testbed.Rand(t)
	for range 100 {
		top := byte(255 * rng.IntN(2))
		address := func(last int) netip.Addr { return netip.AddrFrom4([4]byte{top, top, top, byte(last)}) }
		members, text := map[netip.Prefix]bool{}, ""
		for range 1 + rng.IntN(30) {
			prefix := netip.PrefixFrom(address(rng.IntN(256)), 24+rng.IntN(9)).Masked()
			members[prefix] = rng.IntN(2) == 0
			text += "add a " + prefix.String() + map[bool]string{true: "\n", false: " nomatch\n"}[members[prefix]]
		}
		set, summary, err := read(text)
		if err != nil {
			t.Fatal(err)
		}
		var count uint64
		for last := range 256 {
			want, found := false, false
			for bits := 32; bits >= 24 && !found; bits-- {
				want, found = members[netip.PrefixFrom(address(last), bits).Masked()]
			}
			if want {
				count++
			}
			if set.Contains(address(last)) != want {
				t.Fatalf("%s in\n%s: want %v", address(last), text, want)
			}
		}
		if summary.IPv4 != count {
			t.Fatalf("%s: counted %d addresses, want %d", text, summary.IPv4, count)
		}
	}
}

func TestCountsEachAddressOnce(t *testing.T) {
	_, summary, err := read("0.0.0.0/0\n10.0.0.1\n2001:db8::/64\n2001:db8::5-2001:db8:0:1::1\n2001:db8::7\n")
	if want := new(big.Int).SetBit(big.NewInt(2), 64, 1); err != nil || summary.IPv4 != 1<<32 || summary.IPv6.Cmp(want) != 0 {
		t.Errorf("got %+v, %v", summary, err)
	}
}

func packed(t testing.TB, text string) []byte {
	t.Helper()
	var out bytes.Buffer
	writer := gzip.NewWriter(&out)
	if _, err := writer.Write([]byte(text)); errors.Join(err, writer.Close()) != nil {
		t.Fatal("cannot compress")
	}
	return out.Bytes()
}

func TestGzip(t *testing.T) {
	one := packed(t, "\ufeff192.0.2.1\r\n")
	if file, err := addrlist.Decode("f", bytes.Repeat(one, 2)); err != nil || file.Text != "192.0.2.1\n192.0.2.1\n" {
		t.Errorf("got %v, %v", file, err)
	}
	damaged := bytes.Clone(one)
	damaged[len(damaged)-6]++
	for want, content := range map[string][]byte{
		"cut short": one[:len(one)-3], "damaged": damaged, "tar archive": packed(t, "a"+strings.Repeat("\x00", 256)+"ustar\x00"),
		"more than its limit": bytes.Repeat(packed(t, strings.Repeat("\n", 1<<20)), 60),
	} {
		if _, err := addrlist.Decode("f", content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

// The time and the memory for each byte should be about the same at both sizes.
func BenchmarkGrowth(b *testing.B) {
	for _, c := range []struct{ name, format, before, row, after string }{
		{"text", "", "", "%[1]s/30\n", ""},
		{"columns", "", "ip,n\n", "%[1]s,7" + strings.Repeat(",", 100) + "\n", ""},
		{"ranges6", "", "", "%[2]s1-%[2]sffff:fffe\n", ""},
		{"delegated", "", "", "apnic|ZZ|ipv4|%[1]s|3|20200101|allocated\n", ""},
		{"ipset", "", "", "add a %[1]s/29\nadd a %[1]s nomatch\n", ""},
		{"nft", "", "set a { elements = { ", "%[1]s, ", "} }\n"},
		{"json", "", `{"prefixes": [`, `{"ip_prefix": "%[1]s/30", "region": "a"},`, "{}]}"},
		{"tor", "", "", "ExitAddress %[1]s 2026-01-02 03:04:05\n", ""},
		{"ipfilter", "", "", "%[1]s - %[1]s , 000 , a\n", ""},
		{"p2p", "", "", "a:%[1]s-%[1]s\n", ""},
		{"words", "words", "", "%[1]s,", "\n"},
	} {
		for _, rows := range []int{100_000, 1_000_000} {
			b.Run(fmt.Sprint(c.name, "/", rows), func(b *testing.B) {
				text := []byte(c.before)
				for i := range uint32(rows) {
					n := i * 2654435761 << 3
					v4 := netip.AddrFrom4([4]byte{byte(n>>24) & 127, byte(n >> 16), byte(n >> 8), byte(n)})
					text = fmt.Appendf(text, c.row, v4, fmt.Sprintf("2001:db8:%x:%x::", n>>16, n&0xffff))
				}
				text = append(text, c.after...)
				content := packed(b, string(text))
				b.SetBytes(int64(len(text)))
				b.ReportAllocs()
				for b.Loop() {
					var set *netipx.IPSet
					file, err := addrlist.Decode("f", content)
					if err == nil {
						set, _, err = readAs(addrlist.Options{Format: c.format}, file.Text)
					}
					if set == nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
