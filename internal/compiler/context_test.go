package compiler_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

// A countingContext ends once it has been asked a number of times. It stops work at an exact step, which no timer can.
type countingContext struct {
	context.Context
	asked, endsAfter int
}

func (c *countingContext) Err() error {
	if c.asked++; c.asked > c.endsAfter {
		return context.Canceled
	}
	return nil
}

func TestEveryStageStopsWhenTheContextEnds(t *testing.T) {
	const items = 50
	var patterns, rules strings.Builder
	for i := range items {
		fmt.Fprintf(&patterns, "    - '/flood%d[a-z]+x/'\n    - '/^start%d/'\n", i, i)
		fmt.Fprintf(&rules, "  - {name: r%d, match: 'udp[%d] = 1', action: drop}\n", i, i)
	}
	text := []byte("version: 1\npatterns:\n  floods:\n" + patterns.String() + "rules:\n" + rules.String() +
		"  - {name: floods, match: payload ~ @floods, action: drop}\n")
	var p *policy.Policy
	var program *compiler.Program
	for _, stage := range []struct {
		name string
		run  func(context.Context) error
	}{
		{"reading", func(ctx context.Context) (err error) {
			p, err = policy.Parse(ctx, "policy.yaml", text, policy.Options{})
			return err
		}},
		{"compiling", func(ctx context.Context) (err error) {
			program, err = compiler.Policy(ctx, p)
			return err
		}},
		{"compiling for TC", func(ctx context.Context) error {
			_, err := program.EBPF(ctx, bpfasm.TC, compiler.Live)
			return err
		}},
	} {
		// The last round is not cut short, and leaves its result for the next stage.
		for steps := 0; ; steps += 23 {
			ctx := &countingContext{Context: t.Context(), endsAfter: steps}
			err := stage.run(ctx)
			if ctx.asked <= steps {
				if err != nil || ctx.asked < 3*items {
					t.Fatalf("%s looked at its context %d times, and gave %v", stage.name, ctx.asked, err)
				}
				break
			}
			if late := ctx.asked - steps; !errors.Is(err, context.Canceled) || late > items/2 {
				t.Fatalf("%s, ended after %d steps, took %d more and gave %v", stage.name, steps, late, err)
			}
		}
	}
}
