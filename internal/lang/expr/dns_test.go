package expr_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/lang/expr"
)

func TestDNSTests(t *testing.T) {
	anyHost := func(string) ([]netip.Addr, error) { return []netip.Addr{netip.MustParseAddr("192.0.2.1")}, nil }
	for text, want := range map[string]string{
		"port 53 and not DNS Name @a":      "port 53 and not dns name @a",
		"dns name (@a or @b)":              "dns name @a or dns name @b",
		"dns type AAAA or 255 or 1234":     "dns type aaaa or dns type any or dns type 1234",
		"host dns or name or dns":          "net 192.0.2.1/32 or net 192.0.2.1/32 or net 192.0.2.1/32",
		"host name or dns type (a or 0x2)": "net 192.0.2.1/32 or (dns type a or dns type ns)",
	} {
		tree, _, err := expr.Parse(text, expr.Options{Policy: true, Resolver: anyHost})
		if err != nil || expr.Format(tree) != want {
			t.Errorf("%s: got %s, %v", text, expr.Format(tree), err)
		}
	}
}

func TestMistakesInDNSTests(t *testing.T) {
	for text, want := range map[string]string{
		"dns name example.org": "expected a list of names",
		"dns type":             "expected a DNS type",
		"dns type 65536":       "above the largest",
		"dns type cnmae":       "not a known DNS type",
	} {
		if _, _, err := parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", text, err)
		}
	}
	for _, text := range []string{"dns name @a", "udp and dns type any"} {
		if _, _, err := expr.Parse(text, expr.Options{Resolver: resolve}); err == nil || !strings.Contains(err.Error(), "only a policy") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
