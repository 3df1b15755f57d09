package policy

import (
	"time"

	"github.com/baleen-xdp/baleen/internal/duration"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
)

// A Guard says when and how floods are stopped without an operator. Its JSON is pinned with each filter.
type Guard struct {
	// Above is in packets a second or, with InBytes, in bytes.
	Above   float64       `json:"above"`
	InBytes bool          `json:"in_bytes,omitempty"`
	Hold    time.Duration `json:"hold"`
	// Spare is an expression with no host names, or empty.
	Spare   string `json:"spare,omitempty"`
	Monitor bool   `json:"monitor,omitempty"`

	spare Match
}

const (
	usualAbove = 3000
	usualHold  = 5 * time.Minute
	// shortestHold leaves time to renew a rule.
	shortestHold = 2 * time.Second
)

var guardSchema = schema{what: "a guard", keys: []string{"above", "hold", "spare", "mode"}, example: "{above: 3000/s, hold: 5m}"}

// guard needs the policy's sets.
func (l *loader) guard(p pair) *Guard {
	if p.value == nil {
		return nil
	}
	g := &Guard{Above: usualAbove, Hold: usualHold}
	if p.value.isNull() {
		return g
	}
	f, _ := l.fields(p.value, &guardSchema)
	if above, given := f["above"]; given {
		var rate Limit
		if l.rate(above, &rate) {
			g.Above, g.InBytes = rate.perSecond(), rate.Bytes
		}
	}
	if hold, given := f["hold"]; given {
		if g.Hold = l.length(hold, "a guard's rule", duration.Day, "put a lasting rule in the policy"); g.Hold > 0 && g.Hold < shortestHold {
			l.fail(faultAt(hold.value.text, "write 2s or more", "the guard could not renew a rule in so short a time"))
		}
	}
	g.Monitor = l.keyword(f["mode"], "enforce", "monitor") == 1
	g.spare = l.match(f["spare"])
	l.checkLoneMatch(g.spare, "`spare`")
	if _, fits := l.policy.setsOf(g.spare); !fits {
		l.fail(faultAt(g.spare.Text, "list networks in place of single hosts", "the sets of `spare` can have at most %d prefixes", maxLentPrefixes))
	}
	g.Spare = expr.Format(g.spare.Expr)
	return g
}
