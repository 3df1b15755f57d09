package policy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/baleen-xdp/baleen/internal/source"
)

// parseYAML reads the one document of a file.
func parseYAML(ctx context.Context, file *source.File) (*node, error) {
	file.KeepURLsSecret()
	text, err := acceptableText(file)
	if err != nil {
		return nil, err
	}
	loader, err := yaml.NewLoader(stoppingReader{ctx, bytes.NewReader(text)})
	if err != nil {
		return nil, err
	}
	builder := treeBuilder{ctx: ctx, cursor: cursor{file: file}, anchored: map[*yaml.Node]*node{}}
	var root *node
	for {
		var document yaml.Node
		if err := loader.Load(&document); errors.Is(err, io.EOF) {
			break
		} else if ctx.Err() != nil {
			return nil, ctx.Err()
		} else if err != nil {
			return nil, syntaxError(file, err)
		}
		n, err := builder.build(document.Content[0], false)
		switch {
		case err != nil:
			return nil, err
		case n.isNull(): // a stray ---
		case root != nil:
			return nil, faultAt(n.text, "remove the --- above it: a policy is one document", "a second YAML document starts here")
		default:
			root = n
		}
	}
	if root == nil {
		return nil, file.Diagnose(source.Faultf(source.Span{}, "the policy is empty").WithHint("the smallest policy is `version: 1`"))
	}
	return root, nil
}

// structure matches the start of a line, after its indentation, up to where a space is part of YAML's syntax.
var structure = regexp.MustCompile(`^(- *)*([\w.-]+:)?$`)

// longestKey keeps the search for a misplaced space to the start of a line.
const longestKey = 128

// acceptableText returns the file's text, byte for byte, but for two things that YAML would needlessly refuse:
// tabs on lines with no content, and bytes of an 8-bit encoding. Those become a letter here; they are harmless
// in a comment, and a value that holds one is refused later.
func acceptableText(file *source.File) ([]byte, error) {
	text := []byte(file.Text)
	start := 0
	for line := range strings.Lines(file.Text) {
		content := strings.TrimLeft(line, " \t")
		indent := len(line) - len(content)
		if content == "" || content[0] == '\n' || content[0] == '#' {
			copy(text[start:], strings.Repeat(" ", indent))
		}
		for at, r := range content {
			if r >= ' ' && r <= '~' || r == '\t' || r == '\n' {
				continue
			}
			_, size := utf8.DecodeRuneInString(content[at:])
			span := source.Span{Start: start + indent + at, End: start + indent + at + size}
			switch {
			case r == utf8.RuneError && size == 1:
				text[span.Start] = 'x'
			case unicode.IsControl(r) || r == '\u2028' || r == '\u2029' || r == '\ufffe' || r == '\uffff':
				return nil, file.Diagnose(source.Faultf(span, "a raw control character").
					WithHint("remove it; in a regex, write %s between single quotes", escapeBytes(content[at:at+size])))
			case (unicode.IsSpace(r) || unicode.Is(unicode.Cf, r)) && at < longestKey && structure.MatchString(content[:at]):
				return nil, file.Diagnose(source.Faultf(span, "%U is not a plain space, which YAML needs here", r).
					WithHint("delete it and type a space: text copied from a web page often has these"))
			}
		}
		start += len(line)
	}
	return text, nil
}

// syntaxError explains the library's error in terms of what the author probably meant.
func syntaxError(file *source.File, err error) error {
	load, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return file.Diagnose(source.Faultf(source.Span{}, "bad YAML: %v", err))
	}
	places := cursor{file: file}
	opening := places.seek(load.ContextMark.Line, load.ContextMark.Column)
	at := places.seek(load.Mark.Line, load.Mark.Column)
	if load.Message == "could not find expected ':'" || load.Message == "found unexpected end of stream" {
		at = opening
	}
	fault := explainSyntax(load, file.Text, at, opening)
	if fault.Span == (source.Span{}) {
		_, size := utf8.DecodeRuneInString(file.Text[at:])
		fault.Span = source.Span{Start: at, End: at + size}
	}
	return file.Diagnose(fault)
}

// valueStart matches a line up to its last value that has no quotes.
var valueStart = regexp.MustCompile(`^\s*(?:- +)*(?:(?:.*[{,]\s*)?[\w.-]+: +)?`)

func explainSyntax(load *yaml.LoadError, text string, at, opening int) *source.Fault {
	fault := func(message string) *source.Fault { return &source.Fault{Message: message} }
	lineStart := strings.LastIndexByte(text[:at], '\n') + 1
	line, _, _ := strings.Cut(text[lineStart:], "\n")
	before, rest := text[lineStart:at], line[at-lineStart:]
	start := len(valueStart.FindString(before))
	inFlow := strings.Contains(load.ContextMsg, "flow") || strings.Contains(before[:start], "{")
	value := intendedValue(line[start:], inFlow)
	quoteIt := "put the value in single quotes: " + singleQuoted(value)
	indent := line[:len(line)-len(strings.TrimLeft(line, " \t"))]
	switch message := load.Message; {
	case strings.HasPrefix(line, "```"):
		return fault("this is a Markdown fence").WithHint("delete the lines with ``` around the policy")
	case strings.Contains(indent, "\t") && len(before) <= len(indent) || strings.Contains(message, "a tab character"):
		return fault("a tab in the indentation").WithHint("YAML is indented with spaces only")
	case load.ContextMsg == "while scanning a quoted scalar" && strings.Contains(message, "found unexpected"):
		return fault("this quote is never closed").WithHint("close it; between single quotes, a quote is written twice")
	case strings.Contains(load.ContextMsg, "quoted scalar") && (strings.Contains(message, "escape") || strings.Contains(message, "hexadecimal")):
		return fault("between double quotes, YAML takes a backslash for itself").
			WithHint("use single quotes: %s", requote(text[opening:]))
	case strings.HasPrefix(value, "!"):
		return fault(tagMessage).WithHint("%s", quoteIt)
	case strings.Contains(message, "unknown anchor"):
		return fault("YAML reads * as an alias, and no anchor has this name").WithHint("mark a value with &name first, or %s", quoteIt)
	case strings.HasPrefix(rest, "@"):
		return fault("YAML does not let a value start with @").WithHint("a set is tested as `src net @NAME`, and patterns as `payload ~ @NAME`")
	case message == "could not find expected ':'":
		return fault("expected `key: value`").WithHint("a key needs a colon and a space after it, and an item of a list a dash and a space before it")
	case strings.HasPrefix(value, "'") || strings.HasPrefix(value, `"`):
		return fault("text follows the closing quote").WithHint("quote the whole value, and write a single quote inside single quotes twice")
	case strings.HasPrefix(message, "mapping values") && strings.Contains(before[:start], ": "):
		return fault("YAML reads this colon as the end of a key").WithHint("%s", quoteIt)
	case strings.HasPrefix(message, "mapping values"):
		return fault("this key continues the value on the line above").
			WithHint("line it up with the keys beside it, and check that the line above has a space after its colon")
	case inFlow && rest != "" && strings.ContainsAny(rest[:1], "[]{}:?") && before[start:] != "" && !strings.ContainsAny(before[start:start+1], "[{") &&
		load.ContextMark.Line == load.Mark.Line:
		return fault(fmt.Sprintf("inside { } or [ ], YAML takes %q for itself", rest[:1])).WithHint("%s", quoteIt)
	case strings.HasPrefix(message, "did not find expected ','"):
		return fault("expected"+strings.TrimPrefix(message, "did not find expected")).
			WithHint("check the commas and the closing bracket of the %c on line %d, and put single quotes around a value that holds any of , : [ ] { } #",
				text[min(opening, len(text)-1)], load.ContextMark.Line)
	case strings.Contains(message, "'-' indicator") && strings.HasPrefix(rest, "except:"):
		return fault("a key cannot follow the items of a list").WithHint("put the items under `list:`, beside `except:`")
	case message == "did not find expected key" || strings.Contains(message, "'-' indicator") || strings.Contains(message, "<document start>"):
		return fault("this does not fit the indentation of the lines above").WithHint("line up the keys of a mapping, and the dashes of a list")
	}
	return fault("bad YAML: " + load.Message).WithHint("if this is part of a value, put the value in single quotes")
}
