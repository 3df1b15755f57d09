package explain

import (
	"slices"
	"strings"

	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/service/known"
	"github.com/baleen-xdp/baleen/internal/source"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A trustBefore is a copy of the known sources as the packet found them. It is zero if the policy does not ask for them.
type trustBefore struct {
	table known.Table
	now   known.Tick
}

// trustAll is a rule that a probe puts first, to ask about a packet whose source is known.
var trustAll = &policy.Rule{Name: source.Snippet{Text: "(trust)"}, Action: policy.Trust, For: policy.UsualTrust}

// knownOn reports whether the source is trusted in the scope of a route when the rules of its profile begin.
func (e *Explanation) knownOn(route, profile string) bool {
	for id, did := range e.acted {
		if id.profile == profile && did == verdict.Trust && strings.HasPrefix(id.rule, verdict.OutboundPrefix) {
			return true
		}
	}
	address, _ := e.packet.Addresses()
	peer, valid := known.PeerOf(address)
	return valid && e.trust.table.Words != nil && e.trust.table.Left(peer, known.ScopeOf(route), e.trust.now) > 0
}

// followTrust corrects the truth of each step from the one at which the source is known. It reports whether it is at the end.
func (e *Explanation) followTrust(steps []step, isKnown bool, ifKnown truthTable) bool {
	for _, s := range steps {
		if isKnown && ifKnown != nil {
			expr.Walk(s.match.Expr, func(term expr.Expr) { e.holds[term] = ifKnown[term] })
		}
		isKnown = isKnown || s.did == string(verdict.Trust)
	}
	return isKnown
}

func (t *trustBefore) keep(table known.Table) {
	t.table = known.Table{Key: table.Key, Words: slices.Clone(table.Words)}
}
