package learn

import (
	"cmp"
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
	attackPackets, normalPackets := attack.all(), []*packet(nil)
	if normal != nil {
		normalPackets = normal.all()
	}
	attackCut, attackErr := cutOf(attackPackets)
	normalCut, normalErr := cutOf(normalPackets)
	if err := cmp.Or(attackErr, normalErr); err != nil {
		return nil, err
	}
	view := shorter(attackCut, normalCut)
	attackTrain, attackHeld := splitByTime(view.apply(attackPackets))
	normalTrain, normalHeld, lastTier := noiseLike(attackTrain), []*packet(nil), content
	if normal != nil {
		normalTrain, normalHeld = splitByClient(view.apply(normalPackets))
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
			missed, harmed, err = result.scoreRules(attackHeld, normalTrain, normalHeld)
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
	if view != 0 {
		result.Notes = append(result.Notes, view.note())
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
		r.basis = max(r.basis, t.tier)
		r.floats = r.floats || t.field == nil && t.row == nil && t.tier != forgeable
		if t.risk != "" && !slices.Contains(risks, t.risk) {
			risks = append(risks, t.risk)
		}
	}
	if risks != nil {
		r.Notes = append(r.Notes, "Risk: the payload is not enough, so it leans on "+strings.Join(risks, " and ")+", which a sender can change.")
	}
	return r
}
