package cbpf

import (
	"math"
	"slices"
)

// maxCopied is the longest code that is written again to save a jump to it.
const maxCopied = 12

// A cell is an instruction and all that follows it. Equal cells are one, so equal tails of code are shared.
type cell struct {
	link
	// last is the jump or return that ends the straight code from here, which has length instructions.
	last   *cell
	length int
	// entries are the cells that end in this one and that something jumps to.
	entries []*cell
	entered bool
	// fromEnd counts the instructions from the cell's nearest copy, or a jump to one, to the end. It is 0 until there is one.
	fromEnd int
}

type link struct {
	instruction
	next    *cell    // in straight code
	targets [2]*cell // of a jump
}

type cells struct {
	byLink map[link]*cell
	lasts  []*cell // each after those that it leads to
}

func (cs *cells) intern(l link) *cell {
	c := cs.byLink[l]
	if c == nil {
		c = &cell{link: l, length: 1}
		if cs.byLink[l] = c; l.next != nil {
			c.last, c.length = l.next.last, l.next.length+1
		} else {
			c.last, cs.lasts = c, append(cs.lasts, c)
		}
	}
	return c
}

func (cs *cells) add(r *run) {
	code := r.code
	switch {
	case len(r.next) == 2:
		r.head = r.next[0].head
		if other := r.next[1].head; other != r.head {
			r.head = cs.intern(link{instruction: code[len(code)-1], targets: [2]*cell{r.head, other}})
		}
		code = code[:len(code)-1]
	case len(r.next) == 1:
		if r.head = r.next[0].head; len(code) > 0 && r.head.length > maxCopied {
			r.head = cs.intern(link{instruction: instruction{Op: opJa}, targets: [2]*cell{r.head}})
		}
	}
	for _, in := range slices.Backward(code) {
		r.head = cs.intern(link{instruction: in, next: r.head})
	}
}

func (c *cell) enter() {
	if c != nil && !c.entered {
		c.entered, c.last.entries = true, append(c.last.entries, c)
	}
}

// layOut writes runs as one program. It works from the end, so that the length of each jump is known when it is written.
func layOut(runs []*run) []instruction {
	cs := cells{byLink: map[link]*cell{}}
	for _, r := range slices.Backward(runs) {
		cs.add(r)
	}
	start := runs[0].head
	start.enter()
	for _, last := range slices.Backward(cs.lasts) {
		if len(last.entries) > 0 {
			last.targets[0].enter()
			last.targets[1].enter()
		}
	}
	var out backward
	for _, last := range cs.lasts {
		slices.SortStableFunc(last.entries, func(a, b *cell) int { return b.length - a.length })
		for _, entry := range last.entries {
			if entry.fromEnd == 0 {
				out.writeFrom(entry)
			}
		}
	}
	slices.Reverse(out)
	return withScratchSet(out)
}

// backward is a program's tail, last instruction first.
type backward []instruction

func (out *backward) skipTo(c *cell) int { return len(*out) - c.fromEnd }

func (out *backward) put(c *cell, in instruction) {
	*out = append(*out, in)
	c.fromEnd = len(*out)
}

func (out *backward) writeFrom(entry *cell) {
	var straight []*cell
	for c := entry; c != nil; c = c.next {
		straight = append(straight, c)
	}
	for _, c := range slices.Backward(straight) {
		in, yes, no := c.instruction, c.targets[0], c.targets[1]
		switch {
		case no != nil:
			for max(out.skipTo(yes), out.skipTo(no)) > math.MaxUint8 {
				if yes.fromEnd < no.fromEnd {
					out.bringNear(yes)
				} else {
					out.bringNear(no)
				}
			}
			in.Jt, in.Jf = uint8(out.skipTo(yes)), uint8(out.skipTo(no))
		case yes != nil && out.skipTo(yes) == 0:
			c.fromEnd = yes.fromEnd
			continue
		case yes != nil:
			in.K = uint32(out.skipTo(yes))
		}
		out.put(c, in)
	}
}

// bringNear gives a branch a target within its 8 bits: a copy of a short way to a return, or else a long jump.
func (out *backward) bringNear(c *cell) {
	if class(c.last.instruction) == classReturn && c.length <= 2 {
		out.writeFrom(c)
	} else {
		out.put(c, instruction{Op: opJa, K: uint32(out.skipTo(c))})
	}
}

// withScratchSet first stores to the words that Linux would take to be unset, because it follows paths through returns.
func withScratchSet(program []instruction) []instruction {
	for {
		at, found := firstUnsetRead(program)
		if !found {
			return program
		}
		program = slices.Insert(program, 0, instruction{Op: classStore, K: program[at].K})
	}
}
