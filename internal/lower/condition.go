package lower

import (
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/policy"
	"github.com/baleen-xdp/baleen/internal/syntax"
)

// Conditions lowers expressions of one policy on their own, to reason about them and not to run them:
// the functions' pattern databases are numbered but not compiled. Sets are built once for all of them.
type Conditions struct{ names *names }

// NewConditions takes the policy whose sets and patterns the expressions name.
func NewConditions(p *policy.Policy) *Conditions { return &Conditions{newNames(p)} }

// Func returns a function that is 1 for the frames that reach the rules and match e, and 0 for the others.
// Its dissector is the blocks marked rare, and the entry.
func (c *Conditions) Func(e syntax.Expr) *ir.Func {
	var malformed, no ir.Label
	d, dissect := newDissected(c.names)
	d.Rare = true
	dissect.bad, dissect.lenient = &no, c.names.policy.JudgeMalformed
	if dissect.lenient {
		dissect.bad = &malformed
	}
	dissect.anyFrame()
	d.Rare = false
	d.Bind(&malformed)
	d.expressions().need(e, &no)
	d.Return(d.Const(1))
	d.Bind(&no)
	d.Return(d.Const(0))
	return d.Finish()
}
