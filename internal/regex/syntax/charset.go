package syntax

import (
	"cmp"
	"encoding/binary"
	"slices"
	"sync"
	"unicode"
)

// A charSet is a set of characters: code points in UTF-8 mode, and otherwise bytes.
// Its runs may overlap, and be in any order, until it is tidied.
type charSet []run

type run struct{ low, high rune }

func char(c rune) charSet { return charSet{{c, c}} }

// chars reads pairs of bounds.
func chars(bounds string) charSet {
	var s charSet
	for pair := range slices.Chunk([]rune(bounds), 2) {
		s = append(s, run{pair[0], pair[1]})
	}
	return s
}

func (s charSet) single() bool { return len(s) == 1 && s[0].low == s[0].high }

func (s charSet) tidy() charSet {
	s = slices.Clone(s)
	slices.SortFunc(s, func(a, b run) int { return cmp.Compare(a.low, b.low) })
	kept := s[:0]
	for _, r := range s {
		if last := len(kept) - 1; last >= 0 && r.low <= kept[last].high+1 {
			kept[last].high = max(kept[last].high, r.high)
		} else {
			kept = append(kept, r)
		}
	}
	return kept
}

func (s charSet) complement() charSet {
	var rest charSet
	var next rune
	for _, r := range append(s.tidy(), run{low: unicode.MaxRune + 1}) {
		if next < r.low {
			rest = append(rest, run{next, r.low - 1})
		}
		next = r.high + 1
	}
	return rest
}

// within returns the members from low to high, less base.
func (s charSet) within(low, high, base rune) charSet {
	var part charSet
	for _, r := range s {
		if r.low <= high && r.high >= low {
			part = append(part, run{max(r.low, low) - base, min(r.high, high) - base})
		}
	}
	return part
}

// bytes returns the members that fit in a byte.
func (s charSet) bytes() ByteSet {
	var set ByteSet
	for _, r := range s {
		if r.low <= 0xff {
			set = set.Union(Range(byte(r.low), byte(min(r.high, 0xff))))
		}
	}
	return set
}

// key is equal for equal tidy sets.
func (s charSet) key() string {
	var key []byte
	for _, r := range s {
		key = binary.LittleEndian.AppendUint64(key, uint64(r.low)<<32|uint64(r.high))
	}
	return string(key)
}

// asciiCases adds the other case of each ASCII letter.
func (s charSet) asciiCases() charSet {
	return slices.Concat(s, s.within('a', 'z', 'a'-'A'), s.within('A', 'Z', 'A'-'a'))
}

// casedChars lists, in order, the characters that fold together with another.
var casedChars = sync.OnceValue(func() (cased []rune) {
	for c := range rune(unicode.CaseRanges[len(unicode.CaseRanges)-1].Hi + 1) {
		if unicode.SimpleFold(c) != c {
			cased = append(cased, c)
		}
	}
	return cased
})

// allCases adds every character that Unicode folds together with a member.
func (s charSet) allCases() charSet {
	all, cased := slices.Clone(s), casedChars()
	for _, r := range s {
		first, _ := slices.BinarySearch(cased, r.low)
		end, _ := slices.BinarySearch(cased, r.high+1)
		for _, c := range cased[first:end] {
			for other := unicode.SimpleFold(c); other != c; other = unicode.SimpleFold(other) {
				if other < r.low || other > r.high {
					all = append(all, run{other, other})
				}
			}
		}
	}
	return all
}

// utf8Forms are the encodings of one to four bytes.
var utf8Forms = [...]struct {
	low, high rune
	lead      byte
}{{0, 0x7f, 0}, {0x80, 0x7ff, 0xc0}, {0x800, 0xffff, 0xe0}, {0x10000, unicode.MaxRune, 0xf0}}

// encoded returns the tree that matches any member in UTF-8.
func (s charSet) encoded() Node {
	s = s.tidy()
	var branches Alternate
	for following, form := range utf8Forms {
		branches = append(branches, s.within(form.low, form.high, 0).trie(form.lead, following)...)
	}
	if len(branches) == 0 {
		return &Bytes{}
	}
	return branches.simplest()
}

// trie spells a tidy set as a byte that has the bits of lead, and some following bytes of six bits each.
// First bytes that allow the same rest share a branch.
func (s charSet) trie(lead byte, following int) (branches Alternate) {
	const continuation = 0x80
	switch {
	case len(s) == 0:
		return nil
	case following == 0:
		return Alternate{&Bytes{s.within(0, 0x7f, -rune(lead)).bytes()}}
	}
	shift, firsts := 6*following, map[string]*Bytes{}
	for digit, last := s[0].low>>shift, s[len(s)-1].high>>shift; digit <= last; digit++ {
		for s[0].high>>shift < digit {
			s = s[1:]
		}
		end := 0
		for end < len(s) && s[end].low>>shift <= digit {
			end++
		}
		rest := s[:end].within(digit<<shift, (digit+1)<<shift-1, digit<<shift)
		if len(rest) == 0 {
			continue
		}
		key := rest.key()
		if firsts[key] == nil {
			firsts[key] = &Bytes{}
			branches = append(branches, Concat{firsts[key], rest.trie(continuation, following-1).simplest()})
		}
		firsts[key].Set.Add(lead | byte(digit))
	}
	return branches
}
