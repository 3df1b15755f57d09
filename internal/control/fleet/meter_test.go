package fleet

import (
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/lang/bundle"
)

func TestMeter(t *testing.T) {
	var m meter
	for _, step := range []struct {
		milliseconds, revision     int64
		counters, total, perSecond Traffic
	}{
		{0, 1, Traffic{500, 500}, Traffic{}, Traffic{}},
		{1, 1, Traffic{501, 500}, Traffic{1, 0}, Traffic{}},
		{2000, 1, Traffic{520, 700}, Traffic{20, 200}, Traffic{10, 100}},
		{3000, 1, Traffic{525, 0}, Traffic{25, 200}, Traffic{5, 0}},
		{4000, 2, Traffic{900, 900}, Traffic{}, Traffic{}},
	} {
		m.take(bundle.Revision{Number: step.revision}, step.counters, time.UnixMilli(step.milliseconds))
		if m.total != step.total || m.perSecond != step.perSecond {
			t.Errorf("got %v in all and %v a second at %+v", m.total, m.perSecond, step)
		}
	}
}
