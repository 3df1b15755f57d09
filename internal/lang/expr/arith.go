package expr

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/baleen-xdp/baleen/internal/source"
)

var relationSymbols = [...]string{
	Equal: "=", NotEqual: "!=", Less: "<", LessOrEqual: "<=", Greater: ">", GreaterOrEqual: ">=",
}

var operatorSymbols = [...]string{
	Add: "+", Subtract: "-", Multiply: "*", Divide: "/", Modulo: "%",
	BitAnd: "&", BitOr: "|", BitXor: "^", ShiftLeft: "<<", ShiftRight: ">>",
}

func (r Relation) String() string { return relationSymbols[r] }
func (o Operator) String() string { return operatorSymbols[o] }

func relationOf(t token) (Relation, bool) {
	i := slices.IndexFunc(relationSymbols[:], t.is)
	return Relation(i), i >= 0
}

func operatorOf(t token) (Operator, bool) {
	i := slices.IndexFunc(operatorSymbols[:], t.is)
	return Operator(i), i >= 0
}

// A bindingPower is how tightly an operator holds an operand.
type bindingPower uint8

const (
	loosest bindingPower = iota
	orPower
	andPower
	shiftPower
	sumPower
	productPower
	negationPower
	tightest
)

// bindingPowers has each operator's, to its left and to its right. libpcap's grammar declares no precedence
// for % and ^, so its parser always shifts: they take the nearest operand on the left and everything on the right.
var bindingPowers = [...]struct{ left, right bindingPower }{
	BitOr:     {orPower, orPower},
	BitAnd:    {andPower, andPower},
	ShiftLeft: {shiftPower, shiftPower}, ShiftRight: {shiftPower, shiftPower},
	Add: {sumPower, sumPower}, Subtract: {sumPower, sumPower},
	Multiply: {productPower, productPower}, Divide: {productPower, productPower},
	Modulo: {tightest, loosest}, BitXor: {tightest, loosest},
}

// An operand is parsed arithmetic, with its value if that does not depend on the packet.
type operand struct {
	arith    Arith
	height   int
	constant bool
	value    uint32
}

func (p *parser) comparison() term {
	start := p.peek().Start
	left := p.arithmetic(loosest)
	relation, ok := relationOf(p.peek())
	if !ok {
		fault := p.unexpected(p.peek(), "a comparison")
		if fault.Hint == "" {
			fault.Hint = "a number is no condition by itself; compare it, as in `tcp[13] & 2 != 0`"
		}
		fail(fault)
	}
	symbol := p.take()
	right := p.arithmetic(loosest)
	return term{
		expr:   &Compare{p.since(start), relation, left.arith, right.arith},
		height: above(max(left.height, right.height), symbol.Span),
	}
}

// arithmetic parses as far as the operators hold more tightly than the one on the left does.
func (p *parser) arithmetic(held bindingPower) operand {
	start := p.peek().Start
	p.pending++
	if p.pending > MaxHeight+MaxNesting {
		fail(tooTall(p.peek().Span))
	}
	left := p.operand()
	for {
		operator, ok := operatorOf(p.peek())
		if !ok || bindingPowers[operator].left <= held {
			p.pending--
			return left
		}
		symbol := p.take()
		right := p.arithmetic(bindingPowers[operator].right)
		checkRightOperand(operator, right)
		left = operand{
			arith:    &Binary{p.since(start), operator, left.arith, right.arith},
			height:   above(max(left.height, right.height), symbol.Span),
			constant: left.constant && right.constant,
			value:    fold(operator, left.value, right.value),
		}
	}
}

func checkRightOperand(operator Operator, right operand) {
	switch {
	case !right.constant:
	case (operator == Divide || operator == Modulo) && right.value == 0:
		fail(source.Faultf(right.arith.Where(), "division by zero"))
	case (operator == ShiftLeft || operator == ShiftRight) && right.value > 31:
		fail(source.Faultf(right.arith.Where(), "a shift by more than 31 bits"))
	}
}

// Constant returns the value of arithmetic that does not depend on the packet.
func Constant(a Arith) (value uint32, ok bool) {
	switch a := a.(type) {
	case *Number:
		return a.Value, true
	case *Negate:
		value, ok = Constant(a.Operand)
		return -value, ok
	case *Binary:
		if left, ok := Constant(a.Left); ok {
			right, ok := Constant(a.Right)
			return fold(a.Operator, left, right), ok
		}
	}
	return 0, false
}

// fold gives any value for a divisor of 0, which is either refused or no constant.
func fold(operator Operator, a, b uint32) uint32 {
	switch operator {
	case Add:
		return a + b
	case Subtract:
		return a - b
	case Multiply:
		return a * b
	case Divide:
		return a / max(b, 1)
	case Modulo:
		return a % max(b, 1)
	case BitAnd:
		return a & b
	case BitOr:
		return a | b
	case BitXor:
		return a ^ b
	case ShiftLeft:
		return a << b
	default:
		return a >> b
	}
}

func (p *parser) operand() operand {
	first := p.peek()
	switch {
	case first.is("("):
		opener := p.open()
		inner := p.arithmetic(loosest)
		p.close(opener, ")")
		return inner
	case p.accept("-"):
		inner := p.arithmetic(negationPower)
		return operand{&Negate{p.since(first.Start), inner.arith}, above(inner.height, first.Span), inner.constant, -inner.value}
	case p.accept("len"):
		return operand{arith: &Length{first.Span}}
	case first.is("payload") && p.ahead(1).is("len"):
		p.next += 2
		return operand{arith: &PayloadLength{p.since(first.Start)}}
	case protoOf(first) != Unspecified && p.ahead(1).is("["):
		return p.load()
	}
	n := p.number()
	return operand{arith: n, constant: true, value: n.Value}
}

func (p *parser) load() operand {
	word := p.take()
	proto := protoOf(word)
	switch {
	case proto == AH || proto == ESP:
		fail(source.Faultf(word.Span, "`%s` cannot be indexed", proto).WithHint("index `ip` or `ip6`"))
	case proto == AARP || proto == ISO || proto == ISIS:
		fail(source.Faultf(word.Span, "`%s` cannot be indexed", proto).WithHint("index `ether`"))
	case p.Policy && AppleTalk <= proto && proto <= MOPRC:
		fail(notInPolicy(word.Span, word.text+"[]", "a policy finds only the headers of IP and ARP").WithHint("index `ether`"))
	}
	opener := p.open()
	offset, size := p.arithmetic(loosest), 1
	if p.accept(":") {
		given := p.number()
		if given.Value != 1 && given.Value != 2 && given.Value != 4 {
			fail(source.Faultf(given.Span, "the size of a load is 1, 2 or 4").WithHint("join several comparisons with `and`"))
		}
		size = int(given.Value)
	}
	p.close(opener, "]")
	return operand{arith: &Load{p.since(word.Start), proto, offset.arith, size}, height: above(offset.height, word.Span)}
}

func (p *parser) number() *Number {
	t := p.take()
	if !isNumber(t) {
		fail(p.unexpected(t, "a number"))
	}
	return &Number{t.Span, numberOf(t)}
}

func constantOf(t token) (uint32, bool) {
	if t.kind != keywordToken {
		return 0, false
	}
	value, ok := constants[t.text]
	return value, ok
}

// isNumber reports whether t has the form of a number, though it may be out of range.
func isNumber(t token) bool {
	if _, named := constantOf(t); named || t.kind != valueToken {
		return named
	}
	if digits, ok := strings.CutPrefix(strings.ToLower(t.text), "0x"); ok {
		return digits != "" && strings.Trim(digits, "0123456789abcdef") == ""
	}
	return allDigits(t.text)
}

// numberOf returns the value of a token for which isNumber holds.
func numberOf(t token) uint32 {
	if value, named := constantOf(t); named {
		return value
	}
	value, err := strconv.ParseUint(t.text, 0, 32)
	if errors.Is(err, strconv.ErrRange) {
		fail(source.Faultf(t.Span, "`%s` does not fit in 32 bits", t.text))
	} else if err != nil {
		fail(source.Faultf(t.Span, "`%s` is not an octal number", t.text).WithHint("a leading 0 means octal; leave it out"))
	}
	return uint32(value)
}
