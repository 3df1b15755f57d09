package learn

import (
	"bytes"
	"context"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"slices"
	"strings"

	"github.com/natefinch/atomic"

	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/source"
)

// AddToFile adds what was learned to the file of the policy p, as Into does, and returns the new rules.
// It replaces the file in one step, and only with a valid policy.
func (r *Result) AddToFile(ctx context.Context, path string, p *policy.Policy, options policy.Options) (added []*Rule, err error) {
	old, err := source.ReadFile(path)
	if err != nil {
		return nil, err
	}
	file, err := source.Decode(path, string(old))
	if err != nil {
		return nil, err
	}
	text, added, err := r.Into(ctx, p, file.Text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if added == nil {
		return nil, nil
	}
	if bytes.Contains(old, []byte("\r\n")) || bytes.Contains(old, []byte("\r\x00\n")) { // the second is UTF-16
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	if _, err := policy.Parse(ctx, path, []byte(text), options); err != nil {
		return nil, fmt.Errorf("%s is unchanged, as the rules do not fit its layout: learn without --into, and paste them", path)
	}
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil, err
	}
	return added, atomic.WriteFile(target, strings.NewReader(text))
}

// Into adds what was learned to a policy's top-level rules, to monitor only. It takes the policy and its text, with
// lines ending in LF, and returns the new text and the new rules. It skips a rule that is there already.
func (r *Result) Into(ctx context.Context, p *policy.Policy, text string) (merged string, added []*Rule, err error) {
	program, err := compiler.Policy(ctx, p)
	if err != nil {
		return "", nil, err
	}
	var places []int
	for _, rule := range r.asRules() {
		var additions []addition
		for _, list := range rule.lists {
			name, isThere := list.nameIn(p)
			if !isThere {
				additions = append(additions, addition{section: "names", lines: nameList{name, list.entries}.lines})
			}
			rule.Match = strings.Replace(rule.Match, "@"+list.name, "@"+name, 1)
		}
		if isThere, err := rule.isIn(p); err != nil {
			return "", nil, err
		} else if isThere {
			continue
		}
		for stem, n := rule.Name, 2; slices.ContainsFunc(p.Rules, func(old *policy.Rule) bool { return old.Name.Text == rule.Name }); n++ {
			rule.Name = fmt.Sprint(stem, ".", n)
		}
		place := rule.placeIn(p, program)
		index := place
		for _, earlier := range places {
			if earlier <= place {
				index++
			}
		}
		for _, a := range append(additions, addition{"rules", index, rule.lines}) {
			if text, err = splice(text, a); err != nil {
				return "", nil, err
			}
		}
		places, added = append(places, place), append(added, rule)
	}
	return text, added, nil
}

// nameIn returns a name for the list that depends on its entries, and whether the policy has that list already.
func (l nameList) nameIn(p *policy.Policy) (name string, isThere bool) {
	kind, _, _ := strings.Cut(l.name, "-")
	name = fmt.Sprintf("%s-%08x", kind, crc32.ChecksumIEEE([]byte(strings.Join(l.entries, " "))))
	return name, p.Names[name] != nil
}

func (r *Rule) isIn(p *policy.Policy) (bool, error) {
	tree, _, err := expr.Parse(r.Match, expr.Options{Policy: true})
	if err != nil {
		return false, err
	}
	action, _ := r.action()
	return slices.ContainsFunc(p.Rules, func(old *policy.Rule) bool {
		return old.Match.Expr != nil && old.Action == action && expr.Format(old.Match.Expr) == expr.Format(tree)
	}), nil
}

// placeIn returns the index of the first rule that would hide this one, or else the end. A rule that takes only the
// odd packet of the flood, as one for the administrators' networks does, keeps its precedence.
func (r *Rule) placeIn(p *policy.Policy, program *compiler.Program) int {
	const sampled, mayHide = 2000, 0.01
	packets, judge, decided := subsample(r.caught, sampled), program.NewJudge(), map[string]int{}
	for _, caught := range packets {
		if label := program.Labels[judge.Judge(caught.Frame).Counter()]; label.Route == "" {
			decided[label.Rule]++
		}
	}
	hidden := 0
	for i, old := range p.Rules {
		if old.Action != policy.Drop || !old.Decides() {
			hidden += decided[old.Name.Text]
		}
		if share(hidden, len(packets)) > mayHide {
			return i
		}
	}
	return len(p.Rules)
}
