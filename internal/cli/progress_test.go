package cli

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestProgressShowsOnlyLongWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var terminal, pipe strings.Builder
		for _, p := range []*progress{{terminal: &terminal}, newProgress(&pipe)} {
			p.show("quick", 0, 0)
			time.Sleep(progressDelay / 2)
			p.clear()
			p.show("slow", 1, 4)
			time.Sleep(progressDelay + progressInterval/2)
			p.clear()
			time.Sleep(time.Minute)
		}
		if want := eraseLine + "slow 25%" + eraseLine; terminal.String() != want || pipe.Len() > 0 {
			t.Errorf("the terminal got %q, want %q; the pipe got %q", &terminal, want, &pipe)
		}
	})
}
