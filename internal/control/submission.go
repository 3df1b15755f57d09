package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/baleen-xdp/baleen/internal/control/state"
	"github.com/baleen-xdp/baleen/internal/lang/bundle"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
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
		d.path, d.options, d.files = own.path, own.options, own.files
		d.targets = append(d.targets, targetOf(name, entry))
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
