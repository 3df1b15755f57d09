package policy

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/baleen-xdp/baleen/internal/source"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A schema lists the keys that a kind of mapping may have.
type schema struct {
	what    string
	keys    []string
	example string
}

// fields holds the pairs of a mapping by their keys, in lower case.
type fields map[string]pair

// fields checks the keys of a mapping. It also reports whether all were good. If not, a missing key may be the mistyped one.
func (l *loader) fields(n *node, s *schema) (fields, bool) {
	if n.kind != yaml.MappingNode {
		l.fail(faultAt(n.text, "for example: "+s.example, "%s must be a mapping, but this is %s", s.what, n.describe()))
		return nil, false
	}
	found, good := make(fields, len(n.pairs)), true
	for i, p := range n.pairs {
		key := strings.ToLower(p.key.text.Text)
		earlier, repeated := found[key]
		switch {
		case repeated && p.merged:
		case repeated:
			l.fail(faultAt(p.key.text, fmt.Sprintf("it is on line %d too; keep one, or start a new item with a dash", earlier.key.text.Position().Line),
				"the key %q is repeated", key))
		case slices.Contains(s.keys, key):
			found[key] = p
		case i > 0 && isTailOf(n.pairs[i-1].value, p):
			l.fail(splitByComma(n.pairs[i-1].value))
			return nil, false
		default:
			l.fail(unknownKey(p.key.text, s))
			good = false
		}
	}
	return found, good
}

// isTailOf reports whether a pair is what follows a comma in the value before it, as `b/` in {match: payload ~ /a,b/}.
func isTailOf(value *node, p pair) bool {
	return p.key.inFlow && value.quoting == source.Plain &&
		(openRegex.MatchString(value.text.Text) || p.value.isNull() && !strings.Contains(p.key.text.Text, ":") && strings.Contains(value.text.Text, " "))
}

func splitByComma(value *node) error {
	file, extent := value.text.File(), value.text.Extent()
	return faultAt(file.Slice(source.Span{Start: extent.End, End: min(extent.End+1, len(file.Text))}),
		"put the value in single quotes: "+singleQuoted(intendedValue(restOfLine(file, extent.Start), true)),
		"inside { }, YAML ends the value at this comma")
}

func unknownKey(key source.Snippet, s *schema) error {
	hint := fmt.Sprintf("%s has the keys %s", s.what, strings.Join(s.keys, ", "))
	word, value, attached := strings.Cut(key.Text, ":")
	if closest := source.Closest(strings.ReplaceAll(key.Text, "-", "_"), s.keys); closest != "" {
		hint = fmt.Sprintf("did you mean %q?", closest)
	} else if attached && slices.Contains(s.keys, strings.ToLower(word)) {
		hint = fmt.Sprintf("put a space after the colon: %s: %s", word, source.Abbreviate(value))
	}
	return faultAt(key, hint, "unknown key %q in %s", source.Abbreviate(key.Text), s.what)
}

// list returns the items under a key. A key with no value has none, as when they are all commented out.
func (l *loader) list(p pair, example string) []*node {
	if p.value == nil || p.value.isNull() {
		return nil
	}
	if p.value.kind != yaml.SequenceNode {
		l.fail(faultAt(p.value.text, "start each item with a dash: - "+example, "%q must be a list, but this is %s", p.key.text.Text, p.value.describe()))
	}
	return p.value.items
}

// named returns the pairs under a key whose value maps names to definitions.
func (l *loader) named(p pair, what, example string) []pair {
	if p.value == nil || p.value.isNull() {
		return nil
	}
	if p.value.kind != yaml.MappingNode {
		l.fail(faultAt(p.value.text, "give each a name, with no dash: "+example, "%q must be a mapping, but this is %s", p.key.text.Text, p.value.describe()))
	}
	var pairs []pair
	seen := make(names, len(p.value.pairs))
	for _, definition := range p.value.pairs {
		name := definition.key.text
		if _, overridden := seen[name.Text]; overridden && definition.merged {
			continue
		}
		l.checkName(name, what)
		if l.claim(seen, name, what) {
			pairs = append(pairs, definition)
		}
	}
	return pairs
}

// scalar returns the text under a key, which must not be empty.
func (l *loader) scalar(p pair, hint string) (source.Snippet, bool) {
	key := strings.ToLower(p.key.text.Text)
	switch {
	case p.value.kind != yaml.ScalarNode:
		l.fail(faultAt(p.value.text, hint, "%q must be a single value, but this is %s", key, p.value.describe()))
	case p.value.isNull() || p.value.text.Trim().Text == "":
		l.fail(faultAt(p.key.text, hint, "%q is empty", key))
	default:
		return p.value.text.Trim(), true
	}
	return source.Snippet{}, false
}

// keyword returns the index of the word under a key. It is 0, the default, if the key is absent or the word is wrong.
func (l *loader) keyword(p pair, words ...string) int {
	if p.value == nil {
		return 0
	}
	hint := "write " + strings.Join(words[:len(words)-1], ", ") + " or " + words[len(words)-1]
	text, ok := l.scalar(p, hint)
	if !ok {
		return 0
	}
	if index := slices.Index(words, strings.ToLower(text.Text)); index >= 0 {
		return index
	}
	if closest := source.Closest(text.Text, words); closest != "" {
		hint = fmt.Sprintf("did you mean %q?", closest)
	}
	l.fail(faultAt(text, hint, "%q cannot be %q", strings.ToLower(p.key.text.Text), source.Abbreviate(text.Text)))
	return 0
}

// flag returns the boolean under a key, or false.
func (l *loader) flag(p pair) bool {
	if p.value == nil {
		return false
	}
	switch strings.ToLower(p.value.text.Text) {
	case "yes", "on":
		return true
	case "no", "off":
		return false
	}
	return l.keyword(p, "false", "true") == 1
}

// names holds the names of one scope.
type names map[string]source.Snippet

func (l *loader) claim(scope names, name source.Snippet, what string) bool {
	if first, taken := scope[name.Text]; taken {
		l.fail(faultAt(name, "the first is on "+first.Place(name)+"; rename one", "a second %s is named %q", what, source.Abbreviate(name.Text)))
		return false
	}
	scope[name.Text] = name
	return true
}

func isNameCharacter(r rune) bool {
	return r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '_' || r == '.' || r == '-'
}

func (l *loader) checkName(name source.Snippet, what string) {
	const hint = "a name is made of A-Z, a-z, 0-9, _, . and -"
	switch strings.ToLower(name.Text) {
	case verdict.DefaultRule, verdict.MalformedRule, verdict.EssentialRule:
		l.fail(faultAt(name, "choose another: reports use it for packets that no rule decides", "the name %q is reserved", name.Text))
	case "":
		l.fail(faultAt(name, hint, "this %s has an empty name", what))
	}
	// Non-UTF-8 bytes reach the value as letters, so it is the file's own text that tells.
	written := name.Written()
	if at, found := rawCharacter(strings.ReplaceAll(written.Text, "\n", " ")); found {
		l.fail(faultAt(written.Slice(at), hint, "this character cannot be in the name of a %s", what))
	} else if at := strings.IndexFunc(name.Text, func(r rune) bool { return !isNameCharacter(r) }); at >= 0 {
		l.fail(faultAt(name.Slice(source.Span{Start: at, End: at + 1}), hint, "this character cannot be in the name of a %s", what))
	}
}
