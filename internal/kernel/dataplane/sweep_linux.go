package dataplane

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/warning"
)

// sweep removes what is no longer in use, whatever left it: this command, one that was killed, or an interface
// or namespace that is gone.
func (p *pins) sweep() error {
	if p.lock == nil {
		return nil
	}
	scraps, err := list(p.root, scratchName)
	for _, path := range scraps {
		err = errors.Join(err, os.RemoveAll(path))
	}
	if err != nil {
		return err
	}
	if err := p.followWithOutbound(false); err != nil {
		return err
	}
	links, err := p.links()
	if err != nil {
		return err
	}
	for _, l := range links {
		if l.ifindex == 0 {
			if err := os.Remove(l.path); err != nil {
				return err
			}
		}
	}
	if err := errors.Join(p.sweepEntries(links), p.sweepDevices(links)); err != nil {
		return err
	}
	namespaces, err := list(p.root, namespacePrefix)
	for _, namespace := range namespaces {
		err = errors.Join(err, p.sweepNamespace(namespace, links))
	}
	return err
}

func (p *pins) sweepEntries(links []pinnedLink) error {
	paths, err := list(filepath.Join(p.root, entriesName), "")
	for _, path := range paths {
		if !slices.ContainsFunc(links, func(l pinnedLink) bool { return l.ifindex != 0 && l.entry == entry(path) }) {
			err = errors.Join(err, p.discard(path))
		}
	}
	return err
}

func (p *pins) sweepNamespace(namespace string, links []pinnedLink) error {
	live, dead, err := generations(namespace, links)
	switch {
	case err != nil:
		return err
	case len(live) == 0 && namespace == p.home:
		return errors.Join(p.untune(), p.discard(namespace))
	case len(live) == 0:
		return p.discard(namespace)
	case len(dead) == 0:
		return nil
	}
	if err := p.fold(namespace, live, dead); err != nil {
		return err
	}
	for _, g := range dead {
		if err := p.discard(string(g)); err != nil {
			return err
		}
	}
	return nil
}

// tidy ends a command that changes things. Its failure undoes nothing, and the next command tries again.
func (p *pins) tidy() (warnings warning.List) {
	dir := filepath.Dir(p.root)
	if err := p.followWithOutbound(true); err != nil {
		warnings.Addf(warning.Filter, "the outbound rules do not follow the filters: %v", err)
	}
	if err := p.sweep(); err != nil {
		warnings.Addf(warning.Filter, "unused pins remain in %s: %v", dir, err)
	}
	if p.lock != nil {
		removeIfEmpty(filepath.Join(p.root, linksName), filepath.Join(p.root, entriesName), p.root, dir)
	}
	return warnings
}

func removeIfEmpty(dirs ...string) {
	for _, dir := range dirs {
		_ = unix.Rmdir(dir) // fails for one that is not
	}
}
