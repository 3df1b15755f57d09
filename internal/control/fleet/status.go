package fleet

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/baleen-xdp/baleen/internal/lang/bundle"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A Mode says whether the revision that a node has taken is what its interfaces run.
type Mode string

// The modes.
const (
	// Following is the usual one. A node that has no revision yet is in it too.
	Following Mode = "following"
	// Canary runs a revision that has not become its last good one.
	Canary Mode = "canary"
	// Local has a policy from an apply on some interface, until the next revision.
	Local Mode = "local"
	// Unconfirmed takes no revision while a policy waits to be confirmed.
	Unconfirmed Mode = "unconfirmed"
	// Detached leaves some interface unfiltered.
	Detached Mode = "detached"
)

// Traffic counts packets.
type Traffic struct {
	Passed  uint64 `json:"passed"`
	Dropped uint64 `json:"dropped"`
}

// TrafficOf counts answered packets as passed.
func TrafficOf(t verdict.Totals) Traffic {
	return Traffic{Passed: t.Passed.Packets + t.Answered.Packets, Dropped: t.Dropped.Packets}
}

func (t Traffic) plus(more Traffic) Traffic {
	return Traffic{t.Passed + more.Passed, t.Dropped + more.Dropped}
}

// DropShare is from 0 to 1.
func (t Traffic) DropShare() float64 {
	return float64(t.Dropped) / max(1, float64(t.Passed)+float64(t.Dropped))
}

// A Failure says why a node does not run a revision that it should.
type Failure struct {
	Revision int64  `json:"revision"`
	Error    string `json:"error"`
	// Marked tells a failure from one before the revision was released again.
	Marked int64 `json:"marked"`
}

// A Status is what a node says of itself. Nothing in it can be trusted to be printable.
type Status struct {
	versioned
	// Name is that of the key, the only one that the node can write.
	Name string `json:"-"`
	// Instance differs between processes, and so shows two that have one name.
	Instance string          `json:"instance"`
	Reported time.Time       `json:"reported"`
	Kernel   string          `json:"kernel"`
	Release  string          `json:"release"`
	Revision bundle.Revision `json:"revision"`
	Mode     Mode            `json:"mode"`
	Failures []Failure       `json:"failures,omitempty"`
	Problems []string        `json:"problems,omitempty"`
	// TakesRules is not set by the releases that ignore a group's rules.
	TakesRules bool `json:"takes_rules,omitempty"`
	// PerSecond is since the last report, and Total since the process took the revision.
	PerSecond Traffic `json:"per_second"`
	Total     Traffic `json:"total"`
}

// Errors lists the failures and the problems.
func (s Status) Errors() []string {
	all := []string{}
	for _, failure := range s.Failures {
		all = append(all, fmt.Sprintf("revision %d: %s", failure.Revision, failure.Error))
	}
	return append(all, s.Problems...)
}

func (s Status) failureOf(r Revision) (text string, failed bool) {
	for _, failure := range s.Failures {
		if failure.Revision == r.Number && failure.Marked == r.marked {
			return failure.Error, true
		}
	}
	return "", false
}

// nodes lists those whose lease has not run out, by name.
func (g *Group) nodes(ctx context.Context) ([]Status, error) {
	items, _, err := g.read(ctx, requestTime, g.all(nodesPrefix))
	nodes := make([]Status, len(items))
	for i, it := range items {
		if err := decode(it.value, &nodes[i]); err != nil {
			nodes[i] = Status{Problems: []string{"its status cannot be read: " + err.Error()}}
		}
		nodes[i].Name = strings.TrimPrefix(it.path, nodesPrefix)
	}
	return nodes, err
}

// An Overview is what the nodes should run, and what they do.
type Overview struct {
	// Current and Canary are zero if there is none.
	Current, Canary bundle.Revision
	Nodes           []Status
}

// A NodeState sums up a node in one word: one of these, or else its Mode.
type NodeState string

// The states of a node that follows the fleet.
const (
	NodeCurrent NodeState = "current"
	NodeBehind  NodeState = "behind"
	NodeFailed  NodeState = "failed"
)

// StateOf compares a node with what it should run.
func (o Overview) StateOf(node Status) NodeState {
	unreadable := node.Mode == ""
	// If the current record is damaged, it has no checksum, and only the number can be compared.
	current := node.Revision == o.Current || node.Revision.Number == o.Current.Number && o.Current.Checksum == ""
	switch {
	case len(node.Failures) > 0 || unreadable:
		return NodeFailed
	case node.Mode != Following:
		return NodeState(node.Mode)
	case current && o.Current.Number != 0:
		return NodeCurrent
	}
	return NodeBehind
}

// Overview reads the state of the group.
func (g *Group) Overview(ctx context.Context) (Overview, error) {
	p, err := g.readRevisions(ctx)
	if err != nil {
		return Overview{}, err
	}
	current := p.revisions[p.current()]
	o := Overview{Current: current.id()}
	if p.canary != nil {
		inCanary := p.revisions[p.canary.Revision]
		o.Canary = inCanary.id()
	}
	o.Nodes, err = g.nodes(ctx)
	return o, err
}
