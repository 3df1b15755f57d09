package learn

import (
	"fmt"
	"slices"
	"strings"
)

const (
	maxRules = 12
	attempts = 2
	// A search looks at this many packets of each capture.
	searchedAttack = 3000
	searchedNormal = 6000
)

// Floods returns rules that drop the floods of one sample and spare the traffic of another.
// With no normal sample it compares with random payloads, and its rules only monitor.
func Floods(normal, attack *Sample) (*Result, error) {
	attackTrain, attackHeld := attack.split()
	normalTrain, normalHeld, lastTier := noiseLike(attackTrain), []*packet(nil), content
	if normal != nil {
		normalTrain, normalHeld = normal.split()
		lastTier = tiers - 1
	}
	finder := newFloodFinder(normalTrain, len(attackTrain))
	var result *Result
	var missed []*packet
	for range attempts {
		result = newResult(attack.unwrap, normalTrain, normalHeld)
		err := finder.addRules(result, attackTrain, lastTier)
		var harmed []*packet
		if err == nil {
			missed, harmed, err = result.scoreRules(attackHeld, normalHeld, normal != nil)
		}
		if err != nil {
			return nil, err
		}
		// If a rule harmed only a few held-back packets, search again and spare them. They then count in no score.
		if len(harmed) == 0 || share(len(harmed), len(normalHeld)) > 5*maxHarm {
			break
		}
		finder.mustSpare = append(finder.mustSpare, harmed...)
		normalHeld = filter(normalHeld, func(p *packet) bool { return !slices.Contains(harmed, p) })
	}
	if normal == nil {
		result.Notes = append(result.Notes, "With no normal capture, these rules only describe what is common in this one, real clients included. So they only monitor.")
	} else {
		result.proposeForRest(missed, share(len(missed), len(attackHeld)), normal, attack)
	}
	return result, nil
}

func (c candidate) covers(p *packet) bool {
	return !slices.ContainsFunc(c.tests, func(t *test) bool { return !t.holds(p) })
}

func (c candidate) rule(number int) *Rule {
	r := &Rule{Name: fmt.Sprint("flood-", number), Match: c.match()}
	if !slices.ContainsFunc(c.tests, func(t *test) bool { return t.field != protocolField && t.field != portField }) {
		r.Notes = append(r.Notes, "Risk: it drops all that goes there, as nothing in the normal capture does.")
	}
	var risks []string
	for _, t := range c.tests {
		if t.risk != "" && !slices.Contains(risks, t.risk) {
			risks = append(risks, t.risk)
		}
	}
	if risks != nil {
		r.Notes = append(r.Notes, "Risk: the payload is not enough, so it leans on "+strings.Join(risks, " and ")+", which a sender can change.")
	}
	return r
}

// proposeForRest offers a limit if no rule was found, or if what the rules miss still comes far faster than normal traffic.
func (r *Result) proposeForRest(missed []*packet, missedShare float64, normal, attack *Sample) {
	if len(missed) == 0 || len(r.Rules) > 0 && missedShare*attack.meter.rate() <= headroom*normal.meter.rate() {
		return
	}
	why := "Nothing in the packets separates the attack from normal traffic."
	if len(r.Rules) > 0 {
		why = "Nothing in the packets separates the rest of the attack from normal traffic."
	}
	target, _ := mostCommon(missed, func(p *packet) service { return p.service })
	r.Rules = append(r.Rules, proposeLimit(target, &normal.meter, &attack.meter, why))
}
