package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	etcd "go.etcd.io/etcd/client/v3"

	"github.com/baleen-xdp/baleen/internal/service/overlay"
)

// A plan is a copy of the keys that nodes watch, or of some of them.
type plan struct {
	group     string
	revisions map[int64]Revision
	// canary is nil if none is under way.
	canary *canary
	// entries are by path. One that cannot be read is zero.
	entries map[string]overlay.Entry
	// rules are by path too. One that cannot be read is nil.
	rules map[string]*storedRule
	// stamped is etcd's own revision at the last write of the stamp, and so at the last change to the plan.
	stamped int64
}

// readPlan also returns etcd's own revision.
func (g *Group) readPlan(ctx context.Context, prefixes ...string) (*plan, int64, error) {
	var gets []etcd.Op
	for _, prefix := range prefixes {
		gets = append(gets, g.all(prefix))
	}
	items, snapshot, err := g.read(ctx, listTime, gets...)
	p := &plan{group: g.name, revisions: map[int64]Revision{}, entries: map[string]overlay.Entry{}, rules: map[string]*storedRule{}}
	for _, it := range items {
		p.take(it.path, &it)
	}
	return p, snapshot, err
}

func (g *Group) readRevisions(ctx context.Context) (*plan, error) {
	p, _, err := g.readPlan(ctx, revisionsPrefix, marksPrefix, canaryKey, stampKey)
	return p, err
}

// take notes the new value of a key, or nil if it was deleted.
func (p *plan) take(path string, it *item) {
	switch {
	case path == stampKey:
		p.stamped = 0
		if it != nil {
			p.stamped = it.written
		}
	case path == canaryKey:
		var c canary
		p.canary = nil
		if it != nil && decode(it.value, &c) == nil {
			p.canary = &c
		}
	case strings.HasPrefix(path, rulesPrefix):
		if delete(p.rules, path); it != nil {
			p.rules[path] = decodeRule(*it)
		}
	case !strings.HasPrefix(path, entriesPrefix):
		p.takeRevision(path, it)
	case it == nil:
		delete(p.entries, path)
	default:
		p.entries[path] = decodeEntry(*it)
	}
}

func (p *plan) takeRevision(path string, it *item) {
	cut := strings.LastIndexByte(path, '/') + 1
	number, err := strconv.ParseInt(path[cut:], 10, 40)
	if err != nil || number < 1 || paddedNumber(number) != path[cut:] {
		return
	}
	r, known := p.revisions[number]
	if !known {
		r = missingRevision(number)
	}
	switch path[:cut] {
	case revisionsPrefix:
		r.takeRecord(p.group, it)
	case marksPrefix:
		r.takeMark(it)
	}
	p.revisions[number] = r
	if errors.Is(r.recordDamage, errMissing) && errors.Is(r.markDamage, errMissing) {
		delete(p.revisions, number)
	}
}

// history lists the revisions, newest first.
func (p *plan) history() []Revision {
	list := slices.AppendSeq(make([]Revision, 0, len(p.revisions)), maps.Values(p.revisions))
	slices.SortFunc(list, func(a, b Revision) int { return cmp.Compare(b.Number, a.Number) })
	for i, r := range list {
		if r.Phase == InCanary && (p.canary == nil || p.canary.Revision != r.Number) {
			list[i].Phase, list[i].Reason = Rejected, "the command that judged its canary went away"
		}
	}
	return list
}

// releases lists the revisions that a node may run, best first.
func (p *plan) releases() []Revision {
	return slices.DeleteFunc(p.history(), func(r Revision) bool { return !r.mayBeReleased() })
}

// current is the number of the first of the releases, or 0.
func (p *plan) current() int64 {
	if releases := p.releases(); len(releases) > 0 {
		return releases[0].Number
	}
	return 0
}

func (g *Group) errNoRevision() error {
	return fmt.Errorf("the group %s has no revision yet: run `baleen fleet push POLICY`", g.name)
}

// History lists the revisions that have not been pruned, newest first. Nodes are meant to run current, unless it is 0.
func (g *Group) History(ctx context.Context) (revisions []Revision, current int64, err error) {
	p, err := g.readRevisions(ctx)
	if err != nil {
		return nil, 0, err
	}
	return p.history(), p.current(), nil
}
