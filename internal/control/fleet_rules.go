package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/control/fleet"
	"github.com/baleen-xdp/baleen/internal/kernel/dataplane"
	"github.com/baleen-xdp/baleen/internal/kernel/host"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// CheckFleetRule refuses a rule that cannot be read, is too large beside the group's others, or would cut nodes off from etcd.
func CheckFleetRule(ctx context.Context, ground policy.Ground, rule fleet.Rule, others []fleet.Rule, members []netip.AddrPort) (warning.List, error) {
	// The nodes' addresses are not known, so each member's own stands in.
	facts := host.Facts{Peers: map[netip.Addr]netip.Addr{}}
	for _, member := range members {
		facts.Peers[member.Addr()] = member.Addr()
	}
	warnings, cut, err := lifelines{etcd: members}.tryRule(ctx, ground, rule.Rule, rule.Forced, facts)
	if err != nil {
		return warnings, err
	} else if cut != "" {
		return warnings, fmt.Errorf("this rule would cut nodes off from %s, so it is not added: narrow it, or give --force", cut)
	}
	var all added.Rules
	for _, other := range others {
		all = append(all, other.Rule)
	}
	if all, err = all.With(rule.Rule); err != nil {
		return warnings, &Error{Kind: BadRule, Message: err.Error()}
	}
	// No rule of a fleet answers packets, so no host is surveyed.
	_, err = ruleCompiler(nil)(ctx, dataplane.Site{Ground: ground, Kind: bpfasm.XDP}, added.Place(all, nil), added.Lists{})
	return warnings, err
}

// SetFleetRules replaces all that the fleet has added. It takes the first rules that it can, and says why it leaves out each other one.
func (c *Controller) SetFleetRules(ctx context.Context, ofFleet []fleet.Rule) (report Report, leftOut []error, err error) {
	err = report.transact(ctx, c, func(t *transaction) error {
		before, err := t.folder.Rules().Read()
		if err != nil || len(ofFleet) == 0 && !slices.ContainsFunc(before, isOfFleet) {
			return err
		}
		var taken added.Rules
		if taken, leftOut, err = t.chooseFleetRules(ctx, ofFleet, before); err != nil {
			return err
		}
		if err := t.replaceFleetRules(ctx, taken); err != nil {
			return err
		}
		had := before.Without(func(r added.Rule) bool { return !isOfFleet(r) })
		if !slices.EqualFunc(had, taken, func(a, b added.Rule) bool { return a.Name == b.Name && a.Terms == b.Terms }) {
			report.add(Event{Kind: TookRules, Entries: len(taken)})
		}
		return nil
	})
	return report, leftOut, err
}

func isOfFleet(r added.Rule) bool { return r.Origin == added.Fleet }

func (t *transaction) chooseFleetRules(ctx context.Context, ofFleet []fleet.Rule, stored added.Rules) (taken added.Rules, leftOut []error, err error) {
	sites, err := t.kernel.Sites(ctx)
	if err := cmp.Or(t.runningErr, err); err != nil {
		return nil, nil, err
	}
	lines := lifelines{etcd: t.record.Etcd}
	facts, err := t.survey(lines)
	if err != nil {
		return nil, nil, err
	}
	room := added.MaxRules - len(stored.Without(isOfFleet))
	for _, rule := range ofFleet {
		i := stored.Index(added.Fleet, rule.Name)
		var why error
		switch {
		case len(taken) == room:
			why = fmt.Errorf("this node has room for %d added rules, and %d are its own", added.MaxRules, added.MaxRules-room)
		case len(sites) > 0:
			why = lines.refusal(ctx, sites, rule, facts)
		case len(t.running) > 0:
			why = errNoRoomOnNode
		case i < 0 || stored[i].Terms != rule.Terms: // it would come into force untried
			why = dataplane.ErrNoFilter
		}
		if why == nil {
			taken = append(taken, rule.Rule)
		} else {
			leftOut = append(leftOut, fmt.Errorf("the rule %s is not in force: %w", rule.Name, why))
		}
	}
	return taken, leftOut, ctx.Err()
}

var errNoRoomOnNode = errors.New("the filter cannot take added rules: if an earlier release loaded it, run `baleen reload` on the node; " +
	"otherwise turn on the kernel's eBPF JIT, with net.core.bpf_jit_enable=1, and then do so")

// refusal is nil if every filter can take the rule.
func (l lifelines) refusal(ctx context.Context, sites []dataplane.Site, rule fleet.Rule, facts host.Facts) error {
	for _, site := range sites {
		if _, cut, err := l.tryRule(ctx, site.Ground, rule.Rule, rule.Forced, facts); err != nil {
			return err
		} else if cut != "" {
			return fmt.Errorf("it would cut this node off from %s, and was added without --force", cut)
		}
	}
	return nil
}
