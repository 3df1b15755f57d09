package learn

import (
	"context"
	"fmt"
	"slices"

	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// compile compiles a result, and returns a function that reports whether it drops a packet.
func (r *Result) compile() (func(*packet) bool, error) {
	p, err := policy.Parse(context.Background(), "learned policy", []byte(r.Policy()), policy.Options{})
	if err != nil {
		return nil, fmt.Errorf("a fault in Baleen made an invalid policy: %v", err) //nolint:errorlint // it is not the user's diagnostic
	}
	p.Unwrap = r.Unwrap
	program, err := compiler.Unoptimized(context.Background(), p)
	if err != nil {
		return nil, err
	}
	judge := program.NewJudge()
	return func(p *packet) bool { return program.Labels[judge.Judge(p.Frame).Counter()].Verdict == verdict.Drop }, nil
}

// scoreRules notes what each rule does on its own, and removes those that do harm. It returns the attack's packets that
// the remaining rules miss, and the normal packets that the removed ones dropped. With no normal packets, the harm is unknown.
func (r *Result) scoreRules(attack, searched, normal []*packet) (missed, harmedPackets []*packet, err error) {
	var kept []*Rule
	for _, rule := range r.Rules {
		drops, err := (&Result{Rules: []*Rule{rule}, JudgeMalformed: true, Unwrap: r.Unwrap}).compile()
		if err != nil {
			return nil, nil, err
		}
		caught, harmed := len(filter(attack, drops)), filter(normal, drops)
		// Harm counts against the service's own packets, or a busy neighbour would hide it.
		target := mainService(rule.caught)
		own, ownHarmed := filter(normal, target.gets), len(filter(harmed, target.gets))
		switch {
		case share(len(harmed), len(normal)) > maxHarm || share(ownHarmed, len(own)) > maxHarm:
			r.Notes = append(r.Notes, fmt.Sprintf("Left out, as it harms %d of %d normal packets held back: %s", len(harmed), len(normal), rule.Match))
			harmedPackets = append(harmedPackets, harmed...)
		case share(caught, len(attack)) < rule.expected/3:
			r.Notes = append(r.Notes, "Left out, as it catches far fewer of the packets held back than of those that it was made from: "+rule.Match)
		default:
			notes := []string{score(caught, len(attack), len(harmed), len(normal))}
			if len(normal) > 0 {
				notes = append(notes, weigh(rule, target, normal, len(own) > 0 || slices.ContainsFunc(searched, target.gets))...)
			}
			rule.Notes, kept = append(notes, rule.Notes...), append(kept, rule)
		}
	}
	// What only monitors still counts as found.
	enforced := &Result{JudgeMalformed: r.JudgeMalformed, Unwrap: r.Unwrap}
	for _, rule := range kept {
		enforced.Rules = append(enforced.Rules, &Rule{Name: rule.Name, Match: rule.Match, lists: rule.lists})
		rule.Monitor = rule.Monitor || len(normal) == 0
	}
	r.Rules = kept
	drops, err := enforced.compile()
	if err != nil {
		return nil, nil, err
	}
	missed = filter(attack, func(p *packet) bool { return !drops(p) })
	if len(r.Rules) > 1 {
		r.Notes = append(r.Notes, "Together: "+score(len(attack)-len(missed), len(attack), len(filter(normal, drops)), len(normal)))
	}
	return missed, harmedPackets, nil
}

// leastPackets is the fewest normal packets that show anything of a rule's harm.
const leastPackets = 50

// leastStrangers is how many sources that the search never saw a rule must spare, by its weakest test.
// Clients differ most in the fields that are easiest to forge.
var leastStrangers = [tiers]int{content: 0, shape: 2, forgeable: 25}

// weigh says how much evidence a rule's score has, and makes the rule only monitor if that is thin.
func weigh(rule *Rule, target service, held []*packet, isInUse bool) []string {
	where, e, strangers := "all services", evidenceOf(held), 0
	isThin := e.packets < leastPackets
	if isInUse {
		where, e = target.match(), evidenceOf(filter(held, target.gets))
		strangers = leastStrangers[rule.basis]
		isThin = isThin || rule.basis > content && (e.packets < leastPackets || e.strangers < strangers)
	}
	notes := []string{fmt.Sprintf("Evidence for %s: %s.", where, e)}
	switch {
	case isThin:
		notes = append(notes, tooThin(strangers))
	case rule.floats && anyIsCut(held):
		notes = append(notes, "It only monitors, as real packets may have these bytes past the cut.")
	default:
		return notes
	}
	rule.Monitor = true
	return notes
}

func tooThin(strangers int) string {
	needed := counted(leastPackets, "packet")
	if strangers > 0 {
		needed += " and " + counted(strangers, "such source")
	}
	return "It only monitors, as that is too little: it takes " + needed + ". Capture normal traffic for longer."
}

func score(caught, attack, harmed, normal int) string {
	text := fmt.Sprintf("Caught %s of the attack capture (%d of %d held back); ", percent(caught, attack), caught, attack)
	if normal == 0 {
		return text + "the harm is unknown."
	}
	return text + harm(harmed, normal)
}

func harm(harmed, normal int) string {
	return fmt.Sprintf("harmed %s of normal packets (%d of %d).", percent(harmed, normal), harmed, normal)
}

func (r *Result) scoreAllowlists(held []*packet) error {
	drops, err := r.compile()
	if err != nil {
		return err
	}
	for _, list := range r.Allowlists {
		own := filter(held, list.service.gets)
		noise := noiseLike(own)
		note := fmt.Sprintf("Caught %s of random payloads of the same lengths; on packets held back, %s",
			percent(len(filter(noise, drops)), len(noise)), harm(len(filter(own, drops)), len(own)))
		e, strangers := evidenceOf(own), leastStrangers[shape]
		list.Notes, list.refused = []string{note, fmt.Sprintf("Evidence: %s.", e)}, filter(noise, drops)
		if list.Monitor = e.packets < leastPackets || e.strangers < strangers; list.Monitor {
			list.Notes = append(list.Notes, tooThin(strangers))
		}
	}
	return nil
}

func percent(part, whole int) string { return fmt.Sprintf("%.2f%%", 100*share(part, whole)) }

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
