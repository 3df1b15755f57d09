package policy

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/baleen-xdp/baleen/internal/duration"
	"github.com/baleen-xdp/baleen/internal/source"
)

// A Per says which packets share a token bucket.
type Per uint8

// The kinds of bucket.
const (
	PerRule Per = iota
	PerSource
	PerDestination
)

// Prefixes are the leading bits of an address that tell one sender or receiver from another.
type Prefixes struct{ IPv4, IPv6 int }

// A sender commonly has a whole IPv6 /64 to choose from.
var (
	sourcePrefixes      = Prefixes{32, 64}
	destinationPrefixes = Prefixes{32, 128}
)

// A Limit is a token bucket that holds Burst tokens, and gains Tokens in each Period.
type Limit struct {
	Tokens float64
	Period time.Duration
	Burst  uint64
	// Bytes makes a token a byte of the frame, and not a packet.
	Bytes    bool
	Per      Per
	Prefixes Prefixes // zero for PerRule
}

// A Ban makes a rule go on dropping a source of which it has dropped a packet.
type Ban struct {
	Key source.Snippet
	For time.Duration
	// WholeSource extends the ban from the packets that match to all that reach the rule.
	WholeSource bool
	Prefixes    Prefixes
}

// The bounds keep a bucket's arithmetic inside 64 bits, and its rounding under 0.2%.
const (
	maxPacketRate = 1e9
	maxByteRate   = 1e12 / 8
	maxRefill     = 7 * duration.Day
	maxBan        = 3650 * duration.Day

	// fullFrame is the longest frame of an ordinary Ethernet.
	fullFrame = 1514
)

var (
	limitSchema = schema{
		what:    "a limit",
		keys:    []string{"rate", "burst", "per", "prefix4", "prefix6"},
		example: "{rate: 100/s, burst: 50, per: src}",
	}
	banSchema = schema{what: "a ban", keys: []string{"for", "scope"}, example: "{for: 10m, scope: match}"}
)

// limitAndBan reads the keys that make a rule stateful. It needs the rule's action, if that is valid.
func (l *loader) limitAndBan(rule *Rule, f fields) {
	limit, ban := f["limit"], f["ban"]
	if limit.value != nil {
		rule.Limit = l.limit(limit)
		if action := f["action"].value; action != nil && strings.EqualFold(action.text.Trim().Text, "pass") {
			l.fail(faultAt(limit.key.text, "put a rule with this limit and `action: drop` before it, to drop what exceeds the limit",
				"a rule that passes cannot have a limit"))
		}
	}
	if ban.value == nil {
		return
	}
	rule.Ban = l.ban(ban)
	if rule.Limit != nil && rule.Limit.Per == PerSource {
		rule.Ban.Prefixes = rule.Limit.Prefixes
	}
	switch {
	case rule.Action != Drop:
		l.fail(faultAt(ban.key.text, "write `action: drop`; add `monitor: true` to see whom it would ban", "only a rule that drops can ban"))
	case rule.Limit == nil && !rule.Ban.WholeSource:
		l.warn(ban.key.text, "add a `limit`, or `scope: source` to drop the source's other packets too",
			"this ban changes no verdict: the rule drops all that matches anyway")
	case rule.Limit != nil && rule.Limit.Per != PerSource:
		l.warn(ban.key.text, "write `per: src` in the limit", "sources share this limit, so whoever sends while it is exceeded is banned")
	}
}

func (l *loader) limit(p pair) *Limit {
	limit := &Limit{}
	f, good := l.fields(p.value, &limitSchema)
	limit.Per = Per(l.keyword(f["per"], "rule", "src", "dst"))
	limit.Prefixes = [...]Prefixes{PerSource: sourcePrefixes, PerDestination: destinationPrefixes}[limit.Per]
	l.prefixLength(f["prefix4"], limit.Per, 32, &limit.Prefixes.IPv4)
	l.prefixLength(f["prefix6"], limit.Per, 128, &limit.Prefixes.IPv6)
	rate, rateKnown := l.substitute(f["rate"])
	burst, burstKnown := l.substitute(f["burst"])
	if _, given := f["rate"]; given && rateKnown && l.rate(rate, limit) && burstKnown {
		l.burst(burst, rate, limit)
	} else if !given && good {
		l.fail(faultAt(p.key.text, "add `rate: 100/s`, or `rate: 10mbit/s`", "this limit has no rate"))
	}
	return limit
}

func (l *loader) burst(p, rate pair, limit *Limit) {
	const hint = "write a whole number of packets, or of bytes if the rate is in bits"
	at := rate.value.text
	limit.Burst = uint64(math.Ceil(limit.perSecond()))
	if p.value != nil {
		var ok bool
		if limit.Burst, ok = l.wholeNumber(p, 1, math.MaxInt64, hint); !ok {
			return
		}
		at = p.value.text
	}
	if float64(limit.Burst)/limit.perSecond() > maxRefill.Seconds() {
		l.fail(faultAt(at, "lower the burst, or raise the rate", "this bucket would take more than %d days to fill", maxRefill/duration.Day))
	} else if limit.Bytes && limit.Burst < fullFrame {
		l.warn(at, "with a rate in bits, `burst` is in bytes: write `burst: 1514` or more",
			"a frame longer than the burst of %d bytes always exceeds this limit", limit.Burst)
	}
}

func (l *loader) prefixLength(p pair, per Per, longest uint64, length *int) {
	if p.value == nil {
		return
	}
	if per == PerRule {
		l.fail(faultAt(p.key.text, "add `per: src` or `per: dst`", "a limit for the whole rule has no use for a prefix"))
	} else if bits, ok := l.wholeNumber(p, 0, longest, "write a number of bits from 0 to "+strconv.FormatUint(longest, 10)); ok {
		*length = int(bits)
	}
}

func (l *loader) wholeNumber(p pair, low, high uint64, hint string) (uint64, bool) {
	text, ok := l.scalar(p, hint)
	if !ok {
		return 0, false
	}
	number, err := strconv.ParseUint(text.Text, 10, 64)
	if err != nil || number < low || number > high {
		l.fail(faultAt(text, hint, "%q cannot be %q", strings.ToLower(p.key.text.Text), source.Abbreviate(text.Text)))
		return 0, false
	}
	return number, true
}

func (l *loader) ban(p pair) *Ban {
	f, good := l.fields(p.value, &banSchema)
	ban := &Ban{Key: p.key.text, WholeSource: l.keyword(f["scope"], "match", "source") == 1, Prefixes: sourcePrefixes}
	if length, given := f["for"]; given {
		ban.For = l.length(length, "a ban", maxBan, "for a lasting block, use a set")
	} else if good {
		l.fail(faultAt(p.key.text, "add `for: 10m`", "this ban does not say how long it lasts"))
	}
	return ban
}

func (l *loader) length(p pair, what string, longest time.Duration, ifTooLong string) time.Duration {
	p, known := l.substitute(p)
	if !known {
		return 0
	}
	hint := duration.ErrSyntax.Error()
	text, ok := l.scalar(p, hint)
	if !ok {
		return 0
	}
	switch length, err := duration.Parse(text.Text); {
	case length > longest || errors.Is(err, duration.ErrTooLong):
		l.fail(faultAt(text, ifTooLong, "%s can last at most %d days", what, longest/duration.Day))
	case err != nil || length == 0:
		l.fail(faultAt(text, hint, "%s cannot last for %q", what, source.Abbreviate(text.Text)))
	default:
		return length
	}
	return 0
}
