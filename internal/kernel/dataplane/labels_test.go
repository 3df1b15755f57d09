package dataplane

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// randomReading has most of the routes, each with one of a few lists of rules. The top level has many.
func randomReading(random *rand.Rand, routes int) (r verdict.Reading) {
	for route := range routes {
		name, rules := fmt.Sprint("r", route), 1+random.IntN(6)
		if route == 0 {
			name, rules = "", 30+random.IntN(30)
		} else if random.IntN(10) == 0 {
			continue
		}
		for rule := range rules {
			r.Labels = append(r.Labels, verdict.Label{Route: name, Profile: fmt.Sprint(route % 3), Rule: fmt.Sprint(rule), Verdict: verdict.Drop})
			packets := random.Uint64() >> (8 + random.IntN(64))
			r.Tallies = append(r.Tallies, verdict.Tally{Packets: packets, Bytes: 60 * packets})
		}
	}
	return r
}

func TestCountsSurvivePinningAndSumByLabel(t *testing.T) {
	random := testbed.Rand(t)
	for _, routes := range []int{1, 50, 3000} {
		var got sums
		want := map[verdict.Label]verdict.Tally{}
		readings := []verdict.Reading{randomReading(random, routes), randomReading(random, routes), randomReading(random, routes+9)}
		for i, r := range readings {
			var pinned struct {
				Labels labelList
				Counts countList
			}
			text, err := json.Marshal(map[string]any{"Labels": labelList(r.Labels), "Counts": countList(r)})
			if err == nil {
				err = json.Unmarshal(text, &pinned)
			}
			if err != nil || !slices.Equal(pinned.Labels, r.Labels) || routes == 3000 && len(text) > 20*len(r.Labels) {
				t.Fatalf("%d labels come back as %d, from %d bytes (%v)", len(r.Labels), len(pinned.Labels), len(text), err)
			}
			if readings[i] = verdict.Reading(pinned.Counts); i < 2 {
				got.open(pinned.Labels)
			}
			for j, label := range r.Labels {
				r.Tallies[j].Add(want[label])
				want[label] = r.Tallies[j]
			}
		}
		for _, r := range readings {
			got.add(r)
		}
		for i, label := range got.Labels {
			if got.Tallies[i] != want[label] {
				t.Fatalf("%v has %v, want %v", label, got.Tallies[i], want[label])
			}
			want[label] = verdict.Tally{Packets: 1} // so that a second place for it fails
		}
	}
}
