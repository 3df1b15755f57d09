package cbpf_test

import (
	"math/rand/v2"
	"testing"

	"golang.org/x/net/bpf"

	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/cbpf"
	"github.com/baleen-xdp/baleen/internal/compiler/opt"
	"github.com/baleen-xdp/baleen/internal/compiler/tcpdump"
	"github.com/baleen-xdp/baleen/internal/compiler/verify/verifytest"
	"github.com/baleen-xdp/baleen/internal/dev/testbed/gen"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
)

// execute runs a valid program as libpcap does, and counts its steps.
func execute(program []bpf.RawInstruction, packet []byte, wireLength uint32) (result uint32, steps int) {
	var a, x uint32
	var scratch [16]uint32
	for at := 0; ; at++ {
		in := program[at]
		steps++
		operand := []uint32{in.K, x}[in.Op>>3&1]
		switch class, kind := in.Op&7, in.Op>>4; class {
		case 0, 1:
			value, mode := in.K, in.Op>>5
			switch mode {
			case 1, 2, 5:
				start, size := uint64(in.K)+uint64(x)*uint64(mode>>1&1), uint64(4>>(in.Op>>3&3))
				if start+size > uint64(len(packet)) {
					return 0, steps
				}
				value = 0
				for _, b := range packet[start : start+size] {
					value = value<<8 | uint32(b)
				}
				if mode == 5 {
					value = value & 15 * 4
				}
			case 3:
				value = scratch[in.K]
			case 4:
				value = wireLength
			}
			*[]*uint32{&a, &x}[class] = value
		case 2, 3:
			scratch[in.K] = []uint32{a, x}[class-2]
		case 4:
			if operand == 0 && (kind == 3 || kind == 9) {
				return 0, steps
			}
			by := max(operand, 1)
			a = []uint32{a + operand, a - operand, a * operand, a / by, a | operand, a & operand, a << operand, a >> operand, -a, a % by, a ^ operand}[kind]
		case 5:
			switch {
			case kind == 0:
				at += int(in.K)
			case []bool{a == operand, a > operand, a >= operand, a&operand != 0}[kind-1]:
				at += int(in.Jt)
			default:
				at += int(in.Jf)
			}
		case 6:
			return []uint32{in.K, a}[kind], steps
		default:
			if kind == 0 {
				x = a
			} else {
				a = x
			}
		}
	}
}

// randomProgram returns a valid program that uses every opcode.
func randomProgram(rng *rand.Rand, length int) []bpf.RawInstruction {
	program := []bpf.RawInstruction{{Op: 2}, {Op: 2, K: 1}, {Op: 3, K: 2}}
	for following := length; following > 0; following-- {
		skip := func() uint8 { return uint8(rng.IntN(min(following, 6))) }
		constant := []uint32{1, 2, 3, 5, 15, 31, 32, 0x80, 0xffff, 1 << 31, 1<<32 - 1}[rng.IntN(11)]
		in := bpf.RawInstruction{Op: []uint16{0x00, 0x01, 0x80, 0x81, 0x07, 0x07, 0x87, 0x84}[rng.IntN(8)], K: constant}
		switch rng.IntN(11) {
		case 0, 1, 2:
			in.Op, in.K = []uint16{0x20, 0x28, 0x30, 0x30, 0x40, 0x48, 0x50, 0xb1}[rng.IntN(8)], rng.Uint32N(20)
		case 3:
			in.Op, in.K = []uint16{0x02, 0x03, 0x60, 0x61}[rng.IntN(4)], rng.Uint32N(3)
		case 4, 5:
			if in.Op = []uint16{0x04, 0x14, 0x24, 0x34, 0x44, 0x54, 0x64, 0x74, 0x94, 0xa4}[rng.IntN(10)]; in.Op == 0x64 || in.Op == 0x74 {
				in.K %= 32
			}
			in.Op |= uint16(rng.IntN(2)) << 3
		case 6, 7:
			in.Op, in.Jt, in.Jf = uint16(0x15+rng.IntN(4)<<4+rng.IntN(2)<<3), skip(), skip()
		case 8:
			in.Op, in.K = []uint16{0x05, 0x05, 0x05, 0x06}[rng.IntN(4)], uint32(skip())
		}
		program = append(program, in)
	}
	return append(program, bpf.RawInstruction{Op: 0x16})
}

func lowered(text string) (*ir.Func, error) {
	e, _, err := expr.Parse(text, expr.Options{})
	if err != nil {
		return nil, err
	}
	return tcpdump.Lower(e, capture.Ethernet)
}

// randomFilter returns an expression that has no regex, and its code.
func randomFilter(t *testing.T, rng *rand.Rand) (string, *ir.Func) {
	t.Helper()
	for {
		text := gen.Expression(rng, 3)
		f, err := lowered(text)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		if len(f.Databases) == 0 {
			return text, f
		}
	}
}

// generated returns the programs for a function with the optimizer off and on.
func generated(t *testing.T, f *ir.Func) (programs [2][]bpf.RawInstruction) {
	t.Helper()
	for i, code := range []*ir.Func{opt.Tidy(f), opt.Optimize(f, opt.Options{Classic: true})} {
		var err error
		if programs[i], err = cbpf.Generate(verifytest.Prove(t, code)); err == nil {
			_, err = cbpf.Lift(programs[i])
		}
		if err != nil {
			t.Fatalf("%v\n%s", err, code)
		}
	}
	return programs
}
