package policy

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v4"
	"go4.org/netipx"

	"github.com/baleen-xdp/baleen/internal/lang/addrlist"
	"github.com/baleen-xdp/baleen/internal/memory"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/regex/patternfile"
	"github.com/baleen-xdp/baleen/internal/source"
)

var (
	setSchema = schema{
		what:    "a set",
		keys:    []string{"file", "format", "where", "list", "except", "allow_empty", "url", "refresh", "max_change"},
		example: "192.0.2.0/24",
	}
	exceptSchema = schema{
		what:    "`except`",
		keys:    []string{"file", "format", "where", "list", "allow_empty", "url", "refresh", "max_change"},
		example: "192.0.2.1",
	}
	patternsSchema = schema{
		what:    "a pattern list",
		keys:    []string{"file", "list", "allow_empty", "url", "refresh", "max_change"},
		example: "'/foobar/i'",
	}
)

// An origin says where the entries of a set or another list are: in the policy, in a file, or both.
type origin struct {
	items   []*node
	file    *source.File // nil if none, or if it cannot be read
	path    source.Snippet
	reading addrlist.Options // only AllowEmpty is for every kind of list
	except  pair
}

// A decoder turns the bytes of a file into text.
type decoder func(path string, content []byte) (*source.File, error)

func decodeText(path string, content []byte) (*source.File, error) {
	return source.Decode(path, string(content))
}

func (l *loader) origin(p pair, list string, s *schema, kind *listKind) origin {
	var o origin
	switch p.value.kind {
	case yaml.SequenceNode:
		o.items = p.value.items
	case yaml.MappingNode:
		f, good := l.fields(p.value, s)
		o = origin{items: l.list(f["list"], s.example), reading: addrlist.Options{AllowEmpty: l.flag(f["allow_empty"])}, except: f["except"]}
		l.external(&o, f, list, kind)
		if _, given := f["list"]; !given && good && f["file"].value == nil && f["url"].value == nil && f["format"].value == nil {
			l.fail(faultAt(p.key.text, "add `file: PATH`, `url: URL` or `list: [...]`", "%s needs a file or a list", s.what))
		}
	default:
		at := p.value.text
		if p.value.isNull() {
			at = p.key.text
		}
		l.fail(faultAt(at, fmt.Sprintf("write [%s], {file: PATH}, or [] for none", s.example),
			"%s must be a list or a file, but this is %s", s.what, p.value.describe()))
	}
	return o
}

// external reads the origin's file or feed, if it has one.
func (l *loader) external(o *origin, f fields, list string, kind *listKind) {
	file, url := f["file"], f["url"]
	for _, key := range []string{"refresh", "max_change"} {
		if p, given := f[key]; given && url.value == nil {
			l.fail(faultAt(p.key.text, "add `url: URL`, or remove it", "`%s` is only for a list that is downloaded", key))
		}
	}
	mistakes := len(l.errs)
	o.reading.Format, o.reading.Where = l.format(f["format"]), l.where(f["where"])
	switch {
	case file.value != nil && url.value != nil:
		l.fail(faultAt(url.key.text, "remove one, or make two lists", "a list cannot have both `file` and `url`"))
	case len(l.errs) > mistakes:
	case file.value != nil:
		o.path, o.file = l.open(file, kind.decode)
	case url.value != nil:
		l.feed(o, f, list, kind)
	case o.reading.Format != "":
		l.fail(faultAt(f["format"].key.text, "add `file: PATH`, or remove it", "`format` is that of a file, and a set has none"))
	case o.reading.Where != nil:
		l.fail(faultAt(f["where"].key.text, "add `file: PATH`, or remove it", "`where` chooses rows of a file, and this set has none"))
	}
}

func (l *loader) format(p pair) string {
	if p.value == nil {
		return ""
	}
	names := addrlist.Formats()
	return names[l.keyword(p, names...)]
}

func (l *loader) open(p pair, decode decoder) (source.Snippet, *source.File) {
	name, ok := l.scalar(p, "give a path, relative to the policy")
	if !ok || l.shouldStop() || !l.isUTF8(name) {
		return name, nil
	}
	key, path := l.locate(name)
	l.policy.Files = append(l.policy.Files, path)
	file, err := l.readCounted(name, path, path, func() ([]byte, error) { return l.opts.ReadFile(key, path) }, decode)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		l.fail(unreadable(name, &fs.PathError{Path: path, Err: failure.Err}))
	} else if err != nil {
		l.fail(err)
	}
	return name, file
}

func unreadable(name source.Snippet, failure *fs.PathError) error {
	hint := ""
	switch {
	case strings.Contains(name.Text, "://"):
		return faultAt(name, "a set or a list can have `url` in place of `file`", "cannot read a URL as a file")
	case strings.HasPrefix(name.Text, "~") || strings.Contains(name.Text, "$"):
		hint = "~ and variables are not expanded: write the path in full"
	case errors.Is(failure, fs.ErrNotExist) && !filepath.IsAbs(name.Text):
		hint = "a path is relative to the folder of the policy, or of the included file that has it"
	}
	return faultAt(name, hint, "cannot read %s: %v", failure.Path, failure.Err)
}

func read(name string, get func() ([]byte, error), decode decoder) (*source.File, error) {
	content, err := get()
	if err != nil {
		return nil, err
	}
	if err := memory.Room(memoryPerFileByte * int64(len(content))); err != nil {
		return nil, err
	}
	return decode(name, content)
}

// checkFilled keeps a failed download from emptying a list unnoticed.
func (l *loader) checkFilled(o origin, entries int) {
	if entries == 0 && !o.reading.AllowEmpty {
		l.fail(faultAt(o.path, "if that is expected, add `allow_empty: true`", "%s has no entries", o.file.Name))
	}
}

// item returns the text of an entry in the policy.
func (l *loader) item(n *node, s *schema) (source.Snippet, bool) {
	switch {
	case n.kind == yaml.MappingNode && len(n.pairs) == 1 && strings.EqualFold(n.pairs[0].key.text.Text, "file"):
		l.fail(faultAt(n.pairs[0].key.text, "write {file: PATH, list: [...]}", "a file cannot be an item of a list"))
	case n.kind == yaml.MappingNode && len(n.pairs) > 0:
		value := intendedValue(restOfLine(n.text.File(), n.pairs[0].key.text.Extent().Start), n.inFlow)
		if n.inFlow && n.pairs[0].value.isNull() {
			value = n.pairs[0].key.text.Text + ":"
		}
		l.fail(faultAt(n.pairs[0].key.text, "put the item in single quotes: "+singleQuoted(value), "YAML reads the colon after this as the end of a key"))
	case n.kind != yaml.ScalarNode || n.isNull():
		l.fail(faultAt(n.text, "for example: "+s.example, "an item of %s must be a single value, but this is %s", s.what, n.describe()))
	default:
		return n.text.Trim(), true
	}
	return source.Snippet{}, false
}

func (l *loader) set(p pair) *Set {
	var addresses, except addrlist.Builder
	if seen := l.opts.SeenEntry; seen != nil {
		addresses.Seen = func(r netipx.IPRange, at source.Snippet) { seen(SetEntry{p.key.text.Text, r, at, false}) }
		except.Seen = func(r netipx.IPRange, at source.Snippet) { seen(SetEntry{p.key.text.Text, r, at, true}) }
	}
	o := l.origin(p, p.key.text.Text, &setSchema, ofAddresses)
	l.addAddresses(&addresses, o, List{Set: p.key.text.Text})
	if o.except.value != nil && !o.except.value.isNull() {
		l.addAddresses(&except, l.origin(o.except, p.key.text.Text, &exceptSchema, ofAddresses), List{Set: p.key.text.Text, Except: true})
	}
	if !l.reserve(addresses.MemoryForSet()+except.MemoryForSet()) || l.shouldStop() {
		return &Set{Name: p.key.text}
	}
	set, err := addresses.Without(&except)
	if err != nil {
		l.fail(err)
	}
	return &Set{Name: p.key.text, Addresses: set, FilledAtRunTime: len(o.items) == 0 && o.file == nil}
}

func (l *loader) addAddresses(into *addrlist.Builder, o origin, list List) {
	for n := range l.withProgress("reading addresses", o.items) {
		text, ok := l.item(n, &setSchema)
		if !ok {
			continue
		}
		addresses, warning, err := addrlist.ParseEntry(text)
		if err != nil {
			l.fail(err)
			continue
		}
		if warning != nil {
			l.warnings.Add(warning)
		}
		into.AddEntry(addresses, text)
	}
	if o.file == nil {
		return
	}
	o.reading.Stored = l.opts.Stored
	o.reading.Progress = func(done, total int64) { l.opts.Progress("reading "+o.path.Text, done, total) }
	summary, err := addrlist.Read(l.ctx, o.file, into, o.reading)
	if err != nil {
		l.fail(err)
		return
	}
	l.warnings.Add(summary.Warnings...)
	l.checkFilled(o, summary.Entries)
	list.File, list.Contents = o.path.Text, summary.Contents
	l.policy.Lists = append(l.policy.Lists, list)
}

func (l *loader) patterns(p pair) *Patterns {
	patterns := &Patterns{Name: p.key.text}
	o := l.origin(p, p.key.text.Text, &patternsSchema, ofPatterns)
	for n := range l.withProgress("reading patterns", o.items) {
		line, ok := l.item(n, &patternsSchema)
		if !ok {
			continue
		}
		if cause := cutShort(n); cause != nil {
			l.fail(cause)
			if n.inFlow {
				break // the next items are the rest of this one
			}
		} else if n.quoting == source.Plain && strings.Contains(line.Written().Text, "\n") {
			l.fail(faultAt(line, "start each pattern with a dash, lined up with the others", "YAML joins the next line to this pattern"))
		} else if l.checkRegexSpelling(n, line) {
			l.addPattern(patterns, line)
		}
	}
	if o.file != nil {
		l.checkFilled(o, l.addPatternFile(patterns, o.file))
	}
	return patterns
}

func (l *loader) addPattern(patterns *Patterns, line source.Snippet) {
	pattern, warnings, err := regex.ParseLine(line.Text)
	if l.reportParse(line, warnings, err) && l.admit(pattern, line) {
		patterns.List = append(patterns.List, pattern)
		patterns.Lines = append(patterns.Lines, line)
	}
}

// addPatternFile returns how many patterns it read, good or bad.
func (l *loader) addPatternFile(patterns *Patterns, file *source.File) int {
	list := patternfile.Parse(file, l.admit)
	patterns.List, patterns.Lines = append(patterns.List, list.Patterns...), append(patterns.Lines, list.Lines...)
	l.warnings.Add(list.Warnings.List()...)
	for _, mistake := range list.Mistakes {
		l.fail(mistake)
	}
	return len(list.Patterns) + len(list.Mistakes)
}
