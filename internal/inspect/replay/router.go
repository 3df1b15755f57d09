package replay

import (
	"context"

	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A router counts what added rules drop for the route that it would have taken. In the kernel the policy's own program does that.
type router struct {
	judge *compiler.Judge
	// credited has, for each of the judge's counters that is a route's default, the policy's counter of that route's other drops.
	credited map[int]int
}

func newRouter(p *policy.Policy, labels []verdict.Label) (*router, error) {
	bare, empty := *p, &policy.Profile{}
	bare.Rules, bare.Outbound, bare.Routes, bare.Profiles, bare.Guard = nil, nil, nil, []*policy.Profile{empty}, nil
	for _, route := range p.Routes {
		bare.Routes = append(bare.Routes, &policy.Route{Name: route.Name, Match: route.Match, Profile: empty})
	}
	program, err := compiler.Policy(context.Background(), &bare)
	if err != nil {
		return nil, err
	}
	r, byRoute := &router{program.NewJudge(), map[int]int{}}, map[string]int{}
	for i, label := range labels {
		if label.Kind() == verdict.OfSharedRules && label.Verdict == verdict.Drop {
			byRoute[label.Route] = i
		}
	}
	for i, label := range program.Labels {
		if label.Route != "" && label.Rule == verdict.DefaultRule {
			r.credited[i] = byRoute[label.Route]
		}
	}
	return r, nil
}

func (r *router) credit(frame []byte) { r.judge.Judge(frame) }

func (r *router) addTo(tallies []verdict.Tally) {
	own := r.judge.Tallies()
	for from, to := range r.credited {
		tallies[to].Add(own[from])
	}
}
