package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/baleen-xdp/baleen/internal/control/state"
	"github.com/baleen-xdp/baleen/internal/lang/bundle"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/source"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// sentName stands for a policy that came as text. It is no absolute path, so no reload looks for it.
const sentName = "<api>"

// A Submission is a policy that a daemon is asked to check or apply.
type Submission struct {
	// Text, unless empty, is the policy. Otherwise the daemon reads its own.
	Text string
	// Files are under the names that the policy gives them. They hide those on the disk, and a Text can name no others.
	Files map[string]string
	// Interfaces, if there are none, are the daemon's, or else all that have a policy.
	Interfaces    []string
	ConfirmWithin time.Duration
}

// A destination is the interfaces of a submission, as they stood before it was read.
type destination struct {
	targets []target
	options state.Options
	// path is empty if their policy came from no file of this host. files are those that it names.
	path  string
	files map[string]bundle.Digest
}

func (k *Keeper) destinationOf(t *transaction, typed []string) (d destination, err error) {
	var names []string
	served := k.served(t)
	for _, name := range typed {
		names = append(names, t.canonical(name))
	}
	if names == nil {
		names = served
	}
	if names == nil {
		names = t.record.Names()
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		entry := t.record.Interfaces[name]
		if typed == nil && (entry.Detached() || t.indexOf(name) == 0) {
			continue
		}
		own := destination{options: k.Options, path: k.Policy}
		if now := entry.InForce; now != nil {
			own.options, own.files = now.Options, now.Manifest.Files
			isFile := filepath.IsAbs(now.Manifest.Name) && now.Manifest.Revision == bundle.Revision{}
			if isFile && (k.Policy == "" || !slices.Contains(served, name)) {
				own.path = now.Manifest.Name
			}
		}
		if d.targets != nil && (own.path != d.path || own.options != d.options) {
			return d, fmt.Errorf("%s and %s have different policies or flags: name the interfaces", d.targets[0].name, name)
		}
		own.targets = append(d.targets, targetOf(name, entry))
		d = own
	}
	d.path = cmp.Or(d.path, k.Policy)
	return d, nil
}

func (k *Keeper) read(ctx context.Context, s Submission, reader *Reader, keepFeeds bool) (d destination, change Change, err error) {
	_, err = k.c.transact(ctx, func(t *transaction) (err error) {
		d, err = k.destinationOf(t, s.Interfaces)
		return err
	})
	if s.Text == "" && err == nil && d.path == "" {
		err = errors.New("the daemon has no policy file of its own: send a policy")
	}
	if err != nil {
		return d, change, err
	}
	feeds := k.c.folder.Feeds()
	if !keepFeeds {
		feeds.Write = nil
	}
	options := reader.options(ctx, k.resolve, func(f *policy.Feed) ([]byte, error) {
		content, _, err := feeds.Get(ctx, f, false) // as in a reload
		return content, err
	})
	name, text := sentName, []byte(s.Text)
	if s.Text == "" {
		name = d.path
		if text, err = options.ReadFile("", name); err != nil {
			return d, change, err
		}
	}
	var unused func() error
	if s.Text != "" || len(s.Files) > 0 {
		unused = s.layOver(&options, d.files)
	}
	change = Change{Options: d.options, Force: true, ConfirmWithin: s.ConfirmWithin, SSH: k.SSH}
	if change.Policy, change.Bundle, err = bundle.Freeze(ctx, name, text, options); err == nil && unused != nil {
		err = unused()
	}
	return d, change, err
}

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

// Check compiles a submission, and changes nothing.
func (k *Keeper) Check(ctx context.Context, s Submission, reader *Reader) (*policy.Policy, warning.List, error) {
	_, change, err := k.read(ctx, s, reader, false)
	if err != nil {
		return nil, nil, err
	}
	_, warnings, err := Check(ctx, change.Policy)
	return change.Policy, append(warnings, CookieLosses(change.Policy)...), err
}

// Apply puts a submission in force, with the flags that its interfaces have. If another change comes between,
// it reads the files again, since that change may have seen newer ones.
func (k *Keeper) Apply(ctx context.Context, s Submission, reader *Reader) (report Report, err error) {
	if s.Text == "" && len(s.Files) > 0 {
		return report, &Error{Kind: BadPolicy, Message: "the next reload would lose these files: write them to the disk and apply that, or send a whole policy with them"}
	}
	err = untilNotOvertaken(func() error {
		d, change, err := k.read(ctx, s, reader, true)
		if err != nil {
			return err
		} else if d.targets == nil {
			return errors.New("no filter is attached: name the interfaces")
		}
		report = Report{}
		return k.replace(ctx, &report, change, d.targets, byAPI)
	})
	return report, err
}
