package watch

import (
	"math"
	"testing"
)

func TestSamplesStandForTheirPacketsAtAnyRate(t *testing.T) {
	var s Sampler
	s.Start()
	for _, each := range []int{50, 3_000_000, 20_000, 100} { // packets in a tick
		const settled, ticks = 5, 10
		var sampled, taken int
		for tick := range ticks {
			var packets uint64
			samples := 0
			for range each {
				if weight := s.Take(); weight > 0 {
					packets, samples = packets+uint64(weight), samples+1
				}
			}
			if s.Tick(packets, Tick); samples > 6*Rate/10 {
				t.Errorf("a tick of %d packets gives %d samples", each, samples)
			}
			if tick >= settled {
				sampled, taken = sampled+int(packets), taken+samples
			}
		}
		if sent := each * (ticks - settled); math.Abs(float64(sampled-sent)) > 0.02*float64(sent) || taken < min(sent, Rate/4) || taken > Rate*2/3 {
			t.Errorf("%d samples of %d packets stand for %d", taken, sent, sampled)
		}
	}
}
