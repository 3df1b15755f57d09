package chain

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/regex/syntax"
)

func parse(t *testing.T, regex string) syntax.Node {
	t.Helper()
	tree, _, err := syntax.Parse(regex, syntax.DotAll)
	if err != nil {
		t.Fatal(err)
	}
	return tree
}

// text gives a gap as its size of set and its bounds, and a class in a piece as a question mark.
func text(chains [][]step) string {
	var out strings.Builder
	for _, steps := range chains {
		for _, s := range steps {
			fmt.Fprintf(&out, "%d{%d,%d}", s.gap.Set.Len(), s.gap.Min, s.gap.Max)
			edge := map[bool]string{true: "|"}
			out.WriteString(edge[s.piece.StartsWord])
			for _, set := range s.piece.Bytes {
				out.WriteByte(map[bool]byte{true: set.Min(), false: '?'}[set.Len() == 1])
			}
			out.WriteString(edge[s.piece.EndsWord] + map[bool]string{true: "$"}[s.piece.EndsText] + " ")
		}
	}
	return strings.TrimSpace(strings.ReplaceAll(out.String(), "256{0,-1}", "*"))
}

func TestCut(t *testing.T) {
	for regex, want := range map[string]string{
		`foo.*bar.{0,30}baz`: "*foo *bar 256{0,30}baz",
		`^GET [^\n]+x{3}`:    "256{0,0}GET  255{1,-1}xxx",
		`\d+ab.*\w{2,5}cd.*`: "*?ab *??cd",
		`\bab\s+(c|de)\b`:    "*|ab 6{1,-1}c| *|ab 6{1,-1}de|",
		`ab(cd)?x.*ef`:       "*abx *ef *abcdx *ef",
		`ab\d+\s+cd`:         "",
		`ab.*(cd)+ef`:        "*ab *cdef",
		`ab.*cd(ef)+g`:       "",
		`ab[c-e]*(cf)+g`:     "",
		`ab.*cd$`:            "*ab *cd$ *ab *cd\n$",
		`ab.*cd\z.`:          "",
		`ab.*cd\d+$`:         "",
		`ab.*-\b`:            "",
		`ab.*\bcd\bef`:       "",
		`ab.*cd\w+\b`:        "",
		`(a|b|c)(d|e|f).*gh`: "",
	} {
		if got := text(cut(parse(t, regex))); got != want {
			t.Errorf("%s gives %q, want %q", regex, got, want)
		}
	}
}

// However many patterns have a piece in common, a payload reaches few links for each byte.
func TestSharedPiecesDoNotMultiply(t *testing.T) {
	const count, bytes = 200, 64
	for format, allFit := range map[string]bool{"same.*%s": true, "%s.*same": true, "%s=[^&]*&": true, "<[^>]*%s": true, "%s.*same.{0,9}more": true, "%[1]s.*same.*%[1]s": false} {
		var trees []syntax.Node
		for i := range count {
			word := fmt.Sprintf("%c%cz%c", 'a'+i%20, 'a'+i/20, 'a'+i%7)
			trees = append(trees, parse(t, fmt.Sprintf(format, word)), parse(t, fmt.Sprintf("x%sx.*y%[1]sy", word)))
		}
		set := Build(trees)
		if len(set.Patterns) == len(trees) != allFit || !slices.IsSorted(set.Patterns) {
			t.Errorf("%s: %d of %d patterns fit", format, len(set.Patterns), len(trees))
		}
		if links := set.Heaviest(bytes, func(Link) int { return 1 }); links > 2*bytes {
			t.Errorf("%s: %d bytes reach %d links", format, bytes, links)
		}
	}
}

func TestFewGapsGetNoPass(t *testing.T) {
	trees := []syntax.Node{parse(t, `foo.*bar`), nil}
	for i := range 100 {
		trees = append(trees, parse(t, fmt.Sprintf(`key%d.{0,8}end`, i)))
	}
	if Build(trees) != nil {
		t.Error("the list has a pass")
	}
}
