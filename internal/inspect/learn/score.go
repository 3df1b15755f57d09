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
	program, err := compiler.Policy(context.Background(), p)
	if err != nil {
		return nil, err
	}
	judge := program.NewJudge()
	return func(p *packet) bool { return program.Labels[judge.Judge(p.Frame).Counter()].Verdict == verdict.Drop }, nil
}

// scoreRules notes what each rule does on its own, and removes those that do harm. It returns the attack's packets that
// the remaining rules miss, and the normal packets that the removed ones dropped.
func (r *Result) scoreRules(attack, normal []*packet, harmIsKnown bool) (missed, harmedPackets []*packet, err error) {
	var kept []*Rule
	for _, rule := range r.Rules {
		drops, err := (&Result{Rules: []*Rule{rule}, JudgeMalformed: true, Unwrap: r.Unwrap}).compile()
		if err != nil {
			return nil, nil, err
		}
		caught, harmed := len(filter(attack, drops)), len(filter(normal, drops))
		switch {
		case share(harmed, len(normal)) > maxHarm:
			r.Notes = append(r.Notes, fmt.Sprintf("Left out, as it harms %s of normal packets: %s", percent(harmed, len(normal)), rule.Match))
			harmedPackets = append(harmedPackets, filter(normal, drops)...)
		case share(caught, len(attack)) < rule.expected/3:
			r.Notes = append(r.Notes, "Left out, as it catches far fewer of the packets held back than of those that it was made from: "+rule.Match)
		default:
			rule.Notes = slices.Insert(rule.Notes, 0, score(caught, len(attack), harmed, len(normal), harmIsKnown))
			kept = append(kept, rule)
		}
	}
	r.Rules = kept
	drops, err := r.compile()
	if err != nil {
		return nil, nil, err
	}
	missed = filter(attack, func(p *packet) bool { return !drops(p) })
	if len(r.Rules) > 1 {
		r.Notes = append(r.Notes, "Together: "+score(len(attack)-len(missed), len(attack), len(filter(normal, drops)), len(normal), harmIsKnown))
	}
	// A handful of normal packets proves little.
	const leastNormal = 50
	if few := harmIsKnown && len(normal) < leastNormal; few && len(r.Rules) > 0 {
		r.Notes = append(r.Notes, "The normal capture is too short to show what these rules would harm. So they only monitor.")
	}
	for _, rule := range r.Rules {
		rule.Monitor = len(normal) < leastNormal
	}
	return missed, harmedPackets, nil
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
	drops, err := r.compile()
	if err != nil {
		return err
	}
	for _, list := range r.Allowlists {
		own := filter(held, func(p *packet) bool { return p.service == list.service })
		noise := noiseLike(own)
		note := fmt.Sprintf("Caught %s of random payloads of the same lengths; on packets held back, %s",
			percent(len(filter(noise, drops)), len(noise)), harm(len(filter(own, drops)), len(own)))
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
