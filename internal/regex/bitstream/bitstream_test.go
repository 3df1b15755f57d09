package bitstream_test

import (
	"math/bits"
	"slices"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/regex/bitstream"
	"github.com/baleen-xdp/baleen/internal/regex/regextest"
	"github.com/baleen-xdp/baleen/internal/regex/syntax"
)

// sheet is shared, so that each payload meets what the one before has left.
var sheet bitstream.Sheet

func ends(p bitstream.Program, payload []byte) (all []int) {
	sheet.Read(payload)
	for i, word := range sheet.Ends(p) {
		for ; word != 0; word &= word - 1 {
			all = append(all, 64*i+bits.TrailingZeros64(word))
		}
	}
	return all
}

func TestProgramsAgreeWithNFAs(t *testing.T) {
	rng, compared := testbed.Rand(t), 0
	lines := []string{
		`/x.{700}y/s`, `/x[^y]{64,1000}y/`, `/x.{2047,}/s`, `/^.{2047}/s`, `/x.{0,3000}y/`, `/x(y|z)*7/`, `/(xy)+z/`, `/x*/V`,
		`/x(yz){0,9}$/m`, `/x+/{min_offset=2047}`, `/x+/{max_offset=0}`, `/x+/{min_offset=130,max_offset=700}`,
	}
	for range 600 {
		lines = append(lines, strings.ReplaceAll(regextest.LineWithOptions(rng), "H", ""))
	}
	for _, line := range lines {
		db := regextest.Compile(t, line)
		if db.Bitstreams[0] == nil {
			continue
		}
		compared++
		for _, payload := range append(regextest.Payloads(rng, []string{line}, 20), regextest.Text(rng, "xxxy", bitstream.MaxLength)) {
			payload = payload[:min(len(payload), bitstream.MaxLength)]
			var want []int
			for _, hit := range db.AppendHits(nil, 0, payload) {
				want = append(want, hit.End)
			}
			if got := ends(db.Bitstreams[0], payload); !slices.Equal(got, want) {
				t.Fatalf("%s on %q: got %v, want %v", line, payload, got, want)
			}
		}
	}
	if compared < len(lines)/3 {
		t.Errorf("only %d of %d patterns have a program", compared, len(lines))
	}
}

func TestSuiteOfHyperscan(t *testing.T) {
	for _, test := range regextest.Suite(t) {
		db := regextest.Compile(t, test.Line)
		for _, input := range test.Inputs {
			if db.Bitstreams[0] == nil || db.Reports[0].Once || len(input.Data) > bitstream.MaxLength {
				continue
			}
			if got := ends(db.Bitstreams[0], input.Data); !slices.Equal(got, input.Ends) {
				t.Errorf("%s on %q: got %v, want %v", test.Line, input.Data, got, input.Ends)
			}
		}
	}
}

func TestAnySetOfBytes(t *testing.T) {
	rng, everyByte := testbed.Rand(t), slices.Collect(syntax.AnyByte.All())
	for range 2000 {
		var set syntax.ByteSet
		for range rng.IntN(8) {
			low := byte(rng.Uint32())
			set = set.Union(syntax.Range(low, low+byte(rng.IntN(1<<rng.IntN(9)))))
		}
		var want []int
		for b := range set.All() {
			want = append(want, int(b)+1)
		}
		if got := ends(bitstream.Compile(&syntax.Bytes{Set: set}, 0, bitstream.MaxLength), everyByte); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
}
