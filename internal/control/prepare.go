package control

import (
	"cmp"
	"context"
	"crypto/rand"
	"time"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/control/state"
	"github.com/baleen-xdp/baleen/internal/kernel/attachpoint"
	"github.com/baleen-xdp/baleen/internal/kernel/dataplane"
	"github.com/baleen-xdp/baleen/internal/kernel/host"
	"github.com/baleen-xdp/baleen/internal/lang/bundle"
	"github.com/baleen-xdp/baleen/internal/lang/lint"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// A Change is a policy to put in force.
type Change struct {
	Bundle *bundle.Bundle `json:"bundle"`
	// Path is the policy's path as it was typed, for messages. If it is empty, they use the bundle's name.
	Path string `json:"path,omitempty"`
	// Policy, if not nil, is the bundle as already read.
	Policy *policy.Policy `json:"-"`
	// New says that the bundle was never accepted or stored, so that every limit holds for it.
	New bool `json:"-"`

	Options    state.Options `json:"options"`
	Interfaces []string      `json:"interfaces"`
	// Force lets a policy that only monitors replace one that enforces.
	Force bool `json:"force,omitempty"`
	// ConfirmWithin, unless 0, is the time after which the change is taken back.
	ConfirmWithin time.Duration `json:"confirm_within,omitempty"`
	// SSH is the operator's connection, if there is one.
	SSH lint.Connection `json:"ssh,omitzero"`

	// restoring is set for a recorded policy, and prefer to the hook that it should have again.
	restoring bool
	prefer    Hook
}

// Prepared is a change that the kernel has accepted, and that nothing runs yet. It must be closed.
type Prepared struct {
	controller *Controller
	change     Change
	// id tells this load from every other, in the record and in the kernel.
	id      string
	indexes []int
	loaded  Loaded
	// watched is set if a changed file led to it, and no command.
	watched bool
}

// Prepare compiles a policy, checks it against this host, and loads it. It holds no lock, and changes nothing.
// Show the warnings before the commit, which may cut off the connection that they are about.
func (c *Controller) Prepare(ctx context.Context, change Change) (*Prepared, warning.List, error) {
	code, err := compile(ctx, change, true)
	if err != nil {
		return nil, nil, err
	}
	return c.load(ctx, code, change, rand.Text())
}

// Close unloads a change that was not committed.
func (p *Prepared) Close() { p.loaded.Close() }

// compiled is a policy before it is fitted to any interface.
type compiled struct {
	policy  *policy.Policy
	program *compiler.Program
	// linted is unset for a policy that was accepted before, and must be back in force quickly.
	linted bool
}

func compile(ctx context.Context, change Change, linted bool) (*compiled, error) {
	p, err := change.read(ctx)
	if err != nil {
		return nil, err
	}
	running := p
	if change.Options.Monitor {
		running = p.Monitoring()
	}
	program, err := compiler.ForKernel(ctx, running)
	return &compiled{p, program, linted}, err
}

func (change Change) read(ctx context.Context) (*policy.Policy, error) {
	if change.Policy != nil {
		return change.Policy, nil
	}
	named := *change.Bundle
	named.Name = cmp.Or(change.Path, named.Name)
	return named.Parse(ctx, policy.Options{Stored: !change.New})
}

// load runs the preflight, generates the code that the interfaces need, and has the kernel verify it.
func (c *Controller) load(ctx context.Context, code *compiled, change Change, id string) (*Prepared, warning.List, error) {
	checked, err := c.preflight(code, change)
	warnings := checked.warnings
	if err != nil {
		return nil, warnings, err
	}
	where := change.placement(code.policy, checked.indexes)
	needed, err := c.kernel.Requirements(ctx, where)
	if err != nil {
		return nil, warnings, err
	}
	filter, err := code.filter(ctx, needed, checked.facts)
	if err != nil {
		return nil, warnings, err
	}
	warnings.Add(fallbackWarning(code.program)...)
	filter.ID, filter.Policy, filter.Monitor = id, change.Bundle.Name, change.Options.Monitor
	filter.Ground = code.policy.Ground()
	filter.Ground.Monitor = change.Options.Monitor
	filter.Tune = change.Options.Tune && code.policy.AnswersSYNs()
	loaded, err := c.kernel.Load(ctx, filter, where)
	if err != nil {
		return nil, warnings, err
	}
	return &Prepared{controller: c, change: change, id: id, indexes: checked.indexes, loaded: loaded}, warnings, nil
}

func (change Change) placement(p *policy.Policy, interfaces []int) dataplane.Placement {
	options := change.Options
	if options.Monitor {
		p = p.Monitoring()
	}
	return dataplane.Placement{
		Interfaces: interfaces, Hook: options.Hook, Next: options.Next, Frags: options.Frags,
		Needs: NeedsOf(p), Prefer: change.prefer, Restoring: change.restoring,
	}
}

// NeedsOf says what a policy asks of its place.
func NeedsOf(p *policy.Policy) attachpoint.Needs {
	return attachpoint.Needs{Replies: p.Replies(), MayReply: p.Guard != nil, Sockets: p.DecidesBySockets(), Tags: p.TestsVLAN(), Layout: p.ReadsFrameLayout()}
}

func (code *compiled) filter(ctx context.Context, needed dataplane.Requirements, facts host.Facts) (dataplane.Filter, error) {
	program := code.program
	program.Host = facts.Cookies
	program.Host.HidesTags = needed.HidesTags
	filter := dataplane.Filter{
		Programs: map[bpfasm.Hook]*ebpf.CollectionSpec{}, Maps: program.Maps(),
		Counters: program.Numbering, Patterns: program.PatternLists(), BanRules: program.BanRules(), Sets: program.SetNames(),
		HidesTags: needed.HidesTags, UsesCookies: usesSockets(code.policy), HostDigest: facts.Digest,
	}
	for _, kind := range needed.Kinds {
		spec, err := program.EBPF(ctx, kind, compiler.Live)
		if err != nil {
			return filter, err
		}
		filter.Programs[kind] = spec
	}
	var err error
	filter.Outbound, err = program.OutboundEBPF(ctx, compiler.Live)
	return filter, err
}

func usesSockets(p *policy.Policy) bool { return p.AnswersSYNs() || p.AsksSockets() }

// A restorer prepares recorded policies again, and compiles each only once for all its interfaces.
type restorer struct {
	*Controller
	linted   bool
	compiled map[string]*compiled // by ID
}

func (c *Controller) newRestorer(linted bool) *restorer {
	return &restorer{c, linted, map[string]*compiled{}}
}

// prepare keeps the recorded ID. Replacing says whether the interface runs another policy now.
func (r *restorer) prepare(ctx context.Context, name string, applied *state.Applied, b *bundle.Bundle, replacing bool) (*Prepared, warning.List, error) {
	change := Change{Bundle: b, Options: applied.Options, Interfaces: []string{name}, restoring: true}
	change.Options.Next = cmp.Or(change.Options.Next, NoNext)
	// Auto would keep whatever hook is there now, and does not choose TC for a new interface without a cause.
	if applied.Attached == dataplane.TC || applied.Attached != "" && replacing {
		change.prefer = applied.Attached
	}
	if r.compiled[applied.ID] == nil {
		code, err := compile(ctx, change, r.linted)
		if err != nil {
			return nil, nil, err
		}
		r.compiled[applied.ID] = code
	}
	return r.load(ctx, r.compiled[applied.ID], change, applied.ID)
}
