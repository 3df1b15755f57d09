package regextest

import (
	"math/rand/v2"
	"strings"
)

// Noise returns random bytes.
func Noise(rng *rand.Rand, size int) []byte {
	payload := make([]byte, size)
	for i := range payload {
		payload[i] = byte(rng.Uint32())
	}
	return payload
}

// Prose returns words that web and game traffic might hold.
func Prose(rng *rand.Rand, size int) (payload []byte) {
	words := strings.Fields(`PUT /api/v2/match Cookie: Referer: text/plain score map round team joined left with from 404 3600 {"id": before`)
	for len(payload) < size {
		payload = append(append(payload, words[rng.IntN(len(words))]...), ' ')
	}
	return payload[:size]
}
