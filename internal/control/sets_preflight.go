package control

import (
	"context"
	"fmt"
	"net/netip"
	"reflect"
	"slices"

	"go4.org/netipx"

	"github.com/baleen-xdp/baleen/internal/control/state"
	"github.com/baleen-xdp/baleen/internal/kernel/host"
	"github.com/baleen-xdp/baleen/internal/lang/lint"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/service/overlay"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// CheckSetChange gives a change to a set the warnings that an apply would get. It holds no lock while it works.
// It reads and compiles a policy only if the entries touch the host's subnets, the SSH connection or etcd.
func (c *Controller) CheckSetChange(ctx context.Context, change SetChange) (warnings warning.List) {
	changed := setOf(change.Prefixes)
	if !change.Delete {
		warnings = everyAddressWarning(change.Set, changed)
	}
	record, _ := c.folder.Read() // without one, no policy can be checked
	v, err := c.viewOf(record)
	if err != nil {
		return warnings // the change meets the same error
	}
	lines := lifelines{change.SSH, record.Etcd}
	lines.etcd = slices.DeleteFunc(slices.Clone(lines.etcd), func(member netip.AddrPort) bool { return !changed.Contains(member.Addr()) })
	if !changed.Contains(lines.ssh.Remote.Addr()) && !changed.Contains(lines.ssh.Local.Addr()) {
		lines.ssh = lint.Connection{}
	}
	for _, group := range v.policiesInForce() {
		found, err := c.checkSetChangeUnder(ctx, group, change, lines)
		warnings.Add(found...)
		if err != nil {
			warnings.Addf(warning.LockOut, "cannot tell whether this cuts off the host's own traffic: %v", err)
		}
	}
	return warnings
}

func (c *Controller) checkSetChangeUnder(ctx context.Context, group policyInForce, change SetChange, lines lifelines) (warnings warning.List, err error) {
	facts, err := c.kernel.Survey(host.Query{Interfaces: group.indexes, Peers: lines.peers()})
	if err != nil {
		return nil, err
	}
	changed := setOf(change.Prefixes)
	subnets := slices.DeleteFunc(facts.Subnets, func(subnet netip.Prefix) bool { return change.Delete || !changed.OverlapsPrefix(subnet) })
	if len(subnets)+len(facts.Peers) == 0 {
		return nil, nil
	}
	p, err := c.policyAfter(ctx, group.applied, change)
	if err != nil || p.Sets[change.Set] == nil {
		return nil, err
	}
	warnings.AddDiagnostics(warning.LockOut, lint.OwnSubnetsAdded(p, subnets, change.Set)...)
	if len(facts.Peers) == 0 {
		return warnings, nil
	}
	code, err := compile(ctx, Change{Policy: p, Options: group.applied.Options}, false)
	if err != nil {
		return warnings, err
	}
	advice := "with --ttl 60s a mistake ends by itself"
	if change.Delete {
		advice = "`baleen set add` puts the entry back"
	} else if change.TTL > 0 {
		advice = fmt.Sprintf("the entry expires in %s", change.TTL)
	}
	return append(warnings, lines.check(code.program, facts, advice)...), nil
}

// policyAfter returns a recorded policy whose sets also list the entries that will have been added after a change.
func (c *Controller) policyAfter(ctx context.Context, applied *state.Applied, change SetChange) (*policy.Policy, error) {
	entries, err := c.folder.Added().Read()
	if err == nil {
		entries, err = change.applyTo(entries)
	}
	if err != nil {
		return nil, err
	}
	b, err := c.folder.Bundle(applied.Manifest)
	if err != nil {
		return nil, err
	}
	p, err := b.Thaw(ctx, policy.Options{})
	if err != nil {
		return nil, err
	}
	for name, set := range p.Sets {
		if added := entries.Of(name); len(added) > 0 {
			set.Addresses = withEntries(set.Addresses, added)
		}
	}
	return p, nil
}

// CheckFleetSetChange warns of entries for a whole fleet, as far as that is possible without a node.
func CheckFleetSetChange(set string, prefixes []netip.Prefix, etcd []netip.AddrPort) warning.List {
	added := setOf(prefixes)
	warnings := everyAddressWarning(set, added)
	if i := slices.IndexFunc(etcd, func(member netip.AddrPort) bool { return added.Contains(member.Addr()) }); i >= 0 {
		warnings.Addf(warning.LockOut, "this covers etcd at %s: if a rule drops %s, the nodes get no later change, not even the deletion of this entry", etcd[i], set)
	}
	return warnings
}

func everyAddressWarning(set string, added *netipx.IPSet) (warnings warning.List) {
	for i, unspecified := range []netip.Addr{netip.IPv4Unspecified(), netip.IPv6Unspecified()} {
		if added.ContainsPrefix(netip.PrefixFrom(unspecified, 0)) {
			warnings.Addf(warning.LockOut, "this puts every %s address in %s", []string{"IPv4", "IPv6"}[i], set)
		}
	}
	return warnings
}

func setOf(prefixes []netip.Prefix) *netipx.IPSet {
	var builder netipx.IPSetBuilder
	for _, prefix := range prefixes {
		builder.AddPrefix(prefix)
	}
	set, _ := builder.IPSet() // fails only for an invalid prefix
	return set
}

func withEntries(listed *netipx.IPSet, added overlay.Entries) *netipx.IPSet {
	var builder netipx.IPSetBuilder
	builder.AddSet(listed)
	for _, entry := range added {
		builder.AddPrefix(entry.Prefix)
	}
	set, _ := builder.IPSet() // fails only for an invalid prefix
	return set
}

// A policyInForce is a recorded policy, with the interfaces that run it.
type policyInForce struct {
	applied *state.Applied
	indexes []int
}

func (v view) policiesInForce() (groups []policyInForce) {
	for _, name := range v.record.Names() {
		applied := v.record.Interfaces[name].InForce
		if applied == nil {
			continue
		}
		i := slices.IndexFunc(groups, func(g policyInForce) bool {
			return reflect.DeepEqual(g.applied.Manifest, applied.Manifest) && g.applied.Options.Monitor == applied.Options.Monitor
		})
		if i < 0 {
			i, groups = len(groups), append(groups, policyInForce{applied: applied})
		}
		groups[i].indexes = append(groups[i].indexes, v.indexOf(name))
	}
	return groups
}
