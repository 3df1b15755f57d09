package policy

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"github.com/baleen-xdp/baleen/internal/duration"
	"github.com/baleen-xdp/baleen/internal/source"
)

// LimitsRates reports whether any rule has a limit, so that a verdict can depend on the packets before it.
func (p *Policy) LimitsRates() bool { return p.anyRule(func(r *Rule) bool { return r.Limit != nil }) }

var (
	// The groups are the number; the prefix and unit of 10kpps; those of 10kbit/s; and the number and unit of the period.
	rateForm    = regexp.MustCompile(`^(\d+(?:\.\d+)?) *(?:([kmgt]?)([pb])ps|(?:([kmgt]?)(b)it)? */ *([1-9]\d{0,4})?(s|sec|second|m|min|minute|h|hour))$`)
	multipliers = map[string]float64{"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12}
)

func (l *loader) rate(p pair, limit *Limit) bool {
	const hint = "write packets, as 100/s, 6000/m or 10/h, or bits, as 500kbit/s, 10mbit/s or 1gbit/s"
	text, ok := l.scalar(p, hint)
	if !ok {
		return false
	}
	parts := rateForm.FindStringSubmatch(strings.ToLower(text.Text))
	if parts == nil {
		l.fail(faultAt(text, hint, "%q is not a rate", source.Abbreviate(text.Text)))
		return false
	}
	number, _ := strconv.ParseFloat(parts[1], 64)                                       // out of range, it is infinite
	limit.Period, _ = duration.Parse(cmp.Or(parts[6], "1") + cmp.Or(parts[7], "s")[:1]) // rateForm has checked it
	limit.Tokens, limit.Bytes = number*multipliers[parts[2]+parts[4]], parts[3]+parts[5] == "b"
	highest := float64(maxPacketRate)
	if limit.Bytes {
		limit.Tokens, highest = limit.Tokens/8, maxByteRate
	}
	switch {
	case parts[3] == "b" && strings.Contains(text.Text, "B"):
		l.fail(faultAt(text, "give it in bits, as 10Mbps or 10mbit/s: a byte has 8", "a capital B stands for bytes"))
	case limit.Tokens == 0:
		l.fail(faultAt(text, "to act on every packet that matches, leave out the limit", "a rate must be above 0"))
	case limit.perSecond() > highest:
		l.fail(faultAt(text, "the highest are 1000000000/s and 1tbit/s", "this rate is too high"))
	default:
		return true
	}
	return false
}

func (l *Limit) perSecond() float64 { return l.Tokens / l.Period.Seconds() }
