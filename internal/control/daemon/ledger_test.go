package daemon

import (
	"context"
	"maps"
	"testing"

	"github.com/baleen-xdp/baleen/internal/inspect/live"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

func TestLedgerKeepsTheCountsOfRulesThatHaveGone(t *testing.T) {
	type drops map[string]uint64
	var kernel drops
	l := newLedger(func(context.Context) (status live.Status, _ error) {
		for rule, packets := range kernel {
			status.Labels = append(status.Labels, verdict.Label{Rule: rule, Verdict: verdict.Drop})
			status.Tallies = append(status.Tallies, verdict.Tally{Packets: packets})
		}
		return status, nil
	})
	for _, step := range []struct {
		what          string
		kernel, shown drops
		total         uint64
	}{
		{"a restart", drops{"own": 1, "guard/a.1": 500}, drops{"own": 1, "guard/*": 0}, 1},
		{"more rules", drops{"own": 2, "guard/a.1": 600, "guard/b.1": 30, "fleet/f": 8}, drops{"own": 2, "guard/*": 130, "fleet/f": 8}, 140},
		{"one lapses, and one is replaced", drops{"own": 3, "guard/b.1": 40, "fleet/f": 5}, drops{"own": 3, "guard/*": 140, "fleet/f": 5}, 156},
		{"all lapse", drops{"own": 4}, drops{"own": 4, "guard/*": 140}, 157},
	} {
		kernel = step.kernel
		status, _ := l.withGuardAsOne(t.Context(), true)
		shown := drops{}
		for _, c := range status.Rules() {
			if c.Verdict == verdict.Drop {
				shown[c.Rule] = c.Packets
			}
		}
		if totals, _ := l.totals(t.Context()); !maps.Equal(shown, step.shown) || totals.Dropped.Packets != step.total {
			t.Errorf("after %s, it shows %v, and %d drops in all", step.what, shown, totals.Dropped.Packets)
		}
	}
}
