package policy

import (
	"context"
	"io"
	"strings"

	"github.com/baleen-xdp/baleen/internal/memory"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/source"
)

const (
	// maxValues bounds YAML's tree, in which a value of two bytes takes hundreds.
	maxValues = expansionFloor / nodeWeight
	// maxRereadBytes bounds the files that are named again, each mention of which is read and compiled anew.
	maxRereadBytes = 64 << 20
)

// About the most memory that a byte of text takes while it is read.
const (
	memoryPerMatchByte = 32
	memoryPerFileByte  = 4
)

// TooLarge returns the error for a limit that no one place in the policy is to blame for.
func (p *Policy) TooLarge(fault *source.Fault) error {
	return &source.Diagnostic{Message: p.Name + ": the policy is too large: " + fault.Message, Hint: fault.Hint}
}

func (l *loader) parse(file *source.File) (*node, error) {
	if err := l.countValues(file); err != nil {
		return nil, err
	}
	root, err := parseYAML(l.ctx, file)
	if err != nil {
		return nil, err
	}
	return root, l.weigh(root, l.policy.Size)
}

// countValues counts the signs that can start a value, since the library has built the whole tree by the time it returns.
// Like weigh, it holds the policy and its included files to the limits of one file.
func (l *loader) countValues(file *source.File) error {
	for _, sign := range []string{",", "[", "{", ": ", ":\n", `":`, "- ", "-\n", "? ", "?\n"} {
		l.budget.values += strings.Count(file.Text, sign)
	}
	if l.budget.values <= maxValues || l.opts.Stored {
		return nil
	}
	err := file.Diagnose(source.Faultf(source.Span{}, "the policy has more keys and items than the limit of %d", maxValues).
		WithHint("put a long list in a file of its own, and write {file: PATH}"))
	l.exceed(err)
	return err
}

// weigh takes the size of the text that has been read up to the end of this file.
func (l *loader) weigh(root *node, size int) (err error) {
	l.budget.weight += root.weight
	if limit := expansionFloor + expansionFactor*size; l.budget.weight > limit {
		err = faultAt(root.text, "use a set or a profile instead of repeating a value", "with this file, aliases make the policy larger than the limit of %d MiB", limit>>20)
		l.exceed(err)
	}
	return err
}

// A stoppingReader fails once its context has ended, which is the only way to stop the YAML library.
type stoppingReader struct {
	ctx  context.Context
	text io.Reader
}

func (r stoppingReader) Read(into []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.text.Read(into)
}

// A budget is what a loader has spent so far.
type budget struct {
	files        map[string]*source.File // by path, or by a feed's ID
	read, reread int
	// values and weight are those of the YAML.
	values, weight int
	patterns       regex.Totals
	names          int
	// spent is set once a limit is passed, after which nothing more is read.
	spent bool
}

func (l *loader) exceed(err error) {
	l.fail(err)
	l.budget.spent = true
}

// reserve reports whether to go on with a step that takes about so many bytes, and cannot be stopped halfway.
func (l *loader) reserve(bytes int64) bool {
	if err := memory.Room(bytes); err != nil {
		l.exceed(err)
	}
	return !l.budget.spent
}

// readCounted reads a file only once, but counts every mention of it. It returns nil past a limit.
func (l *loader) readCounted(at source.Snippet, key, name string, get func() ([]byte, error), decode decoder) (*source.File, error) {
	b := &l.budget
	file := b.files[key]
	if file != nil {
		b.reread += len(file.Text)
	} else {
		var err error
		if file, err = read(name, get, decode); err != nil {
			return nil, err
		}
		b.files[key], b.read = file, b.read+len(file.Text)
	}
	switch limit := maxRereadBytes + expansionFactor*b.read; {
	case l.opts.Stored:
	case b.read > source.MaxSize:
		l.exceed(tooManyBytes(at))
	case b.reread > limit:
		l.exceed(faultAt(at, "name the file once, and use that set or list in every rule that needs it",
			"files that are named again and again pass the limit of %d MiB in all", limit>>20))
	}
	if !l.reserve(memoryPerFileByte * int64(len(file.Text))) {
		return nil, nil
	}
	return file, nil
}

func tooManyBytes(at source.Snippet) error {
	return faultAt(at, "", "with this one, the policy's files pass the limit of %d MiB in all", source.MaxSize>>20)
}

// admit counts a pattern, and reports whether to read more.
func (l *loader) admit(pattern regex.Pattern, line source.Snippet) bool {
	if fault := l.budget.patterns.Admit(pattern); fault != nil {
		l.exceed(line.Diagnose(fault))
	}
	return !l.shouldStop()
}
