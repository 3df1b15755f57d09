package table

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

// randomBoxes mixes single values, prefixes, ranges and wildcards, drawn from few values so that the boxes overlap.
func randomBoxes(rng *rand.Rand, count, words int) []Box {
	values := make([]uint32, 2+rng.IntN(count+1))
	for i := range values {
		values[i] = rng.Uint32() >> (8 * rng.IntN(4))
	}
	wild := 1 + rng.IntN(8)
	boxes := make([]Box, count)
	for i := range boxes {
		boxes[i].Rule = uint32(i - i%3/2)
		for w := range words {
			a, b, mask := values[rng.IntN(len(values))], values[rng.IntN(len(values))], uint32(1)<<rng.IntN(32)-1
			boxes[i].Words[w] = []Range{{a, a}, {a &^ mask, a | mask}, {min(a, b), max(a, b)}, {0, math.MaxUint32}}[min(rng.IntN(3+wild), 3)]
		}
	}
	return boxes
}

func TestClassifierFindsTheFirstRule(t *testing.T) {
	rng := testbed.Rand(t)
	for round := range 66 {
		words := 1 + rng.IntN(MaxKeyWords)
		boxes := randomBoxes(rng, 1<<(round%11), words)
		classifier := NewClassifier(boxes, words, 0)
		for range 300 {
			near, key, point := boxes[rng.IntN(len(boxes))], make([]uint32, words), Box{}
			for w := range key {
				r := near.Words[w]
				key[w] = []uint32{r.Low, r.High, r.Low + (r.High-r.Low)/2}[rng.IntN(3)]
				if rng.IntN(2*words) == 0 {
					key[w] = []uint32{r.Low - 1, r.High + 1, r.Low ^ 1<<rng.IntN(32)}[rng.IntN(3)]
				}
				point.Words[w] = Range{key[w], key[w]}
			}
			want := uint32(NoRule)
			if i := slices.IndexFunc(boxes, func(box Box) bool { return box.touches(&point) }); i >= 0 {
				want = boxes[i].Rule
			}
			if got := classifier.First(key, nil); got != want {
				t.Fatalf("%d boxes, key %x: got rule %d, want %d", len(boxes), key, got, want)
			}
		}
	}
}

func TestClassifierOfHostsAndPortsIsSmall(t *testing.T) {
	const hosts, ports, firstHost, firstPort = 500, 20, 0xc6120003, 27015
	var boxes []Box
	for i := range uint32(hosts * ports) {
		host, port := firstHost+i/ports, firstPort+i%ports
		boxes = append(boxes, Box{Rule: i, Words: [MaxKeyWords]Range{{host, host}, {port, port}}})
	}
	classifier := NewClassifier(boxes, 2, 0)
	if perRule := len(classifier.Cells) / len(boxes); perRule > 7 {
		t.Errorf("a rule takes %d cells", perRule)
	}
	for host := uint32(firstHost - 600); host < firstHost+hosts+600; host++ {
		for port := uint32(firstPort - 70); port < firstPort+ports+70; port++ {
			want := uint32(NoRule)
			if host-firstHost < hosts && port-firstPort < ports {
				want = (host-firstHost)*ports + port - firstPort
			}
			if got := classifier.First([]uint32{host, port}, nil); got != want {
				t.Fatalf("host %x, port %d: got rule %d, want %d", host, port, got, want)
			}
		}
	}
}

func TestOverlapsMissesNoPair(t *testing.T) {
	rng := testbed.Rand(t)
	for range 30 {
		boxes := randomBoxes(rng, 200, 1+rng.IntN(MaxKeyWords))
		found, crowded := map[[2]uint32]bool{}, map[uint32]bool{}
		Overlaps(boxes, func(a, b uint32) { found[[2]uint32{min(a, b), max(a, b)}] = true }, func(rule uint32) { crowded[rule] = true })
		for i, a := range boxes {
			for _, b := range boxes[i+1:] {
				if _, meet := a.Meet(&b); meet && a.Rule != b.Rule && !crowded[a.Rule] && !crowded[b.Rule] && !found[[2]uint32{a.Rule, b.Rule}] {
					t.Fatalf("rules %d and %d overlap unseen", a.Rule, b.Rule)
				}
			}
		}
	}
}
