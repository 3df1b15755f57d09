package scanner

import (
	"math/bits"
	"unsafe"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/regex/chain"
	"github.com/baleen-xdp/baleen/internal/regex/syntax"
)

// This file lays out the tables and the state of the pass in chains.go and link.go.

type chainsRecord struct {
	Rows   offset           // a cell is twice the next state, plus 1 if a key ends there
	Firsts offset           // of the first linkRecord of each state
	Keeps  [runWords]offset // of a word for each byte, with ones in the fields of the classes that have the byte
	// Pattern's bit of the pending set stands for all the patterns of the chains.
	Pattern uint32
	// Others is a set like the pending set, of the prefilters' other patterns.
	Others, OthersEnd offset
}

type linkRecord struct {
	Mask, Value        uint64 // of eight bytes of the piece
	WordBack           int32  // from the end of the key to those bytes
	KeyEnd, Rest       uint32 // the bytes of the piece before and after the end of the key
	Beyond             uint32 // the most bytes that may follow the piece
	Near, Far, Fixed   uint32
	From, To           uint32 // offsets of histories. To is 0 if the link ends a chain
	FromNames, ToNames uint32 // offsets of their names, or 0
	Pattern            uint32
	RunAt, RunShift    uint32 // where the gap's class is in a position's runs. RunShift is anyRun if it has none
	Tests, TestCount   uint32 // testRecords, for the bytes that Mask does not settle
	Next               offset
}

type testRecord struct {
	Set offset // of a byte for each byte: 1 for a member
	At  uint32 // from the byte before the piece
}

// A history is where a link has held. A place is an offset in the payload plus the pass's epoch.
// Epochs are further apart than any gap is long, so what an earlier pass has left needs no clearing.
type history struct {
	Last   uint64
	Recent uint64 // bit n stands for Last-n
	Older  uint64 // the last place before those
}

// The names of a history are the patterns of its places.
type names struct {
	Recent [chain.Memory]uint16 // by the place's low bits
	Older  uint64
}

// A chainState follows the text. After it come the histories, and then the names.
type chainState struct {
	Epoch uint64
	Skew  uint64 // what turns an offset in the frame into a place
	End   uint64
	Trail [chunkBytes]uint16 // the automaton's cell after each byte of the chunk
	// Runs has a field for each class: how many of its bytes in a row end with this one. It is a ring of two chunks.
	Runs [2 * chunkBytes][runWords]uint64
}

const (
	epochLength = 1 << 20

	runBits     = 21 // enough for MaxFrame
	runsPerWord = 64 / runBits
	runWords    = chain.MaxClasses / runsPerWord
	anyRun      = 64

	rowShift    = 6
	historySize = int(unsafe.Sizeof(history{}))
	namesSize   = int(unsafe.Sizeof(names{}))
	testSize    = int32(unsafe.Sizeof(testRecord{}))
	linkSize    = int(unsafe.Sizeof(linkRecord{}))
	stateSize   = int(unsafe.Sizeof(chainState{}))
)

var chainShapes struct {
	chains  chainsRecord
	link    linkRecord
	test    testRecord
	history history
	names   names
	state   chainState
}

var (
	chainsRows      = bpfasm.FieldOf(&chainShapes.chains, &chainShapes.chains.Rows)
	chainsFirsts    = bpfasm.FieldOf(&chainShapes.chains, &chainShapes.chains.Firsts)
	chainsKeeps     = bpfasm.FieldOf(&chainShapes.chains, &chainShapes.chains.Keeps[0])
	chainsPattern   = bpfasm.FieldOf(&chainShapes.chains, &chainShapes.chains.Pattern)
	chainsOthers    = bpfasm.FieldOf(&chainShapes.chains, &chainShapes.chains.Others)
	chainsOthersEnd = bpfasm.FieldOf(&chainShapes.chains, &chainShapes.chains.OthersEnd)

	linkMask      = bpfasm.FieldOf(&chainShapes.link, &chainShapes.link.Mask)
	linkValue     = bpfasm.FieldOf(&chainShapes.link, &chainShapes.link.Value)
	linkWordBack  = bpfasm.FieldOf(&chainShapes.link, &chainShapes.link.WordBack)
	linkKeyEnd    = bpfasm.FieldOf(&chainShapes.link, &chainShapes.link.KeyEnd)
	linkRest      = bpfasm.FieldOf(&chainShapes.link, &chainShapes.link.Rest)
	linkBeyond    = bpfasm.FieldOf(&chainShapes.link, &chainShapes.link.Beyond)
	linkNear      = bpfasm.FieldOf(&chainShapes.link, &chainShapes.link.Near)
	linkFar       = bpfasm.FieldOf(&chainShapes.link, &chainShapes.link.Far)
	linkFixed     = bpfasm.FieldOf(&chainShapes.link, &chainShapes.link.Fixed)
	linkFrom      = bpfasm.FieldOf(&chainShapes.link, &chainShapes.link.From)
	linkTo        = bpfasm.FieldOf(&chainShapes.link, &chainShapes.link.To)
	linkFromNames = bpfasm.FieldOf(&chainShapes.link, &chainShapes.link.FromNames)
	linkToNames   = bpfasm.FieldOf(&chainShapes.link, &chainShapes.link.ToNames)
	linkPattern   = bpfasm.FieldOf(&chainShapes.link, &chainShapes.link.Pattern)
	linkRunAt     = bpfasm.FieldOf(&chainShapes.link, &chainShapes.link.RunAt)
	linkRunShift  = bpfasm.FieldOf(&chainShapes.link, &chainShapes.link.RunShift)
	linkTests     = bpfasm.FieldOf(&chainShapes.link, &chainShapes.link.Tests)
	linkTestCount = bpfasm.FieldOf(&chainShapes.link, &chainShapes.link.TestCount)
	linkNext      = bpfasm.FieldOf(&chainShapes.link, &chainShapes.link.Next)

	testSet = bpfasm.FieldOf(&chainShapes.test, &chainShapes.test.Set)
	testAt  = bpfasm.FieldOf(&chainShapes.test, &chainShapes.test.At)

	historyLast   = bpfasm.FieldOf(&chainShapes.history, &chainShapes.history.Last)
	historyRecent = bpfasm.FieldOf(&chainShapes.history, &chainShapes.history.Recent)
	historyOlder  = bpfasm.FieldOf(&chainShapes.history, &chainShapes.history.Older)

	namesRecent = bpfasm.FieldOf(&chainShapes.names, &chainShapes.names.Recent[0])
	namesOlder  = bpfasm.FieldOf(&chainShapes.names, &chainShapes.names.Older)

	stateEpoch = bpfasm.FieldOf(&chainShapes.state, &chainShapes.state.Epoch)
	stateSkew  = bpfasm.FieldOf(&chainShapes.state, &chainShapes.state.Skew)
	stateEnd   = bpfasm.FieldOf(&chainShapes.state, &chainShapes.state.End)
	stateTrail = bpfasm.FieldOf(&chainShapes.state, &chainShapes.state.Trail[0])
	stateRuns  = bpfasm.FieldOf(&chainShapes.state, &chainShapes.state.Runs[0][0])
)

// chainExtents are the largest counts in the chains of any database. All are 0 if none has chains.
type chainExtents struct {
	histories, named, tests, classes int
	offers                           int // links for one hit
	stateBits                        int
}

// stateBytes is what each CPU needs after its text.
func (e chainExtents) stateBytes() int {
	if e.histories == 0 {
		return 0
	}
	return e.namesStart() + (1+e.named)*namesSize
}

func (e chainExtents) namesStart() int { return stateSize + e.histories*historySize }

// rowBytes is how far past its start the verifier takes an automaton to be read.
func (e chainExtents) rowBytes() int { return 1 << (e.stateBits + rowShift) }

func (t *tables) addChains(db *regex.Database) offset {
	set, most := db.Chains.Set, &t.most.chains
	links := t.addLinks(set)
	rows, firsts := make([]uint16, 0, chain.Symbols*len(set.Rows)), make([]uint32, len(set.Rows))
	for state, row := range set.Rows {
		for _, to := range row {
			if rows = append(rows, 2*to); set.First[to] != chain.None {
				rows[len(rows)-1]++
			}
		}
		offers := 0
		for i := set.First[state]; i != chain.None; i = set.Links[i].Next {
			offers++
		}
		firsts[state], most.offers = uint32(links(set.First[state])), max(most.offers, offers)
	}
	most.stateBits, most.classes = max(most.stateBits, bits.Len(uint(len(set.Rows)-1))), max(most.classes, len(set.Classes))

	t.data = append(t.data, make([]byte, -len(t.data)&(1<<rowShift-1))...)
	record := chainsRecord{Rows: t.add(rows), Firsts: t.add(firsts), Pattern: uint32(set.Patterns[0])}
	for word := range divideUp(len(set.Classes), runsPerWord) {
		keeps := make([]uint64, 256)
		for i, class := range set.Classes[word*runsPerWord : min((word+1)*runsPerWord, len(set.Classes))] {
			for b := range class.All() {
				keeps[b] |= (1<<runBits - 1) << (i * runBits)
			}
		}
		record.Keeps[word] = t.add(keeps)
	}
	var others []uint64
	for _, pattern := range db.Chains.Others {
		others = append(others, make([]uint64, pattern/64+1-len(others))...)
		others[pattern/64] |= 1 << (pattern % 64)
	}
	record.Others = t.add(others)
	record.OthersEnd = t.end()
	return t.add(record)
}

// addLinks returns what gives the place of each.
func (t *tables) addLinks(set *chain.Set) func(link int) offset {
	most, namesAt, named := &t.most.chains, make([]uint32, len(set.Named)), 0
	for i, isNamed := range set.Named {
		if isNamed {
			named++
			namesAt[i] = uint32(named * namesSize)
		}
	}
	most.histories, most.named = max(most.histories, len(set.Named)), max(most.named, named)
	records, sets := make([]linkRecord, len(set.Links)), map[syntax.ByteSet]offset{}
	for i, l := range set.Links {
		r, unsettled := compareOf(l)
		r.KeyEnd, r.Rest = uint32(l.KeyEnd), uint32(len(l.Bytes)-l.KeyEnd)
		r.Near, r.Far, r.Fixed, r.RunShift = uint32(l.Near), uint32(l.Far), uint32(l.Fixed), anyRun
		if l.Far == syntax.Unbounded {
			r.Far = MaxFrame
		}
		if !l.EndsText {
			r.Beyond = MaxFrame
		}
		if l.Class != chain.None {
			r.RunAt, r.RunShift = uint32(l.Class/runsPerWord*8), uint32(l.Class%runsPerWord*runBits)
		}
		if r.From, r.FromNames, r.Pattern = uint32(l.From*historySize), namesAt[l.From], uint32(l.Pattern); !l.Ends {
			r.To, r.ToNames = uint32(l.To*historySize), namesAt[l.To]
		}
		var tests []testRecord
		for _, test := range unsettled {
			if sets[test.set] == 0 {
				members := make([]byte, 256)
				for b := range test.set.All() {
					members[b] = 1
				}
				sets[test.set] = t.add(members)
			}
			tests = append(tests, testRecord{sets[test.set], uint32(1 + test.at)})
		}
		r.Tests, r.TestCount = uint32(t.add(tests)), uint32(len(tests))
		records[i], most.tests = r, max(most.tests, len(tests))
	}
	first := t.add()
	place := func(link int) offset {
		if link == chain.None {
			return 0
		}
		return first + offset(link*linkSize)
	}
	for i, l := range set.Links {
		records[i].Next = place(l.Next)
	}
	t.add(bpfasm.BytesOf(records))
	return place
}

// A byteTest is for an offset from the start of a piece.
type byteTest struct {
	at  int
	set syntax.ByteSet
}

// compareOf returns a record with the comparison of eight bytes near a link's key, and the tests that must follow it.
func compareOf(l chain.Link) (r linkRecord, tests []byteTest) {
	first := max(0, min(l.KeyEnd-4, len(l.Bytes)-8))
	r.WordBack = int32(l.KeyEnd - first)
	for at, set := range l.Bytes {
		value, mask := set.Min(), byte(0)
		if at >= first && at < first+8 {
			mask = 0xff
			for b := range set.All() {
				mask &^= b ^ value
			}
			r.Mask, r.Value = r.Mask|uint64(mask)<<(8*(at-first)), r.Value|uint64(value&mask)<<(8*(at-first))
		}
		if set.Len() != 1<<bits.OnesCount8(^mask) {
			tests = append(tests, byteTest{at, set})
		}
	}
	if l.StartsWord {
		tests = append(tests, byteTest{-1, syntax.Word.Complement()})
	}
	if l.EndsWord {
		tests = append(tests, byteTest{len(l.Bytes), syntax.Word.Complement()})
	}
	return r, tests
}
