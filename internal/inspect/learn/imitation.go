package learn

import (
	"fmt"

	wire "github.com/baleen-xdp/baleen/internal/packet"
)

// proposeForRest says what to do if no rule was found, or if what the rules miss still comes far faster than normal traffic.
func (r *Result) proposeForRest(missed []*packet, missedShare float64, normal, attack *Sample) {
	if len(missed) == 0 || len(r.Rules) > 0 && missedShare*attack.meter.rate() <= headroom*normal.meter.rate() {
		return
	}
	what := "the attack"
	if len(r.Rules) > 0 {
		what = "the rest of the attack"
	}
	why := "Nothing in the packets separates " + what + " from normal traffic: it imitates real clients."
	target := mainService(missed)
	missed = filter(missed, target.gets)
	mostly := func(is func(*packet) bool) bool { return 2*len(filter(missed, is)) > len(missed) }

	limit := proposeLimit(target, &normal.meter, &attack.meter, why)
	limit.caught = missed
	const better = "Better than a limit: "
	switch {
	case mostly(isSYN):
		r.Rules = append(r.Rules, &Rule{
			Name: "cookies-" + target.name(), Match: target.match(), Cookies: true, Monitor: true, caught: missed,
			Notes: []string{why, "SYN cookies stop forged SYNs, and let real clients connect. They need a listener on this host."},
		})
		limit.Notes[0] = better + "the cookies above, or for a host behind this one, a route to std/tcp, which challenges strangers."
	case target.protocol == wire.ProtoTCP:
		limit.Notes = append(limit.Notes, better+"a route to std/tcp, which puts known clients first.")
	case mostly(func(p *packet) bool { return askedName(p) != "" }):
		limit.Notes = append(limit.Notes, fmt.Sprintf("%sa route from `dst port %d` to std/dns, which challenges strangers, and puts known resolvers first.", better, target.port))
	case target.port >= 0:
		limit.Notes = append(limit.Notes, better+"a route to one of `baleen profile list`, which challenge strangers. For another protocol, trust the clients that the server answers, and limit only `not known`.")
	}
	r.Rules = append(r.Rules, limit)
}

func isSYN(p *packet) bool {
	flags := flagsField.read(p)
	return flags != missing && flags&(wire.SYN|wire.ACK) == wire.SYN
}
