package capture

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A Record is what a running filter did to a packet that it sampled. A pcapng file keeps it as the packet's comment.
type Record struct {
	Verdict verdict.Verdict
	// Rule is RULE or PROFILE/RULE. Route is empty at the top level.
	Rule, Route string
	// Weight is how many packets this one stands for.
	Weight uint64
}

const (
	recordPrefix = "verdict="
	weightPrefix = " weight="
)

// Comment spells the record as KEY=VALUE words.
func (r Record) Comment() []byte {
	comment := fmt.Appendf(nil, "%s%s rule=%s", recordPrefix, r.Verdict, commentValue(r.Rule))
	if r.Route != "" {
		comment = fmt.Append(comment, " route=", commentValue(r.Route))
	}
	if r.Weight > 1 {
		comment = fmt.Append(comment, weightPrefix, r.Weight)
	}
	return comment
}

func commentValue(name string) string {
	if quoted := strconv.Quote(name); len(quoted) != len(name)+2 || strings.ContainsAny(name, " =") {
		return quoted
	}
	return name
}

func isRecord(comment []byte) bool { return bytes.HasPrefix(comment, []byte(recordPrefix)) }

// Record reads the packet's comment, as far as that makes sense. If it is not a record, there is only a Weight of 1.
func (p *Packet) Record() Record {
	r := Record{Weight: 1}
	if !isRecord(p.Comment) {
		return r
	}
	for rest := string(p.Comment); rest != ""; {
		var key, value string
		key, rest, _ = strings.Cut(strings.TrimSpace(rest), "=")
		if quoted, err := strconv.QuotedPrefix(rest); err == nil && quoted[0] == '"' {
			value, _ = strconv.Unquote(quoted)
			rest = rest[len(quoted):]
		} else if end := strings.IndexAny(rest, " \r\n"); end >= 0 {
			value, rest = rest[:end], rest[end:]
		} else {
			value, rest = rest, ""
		}
		switch key {
		case "verdict":
			r.Verdict = verdict.Verdict(value)
		case "rule":
			r.Rule = value
		case "route":
			r.Route = value
		case "weight":
			// No sampler thins further than 32 bits can say, and larger weights would overflow the totals.
			if weight, err := strconv.ParseUint(value, 10, 33); err == nil {
				r.Weight = max(weight, 1)
			}
		}
	}
	return r
}

// Weight is that of the packet's Record. It is quick for a packet that has none.
func (p *Packet) Weight() uint64 {
	if len(p.Comment) == 0 || !bytes.Contains(p.Comment, []byte(weightPrefix)) {
		return 1
	}
	return p.Record().Weight
}
