package dataplane

import (
	"context"
	"errors"
	"time"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/service"
	"github.com/baleen-xdp/baleen/internal/service/watch"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A shape is what two XDP programs must agree on for one to jump to the other.
type shape struct {
	Frags bool `json:"frags"`
	// Untyped is set for a program that is loaded with no expected attach type.
	Untyped bool `json:"untyped"`
}

// A Site is what added rules are compiled for: one loaded program of a policy.
type Site struct {
	policy.Ground
	Kind  bpfasm.Hook `json:"kind"`
	Shape shape       `json:"shape"`
	// CanReply is set if the policy has a guard, and a cookie or a challenge would reach its client from there.
	CanReply  bool `json:"can_reply,omitempty"`
	HidesTags bool `json:"hides_tags,omitempty"`
}

// CompiledRules are added rules as a program.
type CompiledRules struct {
	// Program is nil if no rule is left.
	Program *ebpf.CollectionSpec
	Maps    []*service.Map
	Labels  []verdict.Label
	// Faults are those of the rules that are left out, by their labels.
	Faults map[string]error
}

// A RuleCompiler is given to a Dataplane, since only that knows which programs run, and only while it holds its lock.
type RuleCompiler func(context.Context, Site, []added.Placed, added.Lists) (CompiledRules, error)

// A RuleChange replaces some of the added rules. Its zero value only removes those that have lapsed.
type RuleChange struct {
	// Stored, unless nil, replaces the rules of the operator and the fleet.
	Stored *added.Rules
	// Guard, unless nil, replaces those of the guard.
	Guard *GuardRules
	// Needed are the labels of rules that must come into force on every filter. Any other that cannot gets a warning.
	Needed []string
}

// GuardRules last only as long as the pins.
type GuardRules struct {
	Rules added.Rules
	Lists added.Lists
}

// A CountedRule is an added rule that is in force.
type CountedRule struct {
	added.Rule
	// Tally counts the packets that it has stopped, or would have.
	verdict.Tally
}

// A Watcher reads the samples for the guard. Package watch describes its methods.
type Watcher interface {
	// Read fails once the last filter has been detached.
	Read() ([]watch.Sample, error)
	Tick(packets uint64, elapsed time.Duration)
	// Now is on the clock of the samples.
	Now() time.Duration
	Close()
}

// ErrNoRoomAhead says that a running filter cannot take added rules.
var ErrNoRoomAhead = errors.New("a running filter cannot take added rules: if an earlier release loaded it, apply its policy once more; " +
	"otherwise turn on the kernel's eBPF JIT, with net.core.bpf_jit_enable=1, and then do so")
