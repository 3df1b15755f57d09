package learn

import (
	"bytes"
	"fmt"
)

// fillTests returns tests for payloads that repeat a few bytes, which differ from packet to packet.
func fillTests(packets []*packet) (tests []*test) {
	const size = 4
	packets = subsample(packets, 400)
	for _, period := range []int{1, 2, 3, 4, 8} {
		var best *test
		most := len(packets) / 20
		for at := range studiedBytes {
			holds := func(p *packet) bool {
				return len(p.payload) >= at+period+size && bytes.Equal(p.payload[at:][:size], p.payload[at+period:][:size])
			}
			if count := len(filter(packets, holds)); count > most {
				best, most = &test{text: fmt.Sprintf("payload[%d:%d] = payload[%d:%[2]d]", at, size, at+period), tier: shape, holds: holds}, count
			}
		}
		if best != nil {
			tests = append(tests, best)
		}
	}
	return tests
}

// A lengthClaim is a number in a payload that says how long it is.
type lengthClaim struct {
	text string
	// read returns missing if the payload is too short to hold the number.
	read func(payload []byte) int
}

func lengthClaims(at int) []lengthClaim {
	bytesAt := func(offsets ...int) func([]byte) int {
		return func(payload []byte) (n int) {
			for _, offset := range offsets {
				if offset >= len(payload) {
					return missing
				}
				n = n<<8 | int(payload[offset])
			}
			return n
		}
	}
	return []lengthClaim{
		{fmt.Sprintf("payload[%d:2]", at), bytesAt(at, at+1)},
		{fmt.Sprintf("payload[%d] + 256 * payload[%d]", at, at+1), bytesAt(at+1, at)},
		{fmt.Sprintf("payload[%d]", at), bytesAt(at)},
	}
}

// wrongLengthTest returns a test for payloads that misstate their length. It is nil unless normal ones state theirs.
func wrongLengthTest(normal []*packet) *test {
	normal = subsample(normal, 2000)
	if _, count := mostCommon(normal, lengthField.read); len(normal) < oftenSeen || 2*count > len(normal) {
		return nil // where the length hardly varies, any constant seems to state it
	}
	for at := range kindBytes {
		for _, claim := range lengthClaims(at) {
			unclaimed := func(p *packet) int { return len(p.payload) - claim.read(p.payload) }
			rest, count := mostCommon(normal, unclaimed)
			if rest < 0 || share(count, len(normal)) < allButStrays {
				continue
			}
			text := claim.text
			if rest > 0 {
				text += fmt.Sprint(" + ", rest)
			}
			return &test{text: text + " != payload len", tier: shape, holds: func(p *packet) bool {
				return claim.read(p.payload) != missing && unclaimed(p) != rest
			}}
		}
	}
	return nil
}
