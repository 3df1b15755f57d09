package addrlist_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/maxmind/mmdbwriter"
	"github.com/maxmind/mmdbwriter/mmdbtype"
	"go4.org/netipx"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/lang/addrlist"
	"github.com/baleen-xdp/baleen/internal/source"
)

// choose takes conditions as "COLUMN=VALUE,VALUE;COLUMN=VALUE".
func choose(t *testing.T, content, format, where string) (*netipx.IPSet, addrlist.Summary, error) {
	options := addrlist.Options{Format: format}
	for condition := range strings.FieldsFuncSeq(where, func(r rune) bool { return r == ';' }) {
		column, values, _ := strings.Cut(condition, "=")
		c := addrlist.Condition{Column: source.Inline("where", column)}
		for value := range strings.SplitSeq(values, ",") {
			c.Values = append(c.Values, source.Inline("where", value))
		}
		options.Where = append(options.Where, c)
	}
	file, err := addrlist.Decode("list", []byte(content))
	if err != nil {
		return nil, addrlist.Summary{}, err
	}
	var into addrlist.Builder
	summary, err := addrlist.Read(t.Context(), file, &into, options)
	set, setErr := into.Without(&addrlist.Builder{})
	return set, summary, errors.Join(err, setErr)
}

func TestWhereChoosesRows(t *testing.T) {
	const (
		table = "network,name,country,action\n10.0.1.0/24,\"A, B\",DE,deny\n10.0.2.0/24,Net #5,de,allow\n10.0.3.0/24,c,NO,deny # new\n10.0.4.0/24\n"
		azure = `{"cloud": "Public", "values": [{"name": "Storage", "properties": {"region": "", "addressPrefixes": ["10.0.1.0/24"]}},
{"properties": {"addressPrefixes": ["10.0.2.0/24", "2001:db8::/32"], "region": "westeurope"}, "name": "Storage.WestEurope"}]}`
		oracle = `{"regions": [{"region": "a", "cidrs": [{"cidr": "10.0.1.0/24", "tags": ["OCI"]}, {"cidr": "10.0.2.0/24", "tags": ["OSN", "OCI"]}]},
{"region": "b", "cidrs": [{"cidr": "10.0.3.0/24", "tags": ["OSN"]}]}]}`
		lines = `{"ip": "10.0.0.1", "asn": 64496, "geo": {"country": "DE"}}` + "\n" + `{"ip": "10.0.0.2", "asn": 64497}` + "\n" + `{"type": "metadata"}` + "\n"
		sets  = "create a hash:net\nadd a 10.0.1.0/24\ncreate b hash:ip,port\nadd b 10.0.2.1,tcp:80\ncreate c hash:ip\nadd c 10.0.3.1\n"
	)
	for _, c := range []struct{ content, format, where, want string }{
		{table, "", "Country=DE;action=deny", "[10.0.1.0/24]"},
		{table, "", "action=allow", "[10.0.2.0/24]"},
		{table, "", "action=deny", "[10.0.1.0/24 10.0.3.0/24]"},
		{table, "", "name=a, b,c", "[10.0.3.0/24]"},
		{table, "lines", "3=de", "[10.0.1.0/24 10.0.2.0/24]"},
		{strings.ReplaceAll(table, "#", ""), "", "country=DE", "one set cannot do both"},
		{table, "", "contry=DE", `list has no column "contry".*did you mean "country"`},
		{table, "", "country=UK", `no row of list has "UK" in the column "country".*it has DE, de, NO`},
		{table, "", "country=NO;action=allow", "leaves nothing"},
		{table + "10.0.5.0/24,Acme, Inc,DE,deny\n", "", "country=NO", "list:6:.*more columns than the header"},
		{table + "10.0.500.0/24,d,FR,deny\n", "", "country=NO", "list:6:"},
		{"ip,cc,cc\n10.0.0.1,DE,FR\n", "", "cc=DE", "two columns of this name"},
		{"\tip\tcc\n\t10.0.0.1\tDE\nx\t10.0.0.2\tFR\n", "", "cc=DE", "[10.0.0.1/32]"},
		{"10.0.1.0,10.0.1.255,DE\n10.0.2.0,10.0.2.255,FR\n", "", "3=FR", "[10.0.2.0/24]"},
		{"10.0.1.0,10.0.1.255,DE\n", "", "country=DE", "no column.*by its number"},
		{"10.0.1.0/24 AS64496\n10.0.2.0/24 AS64497 # x\n", "", "2=64497", "[10.0.2.0/24]"},
		{"prefix  cc\n10.0.1.0/24  DE\n10.0.2.0/24  FR\n", "", "cc=FR", "[10.0.2.0/24]"},
		{"10.0.0.1\n10.0.0.2\n", "", "2=x", "no column"},
		{"\"167772416\",\"167772671\",\"DE\",\"A\"\n\"167772672\",\"167772927\",\"FR\",\"B\"\n", "", "3=FR", "[10.0.2.0/24]"},
		{"167772416\t167772671\tDE\n167772672\t167772927\tFR\n", "", "3=DE", "[10.0.1.0/24]"},
		{delegatedFile, "", "country=us;type=ipv6", "[2001:db8::/32]"},
		{delegatedFile, "", "status=reserved", "[10.0.0.0/23 10.0.2.0/24]"},
		{delegatedFile, "", "cc=US;holder=a1;type=ipv4", "[192.0.2.0/27 192.0.2.32/28]"},
		{delegatedFile, "", "asn=64496", "no column.*it has registry, country"},
		{awsFile, "", "service=S3", "[2001:db8::/32]"},
		{awsFile, "", "services=S3", `did you mean "service"`},
		{azure, "", "name=storage", "[10.0.1.0/24]"},
		{azure, "", "properties.region=westeurope;cloud=Public", "[10.0.2.0/24 2001:db8::/32]"},
		{oracle, "", "tags=OSN;region=a", "[10.0.2.0/24]"},
		{`{"hooks": ["10.0.1.0/24"], "web": {"v4": ["10.0.2.0/24"]}, "git": ["10.0.3.0/24"]}`, "", "key=web,git", "[10.0.2.0/23]"},
		{lines, "", "asn=AS64497", "[10.0.0.2/32]"},
		{lines, "", "geo.country=DE", "[10.0.0.1/32]"},
		{sets, "", "set=a,c", "[10.0.1.0/24 10.0.3.1/32]"},
		{nftListed, "", "set=b", "[::1/128 2001:db8::/32]"},
		{nftJSON, "", "set=b", `no row of list has "b"`},
		{torFile, "", "country=DE", "has no columns"},
	} {
		set, _, err := choose(t, c.content, c.format, c.where)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(set.Prefixes())
		}
		if got != c.want && (c.want[0] == '[' || !regexp.MustCompile("(?s)"+c.want).MatchString(got)) {
			t.Errorf("where %s, %.40q gives\n%s\nwant %s", c.where, c.content, got, c.want)
		}
	}
	if _, summary, err := choose(t, table, "", "country=NO,UK"); err != nil || len(summary.Warnings) != 1 || !strings.Contains(summary.Warnings[0].Message, "UK") {
		t.Errorf("a value that no row has gives %v and %v", summary.Warnings, err)
	}
}

// randomMMDB is written by MaxMind's own library. It also returns the networks of each condition.
func randomMMDB(t *testing.T, flat bool) (string, map[string]*netipx.IPSetBuilder) {
	random, networks := testbed.Rand(t), map[string]*netipx.IPSetBuilder{}
	tree, err := mmdbwriter.New(mmdbwriter.Options{DatabaseType: "Test", IncludeReservedNetworks: true, RecordSize: 28})
	for i := 0; i < 500 && err == nil; i++ {
		prefix := netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(i >> 8), byte(i)}), 24+random.IntN(9))
		if i%5 == 0 {
			prefix = netip.PrefixFrom(netip.AddrFrom16([16]byte{0x20, 1, 0xd, 0xb8, byte(i >> 8), byte(i)}), 48+random.IntN(81))
		}
		country, asn := []string{"DE", "NO", "FR"}[random.IntN(3)], 64496+random.IntN(4)
		record := mmdbtype.Map{"country": mmdbtype.Map{"iso_code": mmdbtype.String(country)}, "autonomous_system_number": mmdbtype.Uint32(asn)}
		if flat {
			record = mmdbtype.Map{"country": mmdbtype.String(country), "asn": mmdbtype.String(fmt.Sprint("AS", asn))}
		}
		err = tree.Insert(netipx.PrefixIPNet(prefix), record)
		for _, where := range []string{"country=" + country, fmt.Sprint("asn=", asn), fmt.Sprintf("asn=AS%d;country=%s", asn, country)} {
			if networks[where] == nil {
				networks[where] = &netipx.IPSetBuilder{}
			}
			networks[where].AddPrefix(prefix)
		}
	}
	var database strings.Builder
	if err == nil {
		_, err = tree.WriteTo(&database)
	}
	if err != nil {
		t.Fatal(err)
	}
	return database.String(), networks
}

func asMaxMindShips(t *testing.T, database string) string {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipper)
	err := archive.AddFS(fstest.MapFS{"Test_1/LICENSE.txt": {Data: []byte("text")}, "Test_1/Test.mmdb": {Data: []byte(database)}, "Test_1/Z.txt": {}})
	if err := errors.Join(err, archive.Close(), zipper.Close()); err != nil {
		t.Fatal(err)
	}
	return packed.String()
}

func TestWhereChoosesNetworksOfADatabase(t *testing.T) {
	for _, flat := range []bool{false, true} {
		database, networks := randomMMDB(t, flat)
		for _, content := range []string{database, asMaxMindShips(t, database)} {
			for where, builder := range networks {
				want, _ := builder.IPSet()
				if got, summary, err := choose(t, content, "", where); err != nil || !got.Equal(want) || summary.Format != "mmdb" {
					t.Fatalf("where %s gives %+v (%v), which is not what was written", where, summary, err)
				}
			}
		}
		for where, want := range map[string]string{"": "nothing says which", "city=x": "no column", "country=UK": "no row"} {
			if _, _, err := choose(t, database, "", where); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("where %q gives %v, want %q", where, err, want)
			}
		}
		for _, damaged := range []string{database[:len(database)/2], database[:len(database)-9], database[len(database)/2:], strings.Repeat("\xff", 700) + database[700:]} {
			if _, _, err := choose(t, damaged, "", "country=DE"); err == nil {
				t.Error("a damaged database is read")
			}
		}
	}
}
