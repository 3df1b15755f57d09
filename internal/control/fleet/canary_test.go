package fleet

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// herd is nodes that run the rule "a". The first has a kernel of its own.
func (r rig) herd(count int) map[string]*paperHost {
	r.Helper()
	nodes := map[string]*paperHost{"n0": r.joinWith("n0", "6.12")}
	for i := 1; i < count; i++ {
		nodes[fmt.Sprint("n", i)] = r.join(fmt.Sprint("n", i))
	}
	number := r.push("a").Number
	r.eventually("all report", func() bool { return len(r.wait(number).Running) == count })
	return nodes
}

// try calls meanwhile when the revision has gone to the canaries, and returns them.
func (r rig) try(ctx context.Context, rule string, options CanaryOptions, meanwhile func(chosen []string)) (chosen []string, err error) {
	options.LoadTime = patience
	options.Started = func(_ Receipt, nodes []string) {
		if chosen = nodes; meanwhile != nil {
			meanwhile(nodes)
		}
	}
	_, err = r.PushCanary(ctx, r.draft(rule, ""), options)
	return chosen, err
}

func TestCanary(t *testing.T) {
	r := newRig(t)
	fifth := CanaryOptions{Share: 0.2, MaxDropShare: 0.5}
	_, err := r.try(t.Context(), "a", fifth, nil)
	r.fails(err, "push the first without --canary")
	r.push("a")
	_, err = r.try(t.Context(), "b", fifth, nil)
	r.fails(err, "no live node")
	r.wantHistory("1:released")

	nodes := r.herd(6)
	_, err = r.try(t.Context(), "refused", fifth, nil)
	r.fails(err, "the kernel refuses it")
	chosen, err := r.try(t.Context(), "harsh", fifth, nil)
	r.fails(err, "and the bound is 50%")
	if len(chosen) != 2 || chosen[0] != "n0" {
		t.Errorf("the canaries are %v", chosen)
	}
	r.wait(1)
	for name, node := range nodes {
		want := "a"
		if slices.Contains(chosen, name) {
			want = "a harsh a"
		}
		if node.past() != want {
			t.Errorf("%s ran %q, want %q", name, node.past(), want)
		}
	}

	// A good mitigation drops much too, so with no bound that is no reason to reject it.
	_, err = r.try(t.Context(), "harsh", CanaryOptions{Count: 1, MaxDropShare: 1}, nil)
	r.ok(err)
	if spread := r.wait(4); len(spread.Running) != len(nodes) {
		t.Errorf("after the release: %+v", spread)
	}
	r.wantHistory("4:released 3:rejected 2:rejected 1:released")
}

func TestCanaryIsEndedFromOutside(t *testing.T) {
	r := newRig(t)
	nodes := r.herd(2)
	long := CanaryOptions{Count: 1, Soak: time.Hour, MaxDropShare: 1}
	for _, c := range []struct {
		want string
		end  func(canary *paperHost, interrupt func())
	}{
		{"context canceled", func(_ *paperHost, interrupt func()) { interrupt() }},
		{"rolled back by me", func(*paperHost, func()) {
			_, err := r.Push(t.Context(), r.draft("c", ""))
			r.fails(err, "is on its canaries")
			if _, reached, err := r.Rollback(t.Context(), 0, "me"); err != nil || reached != 1 {
				t.Errorf("the rollback reached %d (%v)", reached, err)
			}
		}},
		{"stopped reporting", func(canary *paperHost, _ func()) { canary.stop() }},
	} {
		r.wait(1)
		ctx, interrupt := context.WithCancel(t.Context())
		_, err := r.try(ctx, "b", long, func(chosen []string) {
			r.eventually("the canary reports", func() bool { return r.status(chosen[0]).Mode == Canary })
			c.end(nodes[chosen[0]], interrupt)
		})
		interrupt()
		r.fails(err, c.want)
	}
	r.wantHistory("4:rejected 3:rejected 2:rejected 1:released")
}

func TestCanaryOutlastsNoCommand(t *testing.T) {
	r := newRig(t)
	node, doomed := r.herd(1)["n0"], r.in(DefaultGroup)
	_, err := doomed.try(t.Context(), "b", CanaryOptions{Count: 1, MaxDropShare: 1}, func([]string) {
		r.runs("b", node)
		doomed.Close() // renews the lease no more, as if it were killed
		r.runs("a", node)
	})
	if err == nil {
		t.Error("the push succeeded")
	}
	r.wantHistory("2:rejected 1:released")
	r.push("c")
	if r.runs("c", node); !strings.HasSuffix(node.past(), "a b a c") {
		t.Errorf("the node ran %q", node.past())
	}
}
