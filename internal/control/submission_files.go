package control

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/baleen-xdp/baleen/internal/lang/bundle"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/source"
)

var errNotSent = errors.New("it was not sent with the policy")

// layOver makes the loader find the submission's files. Since a message quotes the lines of a file, what was sent can name
// on the disk only the files in the policy's folder, and those in force. The function that it returns fails if a file was never asked for.
func (s Submission) layOver(options *policy.Options, inForce map[string]bundle.Digest) (unused func() error) {
	sent, left := map[string][]byte{}, map[string]bool{}
	for name, text := range s.Files {
		sent[filepath.Clean(name)], left[filepath.Clean(name)] = []byte(text), true
	}
	disk := *options
	options.ReadFile = func(name, path string) ([]byte, error) {
		content, isSent := sent[filepath.Clean(name)]
		switch delete(left, filepath.Clean(name)); {
		case isSent:
			return content, nil
		case s.Text == "" && (filepath.IsLocal(name) || inForce[name] != ""):
			return disk.ReadFile(name, path)
		}
		return nil, &fs.PathError{Path: path, Err: errNotSent}
	}
	options.Include = func(pattern, path string) ([]policy.Included, error) {
		byName := map[string]policy.Included{}
		for name, content := range sent {
			if filepath.Dir(name) == filepath.Dir(filepath.Clean(pattern)) && policy.Includes(pattern, filepath.Base(name)) {
				byName[filepath.Base(name)] = policy.Included{Name: filepath.Base(name), Content: content}
				delete(left, name)
			}
		}
		if s.Text == "" {
			stored, err := disk.Include(pattern, path)
			if err != nil && (len(byName) == 0 || !errors.Is(err, fs.ErrNotExist)) {
				return nil, err
			}
			for _, file := range stored {
				if _, hidden := byName[file.Name]; !hidden {
					byName[file.Name] = file
				}
			}
		} else if len(byName) == 0 && !policy.HasWildcards(pattern) {
			return nil, &fs.PathError{Path: path, Err: errNotSent}
		}
		return slices.SortedFunc(maps.Values(byName), func(a, b policy.Included) int { return cmp.Compare(a.Name, b.Name) }), nil
	}
	return func() error {
		if len(left) == 0 {
			return nil
		}
		first := slices.Min(slices.Collect(maps.Keys(left)))
		return &Error{Kind: BadPolicy, Message: fmt.Sprintf("the policy does not name the file %q: give its path as the policy has it", source.Abbreviate(first))}
	}
}
