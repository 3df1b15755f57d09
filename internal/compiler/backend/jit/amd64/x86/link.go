package x86

import "encoding/binary"

// PageSize is the unit in which amd64 protects memory.
const PageSize = 4096

const (
	cacheLine = 64
	shortJump = 2
	// shrinkRounds keeps linking linear. A further round would find very few jumps to shorten.
	shrinkRounds = 3
)

// An Assembler collects code and the constant data that it reads. The zero value is ready for use.
type Assembler struct {
	code       []byte // without the references, whose sizes are not yet known
	data       []byte
	references []reference
	labels     []place
}

// A Label names a place in the code.
type Label int32

// A place is after so many bytes of Assembler.code and so many references.
type place struct{ bytes, references int32 }

type referenceKind uint8

const (
	jump referenceKind = iota
	jumpIf
	toData
)

// A reference is a whole jump, or the distance to data at the end of an instruction.
type reference struct {
	at, target int32 // the target is a Label or an offset in the data
	kind       referenceKind
	cond       Cond
	size       uint8
}

// NewLabels returns the first of n consecutive labels.
func (a *Assembler) NewLabels(n int) Label {
	a.labels = append(a.labels, make([]place, n)...)
	return Label(len(a.labels) - n)
}

// NewLabel returns a label that is not yet bound.
func (a *Assembler) NewLabel() Label { return a.NewLabels(1) }

// Bind puts a label before the next instruction.
func (a *Assembler) Bind(l Label) { a.labels[l] = place{int32(len(a.code)), int32(len(a.references))} }

// Here returns a label for the next instruction.
func (a *Assembler) Here() Label {
	l := a.NewLabel()
	a.Bind(l)
	return l
}

func (a *Assembler) refer(r reference) {
	r.at = int32(len(a.code))
	a.references = append(a.references, r)
}

// Jump goes to a label.
func (a *Assembler) Jump(to Label) { a.refer(reference{kind: jump, target: int32(to), size: 5}) }

// JumpIf goes to a label under a condition.
func (a *Assembler) JumpIf(c Cond, to Label) {
	a.refer(reference{kind: jumpIf, cond: c, target: int32(to), size: 6})
}

// Data names an array of constants.
type Data int32

// AddData appends an array.
func AddData[T ~uint32 | ~uint64](a *Assembler, items []T) Data {
	a.data = pad(a.data, cacheLine)
	start, wide := Data(len(a.data)), uint64(^T(0))>>32 != 0
	for _, item := range items {
		if wide {
			a.data = binary.LittleEndian.AppendUint64(a.data, uint64(item))
		} else {
			a.data = binary.LittleEndian.AppendUint32(a.data, uint32(item))
		}
	}
	return start
}

func pad(b []byte, unit int) []byte { return append(b, make([]byte, -len(b)&(unit-1))...) }

// Address writes "to = the address of data".
func (a *Assembler) Address(to Reg, data Data) {
	a.opcode(W64, Lea, to, 0, 0)
	a.bytes(fields(0, to, BP))
	a.refer(reference{kind: toData, target: int32(data), size: 4})
}

// MaxSize returns a size that the image does not exceed. Link needs it to be below 2 GiB.
func (a *Assembler) MaxSize() int64 {
	return int64(len(a.code)) + 6*int64(len(a.references)) + PageSize + int64(len(a.data))
}

// An Image runs at any address: code, and from the next page on, data.
type Image struct {
	Bytes    []byte
	CodeSize int

	labels []place
	growth []int32 // the bytes of the first so many references
}

// Offset returns where a label is.
func (im *Image) Offset(l Label) int32 {
	return im.labels[l].bytes + im.growth[im.labels[l].references]
}

func (im *Image) measure(references []reference) {
	for i, r := range references {
		im.growth[i+1] = im.growth[i] + int32(r.size)
	}
}

// Link makes jumps short where they reach, and fills in all distances.
func (a *Assembler) Link() *Image {
	im := &Image{labels: a.labels, growth: make([]int32, len(a.references)+1)}
	im.measure(a.references)
	distance := func(i int, to int32) int32 { return to - a.references[i].at - im.growth[i+1] }
	// Jumps only shrink, so one that reaches goes on reaching.
	for range shrinkRounds {
		for i, r := range a.references {
			if r.kind != toData && fitsByte(distance(i, im.Offset(Label(r.target)))) {
				a.references[i].size = shortJump
			}
		}
		im.measure(a.references)
	}
	im.CodeSize = len(a.code) + int(im.growth[len(a.references)])
	dataAt := (im.CodeSize + PageSize - 1) &^ (PageSize - 1)

	out, copied := make([]byte, 0, dataAt+len(a.data)), int32(0)
	for i, r := range a.references {
		out, copied = append(out, a.code[copied:r.at]...), r.at
		if r.kind == toData {
			out = r.append(out, distance(i, int32(dataAt)+r.target))
		} else {
			out = r.append(out, distance(i, im.Offset(Label(r.target))))
		}
	}
	im.Bytes = append(pad(append(out, a.code[copied:]...), PageSize), a.data...)
	return im
}

func (r reference) append(out []byte, distance int32) []byte {
	switch {
	case r.kind == jump && r.size == shortJump:
		return append(out, 0xeb, byte(distance))
	case r.size == shortJump:
		return append(out, 0x70+byte(r.cond), byte(distance))
	case r.kind == jump:
		out = append(out, 0xe9)
	case r.kind == jumpIf:
		out = append(out, 0x0f, 0x80+byte(r.cond))
	}
	return binary.LittleEndian.AppendUint32(out, uint32(distance))
}
