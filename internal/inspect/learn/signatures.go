package learn

import "strings"

// A Signature matches a flood, and has been shown to spare normal traffic.
type Signature struct {
	Match string
	// Names are the lists that the match refers to.
	Names map[string][]string
	// Forgeable is set if it rests on what a sender can change at no cost.
	Forgeable bool
}

// Signatures returns those rules of Floods that drop all they match, and have enough evidence. The name of each list ends in a suffix.
func Signatures(normal, attack *Sample, suffix string) (signatures []Signature, err error) {
	result, err := Floods(normal, attack)
	if err != nil {
		return nil, err
	}
	for _, rule := range result.Rules {
		if rule.Monitor || rule.Cookies || rule.Limit != "" {
			continue
		}
		s := Signature{rule.Match, map[string][]string{}, rule.basis == forgeable}
		for _, list := range rule.lists {
			s.Match, s.Names[list.name+suffix] = strings.Replace(s.Match, "@"+list.name, "@"+list.name+suffix, 1), list.entries
		}
		signatures = append(signatures, s)
	}
	return signatures, nil
}
