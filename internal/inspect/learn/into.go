package learn

import (
	"bytes"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/natefinch/atomic"
	"go.yaml.in/yaml/v4"

	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/source"
)

// AddToFile adds what was learned to the file of the policy p, as Into does, and returns the names of the new rules.
// It replaces the file in one step, and only with a valid policy.
func (r *Result) AddToFile(ctx context.Context, path string, p *policy.Policy, options policy.Options) (added []string, err error) {
	old, err := source.ReadFile(path)
	if err != nil {
		return nil, err
	}
	file, err := source.Decode(path, string(old))
	if err != nil {
		return nil, err
	}
	text, added, err := r.Into(p, file.Text)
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

// Into adds what was learned to the end of a policy's top-level rules, to monitor only. It takes the policy and its
// text, with lines ending in LF, and returns the new text and the new rules' names. It skips a rule that is there already.
func (r *Result) Into(p *policy.Policy, text string) (merged string, added []string, err error) {
	var rules []*Rule
	for _, rule := range r.asRules() {
		tree, _, err := expr.Parse(rule.Match, expr.Options{Policy: true})
		if err != nil {
			return "", nil, err
		}
		if slices.ContainsFunc(p.Rules, func(old *policy.Rule) bool {
			return old.Match.Expr != nil && old.Action == policy.Drop && expr.Format(old.Match.Expr) == expr.Format(tree)
		}) {
			continue
		}
		for stem, n := rule.Name, 2; slices.ContainsFunc(p.Rules, func(old *policy.Rule) bool { return old.Name.Text == rule.Name }); n++ {
			rule.Name = fmt.Sprint(stem, ".", n)
		}
		rules, added = append(rules, rule), append(added, rule.Name)
	}
	if rules == nil {
		return text, nil, nil
	}
	merged, err = insertRules(text, rules)
	return merged, added, err
}

func listOf(rules []*Rule, indent int) (text string) {
	for _, rule := range rules {
		text += rule.lines(strings.Repeat(" ", indent))
	}
	return text
}

// insertRules changes no line of a policy in YAML's block style. One in flow style is written anew, with its comments.
func insertRules(text string, rules []*Rule) (string, error) {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		return "", err
	}
	root := document.Content[0]
	lines := strings.SplitAfter(strings.TrimRight(text, "\n")+"\n", "\n")
	at := 0
	for at < len(root.Content) && !strings.EqualFold(root.Content[at].Value, "rules") {
		at += 2
	}
	end := len(lines)
	if at+2 < len(root.Content) {
		end = root.Content[at+2].Line - 1
	}
	// Blank lines and comments at the margin belong to what follows.
	for end > 0 && (strings.TrimSpace(lines[end-1]) == "" || lines[end-1][0] == '#' || strings.HasPrefix(lines[end-1], "...")) {
		end--
	}
	insert := func(added string) (string, error) { return strings.Join(slices.Insert(lines, end, added), ""), nil }
	switch margin := root.Column - 1; {
	case root.Style&yaml.FlowStyle != 0:
	case at == len(root.Content):
		return insert("\n" + strings.Repeat(" ", margin) + "rules:\n" + listOf(rules, margin+2))
	case root.Content[at+1].Kind == yaml.SequenceNode && root.Content[at+1].Style&yaml.FlowStyle == 0 && root.Content[at+1].Anchor == "":
		return insert(listOf(rules, root.Content[at+1].Column-1))
	}
	return rewrite(&document, at, rules)
}

// rewrite adds rules to the tree, and writes all of it.
func rewrite(document *yaml.Node, at int, rules []*Rule) (string, error) {
	var added yaml.Node
	if err := yaml.Unmarshal([]byte("rules:\n"+listOf(rules, 2)), &added); err != nil {
		return "", err
	}
	root, entry := document.Content[0], added.Content[0].Content
	root.Style &^= yaml.FlowStyle
	root.FootComment, root.LineComment = strings.TrimSpace(root.FootComment+"\n"+root.LineComment), ""
	if at == len(root.Content) {
		root.Content = append(root.Content, entry...)
	} else if old := root.Content[at+1]; old.Anchor != "" || old.Kind == yaml.AliasNode {
		return "", fmt.Errorf("line %d: the rules are shared through an anchor, so adding to them would change other places too", old.Line)
	} else {
		entry[1].Content = slices.Concat(old.Content, entry[1].Content)
		root.Content[at].LineComment, root.Content[at+1] = strings.TrimSpace(root.Content[at].LineComment+" "+old.LineComment), entry[1]
	}
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(document); err != nil {
		return "", err
	}
	err := encoder.Close()
	return out.String(), err
}
