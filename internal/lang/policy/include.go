package policy

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/baleen-xdp/baleen/internal/source"
)

// An Included file is one of those that an entry of `include` stands for. Its JSON is stored in bundles.
type Included struct {
	// Name has no folder.
	Name    string `json:"name"`
	Content []byte `json:"content"`
}

const wildcards = "*?["

var errTooMuchIncluded = errors.New("the files are too large")

// HasWildcards reports whether an entry of `include` may stand for any number of files.
func HasWildcards(pattern string) bool { return strings.ContainsAny(filepath.Base(pattern), wildcards) }

// Includes reports whether an entry of `include` takes a name in its folder. As in a shell, no wildcard matches a leading dot.
func Includes(pattern, name string) bool {
	pattern = filepath.Base(pattern)
	matches, _ := filepath.Match(pattern, name) // the loader has checked the pattern
	return matches && (name[0] != '.' || pattern[0] == '.')
}

// ReadIncluded reads the files of a path whose last part may have wildcards, in order of name.
// Unlike filepath.Glob, it fails on a folder that it cannot read, so that no customer is left out in silence.
func ReadIncluded(path string, readFile func(path string) ([]byte, error)) (files []Included, err error) {
	folder, pattern := filepath.Dir(path), filepath.Base(path)
	if !HasWildcards(pattern) {
		content, err := readFile(path)
		return []Included{{pattern, content}}, err
	}
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	size := 0
	for _, entry := range entries {
		name := entry.Name()
		if !Includes(pattern, name) {
			continue
		}
		content, err := readFile(filepath.Join(folder, name))
		if err != nil {
			return nil, err
		}
		if size += len(content); size > source.MaxSize {
			return nil, errTooMuchIncluded
		}
		files = append(files, Included{name, content})
	}
	return files, nil
}

var includedSchema = schema{
	what:    "an included file",
	keys:    []string{"version", "sets", "patterns", "names", "routes", "profiles"},
	example: "routes: [" + routeSchema.example + "]",
}

// include returns the keys of each included file. One that several entries match counts once.
func (l *loader) include(p pair) (parts []fields) {
	const example = "customers/*.yaml"
	seen := map[string]bool{filepath.Clean(l.policy.Name): true}
	for _, item := range l.list(p, example) {
		pattern, ok := l.scalar(pair{key: p.key, value: item}, "give a path, such as "+example)
		if !ok || l.shouldStop() || !l.isUTF8(pattern) || !l.checkPattern(pattern) {
			continue
		}
		_, path := l.locate(pattern)
		files, err := l.opts.Include(pattern.Text, path)
		if errors.Is(err, errTooMuchIncluded) {
			l.exceed(tooManyBytes(pattern))
		} else if failure, ok := errors.AsType[*fs.PathError](err); ok {
			l.fail(unreadable(pattern, failure))
		} else if err != nil {
			l.fail(err)
		}
		for i := 0; err == nil && i < len(files) && !l.shouldStop(); i++ {
			if i > 0 && i%progressStep == 0 {
				l.opts.Progress("reading "+pattern.Text, int64(i), int64(len(files)))
			}
			if name := filepath.Join(filepath.Dir(path), files[i].Name); !seen[name] {
				seen[name], parts = true, append(parts, l.includeFile(pattern, name, files[i].Content))
			}
		}
		if len(files) > progressStep {
			l.opts.Progress("reading "+pattern.Text, int64(len(files)), int64(len(files)))
		}
	}
	return parts
}

func (l *loader) checkPattern(pattern source.Snippet) bool {
	if _, err := filepath.Match(filepath.Base(pattern.Text), ""); err != nil {
		l.fail(faultAt(pattern, "use * for any text, ? for one character, and [a-z] for one of several", "this pattern is malformed"))
	} else if strings.ContainsAny(filepath.Dir(pattern.Text), wildcards) {
		l.fail(faultAt(pattern, "name each folder in an entry of its own", "only the last part of a path can have wildcards"))
	} else {
		return true
	}
	return false
}

func (l *loader) includeFile(pattern source.Snippet, path string, content []byte) fields {
	l.policy.Files, l.policy.Size = append(l.policy.Files, path), l.policy.Size+len(content)
	if l.policy.Size > source.MaxSize {
		l.exceed(tooManyBytes(pattern))
	}
	if !l.reserve(memoryPerFileByte * int64(len(content))) {
		return nil
	}
	file, err := decodeText(path, content)
	var root *node
	if err == nil {
		root, err = l.parse(file)
	}
	if err != nil {
		l.fail(err)
		return nil
	}
	l.folders[file] = filepath.Dir(pattern.Text)
	f, _ := l.fields(root, &includedSchema)
	if version, given := f["version"]; given {
		l.checkVersion(version)
	}
	return f
}

// locate returns the name that the policy's own file would give a path, and where that is.
func (l *loader) locate(written source.Snippet) (name, path string) {
	if filepath.IsAbs(written.Text) {
		return written.Text, written.Text
	}
	name = written.Text
	if folder, isIncluded := l.folders[written.File()]; isIncluded {
		name = filepath.Join(folder, name)
	}
	return name, filepath.Join(filepath.Dir(written.File().Name), written.Text)
}

// definitions is named for the policy and the files that it includes, which share one scope.
func (l *loader) definitions(parts []fields, key, what, example string) (all []pair) {
	seen := names{}
	for _, part := range parts {
		for _, definition := range l.named(part[key], what, example) {
			if l.claim(seen, definition.key.text, what) {
				all = append(all, definition)
			}
		}
	}
	return all
}
