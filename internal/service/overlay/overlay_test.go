package overlay

import (
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

func TestLongestPrefixHasTheLatestExpiry(t *testing.T) {
	rng, now := testbed.Rand(t), time.Now()
	for range 200 {
		var entries Entries
		for range 20 {
			address := netip.AddrFrom4([4]byte{byte(rng.Uint32())})
			if rng.IntN(2) == 0 {
				address = netip.AddrFrom16([16]byte{byte(rng.Uint32())})
			}
			entry := Entry{Set: string(rune('a' + rng.IntN(2))), Prefix: netip.PrefixFrom(address, rng.IntN(6)).Masked()}
			if seconds := rng.IntN(10); seconds > 0 {
				entry.Expires = now.Add(time.Duration(seconds) * time.Second)
			}
			var err error
			if entries, err = entries.With(entry); err != nil {
				t.Fatal(err)
			}
		}
		trie := entries.Trie(now, time.Hour)
		for _, entry := range entries {
			var want uint64
			for _, other := range entries.Of(entry.Set) {
				switch {
				case !other.Prefix.Overlaps(entry.Prefix) || other.Prefix.Bits() > entry.Prefix.Bits():
				case other.Expires.IsZero():
					want = never
				default:
					want = max(want, uint64(time.Hour+other.Expires.Sub(now)))
				}
			}
			for key := range (Entries{entry}).Trie(now, 0) {
				if trie[key] != want || len(trie) != len(entries) {
					t.Fatalf("%v lasts until %d, want %d, among %v", entry, trie[key], want, entries)
				}
			}
		}
	}
}

func TestFile(t *testing.T) {
	file := File(filepath.Join(t.TempDir(), "sets.json"))
	read := func(content string) (Entries, error) {
		if err := os.WriteFile(string(file), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return file.Read()
	}
	got, err := read(`{"format":1,"entries":[{"set":"b","prefix":"2001:db8::/32","expires":"2999-01-01T00:00:00Z"},
		{"set":"a","prefix":"192.0.2.0/24"},{"set":"a","prefix":"192.0.2.1/32","expires":"2001-01-01T00:00:00Z"}]}`)
	want := Entries{
		{Set: "a", Prefix: netip.MustParsePrefix("192.0.2.0/24")},
		{Set: "b", Prefix: netip.MustParsePrefix("2001:db8::/32"), Expires: time.Date(2999, 1, 1, 0, 0, 0, 0, time.UTC)},
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("read %v (%v), want %v", got, err, want)
	}
	for content, complaint := range map[string]string{
		`{"format":2,"entries":7}`:                                   "format 2",
		`{"format":1,"entr`:                                          "damaged",
		`{"format":1,"entries":[{"set":"a"}]}`:                       "damaged",
		`{"format":1,"entries":[{"set":"a","prefix":"10.0.0.1/8"}]}`: "damaged",
	} {
		if _, err := read(content); err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("%s: got %v, want %q", content, err, complaint)
		}
	}
}

func TestEntriesAreBounded(t *testing.T) {
	many := make([]Entry, MaxEntries+1)
	for i := range many {
		many[i] = Entry{Set: "a", Prefix: netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)}), 32)}
	}
	full, err := Entries{}.With(many[:MaxEntries]...)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := full.With(many[MaxEntries]); err == nil {
		t.Error("one entry too many is accepted")
	}
}

func TestEntriesOfTheFleetAndOfTheHostEndApart(t *testing.T) {
	now, prefix := time.Now(), netip.MustParsePrefix("192.0.2.0/24")
	own := Entry{Set: "a", Prefix: prefix}
	pushed := Entry{Set: "a", Prefix: prefix, Expires: now.Add(time.Second), Fleet: true}
	both, err := Entries{own}.WithFleet(Entries{pushed})
	if err != nil || !slices.Equal(both, Entries{own, pushed}) {
		t.Fatalf("got %v (%v)", both, err)
	}
	for _, until := range both.Trie(now, 0) {
		if until != never {
			t.Errorf("the prefix lasts until %d", until)
		}
	}
	if left := both.Without("a", prefix); !slices.Equal(left, Entries{pushed}) {
		t.Errorf("without the host's: %v", left)
	}
	if left, err := both.WithFleet(nil); err != nil || !slices.Equal(left, Entries{own}) {
		t.Errorf("without the fleet's: %v (%v)", left, err)
	}
}
