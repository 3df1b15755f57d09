package addrlist

import (
	"strings"

	"github.com/baleen-xdp/baleen/internal/source"
)

// A sense is what a word says should happen to the entries that it goes with.
type sense uint8

const (
	neutral sense = iota
	allowing
	blocking
	excepting
)

func senseOf(word string) sense {
	const longest = len("whitelisted")
	if len(word) > longest {
		return neutral
	}
	switch strings.ToLower(word) {
	case "allow", "allowed", "allowlist", "whitelist", "whitelisted", "permit", "accept", "pass", "trusted":
		return allowing
	case "deny", "denied", "denylist", "block", "blocked", "blocklist", "blacklist", "blacklisted", "drop", "reject", "ban", "banned":
		return blocking
	case "nomatch", "except", "exception", "exceptions", "exclude", "excludes", "excluded", "exclusions", "negate", "negated":
		return excepting
	}
	return neutral
}

// senseOfName looks at each word of a name, such as allowed_ips, blockedIPs or whitelist4.
func senseOfName(words []string) sense {
	for i, word := range words {
		if word == "block" && i > 0 {
			continue // as in cidr_block
		}
		if s := senseOf(strings.TrimRight(word, digits)); s != neutral {
			return s
		}
	}
	return neutral
}

// senseEvidence notices a file that allows some entries and blocks others. One set cannot hold both.
type senseEvidence struct{ allows, blocks source.Snippet }

// observe fails at once for an exception.
func (e *senseEvidence) observe(s sense, at source.Snippet) error {
	switch {
	case s == excepting:
		return refuse(at, "move such entries to the set's `except`; `format: ipset` reads the members of an ipset, with nomatch",
			"this marks an exception, which the format of this file has no place for")
	case s == allowing && e.allows.Text == "":
		e.allows = at
	case s == blocking && e.blocks.Text == "":
		e.blocks = at
	}
	return nil
}

func (e *senseEvidence) verdict() error {
	if e.allows.Text == "" || e.blocks.Text == "" {
		return nil
	}
	return refuse(e.allows, "give each kind a set of its own, with `where` or with a file for each",
		"this allows addresses, and %s on line %d blocks others: one set cannot do both", source.Abbreviate(e.blocks.Text), e.blocks.Position().Line)
}
