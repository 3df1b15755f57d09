package addrlist

import (
	"encoding/json"
	"errors"
	"iter"
	"strings"

	"github.com/baleen-xdp/baleen/internal/source"
)

// A jsonValue is the text of a value that encoding/json has found valid. It is taken apart where it stands,
// since a decoded value would not know its place, and would take many times the memory.
type jsonValue struct{ source.Snippet }

const jsonSpace = " \t\n"

// eachJSONValue visits the values in some text, which may have lines of comment between them.
func eachJSONValue(text source.Snippet, visit func(jsonValue) error) error {
	for text = text.Trim(); text.Text != ""; text = tail(text, strings.TrimLeft(text.Text, jsonSpace)) {
		if startsComment(text.Text) {
			_, rest, _ := strings.Cut(text.Text, "\n")
			text = tail(text, rest)
			continue
		}
		length, depth := measureJSON(text.Text)
		value := jsonValue{text.Slice(source.Span{End: max(length, 1)})}
		if depth > maxDepth {
			return tooDeep(value.Snippet)
		}
		if raw := []byte(value.Text); !json.Valid(raw) {
			return badJSON(value.Snippet, json.Unmarshal(raw, &struct{}{}))
		}
		if err := visit(value); err != nil {
			return err
		}
		text = tail(text, text.Text[length:])
	}
	return nil
}

func tooDeep(at source.Snippet) error {
	return refuse(at, "keep only the part with the addresses", "this exceeds the limit of %d levels of nesting", maxDepth)
}

func badJSON(text source.Snippet, err error) error {
	if text.Text[0] == '<' {
		return notAList(text)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		text = text.Slice(source.Span{Start: max(int(syntax.Offset)-1, 0), End: int(syntax.Offset)})
	}
	return refuse(text, "if the file is cut short, "+refetchHint, "bad JSON: %v", err)
}

// measureJSON returns the length and the depth of the value that text starts with, if it is valid.
func measureJSON(text string) (length, deepest int) {
	depth := 0
	for at := 0; at < len(text); at++ {
		switch text[at] {
		case '"':
			for at++; at < len(text) && text[at] != '"'; at++ {
				if text[at] == '\\' {
					at++
				}
			}
			if depth == 0 {
				return min(at+1, len(text)), deepest
			}
		case '{', '[':
			depth++
			deepest = max(deepest, depth)
		case '}', ']':
			if depth--; depth <= 0 {
				return at + 1 + depth, deepest
			}
		case ',', ' ', '\t', '\n':
			if depth == 0 {
				return at, deepest
			}
		}
	}
	return len(text), deepest
}

// is tells the type of a value by its first character.
func (v jsonValue) is(first byte) bool { return v.Text != "" && v.Text[0] == first }

// children yields the members of an object with their keys, or the items of an array.
func (v jsonValue) children() iter.Seq2[source.Snippet, jsonValue] {
	return func(yield func(source.Snippet, jsonValue) bool) {
		if !v.is('{') && !v.is('[') {
			return
		}
		at := 1
		next := func() jsonValue {
			start := len(v.Text) - len(strings.TrimLeft(v.Text[at:], jsonSpace+",:"))
			length, _ := measureJSON(v.Text[start:])
			at = start + length
			return jsonValue{v.Slice(source.Span{Start: start, End: at})}
		}
		for value := next(); value.Text != ""; value = next() {
			var key source.Snippet
			if v.is('{') {
				key, value = value.scalar(), next()
			}
			if !yield(key, value) {
				return
			}
		}
	}
}

// member is empty if v has none of that name.
func (v jsonValue) member(name string) jsonValue {
	for key, value := range v.children() {
		if key.Text == name {
			return value
		}
	}
	return jsonValue{}
}

// scalar returns what a string holds, and any other value as it is written.
func (v jsonValue) scalar() source.Snippet {
	if !v.is('"') {
		return v.Snippet
	}
	inside := v.Slice(source.Span{Start: 1, End: len(v.Text) - 1})
	if strings.Contains(inside.Text, `\`) {
		_ = json.Unmarshal([]byte(v.Text), &inside.Text) // it is valid
	}
	return inside.Trim()
}

// joined returns the items of a pair as one text.
func (v jsonValue) joined(separator string) source.Snippet {
	var items []string
	for _, item := range v.children() {
		if items = append(items, item.scalar().Text); len(items) > 2 {
			break
		}
	}
	return v.Renamed(strings.Join(items, separator))
}
