package daemon

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"github.com/baleen-xdp/baleen/internal/control/state"
	"github.com/baleen-xdp/baleen/internal/lang/bundle"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/lang/lint"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

// A cause says why a policy is loaded.
type cause string

const (
	atStart  cause = "start"
	bySignal cause = "SIGHUP"
	byWatch  cause = "a file changed"
)

// reload reads the daemon's policy or, if it has none, the files that each interface's policy came from.
func (d *Daemon) reload(why cause) error {
	d.watcher, d.postponed = watcher{}, false
	record, _ := d.controller.Folder.Read() // start has logged the error
	sources := map[string][]string{d.Policy: d.Interfaces}
	if d.Policy == "" {
		clear(sources)
		for _, name := range record.Names() {
			if applied := record.Interfaces[name].InForce; applied != nil && filepath.IsAbs(applied.Manifest.Name) {
				sources[applied.Manifest.Name] = append(sources[applied.Manifest.Name], name)
			}
		}
	}
	var errs error
	for path, interfaces := range sources {
		b, err := d.read(path, d.resolver(record, why))
		if err == nil {
			err = d.controller.withRecord(func(record state.Record) (bool, error) { return d.serve(record, b, interfaces, why) })
		}
		if err != nil {
			d.Log.Error("cannot load the policy; what is in force stays", "policy", path, "cause", why, "error", err)
		}
		errs = errors.Join(errs, err)
	}
	d.countReload(errs)
	return errs
}

// resolver answers from the record at the start, when DNS may not be up yet.
func (d *Daemon) resolver(record state.Record, why cause) expr.Resolver {
	return func(host string) ([]netip.Addr, error) {
		for _, name := range d.Interfaces {
			if applied := record.Interfaces[name].Confirmed; why == atStart && applied != nil && applied.Manifest.Hosts[host] != nil {
				return applied.Manifest.Hosts[host], nil
			}
		}
		if d.Resolver == nil {
			return expr.SystemResolver(host)
		}
		return d.Resolver(host)
	}
}

// read watches each file that it tries, so that mending a missing or a bad one counts as a change.
func (d *Daemon) read(path string, resolver expr.Resolver) (*bundle.Bundle, error) {
	readFile := func(_, path string) ([]byte, error) {
		d.watcher.add(path)
		return os.ReadFile(path)
	}
	text, err := readFile("", path)
	if err != nil {
		return nil, err
	}
	p, b, err := bundle.Freeze(context.Background(), path, text, policy.Options{Resolver: resolver, ReadFile: readFile})
	if err != nil {
		return nil, err
	}
	for _, warning := range slices.Concat(p.Warnings, lint.Policy(p)) {
		d.warn("%v", warning)
	}
	return b, nil
}

// serve applies a bundle to the interfaces that should have it: at once to all that have the same options.
func (d *Daemon) serve(record state.Record, b *bundle.Bundle, interfaces []string, why cause) (save bool, errs error) {
	served := fingerprint(b.Manifest, d.Options)
	groups := map[state.Options][]string{}
	for _, name := range interfaces {
		iface := record.Interfaces[name]
		if !d.wants(name, iface, b, why) {
			continue
		}
		options := d.Options
		if now := iface.InForce; now != nil && now.Manifest.Name == b.Name && (why != atStart || now.Options.Monitor) {
			options = now.Options // those of an apply on the side: a reload must not start to enforce
		} else if now != nil {
			options.Next = now.Options.Next
		}
		if exists(name) {
			groups[options] = append(groups[options], name)
			continue
		}
		applied := &state.Applied{ID: rand.Text(), Manifest: b.Manifest, Options: options}
		d.controller.Folder.Add(b)
		record.Interfaces[name], save = state.Interface{InForce: applied, Confirmed: applied, Served: served}, true
	}
	for options, names := range groups {
		change := Change{Bundle: b, Options: options, Interfaces: names, Force: true}
		if _, err := d.controller.apply(record, change); err != nil {
			errs = errors.Join(errs, err)
			continue
		}
		for _, name := range names {
			iface := record.Interfaces[name]
			iface.Served, iface.Rejected = served, ""
			record.Interfaces[name], save = iface, true
		}
		d.applied(change, why)
	}
	return save, errs
}

// wants keeps a reload from undoing what the operator did on the side. SIGHUP is the operator's own wish, and undoes more.
func (d *Daemon) wants(name string, iface state.Interface, b *bundle.Bundle, why cause) bool {
	var reason string
	switch now := iface.InForce; {
	case iface.Pending != nil:
		reason, d.postponed = "its policy waits to be confirmed", true
	case now == nil && iface.Confirmed != nil:
		reason = "it was detached"
	case why == bySignal:
		return true
	case iface.Rejected == fingerprint(b.Manifest, state.Options{}):
		reason = "this policy was taken back; SIGHUP or apply puts it in force"
	case now == nil:
		return true
	case why == byWatch && now.Manifest.Name != b.Name:
		reason = fmt.Sprintf("it runs %s from an apply; SIGHUP goes back to the daemon's policy", now.Manifest.Name)
	case why == byWatch:
		return fingerprint(now.Manifest, state.Options{}) != fingerprint(b.Manifest, state.Options{})
	default: // at the start, the record stands unless the files or flags have changed, or it could not be restored
		return iface.Served != fingerprint(b.Manifest, d.Options) || d.kept[name].failure != nil
	}
	d.Log.Info("leaving an interface as it is", "interface", name, "reason", reason)
	return false
}
