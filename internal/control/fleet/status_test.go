package fleet

import (
	"testing"

	"github.com/baleen-xdp/baleen/internal/lang/bundle"
)

func TestStateOfANode(t *testing.T) {
	one, two := bundle.Revision{Number: 1, Checksum: "a"}, bundle.Revision{Number: 2, Checksum: "b"}
	for name, c := range map[string]struct {
		current bundle.Revision
		node    Status
		want    NodeState
	}{
		"up to date":                {two, Status{Mode: Following, Revision: two}, NodeCurrent},
		"older":                     {two, Status{Mode: Following, Revision: one}, NodeBehind},
		"same number, other policy": {two, Status{Mode: Following, Revision: bundle.Revision{Number: 2, Checksum: "c"}}, NodeBehind},
		"damaged record":            {bundle.Revision{Number: 2}, Status{Mode: Following, Revision: two}, NodeCurrent},
		"no revision":               {bundle.Revision{}, Status{Mode: Following}, NodeBehind},
		"local policy":              {two, Status{Mode: Local, Revision: two}, "local"},
		"cannot load":               {two, Status{Mode: Local, Revision: one, Failures: []Failure{{Revision: 2}}}, NodeFailed},
		"unreadable status":         {two, Status{}, NodeFailed},
	} {
		if got := (Overview{Current: c.current}).StateOf(c.node); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
