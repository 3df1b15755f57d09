package learn

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// An addition is a new item of a list, or a new entry of a mapping, under one of a policy's top-level keys.
type addition struct {
	section string
	// index is the place of an item in the list.
	index int
	// lines writes it in YAML's block style.
	lines func(indent string) string
}

// A document is a YAML text, with lines ending in LF, and its tree.
type document struct {
	text   string
	starts []int // of the lines
	root   *yaml.Node
}

// splice only ever inserts text, so comments, quotes and layout stay as they are. It tries the places at which an
// addition may belong, and takes the first whose result decodes to the old data with just that added.
func splice(text string, a addition) (string, error) {
	var tree yaml.Node
	var wanted map[string]any
	if err := yaml.Unmarshal([]byte(text), &tree); err != nil {
		return "", err
	}
	if err := tree.Decode(&wanted); err != nil {
		return "", err
	}
	var added any
	if err := yaml.Unmarshal([]byte(a.lines("")), &added); err != nil {
		return "", err
	}
	for key := range wanted {
		if strings.EqualFold(key, a.section) {
			a.section = key
		}
	}
	wanted[a.section] = a.joined(wanted[a.section], added)

	d := document{text: text, starts: []int{0}, root: tree.Content[0]}
	for line := range strings.Lines(text) {
		d.starts = append(d.starts, d.starts[len(d.starts)-1]+len(line))
	}
	for _, e := range d.edits(a, added) {
		var got map[string]any
		if changed := text[:e.from] + e.text + text[e.to:]; yaml.Unmarshal([]byte(changed), &got) == nil && reflect.DeepEqual(got, wanted) {
			return changed, nil
		}
	}
	return "", fmt.Errorf("nothing can be added to `%s` without changing more, as when an anchor shares it: learn without --into, and paste the result", a.section)
}

func (a addition) joined(old, added any) any {
	if items, isList := added.([]any); isList {
		oldItems, _ := old.([]any)
		return slices.Insert(slices.Clone(oldItems), min(a.index, len(oldItems)), items...)
	}
	entries, _ := added.(map[string]any)
	oldEntries, _ := old.(map[string]any)
	joined := maps.Clone(entries)
	maps.Copy(joined, oldEntries)
	return joined
}

// An edit replaces a range of a text. The range is empty, unless it holds a null.
type edit struct {
	from, to int
	text     string
}

func insertion(at int, text string) edit { return edit{at, at, text} }

// edits returns the ways in which an addition might be made.
func (d document) edits(a addition, added any) (edits []edit) {
	encoded, _ := json.Marshal(added) // it was decoded from YAML that has only text for keys
	// JSON suits both YAML's flow style and a file that must stay JSON.
	flow := string(encoded)
	inner := flow[1 : len(flow)-1]
	indent := func(column int) string { return strings.Repeat(" ", column-1) }

	at := 0
	for at < len(d.root.Content) && d.root.Content[at].Value != a.section {
		at += 2
	}
	end, rootIsFlow := len(d.text), d.root.Style&yaml.FlowStyle != 0
	if at+2 < len(d.root.Content) {
		end = d.offset(d.root.Content[at+2])
	}
	margin := indent(d.root.Content[0].Column)
	if at == len(d.root.Content) {
		if rootIsFlow {
			return d.beforeClosing(d.offset(d.root.Content[at-1]), end, fmt.Sprintf("%q: %s", a.section, flow))
		}
		return d.beforeLine(end, "\n"+margin+a.section+":\n"+a.lines(margin+"  "))
	}
	switch value := d.root.Content[at+1]; {
	case value.Kind == yaml.ScalarNode && value.Value == "" && !rootIsFlow:
		return d.beforeLine(end, a.lines(margin+"  "))
	case value.Kind == yaml.ScalarNode:
		return []edit{{d.offset(value), d.offset(value) + len(value.Value), flow}}
	case value.Kind == yaml.AliasNode:
		return nil
	case value.Style&yaml.FlowStyle == 0:
		first := value.Content[0]
		if value.Kind == yaml.MappingNode {
			return d.beforeLine(d.offset(first), a.lines(indent(first.Column)))
		}
		if a.index < len(value.Content) {
			end = d.dashBefore(value.Content[a.index])
		}
		dash := d.dashBefore(first)
		return d.beforeLine(end, a.lines(d.text[d.lineStart(dash):dash]))
	case value.Kind == yaml.SequenceNode && a.index < len(value.Content):
		return []edit{insertion(d.offset(value.Content[a.index]), inner+", ")}
	case len(value.Content) > 0:
		return d.beforeClosing(d.offset(value.Content[len(value.Content)-1]), end, inner)
	default:
		return d.beforeClosing(d.offset(value), end, inner)
	}
}

func (d document) offset(n *yaml.Node) int {
	start, column := d.starts[min(n.Line, len(d.starts))-1], 1
	for at := range d.text[start:] {
		if column == n.Column {
			return start + at
		}
		column++
	}
	return len(d.text)
}

func (d document) lineStart(offset int) int { return strings.LastIndexByte(d.text[:offset], '\n') + 1 }

// dashBefore finds the dash of an item in block style, which may stand on an earlier line.
func (d document) dashBefore(item *yaml.Node) int {
	for line := item.Line - 1; line >= 0; line-- {
		if rest := strings.TrimLeft(d.text[d.starts[line]:], " "); strings.HasPrefix(rest, "-") {
			return len(d.text) - len(rest)
		}
	}
	return 0
}

// beforeLine offers lines ahead of the blank lines and comments that lead up to an offset, and then among those.
func (d document) beforeLine(offset int, lines string) (edits []edit) {
	if offset == len(d.text) && !strings.HasSuffix(d.text, "\n") {
		edits = append(edits, insertion(offset, "\n"+lines))
	}
	for at := d.lineStart(offset); ; {
		edits = append(edits, insertion(at, lines))
		if at == 0 {
			break
		}
		previous := d.lineStart(at - 1)
		if line := strings.TrimSpace(d.text[previous:at]); line != "" && line[0] != '#' && line != "..." {
			break
		}
		at = previous
	}
	slices.Reverse(edits)
	return edits
}

// beforeClosing offers an item ahead of each of the last closing brackets in a range, with and without a comma.
func (d document) beforeClosing(from, to int, item string) (edits []edit) {
	const mostTried = 32
	for at := to - 1; at >= from && len(edits) < mostTried; at-- {
		if d.text[at] == ']' || d.text[at] == '}' {
			edits = append(edits, insertion(at, ", "+item), insertion(at, item))
		}
	}
	return edits
}
