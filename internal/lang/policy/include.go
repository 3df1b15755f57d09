package policy

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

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
		if err != nil {
			continue
		}
		var admitted []*includedFile
		for i := 0; i < len(files) && !l.shouldStop(); i++ {
			if name := filepath.Join(filepath.Dir(path), files[i].Name); !seen[name] {
				seen[name], admitted = true, append(admitted, l.admitFile(pattern, name, files[i].Content))
			}
		}
		l.parseAll("reading "+pattern.Text, admitted)
		for i := 0; i < len(admitted) && !l.shouldStop(); i++ {
			parts = append(parts, l.includedKeys(pattern, admitted[i]))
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

// An includedFile has a root once it is parsed, or else an error, which is reported in its turn.
type includedFile struct {
	file *source.File
	// sizeSoFar is that of the policy, up to and with this file.
	sizeSoFar int
	root      *node
	err       error
}

// admitFile holds a file to the limits that must be checked before it is parsed.
func (l *loader) admitFile(pattern source.Snippet, path string, content []byte) *includedFile {
	l.policy.Files, l.policy.Size = append(l.policy.Files, path), l.policy.Size+len(content)
	if l.policy.Size > source.MaxSize {
		l.exceed(tooManyBytes(pattern))
	}
	in := &includedFile{sizeSoFar: l.policy.Size}
	if l.reserve(memoryPerFileByte * int64(len(content))) {
		if in.file, in.err = decodeText(path, content); in.err == nil {
			in.err = l.countValues(in.file)
		}
	}
	return in
}

// parseAll uses every core, since a host with thousands of files waits for this at each change.
func (l *loader) parseAll(what string, files []*includedFile) {
	workers := runtime.GOMAXPROCS(0)
	for done := 0; done < len(files) && !l.shouldStop(); {
		batch := files[done:min(done+progressStep, len(files))]
		var parsing sync.WaitGroup
		for share := range slices.Chunk(batch, len(batch)/workers+1) {
			parsing.Go(func() {
				for _, in := range share {
					if in.err == nil {
						in.root, in.err = parseYAML(l.ctx, in.file)
					}
				}
			})
		}
		parsing.Wait()
		if done += len(batch); len(files) > progressStep {
			l.opts.Progress(what, int64(done), int64(len(files)))
		}
	}
}

func (l *loader) includedKeys(pattern source.Snippet, in *includedFile) fields {
	if in.err == nil {
		in.err = l.weigh(in.root, in.sizeSoFar)
	}
	if in.err != nil {
		l.fail(in.err)
		return nil
	}
	l.folders[in.file] = filepath.Dir(pattern.Text)
	f, _ := l.fields(in.root, &includedSchema)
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
