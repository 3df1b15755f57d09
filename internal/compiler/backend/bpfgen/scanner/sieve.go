package scanner

import (
	"math/bits"
	"slices"

	"github.com/baleen-xdp/baleen/internal/regex/prefilter"
)

// This file lays out the tables that a sweep reads: a mark for each gram, and behind those a screen for the bytes around it.

// A kernel is the form of a sweep's inner loop. Prefilters with the same one can share its code.
type kernel struct {
	stride int
	// keys, unless 0, is the number of pairs that it compares in the lanes of a register, in place of reading marks.
	keys int
}

const (
	// A block is the probes that share one test of bounds, and one bit of a sweep's result. The first may reach back
	// over the frame's headers, so it is shorter than those of a UDP packet.
	blockBytes     = 32
	blocksPerSweep = 64

	gramSize     = 4 // what a probe loads, ending at the last byte of its gram
	shortestGram = 2
	maxLaneKeys  = 3
)

// shared is the kernel of the shared code that serves this one.
func (k kernel) shared() kernel { return kernel{k.stride, min(k.keys, 1) * maxLaneKeys} }

// verified is about what Linux 6.1 takes to verify a sweep.
func (k kernel) verified() int { return k.firstPass() + k.screened()*(70+9*k.probes()) }

func (k kernel) firstPass() int { return blocksPerSweep * (16 + 8*k.probes()) }

func (k kernel) probes() int { return (blockBytes + k.stride/3) / k.stride }

func (k kernel) length() int { return k.probes() * k.stride }

// screened is the most marked probes that a second pass looks at. More would cost the verifier much, and are rare.
func (k kernel) screened() int { return min(384/k.probes(), 40) }

// slack is the bytes of a block that follow its last gram. A factor that ends the payload still has a gram there.
func (k kernel) slack() int { return min(k.stride-1, prefilter.Overhang) }

// gramEnd is where a probe's gram ends, counted from the end of its block.
func (k kernel) gramEnd(probe int) int { return -k.slack() - (k.probes()-1-probe)*k.stride }

// reach is how far before its end a block reads.
func (k kernel) reach() int { return prefilter.CheckSize - prefilter.Overhang - k.gramEnd(0) }

const eachLane = 0x0001_0001_0001_0001

// lanePairs returns a prefilter's pairs under a mask, if they are few enough for lanes to beat marks. The mask leaves
// out the top bit, and the whole first byte if that may be any.
func lanePairs(f *prefilter.Filter) (pairs []uint16, mask uint16) {
	if f.Hashed() || f.Stride > 2 {
		return nil, 0
	}
	const bothBytes, secondByte = 0x7fff, 0x7f00
	for _, mask := range []uint16{bothBytes, secondByte} {
		pairs = nil
		for _, e := range f.Entries {
			if pair := uint16(e.Gram>>16) & mask; len(pairs) <= maxLaneKeys && !slices.Contains(pairs, pair) {
				pairs = append(pairs, pair)
			}
		}
		if len(pairs) <= maxLaneKeys && (mask == bothBytes || len(f.Entries) > 128*len(pairs)) {
			return pairs, mask
		}
	}
	return nil, 0
}

// laneKeys gives each pair a key that undoes what the keys before it have done to the lanes.
func laneKeys(pairs []uint16) (keys []uint16) {
	for _, key := range pairs {
		for _, earlier := range keys {
			key = (key ^ earlier) - 1
		}
		keys = append(keys, key)
	}
	return keys
}

// withNeighbours returns the pairs in an order that makes a key after the first 0, if there is one. That takes two pairs that differ
// only in their lowest bits, such as those of /[01]:/, and saves tuned code a step.
func withNeighbours(pairs []uint16) []uint16 {
	for first := range pairs {
		if tried := slices.Concat(pairs[first:], pairs[:first]); slices.Contains(laneKeys(tried)[1:], 0) {
			return tried
		}
	}
	return pairs
}

func kernelOf(f *prefilter.Filter) kernel {
	pairs, _ := lanePairs(f)
	return kernel{f.Stride, len(pairs)}
}

// The sizes of the tables, as powers of two. The largest are as much as a second-level cache holds.
const (
	minMarkBits, maxMarkBits     = 12, 18
	minScreenBits, maxScreenBits = 4, 13
	roomyMarks                   = 1 << maxMarkBits >> 8 // the most grams that leave the largest table sparse
	pairBits                     = 16

	// A slot has two screens, since a gram of a class occurs at several places of one factor.
	screenSize, screensPerSlot, slotShift = 16, 2, 5
	// Past leanAfter bytes of tables, later prefilters get denser ones.
	leanAfter = 32 << 20
)

// addSieve returns the part of a prefilter's record that a sweep needs.
func (t *tables) addSieve(db *placed, f *prefilter.Filter) prefilterRecord {
	k := kernelOf(f).shared()
	if !slices.Contains(t.kernels, k) {
		t.kernels = append(t.kernels, k)
	}
	// At a stride of 1, a second sweep would cost the verifier the most, and the copy that it saves matters the least.
	if !db.tuned && hasQuickLook(db.Database) && k.stride > 1 && !slices.Contains(t.quickKernels, k) {
		t.quickKernels = append(t.quickKernels, k)
	}
	record := prefilterRecord{
		Kernel: uint32(slices.Index(t.kernels, k)), Stride: uint32(k.stride), Probes: uint32(k.probes()), Slack: uint32(k.slack()),
		Mask: f.Mask(), Multiplier: prefilter.HashMultiplier,
	}
	pairs, mask := lanePairs(f)
	record.LaneMask = uint64(mask) * eachLane
	pairs = withNeighbours(pairs)
	for filler := uint16(0x7d1e); len(pairs) < k.keys; filler-- { // shared code compares as many as it can
		if !slices.Contains(pairs, filler) {
			pairs = append(pairs, filler)
		}
	}
	for i, key := range laneKeys(pairs) {
		record.Keys[i] = uint64(key) * eachLane
	}
	entryBits, marksEach, screensEach := bits.Len(uint(len(f.Entries))), 8, 0
	if len(f.Entries) <= roomyMarks { // screens that are joined pass more
		screensEach = 1
	}
	if len(t.data) > leanAfter {
		marksEach, screensEach = 4, -1
	}
	var grams []uint32
	record.MarkMask, grams = markedGrams(f)
	markBits := min(max(bits.Len(uint(len(grams)))+marksEach, minMarkBits), maxMarkBits)
	if !f.Hashed() && (markBits >= pairBits || db.tuned && k.keys == 0) { // a pair is its own index
		record.Multiplier, markBits = 1, pairBits
	}
	screenBits := min(max(entryBits+screensEach, minScreenBits), maxScreenBits)
	record.MarkShift, record.ScreenShift = uint32(32-markBits), uint32(32-screenBits)
	marks := make([]byte, 1<<markBits)
	for _, gram := range grams {
		marks[gram*record.Multiplier>>record.MarkShift] = 1
	}
	record.Marks, record.Screens = t.add(marks), t.add(screens(f, screenBits))
	if db.tuned && wantsBitmap(f) {
		t.tunedMarks[record.Marks] = t.addBitmap(f)
	} else if db.tuned && wantsSpread(f) {
		t.tunedMarks[record.Marks] = t.addSpread(f)
	}
	return record
}

// screens returns the slots, as a mask and a value for each screen. An entry joins the screen that loses least by it.
func screens(f *prefilter.Filter, slotBits int) (words []uint64) {
	unused := prefilter.Screen{Mask: ^uint64(0), Value: deBruijn} // as unlikely as any other word
	all := slices.Repeat([]prefilter.Screen{unused}, screensPerSlot<<slotBits)
	for _, e := range f.Entries {
		slot := all[screensPerSlot*(e.Gram*prefilter.HashMultiplier>>(32-slotBits)):][:screensPerSlot]
		if slices.Contains(slot, e.Around) {
			continue
		}
		if free := slices.Index(slot, unused); free >= 0 {
			slot[free] = e.Around
			continue
		}
		best := 0
		for i, screen := range slot {
			if bits.OnesCount64(screen.Or(e.Around).Mask) > bits.OnesCount64(slot[best].Or(e.Around).Mask) {
				best = i
			}
		}
		slot[best] = slot[best].Or(e.Around)
	}
	for _, screen := range all {
		words = append(words, screen.Mask, screen.Value)
	}
	return words
}

// markedGrams spells out the cases of hashed grams, unless that would crowd the marks. A probe then needs no mask.
func markedGrams(f *prefilter.Filter) (mask uint32, grams []uint32) {
	mask = ^uint32(0) << (32 - 8*f.Gram)
	if grams = spellCases(f, mask&^f.Mask()); len(grams) <= max(roomyMarks, len(f.Entries)) {
		return mask, grams
	}
	return f.Mask(), spellCases(f, 0)
}

// spellCases returns the gram of each entry, with every value that its factor allows for the given case bits.
func spellCases(f *prefilter.Filter, cases uint32) (grams []uint32) {
	const gramAt = 8 * (prefilter.CheckSize - prefilter.Overhang - gramSize)
	for _, e := range f.Entries {
		free := cases &^ uint32(e.Around.Mask>>gramAt)
		for some := free; ; some = (some - 1) & free {
			if grams = append(grams, e.Gram|uint32(e.Around.Value>>gramAt)&cases|some); some == 0 {
				break
			}
		}
	}
	return grams
}
