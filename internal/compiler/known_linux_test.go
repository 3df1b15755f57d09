package compiler_test

import (
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/kernel/testrun"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A frame in three goes to user space, on the kernel's memory, so the two must agree on its layout.
func TestKernelFollowsTrust(t *testing.T) {
	testbed.NeedRoot(t)
	rng, program := testbed.Rand(t), trusting(t, 600)
	ok := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	spec, err := program.XDP(t.Context(), compiler.Report)
	ok(err)
	kernel, err := testrun.Load(spec)
	ok(err)
	defer kernel.Close()
	spec, err = program.OutboundEBPF(t.Context(), compiler.Report)
	ok(err)
	ok(kernel.LoadOutbound(spec))
	judge := program.NewJudge()
	judge.ShareState(kernel.Words)
	followsTrust(t, rng, program, func(frame []byte, now time.Duration, leaving bool) verdict.Decision {
		judge.SetTime(uint64(now))
		kernel.SetTime(uint64(now))
		switch inUserSpace := rng.IntN(3) == 0; {
		case inUserSpace && leaving:
			judge.Observe(frame)
		case inUserSpace:
			return judge.Judge(frame)
		case leaving:
			ok(kernel.Observe(frame))
		default:
			result, err := kernel.Run(frame)
			ok(err)
			return verdict.Decision(result)
		}
		return 0
	})
}
