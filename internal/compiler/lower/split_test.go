package lower

import (
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/lang/expr"
)

func TestSplitKeepsWhatItCannotAffordAsATest(t *testing.T) {
	const (
		sources = "(src host 10.0.0.1 or 10.0.0.3 or 10.0.0.5 or 10.0.0.7 or 10.0.0.9 or 10.0.0.11 or 10.0.0.13 or 10.0.0.15)"
		ports   = "(dst port 1 or 3 or 5 or 7 or 9 or 11 or 13 or 15)"
	)
	product := sources + " and " + strings.Replace(sources, "src", "dst", 1) + " and " + ports
	parse := func(text string) expr.Expr {
		e, _, err := expr.Parse(text, expr.Options{Policy: true})
		if err != nil {
			t.Fatal(err)
		}
		return e
	}
	for _, c := range []struct {
		name, match string
		splitter    splitter
		boxes       int
		rest        string
	}{
		{"within the budget", product, splitter{}, 512, ""},
		{"past it", product, splitter{drawn: sparePairs}, 64, ports},
		{"stored, and a little past it", product, splitter{drawn: sparePairs, unlimited: true}, 64, ports},
		{"stored, and far past it", product, splitter{drawn: sparePairs, spilled: maxSpilledNodes + 1, unlimited: true}, 512, ""},
		{"too large a product", product + " and " + strings.Replace(ports, "dst", "src", 1), splitter{}, 512, strings.Replace(ports, "dst", "src", 1)},
		{"alternatives that say nothing", "src host 10.0.0.1 and (len = 1 or len = 2)", splitter{}, 1, "len = 1 or len = 2"},
	} {
		keys, rest := c.splitter.split(parse(c.match))
		var got, want string
		if rest != nil {
			got = expr.Format(rest[0])
		}
		if c.rest != "" {
			want = expr.Format(parse(c.rest))
		}
		if boxes := len(keys[narrow]) + len(keys[wide]); boxes != c.boxes || got != want || len(rest) > 1 {
			t.Errorf("%s: got %d boxes and %q, want %d and %q", c.name, boxes, got, c.boxes, want)
		}
	}
}
