// Package addrlist reads lists of addresses in the forms that feeds publish, firewalls dump and spreadsheets save.
//
// A list decides whose packets are dropped, so nothing is guessed in silence. What has one likely meaning
// is read; what is skipped or adjusted gets a warning; what has two meanings is an error that names both.
//
// Each format has a file of its own and a row in the table in format.go. They all hand their entries to a list.
package addrlist

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/big"
	"strings"

	"github.com/baleen-xdp/baleen/internal/source"
)

const (
	// maxErrors is how many bad lines are reported before the rest of a file is left unread.
	maxErrors = 5
	// progressStep is the number of bytes between two reports of progress.
	progressStep = 1 << 20
)

// Contents say how a file was read, and what that gave.
type Contents struct {
	Format  string
	Entries int
	// IPv4 and IPv6 count each address once.
	IPv4 uint64
	IPv6 *big.Int
}

// A Summary describes a file that was read without error.
type Summary struct {
	Contents
	Warnings []*source.Diagnostic
}

// Options say how to read a list. The zero value is fine.
type Options struct {
	// Format is one of Formats, or empty to tell it from the text.
	Format string
	// Where, unless empty, takes only the rows that meet all its conditions. It is an error if none does, unless AllowEmpty is set.
	Where      []Condition
	AllowEmpty bool
	// Stored says that the list comes from a bundle, which must open even if this release is stricter than its own.
	Stored bool
	// Progress, if not nil, is told how many bytes are read.
	Progress func(done, total int64)
}

// Read adds the entries of a list to a builder.
// The error is the context's, or joins one *source.Diagnostic for each of the first few bad lines.
func Read(ctx context.Context, file *source.File, into *Builder, opts Options) (Summary, error) {
	if opts.Progress == nil {
		opts.Progress = func(_, _ int64) {}
	}
	defer opts.Progress(int64(len(file.Text)), int64(len(file.Text)))
	if opts.Stored && opts.Format == "" && opts.Where == nil { // release bdde798 had neither
		return readStored(ctx, file, into, opts)
	}
	return read(ctx, file, into, opts)
}

func read(ctx context.Context, file *source.File, into *Builder, opts Options) (Summary, error) {
	f := formatOf(file, opts.Format)
	l := &list{ctx: ctx, file: file, into: &Builder{Seen: into.Seen}, progress: opts.Progress, choice: newChoice(opts.Where)}
	if opts.Where != nil && !f.hasColumns {
		return Summary{}, refuse(opts.Where[0].Column, "remove `where`", "%s has the format %s, which has no columns", file.Name, f.name)
	}
	if err := f.read(l); err != nil {
		return Summary{}, err
	}
	if err := cmp.Or(l.stop, l.checkChoice(opts.AllowEmpty), l.checkEnd(), l.sizes.verdict(), l.senses.verdict()); err != nil {
		return Summary{}, err
	}
	summary := l.summary(f.name)
	into.take(l.into)
	return summary, nil
}

// A list is a file that is being read, in whatever format.
type list struct {
	ctx      context.Context
	file     *source.File
	into     *Builder
	progress func(done, total int64)
	// asReleased leaves out the checks and the budgets that release bdde798 did not have.
	asReleased bool
	choice     choice

	entries  int
	spent    int   // of maxEntries
	stop     error // why nothing more is read
	reported int   // bytes, to progress
	warnings []*source.Diagnostic
	doubts   [doubtKinds]struct {
		first *source.Diagnostic
		count int
	}
	end    ending
	sizes  sizeEvidence
	senses senseEvidence
	keys   map[string]columnName // of JSON, which repeat
}

// eachLine visits the lines that are not blank, and goes on after the first few errors.
func (l *list) eachLine(visit func(source.Snippet) error) error {
	var errs []error
	for line := range l.file.Lines() {
		if l.advance(line); l.stop != nil {
			return l.stop
		}
		if len(line.Text) > maxLineLength && !l.asReleased {
			return errors.Join(append(errs, lineTooLong(line))...)
		}
		if err := visit(line); err != nil {
			errs = append(errs, err)
			if len(errs) == maxErrors {
				break
			}
		}
	}
	return errors.Join(errs...)
}

// eachRow is eachLine without the comments.
func (l *list) eachRow(visit func(source.Snippet) error) error {
	return l.eachLine(func(line source.Snippet) error {
		switch {
		case startsComment(line.Text):
			return nil
		case line.Text[0] == '<' && l.rows() == 0 && looksLikeMarkup(line.Text):
			return notAList(line)
		}
		return visit(line)
	})
}

func (l *list) advance(to source.Snippet) {
	if start := to.Extent().Start; start-l.reported >= progressStep {
		l.reported, l.stop = start, cmp.Or(l.stop, l.ctx.Err())
		l.progress(int64(start), int64(len(l.file.Text)))
	}
}

// add takes an entry, which is written at a place.
func (l *list) add(e entry, at source.Snippet) error {
	if err := l.count(e, at); err != nil {
		return err
	}
	l.into.AddEntry(e.addresses(), at)
	return nil
}

// count is add for an entry whose addresses the caller hands to the builder itself.
func (l *list) count(e entry, at source.Snippet) error {
	if err := l.spend(1, at); err != nil {
		return err
	}
	if !l.asReleased {
		if e.doubt == lengthCutShort {
			return cutLength(e, at)
		}
		l.end.observe(e, at)
	}
	l.entries++
	l.doubt(e.doubt, e, at)
	return nil
}

// addWhole takes text that must be an entry and nothing else.
func (l *list) addWhole(text source.Snippet) error {
	e, err := parseWhole(text)
	if err != nil {
		return err
	}
	return l.add(e, text)
}

func parseWhole(text source.Snippet) (entry, error) {
	e, note, fault := parseEntry(text.Text)
	switch {
	case fault != nil:
		return e, mistake(text, fault)
	case note != "":
		return e, refuse(tail(text, note), entryHint, "unexpected text after the address")
	}
	return e, nil
}

// doubt warns of the first entry of each kind, and counts the others.
func (l *list) doubt(kind doubt, e entry, at source.Snippet) {
	if kind == certain {
		return
	}
	seen := &l.doubts[kind]
	if seen.count++; seen.count == 1 {
		seen.first = kind.warning(e, at)
	}
}

func (l *list) warn(at source.Snippet, hint, format string, args ...any) {
	l.warnings = append(l.warnings, at.Warn(source.Faultf(at.Span(), format, args...).WithHint("%s", hint)))
}

func (l *list) summary(format string) Summary {
	s := Summary{Contents{Format: format, Entries: l.entries}, l.warnings}
	s.IPv4, s.IPv6 = l.into.count()
	for _, doubt := range l.doubts {
		if doubt.count > 1 {
			doubt.first.Message += fmt.Sprintf(" (and %d more like it)", doubt.count-1)
		}
		if doubt.count > 0 {
			s.Warnings = append(s.Warnings, doubt.first)
		}
	}
	return s
}

// refuse returns an error that marks the whole of a snippet.
func refuse(at source.Snippet, hint, format string, args ...any) error {
	return at.Diagnose(source.Faultf(at.Span(), format, args...).WithHint("%s", hint))
}

func looksLikeMarkup(line string) bool { return strings.HasSuffix(line, ">") }

func notAList(line source.Snippet) error {
	return refuse(line, "the download may have saved an error page", "this is HTML or XML, not a list of addresses")
}

// untrimmed returns a line with the space before it.
func (l *list) untrimmed(line source.Snippet) source.Snippet {
	at := line.Extent()
	at.Start = strings.LastIndexByte(l.file.Text[:at.Start], '\n') + 1
	return l.file.Slice(at)
}

// tail returns the end of a snippet, given its text.
func tail(s source.Snippet, text string) source.Snippet {
	return s.Slice(source.Span{Start: len(s.Text) - len(text), End: len(s.Text)})
}

// cutAt cuts a snippet at the first of some bytes. Neither part has space around it.
func cutAt(s source.Snippet, stops string) (before, after source.Snippet) {
	at := strings.IndexAny(s.Text, stops)
	if at < 0 {
		return s, tail(s, "")
	}
	return s.Slice(source.Span{End: at}).Trim(), tail(s, s.Text[at+1:]).Trim()
}

// nextWord cuts off a word, or a string in double quotes.
func nextWord(s source.Snippet) (word, rest source.Snippet) {
	if strings.HasPrefix(s.Text, `"`) {
		if end := strings.IndexByte(s.Text[1:], '"'); end >= 0 {
			return s.Slice(source.Span{End: end + 2}), tail(s, s.Text[end+2:]).Trim()
		}
	}
	return cutAt(s, " \t")
}
