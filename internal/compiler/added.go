package compiler

import (
	"time"

	"github.com/baleen-xdp/baleen/internal/compiler/backend/jit"
	"github.com/baleen-xdp/baleen/internal/service/ahead"
	"github.com/baleen-xdp/baleen/internal/service/watch"
)

// NewJudgeAheadOf returns a judge of added rules, with the clock, the buckets and the known sources of a policy's judge.
func (p *Program) NewJudgeAheadOf(behind *Judge) *Judge { return p.newJudge(jit.Compile, behind.state) }

// SetDeadline says when, on the judge's clock, the added rule in a slot lapses. Until it is set, the rule has lapsed.
func (j *Judge) SetDeadline(slot int, at time.Duration) {
	j.state.Words(ahead.DeadlinesMap)[slot] = uint64(at)
}

// TakeMark reports whether, since the last call, a rule of the guard would have stopped a packet if it did not only monitor.
func (j *Judge) TakeMark() bool { return ahead.TakeMark(j.state) }

// Watched is nil if the policy has no guard.
func (p *Program) Watched() *watch.Counters { return watch.CountersOf(p.code.Func()) }
