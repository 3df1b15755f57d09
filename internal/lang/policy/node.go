package policy

import (
	"context"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/baleen-xdp/baleen/internal/source"
)

// A node is a YAML value with its aliases and merge keys resolved, and its place in the file.
type node struct {
	kind    yaml.Kind
	text    source.Snippet // a scalar's value, or a collection's first character
	quoting source.Quoting
	inFlow  bool // inside [] or {}
	items   []*node
	pairs   []pair
	weight  int // about the number of bytes that it would take without aliases
}

type pair struct {
	key, value *node
	merged     bool // brought in by <<, so a key of the mapping itself overrides it
}

// isNull reports whether the file gives no value.
func (n *node) isNull() bool {
	return n.quoting == source.Plain && (n.text.Text == "" || n.text.Text == "~" || strings.EqualFold(n.text.Text, "null"))
}

func (n *node) describe() string {
	switch {
	case n.kind == yaml.MappingNode:
		return "a mapping"
	case n.kind == yaml.SequenceNode:
		return "a list"
	case n.isNull():
		return "empty"
	}
	return "a single value"
}

// Aliases may make a policy this much larger than its file. That is room for a list of rules that
// thousands of profiles share, but not for aliases of aliases that double at each level.
const (
	nodeWeight      = 8
	expansionFloor  = 64 << 20
	expansionFactor = 10
)

// A treeBuilder turns the library's nodes into ours. It visits them in the order of the file.
type treeBuilder struct {
	ctx      context.Context
	cursor   cursor
	anchored map[*yaml.Node]*node
}

func (b *treeBuilder) build(from *yaml.Node, inFlow bool) (*node, error) {
	if err := b.ctx.Err(); err != nil {
		return nil, err
	}
	file := b.cursor.file
	start := b.cursor.seek(from.Line, from.Column)
	n := &node{kind: from.Kind, inFlow: inFlow, weight: nodeWeight + len(from.Value)}
	n.text = file.Slice(source.Span{Start: start, End: min(start+1, len(file.Text))})
	if from.Kind == yaml.AliasNode {
		if target := b.anchored[from.Alias]; target != nil {
			return target, nil
		}
		return nil, faultAt(n.text, "", "the alias *%s is inside the value that it names", from.Value)
	}
	if from.Anchor != "" && strings.HasPrefix(file.Text[start:], "&") {
		start = skipSpaceAndComments(file.Text, start+len("&")+len(from.Anchor))
	}
	if strings.HasPrefix(file.Text[start:], "!") && (from.Kind != yaml.MappingNode || from.Style&yaml.TaggedStyle != 0) {
		return nil, tagError(file, start, inFlow)
	}
	if from.Kind == yaml.ScalarNode {
		n.quoting = quotingOf(from.Style)
		n.text = file.Scalar(start, n.quoting, from.Value)
	} else if err := b.buildContent(n, from); err != nil {
		return nil, err
	}
	if from.Anchor != "" {
		b.anchored[from] = n
	}
	return n, nil
}

func (b *treeBuilder) buildContent(n *node, from *yaml.Node) error {
	children := make([]*node, len(from.Content))
	for i, content := range from.Content {
		child, err := b.build(content, from.Style&yaml.FlowStyle != 0)
		if err != nil {
			return err
		}
		children[i] = child
		n.weight += child.weight
	}
	if limit := expansionFloor + expansionFactor*len(b.cursor.file.Text); n.weight > limit {
		return faultAt(n.text, "use a set or a profile instead of repeating a value",
			"aliases make this value larger than the limit of %d MiB", limit>>20)
	}
	if from.Kind == yaml.SequenceNode {
		n.items = children
		return nil
	}
	n.pairs = make([]pair, 0, len(children)/2)
	var merged []pair
	for i := 0; i < len(children); i += 2 {
		key, value := children[i], children[i+1]
		if key.kind != yaml.ScalarNode {
			return faultAt(key.text, "if a template made this file, a {{ }} in it was not filled in", "a key must be a word, not %s", key.describe())
		}
		if key.quoting != source.Plain || key.text.Text != "<<" {
			n.pairs = append(n.pairs, pair{key: key, value: value})
			continue
		}
		if merged != nil {
			return faultAt(key.text, "merge several mappings with <<: [*first, *second]", "the key << is repeated")
		}
		var err error
		if merged, err = mergedPairs(key, value); err != nil {
			return err
		}
	}
	n.pairs = append(n.pairs, merged...)
	return nil
}

// mergedPairs returns what a merge key brings in, with the pairs that take precedence first.
func mergedPairs(key, value *node) ([]pair, error) {
	mappings := []*node{value}
	if value.kind == yaml.SequenceNode {
		mappings = value.items
	}
	merged := []pair{}
	for _, mapping := range mappings {
		if mapping.kind != yaml.MappingNode {
			return nil, faultAt(key.text, "write <<: *name, where &name marks a mapping", "<< merges mappings, and this value is %s", mapping.describe())
		}
		for _, p := range mapping.pairs {
			merged = append(merged, pair{key: p.key, value: p.value, merged: true})
		}
	}
	return merged, nil
}

func quotingOf(style yaml.Style) source.Quoting {
	switch {
	case style&yaml.SingleQuotedStyle != 0:
		return source.SingleQuoted
	case style&yaml.DoubleQuotedStyle != 0:
		return source.DoubleQuoted
	case style&yaml.LiteralStyle != 0:
		return source.Literal
	case style&yaml.FoldedStyle != 0:
		return source.Folded
	}
	return source.Plain
}

func skipSpaceAndComments(text string, at int) int {
	for {
		rest := strings.TrimLeft(text[min(at, len(text)):], " \t\n")
		if !strings.HasPrefix(rest, "#") {
			return len(text) - len(rest)
		}
		_, rest, _ = strings.Cut(rest, "\n")
		at = len(text) - len(rest)
	}
}

// A cursor turns lines and columns into offsets. Moving forward costs only the distance moved,
// so a policy on one long line, as JSON often is, still takes linear time.
type cursor struct {
	file         *source.File
	offset       int
	line, column int // counted from 0
}

func (c *cursor) seek(line, column int) int {
	line, column = max(line-1, 0), max(column-1, 0)
	text := c.file.Text
	if line < c.line {
		*c = cursor{file: c.file}
	}
	for ; c.line < line; c.line, c.column = c.line+1, 0 {
		_, rest, _ := strings.Cut(text[c.offset:], "\n")
		c.offset = len(text) - len(rest)
	}
	for ; c.column > column; c.column-- {
		_, size := utf8.DecodeLastRuneInString(text[:c.offset])
		c.offset -= size
	}
	for ; c.column < column && c.offset < len(text) && text[c.offset] != '\n'; c.column++ {
		_, size := utf8.DecodeRuneInString(text[c.offset:])
		c.offset += size
	}
	return c.offset
}
