package learn

import (
	"context"
	"fmt"
	"slices"

	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// dropper compiles a result, and returns the test of whether it drops a packet.
func (r *Result) dropper() (func(*packet) bool, error) {
	p, err := policy.Parse(context.Background(), "learned policy", []byte(r.Policy()), policy.Options{})
	if err != nil {
		return nil, fmt.Errorf("a fault in Baleen made an invalid policy: %v", err) //nolint:errorlint // it is not the user's diagnostic
	}
	p.Unwrap = r.Unwrap
	program, err := compiler.Policy(context.Background(), p)
	if err != nil {
		return nil, err
	}
	judge := program.NewJudge()
	return func(p *packet) bool { return program.Labels[judge.Judge(p.Frame).Counter()].Verdict == verdict.Drop }, nil
}

// scoreRules notes what each rule does on its own, removes those that do harm, and returns the attack's packets that the rest miss,
// and the normal ones for which rules were removed.
func (r *Result) scoreRules(attack, normal []*packet, harmIsKnown bool) (missed, victims []*packet, err error) {
	var sound []*Rule
	for _, rule := range r.Rules {
		drops, err := (&Result{Rules: []*Rule{rule}, JudgeMalformed: true, Unwrap: r.Unwrap}).dropper()
		if err != nil {
			return nil, nil, err
		}
		caught, harmed := len(keep(attack, drops)), len(keep(normal, drops))
		switch {
		case share(harmed, len(normal)) > mostHarm:
			r.Notes = append(r.Notes, fmt.Sprintf("Left out, as it harms %s of normal packets: %s", percent(harmed, len(normal)), rule.Match))
			victims = append(victims, keep(normal, drops)...)
		case share(caught, len(attack)) < rule.expected/3:
			r.Notes = append(r.Notes, "Left out, as it catches far fewer of the packets held back than of those that it was made from: "+rule.Match)
		default:
			rule.Notes = slices.Insert(rule.Notes, 0, score(caught, len(attack), harmed, len(normal), harmIsKnown))
			sound = append(sound, rule)
		}
	}
	r.Rules = sound
	drops, err := r.dropper()
	if err != nil {
		return nil, nil, err
	}
	missed = keep(attack, func(p *packet) bool { return !drops(p) })
	if len(r.Rules) > 1 {
		r.Notes = append(r.Notes, "Together: "+score(len(attack)-len(missed), len(attack), len(keep(normal, drops)), len(normal), harmIsKnown))
	}
	// A handful of normal packets vouches for little.
	const leastNormal = 50
	if few := harmIsKnown && len(normal) < leastNormal; few && len(r.Rules) > 0 {
		r.Notes = append(r.Notes, "The normal capture is too short to show what these rules would harm. So they only monitor.")
	}
	for _, rule := range r.Rules {
		rule.Monitor = len(normal) < leastNormal
	}
	return missed, victims, nil
}

func score(caught, attack, harmed, normal int, harmIsKnown bool) string {
	text := fmt.Sprintf("Caught %s of the attack capture (%d of %d held back); ", percent(caught, attack), caught, attack)
	if !harmIsKnown {
		return text + "the harm is unknown."
	}
	return text + harm(harmed, normal)
}

func harm(harmed, normal int) string {
	return fmt.Sprintf("harmed %s of normal packets (%d of %d).", percent(harmed, normal), harmed, normal)
}

func (r *Result) scoreAllowlists(held []*packet) error {
	drops, err := r.dropper()
	if err != nil {
		return err
	}
	for _, list := range r.Allowlists {
		own := keep(held, func(p *packet) bool { return p.service == list.service })
		noise := noiseLike(own)
		note := fmt.Sprintf("Caught %s of random payloads of the same lengths; on packets held back, %s",
			percent(len(keep(noise, drops)), len(noise)), harm(len(keep(own, drops)), len(own)))
		if len(own) == 0 {
			note = "Risk: not scored, as the service was busy too briefly for any of its packets to be held back."
		}
		list.Notes = slices.Insert(list.Notes, 0, note)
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
