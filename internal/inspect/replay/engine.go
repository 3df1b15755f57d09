package replay

import (
	"context"
	"fmt"

	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/kernel/testrun"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// An Engine is what runs a policy.
type Engine string

// The engines. Kernel needs root.
const (
	User   Engine = "user"
	Kernel Engine = "kernel"
)

// judges runs a frame in the kernel, if that is the engine and it can take the frame, and else in user space.
type judges struct {
	user   *compiler.Judge
	kernel *testrun.Program // nil with the User engine
	// interpreted counts the frames that the kernel could not take.
	interpreted int64
}

func newJudges(program *compiler.Program, engine Engine) (judges, error) {
	j := judges{user: program.NewJudge()}
	if engine == User {
		return j, nil
	}
	spec, err := program.XDP(context.Background(), compiler.Report)
	if err == nil {
		j.kernel, err = testrun.Load(spec)
	}
	if err != nil {
		return j, err
	}
	j.user.ShareState(j.kernel.Words)
	if spec, err = program.OutboundEBPF(context.Background(), compiler.Report); spec != nil {
		err = j.kernel.LoadOutbound(spec)
	}
	if err != nil {
		j.kernel.Close()
	}
	return j, err
}

// observe shows the outbound rules a frame.
func (j *judges) observe(frame []byte, now uint64) error {
	j.user.SetTime(now)
	if j.kernel == nil || !j.kernel.Fits(frame) {
		j.user.Observe(frame)
		return nil
	}
	j.kernel.SetTime(now)
	if err := j.kernel.Observe(frame); err != nil {
		return fmt.Errorf("running the outbound rules in the kernel: %w", err)
	}
	return nil
}

func (j *judges) judge(frame []byte, now uint64) (verdict.Decision, error) {
	j.user.SetTime(now)
	if j.kernel == nil {
		return j.user.Judge(frame), nil
	}
	if !j.kernel.Fits(frame) {
		j.interpreted++
		return j.user.Judge(frame), nil
	}
	j.kernel.SetTime(now)
	result, err := j.kernel.Run(frame)
	if err != nil {
		return 0, fmt.Errorf("running the filter in the kernel: %w", err)
	}
	return verdict.Decision(result), nil
}

func (j *judges) tallies() ([]verdict.Tally, error) {
	if j.kernel == nil {
		return j.user.Tallies(), nil
	}
	sum, err := j.kernel.Tallies()
	if err != nil {
		return nil, err
	}
	for i, tally := range j.user.Tallies() {
		sum[i].Add(tally)
	}
	return sum, nil
}
