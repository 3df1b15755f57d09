package bundle

import (
	"encoding/json"
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

const text = "version: 1\nsets: {bad: {file: list.txt}}\nrules: [{name: r, match: src net @bad or host web.test, action: drop}]\n"

func frozen(t *testing.T) (b *Bundle, list string) {
	dir := t.TempDir()
	list = filepath.Join(dir, "list.txt")
	if err := os.WriteFile(list, []byte("192.0.2.0/24\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	resolve := func(string) ([]netip.Addr, error) { return []netip.Addr{netip.MustParseAddr("198.51.100.9")}, nil }
	_, b, err := Freeze(t.Context(), filepath.Join(dir, "policy.yaml"), []byte(text), policy.Options{Resolver: resolve})
	if err != nil {
		t.Fatal(err)
	}
	return b, list
}

func (b *Bundle) fetch(digest Digest) ([]byte, error) { return b.Contents[digest], nil }

func TestThawNeedsNoDiskOrDNS(t *testing.T) {
	b, list := frozen(t)
	var manifest Manifest
	stored, err := json.Marshal(b.Manifest)
	if err := errors.Join(err, json.Unmarshal(stored, &manifest), os.Remove(list)); err != nil {
		t.Fatal(err)
	}
	if b, err = Assemble(manifest, b.fetch); err != nil {
		t.Fatal(err)
	}
	p, err := b.Thaw(t.Context(), policy.Options{})
	if err != nil {
		t.Fatal(err)
	}
	if match := expr.Format(p.Rules[0].Match.Expr); !p.Sets["bad"].Addresses.Contains(netip.MustParseAddr("192.0.2.7")) || !strings.Contains(match, "198.51.100.9") {
		t.Errorf("the set is %v, and the match %s", p.Sets["bad"].Addresses.Prefixes(), match)
	}
}

func TestThawOpensNoFile(t *testing.T) {
	b, _ := frozen(t)
	b.Files, b.Hosts = nil, nil
	if _, err := b.Thaw(t.Context(), policy.Options{}); err == nil || strings.Count(err.Error(), errNotBundled.Error()) != 2 {
		t.Errorf("want the list and the name refused, got %v", err)
	}
}

func TestAssembleRefusesDamage(t *testing.T) {
	for want, damage := range map[string]func(*Bundle){
		"list.txt does not match": func(b *Bundle) { b.Contents[b.Files["list.txt"]] = nil },
		"no valid checksum":       func(b *Bundle) { b.Policy = "../elsewhere" },
		"format 2":                func(b *Bundle) { b.Format = 2 },
	} {
		b, _ := frozen(t)
		damage(b)
		if _, err := Assemble(b.Manifest, b.fetch); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestStoredListOpensThoughItsFileIsRefused(t *testing.T) {
	b, _ := frozen(t)
	b.Files["list.txt"] = b.add([]byte("192.0.2.0/25\n192.0.2.48/28 nomatch\n"))
	if _, err := b.Parse(t.Context(), policy.Options{}); err == nil {
		t.Error("it is accepted as a new policy")
	}
	seen := 0
	p, err := b.Thaw(t.Context(), policy.Options{SeenEntry: func(policy.SetEntry) { seen++ }})
	if err != nil {
		t.Fatal(err)
	}
	if got := p.Sets["bad"].Addresses.Prefixes(); len(got) != 1 || got[0].String() != "192.0.2.0/25" || len(p.Warnings) != 1 || seen != 2 {
		t.Errorf("got %v from %d entries, with the warnings %v", got, seen, p.Warnings)
	}
}
