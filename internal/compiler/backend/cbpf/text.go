package cbpf

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/net/bpf"

	"github.com/baleen-xdp/baleen/internal/source"
)

// A Style is one of tcpdump's listings. Its value is the number of d's in the flag.
type Style int

// The styles.
const (
	Assembly Style = 1 + iota // -d
	C                         // -dd
	Decimal                   // -ddd
)

// Format lists a program as tcpdump does.
func Format(program []bpf.RawInstruction, style Style) string {
	var out strings.Builder
	if style == Decimal {
		fmt.Fprintln(&out, len(program))
	}
	for at, in := range program {
		switch style {
		case Assembly:
			fmt.Fprintf(&out, "(%03d) %s\n", at, disassemble(at, in))
		case C:
			fmt.Fprintf(&out, "{ 0x%x, %d, %d, 0x%08x },\n", in.Op, in.Jt, in.Jf, in.K)
		case Decimal:
			fmt.Fprintln(&out, in.Op, in.Jt, in.Jf, in.K)
		}
	}
	return out.String()
}

func disassemble(at int, in instruction) string {
	s, valid := spellings[in.Op]
	if !valid {
		s, in.K = spelling{"unimp", "0x%x"}, uint32(in.Op)
	} else if in.Op == opJa {
		in.K += uint32(at) + 1
	}
	switch {
	case strings.Contains(s.operand, "%d"):
		s.operand = fmt.Sprintf(s.operand, int32(in.K))
	case strings.Contains(s.operand, "%x"):
		s.operand = fmt.Sprintf(s.operand, in.K)
	}
	if isBranch(in) {
		return fmt.Sprintf("%-8s %-16s jt %d\tjf %d", s.name, s.operand, at+1+int(in.Jt), at+1+int(in.Jf))
	}
	return fmt.Sprintf("%-8s %s", s.name, s.operand)
}

var (
	rowPattern  = regexp.MustCompile(`[^,\s][^,\r\n]*`)
	wordPattern = regexp.MustCompile(`\S+`)
)

// Parse reads the output of tcpdump -ddd, in which commas may stand for line ends. An error is a *source.Fault.
func Parse(text string) ([]bpf.RawInstruction, error) {
	const hint = "a program is what `tcpdump -ddd` prints: a count, then four decimal numbers for each instruction"
	rows := rowPattern.FindAllStringIndex(text, -1)
	if len(rows) == 0 {
		return nil, source.Faultf(source.Span{}, "the program is empty").WithHint(hint)
	}
	count, fault := parseRow(text, rows[0], "the count of instructions", 32)
	if fault != nil {
		return nil, fault.WithHint(hint)
	}
	var program []instruction
	for _, row := range rows[1:] {
		fields, fault := parseRow(text, row, "an opcode, two jumps and a constant", 16, 8, 8, 32)
		if fault != nil {
			return nil, fault.WithHint(hint)
		}
		program = append(program, instruction{Op: uint16(fields[0]), Jt: uint8(fields[1]), Jf: uint8(fields[2]), K: uint32(fields[3])})
	}
	if count[0] != uint64(len(program)) {
		return nil, source.Faultf(source.Span{Start: rows[0][0], End: rows[0][1]}, "the count is %d, but the program has %d", count[0], len(program))
	}
	return program, nil
}

// parseRow reads one number of each of the widths, which are in bits.
func parseRow(text string, row []int, what string, widths ...int) ([]uint64, *source.Fault) {
	words := wordPattern.FindAllStringIndex(text[row[0]:row[1]], len(widths)+1)
	if len(words) != len(widths) {
		return nil, source.Faultf(source.Span{Start: row[0], End: row[1]}, "expected %s", what)
	}
	numbers := make([]uint64, len(words))
	for i, word := range words {
		at := source.Span{Start: row[0] + word[0], End: row[0] + word[1]}
		var err error
		if numbers[i], err = strconv.ParseUint(text[at.Start:at.End], 10, widths[i]); err != nil {
			return nil, source.Faultf(at, "expected a number from 0 to %d", uint64(1)<<widths[i]-1)
		}
	}
	return numbers, nil
}
