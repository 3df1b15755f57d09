package e2e

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
)

const runTimeSetPolicy = "version: 1\nsets: {blocked: []}\nrules: [{name: blocked, match: src net @blocked, action: drop}]\n"

func TestSetDeclaredEmptyEarnsNoWarning(t *testing.T) {
	l := newLab(t)
	policy := l.write("p.yaml", runTimeSetPolicy)
	l.run(0, "check", policy).says()
	l.run(0, "apply", policy, "-i", eth0).says()
}

func TestTTLTakesEverySpellingOfATime(t *testing.T) {
	l := newLab(t)
	l.run(0, "apply", l.write("p.yaml", runTimeSetPolicy), "-i", eth0)
	for ttl, want := range map[string]time.Duration{"90d": 90 * 24 * time.Hour, "600": 10 * time.Minute, "1h30m": 90 * time.Minute} {
		l.run(0, "set", "add", "blocked", "192.0.2.1", "--ttl", ttl)
		var list struct{ Entries []struct{ Expires time.Time } }
		l.ok(json.Unmarshal([]byte(l.run(0, "set", "list", "--json").stdout), &list))
		if left := time.Until(list.Entries[0].Expires); left > want || left < want-patience {
			t.Errorf("--ttl %s leaves %s", ttl, left)
		}
	}
}

func TestEveryFlagExplainsABadTime(t *testing.T) {
	s := newShell(t)
	for _, command := range []string{
		"set add s 192.0.2.1 --ttl", "fleet set add s 192.0.2.1 --ttl", "apply p.yaml --confirm", "capture --duration",
		"top --interval", "fleet push p.yaml --soak", "fleet push p.yaml --timeout", "fleet rollback --timeout",
	} {
		for text, want := range map[string]string{"NaN": "or as a number of seconds", "-600": "cannot be negative", "999999d": "292 years"} {
			s.run(2, append(strings.Fields(command), text)...).says(want)
		}
	}
}
