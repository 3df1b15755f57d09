package scanner

import (
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/regex/prefilter"
)

// A gate's table has a byte for each pair of bytes. That has a field for each place in a chain, the first lowest, and in it
// a bit for each chain: 1 if the pair does not fit there. The fields of probes in a row are laid over one another:
//
//	misses = all ones
//	for each probe:
//		misses = misses<<chains | table[pair]
//		if the last field of misses has a 0: doubt
//
// Fields that are shifted past the last stay as they are, so one test at the end serves for all probes.

// mostGates is as many as glanceAllowance could have room for. Each table takes 64 KiB.
const mostGates = 8

func (t *tables) addGate(g *prefilter.Gate) offset {
	var misfits [2][256]byte // by the first byte of a pair, and by the second
	for b := range 256 {
		for chain, sets := range g.Chains {
			for i, set := range sets {
				if !set.Has(byte(b)) {
					misfits[i%2][b] |= 1 << (i/2*len(g.Chains) + chain)
				}
			}
		}
	}
	table := make([]byte, allPairs)
	for pair := range table {
		table[pair] = misfits[0][pair&0xff] | misfits[1][pair>>8]
	}
	return t.add(table)
}

func gateKernel(g *prefilter.Gate) kernel { return kernel{stride: g.Stride} }

// gate falls through if the payload cannot match. It clobbers the registers of a sweep, but not R7 and R8.
func (f *function) gate(s sweep, db *placed, doubt string) {
	const ofBlock, misses, ofAll = r1, r3, r4
	chains, clean := len(db.Gate.Chains), f.NewLabel()
	f.pointAtFirstBlock(s, clean, doubt)
	f.Emit(f.address(base, db.gate), asm.Mov.Imm(misses, -1), asm.Mov.Imm(ofAll, -1))
	f.eachBlock(s, doubt, func() {
		for probe := range s.probes() {
			dst := r0
			if probe == 0 {
				dst = ofBlock
			}
			f.Emit(asm.LoadMem(dst, block, int16(s.gramEnd(probe)-2), asm.Half), asm.Add.Reg(dst, base), asm.LoadMem(dst, dst, 0, asm.Byte))
			if probe > 0 {
				f.Emit(asm.LSh.Imm(ofBlock, int32(chains)), asm.Or.Reg(ofBlock, dst))
			}
		}
		f.Emit(asm.LSh.Imm(misses, int32(chains*s.probes())), asm.Or.Reg(misses, ofBlock), asm.And.Reg(ofAll, misses))
	})
	f.Emit(asm.ArSh.Imm(ofAll, int32(chains*(db.Gate.Depth-1))), asm.JNE.Imm(ofAll, -1, doubt))
	f.Bind(clean)
}
