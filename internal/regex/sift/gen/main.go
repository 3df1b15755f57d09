// Gen writes the assembly of package sift. It is a module of its own, so that the product does not depend on avo.
package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const vector = 32 // bytes

func main() {
	ConstraintExpr("!purego")
	probe()
	for width := 2; width <= 4; width++ {
		nibbles(width)
	}
	Generate()
}

// probe is scalar: a gather takes longer than its eight loads on many processors.
func probe() {
	TEXT("probeBMI2", NOSPLIT, "func(marks *uint64, word *byte, probes int, stride int, mask uint32, multiplier uint32, shift uint8) uint64")
	Pragma("noescape")
	marks, word := Load(Param("marks"), GP64()), Load(Param("word"), GP64())
	probes, stride := Load(Param("probes"), GP64()), Load(Param("stride"), GP64())
	unwanted, multiplier := Load(Param("mask"), GP32()), Load(Param("multiplier"), GP32())
	toBit, toWord := Load(Param("shift"), GP32()), GP32()
	hits, triple := GP64(), GP64()
	NOTL(unwanted)
	MOVL(toBit, toWord)
	ADDL(Imm(6), toWord)
	XORQ(hits, hits)

	Comment("Go from the last probe to the first, which so ends up in the lowest bit.")
	MOVQ(probes, triple)
	IMULQ(stride, triple)
	ADDQ(triple, word)
	NEGQ(stride)
	LEAQ(Mem{Base: stride, Index: stride, Scale: 2}, triple)
	test := func(at Mem) {
		hash, index := GP64(), GP64()
		ANDNL(at, unwanted, hash.As32())
		IMULL(multiplier, hash.As32())
		SHRXL(toWord, hash.As32(), index.As32())
		SHRXL(toBit, hash.As32(), hash.As32())
		MOVQ(Mem{Base: marks, Index: index, Scale: 8}, index)
		BTQ(hash, index)
		ADCQ(hits, hits)
	}
	SUBQ(Imm(4), probes)
	JL(LabelRef("rest"))

	Label("four")
	test(Mem{Base: word, Index: stride, Scale: 1})
	test(Mem{Base: word, Index: stride, Scale: 2})
	test(Mem{Base: word, Index: triple, Scale: 1})
	LEAQ(Mem{Base: word, Index: stride, Scale: 4}, word)
	test(Mem{Base: word})
	SUBQ(Imm(4), probes)
	JGE(LabelRef("four"))

	Label("rest")
	ADDQ(Imm(4), probes)
	JZ(LabelRef("done"))

	Label("one")
	ADDQ(stride, word)
	test(Mem{Base: word})
	DECQ(probes)
	JNZ(LabelRef("one"))

	Label("done")
	Store(hits, ReturnIndex(0))
	RET()
}

// nibbles looks up both halves of each byte of a window, for 32 windows at once.
func nibbles(width int) {
	TEXT(fmt.Sprintf("nibbles%dAVX2", width), NOSPLIT, "func(tables *[4][2][16]byte, data *byte, from int, to int) (at int, hits uint32)")
	Pragma("noescape")
	tables, data := Load(Param("tables"), GP64()), Load(Param("data"), GP64())
	at, last := Load(Param("from"), GP64()), Load(Param("to"), GP64())
	SUBQ(Imm(vector), last)
	var low, high []reg.VecVirtual
	for i := range width {
		low, high = append(low, YMM()), append(high, YMM())
		VBROADCASTI128(Mem{Base: tables, Disp: 32 * i}, low[i])
		VBROADCASTI128(Mem{Base: tables, Disp: 32*i + 16}, high[i])
	}
	nibble, zero, hits := YMM(), YMM(), GP32()
	MOVL(U32(0x0f), hits)
	VMOVD(hits, nibble.AsX())
	VPBROADCASTB(nibble.AsX(), nibble)
	VPXOR(zero, zero, zero)
	test := func(start reg.Register) {
		var groups reg.VecVirtual
		for i := range width {
			lo, hi := YMM(), YMM()
			VMOVDQU(Mem{Base: data, Index: start, Scale: 1, Disp: i}, lo)
			VPSRLW(Imm(4), lo, hi)
			VPAND(nibble, lo, lo)
			VPAND(nibble, hi, hi)
			VPSHUFB(lo, low[i], lo)
			VPSHUFB(hi, high[i], hi)
			if VPAND(hi, lo, lo); i == 0 {
				groups = lo
			} else {
				VPAND(lo, groups, groups)
			}
		}
		VPCMPEQB(zero, groups, groups)
		VPMOVMSKB(groups, hits)
		XORL(I32(-1), hits)
	}
	CMPQ(at, last)
	JGE(LabelRef("tail"))

	Label("block")
	test(at)
	JNZ(LabelRef("done"))
	ADDQ(Imm(vector), at)
	CMPQ(at, last)
	JL(LabelRef("block"))

	Label("tail")
	Comment("The last block ends with the data, so drop the windows that it shares with the one before.")
	test(last)
	NEGQ(last)
	ADDQ(at, last)
	SHRXL(last.(reg.GPVirtual).As32(), hits, hits)

	Label("done")
	VZEROUPPER()
	Store(at, Return("at"))
	Store(hits, Return("hits"))
	RET()
}
