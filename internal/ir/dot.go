package ir

import (
	"fmt"
	"strings"
)

// Dot draws the function in the language of Graphviz. The edge of a test that fails is dashed.
func (f *Func) Dot() string {
	var out strings.Builder
	out.WriteString("digraph filter {\n\tnode [shape=box fontname=monospace]\n")
	p := printer{names: map[*Value]int{}}
	for _, b := range f.Blocks {
		fmt.Fprintf(&out, "\tb%d [label=\"b%[1]d:\\l%s\\l\"]\n", b.ID, strings.Join(p.lines(b), `\l`))
		for i, succ := range b.Succs {
			fmt.Fprintf(&out, "\tb%d -> b%d%s\n", b.ID, succ.Block.ID, []string{"", " [style=dashed]"}[i])
		}
	}
	out.WriteString("}\n")
	return out.String()
}
