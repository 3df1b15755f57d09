package compiler_test

import (
	"bytes"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"

	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/dev/testbed/gen"
	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/regex/regextest"
)

// A sender has read the policy, and climbs towards its costliest frame.
type sender struct {
	*rand.Rand
	cost     func(frame []byte) int
	ports    []uint16 // every number in the policy
	patterns []string
}

func newSender(rng *rand.Rand, text string, program *compiler.Program, cost func([]byte) int) sender {
	s := sender{Rand: rng, cost: cost}
	for _, digits := range regexp.MustCompile(`port\w* \(?(\d+)`).FindAllStringSubmatch(text+" port 9", -1) {
		port, _ := strconv.Atoi(digits[1])
		s.ports = append(s.ports, uint16(port))
	}
	for _, db := range program.Databases() {
		for _, pattern := range db.Explain() {
			s.patterns = append(s.patterns, pattern.Line)
		}
	}
	return s
}

func oneOf[T any](s sender, choices ...T) T { return choices[s.IntN(len(choices))] }

// An attempt is a payload, and the headers that wrap it.
type attempt struct {
	wrap    func(payload []byte) []byte
	payload []byte
	cost    int
}

func (a attempt) frame() []byte {
	return a.wrap(a.payload[:min(len(a.payload), compiler.CostFrame-len(a.wrap(nil)))])
}

// usualCost shortens a climb among frames that cost more, to keep the test quick.
const usualCost = 50_000

// search returns the best of several climbs, since one often stops on a low hill.
func (s sender) search(climbs, steps int) (best attempt) {
	for range climbs {
		top := attempt{payload: regextest.Noise(s.Rand, compiler.CostFrame)}
		for step, spent := 0, 0; step < steps && spent < steps*usualCost; step++ {
			next := top
			if top.wrap == nil || step < steps/8 && top.cost < usualCost || s.patterns == nil || s.IntN(16) == 0 {
				next.wrap = s.headers()
			} else {
				next.payload = s.change(top.payload)
			}
			if next.cost = s.cost(next.frame()); next.cost >= top.cost {
				top = next
			}
			spent += next.cost
		}
		if top.cost > best.cost {
			best = top
		}
	}
	return best
}

func (s sender) headers() func(payload []byte) []byte {
	port, l := oneOf(s, s.ports...), testbed.Layers{}
	if s.IntN(2) == 0 {
		l = testbed.Layers{
			IPv6: s.IntN(2) == 0, SrcPort: oneOf(s, 0, oneOf(s, s.ports...)),
			Tags: make([]testbed.Tag, oneOf(s, 0, 1, 4)), Options: make([]byte, oneOf(s, 0, 40)),
			Extensions: bytes.Repeat([]byte{oneOf[byte](s, testbed.DestOptions, testbed.AH)}, oneOf(s, 0, 1, 7, 8)),
			TCPOptions: bytes.Repeat([]byte{packet.TCPOptionNOP}, oneOf(s, 0, 40)),
		}
	}
	switch s.IntN(5) {
	case 0:
		odd := gen.Frame(s.Rand)
		return func([]byte) []byte { return odd[:min(len(odd), compiler.CostFrame)] }
	case 1:
		return func([]byte) []byte { return l.TCP(port, testbed.SYN, nil) }
	case 2:
		return func(payload []byte) []byte { return l.TCP(port, testbed.ACK, payload) }
	}
	return func(payload []byte) []byte { return l.UDP(port, payload) }
}

// change writes a piece over the payload or into it: once, again and again, or with pieces of other patterns.
func (s sender) change(payload []byte) []byte {
	run, at := bytes.Repeat(s.piece(payload), oneOf(s, 1, 1, 1, 4, 40, 400)), oneOf(s, 0, s.IntN(len(payload)), s.IntN(len(payload)))
	if s.IntN(3) == 0 {
		run = nil
		for range oneOf(s, 2, 8, 32) {
			run = append(run, s.piece(payload)...)
		}
	}
	rest := payload[oneOf(s, at, min(at+len(run), len(payload))):]
	return slices.Concat(payload[:at], run, rest)[:len(payload)]
}

// piece returns a part of a match, a near miss, or something that the payload already has.
func (s sender) piece(payload []byte) []byte {
	sample := regextest.Sample(s.Rand, oneOf(s, s.patterns...))
	if len(sample) == 0 || s.IntN(8) == 0 {
		return payload[s.IntN(len(payload)-64):][:1+s.IntN(64)]
	}
	if s.IntN(4) == 0 {
		sample[s.IntN(len(sample))] = oneOf(s, '~', byte(s.Uint32()))
	}
	sample = sample[oneOf(s, 0, 0, s.IntN(len(sample))):]
	length := oneOf(s, len(sample), max(len(sample)-1, 1), 1+s.IntN(len(sample)), 1+s.IntN(min(len(sample), 8)))
	return append(sample[:length], oneOf(s, "", "", "~", "1.")...)
}
