package explain

import (
	"context"

	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/source"
)

// truthTable says of each condition whether it holds for one frame.
type truthTable map[expr.Expr]bool

// probe asks the compiler about every condition in some matches, through a policy that has a count rule for each.
func probe(p *policy.Policy, matches []policy.Match, frame []byte, first ...*policy.Rule) (truthTable, error) {
	derived := *p
	derived.Rules, derived.Routes, derived.Profiles, derived.Default = first, nil, nil, policy.Default{}
	derived.Outbound = nil
	ruleOf := map[expr.Expr]string{}
	asked := map[string]bool{}
	for _, match := range matches {
		expr.Walk(match.Expr, func(e expr.Expr) {
			name := expr.Format(e)
			ruleOf[e] = name
			if !asked[name] {
				asked[name] = true
				derived.Rules = append(derived.Rules, &policy.Rule{Name: source.Snippet{Text: name}, Match: policy.Match{Expr: e}, Action: policy.Count})
			}
		})
	}
	program, err := compiler.Unoptimized(context.Background(), &derived)
	if err != nil {
		return nil, err
	}
	judge := program.NewInterpretingJudge()
	judge.Judge(frame)

	counted := map[string]bool{}
	for i, label := range program.Labels {
		counted[label.Rule] = judge.Tallies()[i].Packets > 0
	}
	holds := truthTable{nil: true}
	for e, rule := range ruleOf {
		holds[e] = counted[rule]
	}
	return holds, nil
}
