package ir

import (
	"fmt"
	"strings"
)

var opNames = [...]string{
	Const: "const", Length: "length", WireLength: "wirelength", Phi: "phi", Load8: "load8", Load16: "load16", Load32: "load32",
	Add: "add", Sub: "sub", Mul: "mul", Div: "div", Mod: "mod", And: "and", Or: "or", Xor: "xor", Shl: "shl", Shr: "shr",
	Table: "table", Classify: "classify", InSet32: "inset32", InSet128: "inset128", Scan: "scan", Flag: "flag", Call: "call", Count: "count",
}

var branchSigns = [...]string{IfEqual: "==", IfGreater: ">", IfAnyBit: "&"}

func (op Op) String() string {
	if int(op) < len(opNames) {
		return opNames[op]
	}
	return fmt.Sprintf("op%d", uint8(op))
}

// String lists the function, a line for each value and exit.
func (f *Func) String() string {
	var out strings.Builder
	p := printer{names: map[*Value]int{}}
	for _, b := range f.Blocks {
		fmt.Fprintf(&out, "b%d:", b.ID)
		if b.Rare {
			out.WriteString(" rare")
		}
		out.WriteByte('\n')
		for _, line := range p.lines(b) {
			fmt.Fprintf(&out, "\t%s\n", line)
		}
	}
	return out.String()
}

// A printer numbers values in the order of their first mention, so that a listing does not show what passes removed.
type printer struct{ names map[*Value]int }

func (p printer) lines(b *Block) []string {
	var lines []string
	for _, phi := range b.Phis {
		args := make([]string, len(phi.Args))
		for i, arg := range phi.Args {
			args[i] = fmt.Sprintf("b%d:%s", b.Preds[i].Block.ID, p.name(arg))
		}
		lines = append(lines, fmt.Sprintf("%s = phi %s", p.name(phi), strings.Join(args, " ")))
	}
	for _, v := range b.Values {
		if v.Op == Count {
			lines = append(lines, p.operation(v))
		} else {
			lines = append(lines, p.name(v)+" = "+p.operation(v))
		}
	}
	return append(lines, p.exit(b))
}

func (p printer) operation(v *Value) string {
	switch {
	case v.Op.LoadSize() > 0 && v.Args[0].Is(0):
		return fmt.Sprintf("%s [%d]", v.Op, v.Imm)
	case v.Op.LoadSize() > 0:
		return fmt.Sprintf("%s [%s+%d]", v.Op, p.name(v.Args[0]), v.Imm)
	}
	words := []string{v.Op.String()}
	if !v.Op.IsArithmetic() && v.Op != Count {
		words = append(words, fmt.Sprintf("#%d", v.Imm))
	}
	for _, arg := range v.Args {
		words = append(words, p.name(arg))
	}
	return strings.Join(words, " ")
}

func (p printer) exit(b *Block) string {
	switch b.Exit {
	case Return:
		return "return " + p.name(b.X)
	case Jump:
		return fmt.Sprintf("goto b%d", b.Succs[0].Block.ID)
	default:
		return fmt.Sprintf("if %s %s %s goto b%d else b%d",
			p.name(b.X), branchSigns[b.Exit], p.name(b.Y), b.Succs[0].Block.ID, b.Succs[1].Block.ID)
	}
}

func (p printer) name(v *Value) string {
	switch {
	case v.IsConst() && v.Imm < 256:
		return fmt.Sprint(v.Imm)
	case v.IsConst():
		return fmt.Sprintf("%#x", v.Imm)
	case v.Block == nil:
		return v.Op.String()
	}
	number, named := p.names[v]
	if !named {
		number = len(p.names)
		p.names[v] = number
	}
	return fmt.Sprint("v", number)
}
