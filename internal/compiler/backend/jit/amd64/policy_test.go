//go:build amd64 && (linux || darwin)

package amd64

import (
	"testing"

	"github.com/baleen-xdp/baleen/internal/compiler/lower"
	"github.com/baleen-xdp/baleen/internal/compiler/opt"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/dev/testbed/gen"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

// TestPolicies reaches classifiers and regexes, which random functions lack.
func TestPolicies(t *testing.T) {
	rng := testbed.Rand(t)
	frames := make([][]byte, 1000)
	for i := range frames {
		frames[i] = gen.Frame(rng)
	}
	for round := range 20 {
		yaml := gen.Policy(rng, round)
		if round%4 == 0 {
			yaml = gen.KeyPolicy(rng, 60+5*round)
		}
		p, err := policy.Parse(t.Context(), "policy.yaml", []byte(yaml), policy.Options{})
		if err != nil {
			t.Fatal(err)
		}
		f, _, err := lower.Policy(t.Context(), p)
		if err != nil {
			t.Fatal(err)
		}
		agree(t, opt.Optimize(f, opt.Options{}), frames)
	}
}
