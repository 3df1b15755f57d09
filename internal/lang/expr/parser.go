package expr

import (
	"net/netip"

	"github.com/baleen-xdp/baleen/internal/source"
)

// Every later stage recurses over the tree, so its depth is bounded here.
const (
	// MaxNesting is how deep parentheses and brackets may nest.
	MaxNesting = 250
	// MaxHeight bounds the tree, which also grows with a chain of arithmetic and with each change between
	// `and` and `or`. It leaves room for a few operators at every level of nesting.
	MaxHeight = 4 * MaxNesting
)

// A Resolver returns the addresses of a host name.
type Resolver func(host string) ([]netip.Addr, error)

// Options say where an expression stands.
type Options struct {
	// Policy is set for the expressions of a policy, which have @names, and lack the words that shift offsets or read LLC.
	Policy bool
	// Resolver is the system's if nil.
	Resolver Resolver
}

// Parse returns the tree of an expression, and warnings. The error is a *source.Fault.
// Outside a policy the text may be empty: the tree is then nil, which matches every packet.
//
// The grammar is libpcap's. The parser descends recursively and never backtracks, so it takes linear time.
func Parse(text string, opts Options) (expr Expr, warnings []*source.Fault, err error) {
	warnings, err = parse(text, opts, func(p *parser) {
		if p.peek().kind == endToken {
			if !opts.Policy {
				return
			}
			fail(source.Faultf(p.peek().Span, "the expression is empty"))
		}
		whole := p.list(qualifiers{}, false)
		if p.peek().kind != endToken {
			fail(p.unexpectedAfterTerm("`and` or `or`"))
		}
		expr = whole.expr
	})
	return expr, warnings, err
}

func parse(text string, opts Options, whole func(*parser)) (warnings []*source.Fault, err error) {
	tokens, fault := lex(text)
	if fault != nil {
		return nil, fault
	}
	defer func() {
		switch thrown := recover().(type) {
		case nil:
		case *source.Fault:
			warnings, err = nil, thrown
		default:
			panic(thrown)
		}
	}()
	p := &parser{Options: opts, text: text, tokens: tokens, hosts: map[string][]netip.Addr{}}
	whole(p)
	return p.warnings, nil
}

// fail abandons the parse. Parse recovers the fault and returns it.
func fail(fault *source.Fault) { panic(fault) }

type parser struct {
	Options
	text     string
	tokens   []token
	next     int // index in tokens
	nesting  int // open parentheses and brackets
	pending  int // arithmetic operators that wait for their right operand
	hosts    map[string][]netip.Addr
	warnings []*source.Fault
}

// A term is a parsed condition, with what the grammar needs to know of it.
type term struct {
	expr   Expr
	height int
	// inherited is the qualifiers that apply to a bare value after the term, as in `port 80 or 443`.
	inherited qualifiers
	// bare is set if the term is only values, under qualifiers from before it.
	bare bool
}

func (p *parser) peek() token { return p.ahead(0) }

func (p *parser) ahead(n int) token { return p.tokens[min(p.next+n, len(p.tokens)-1)] }

func (p *parser) take() token {
	t := p.peek()
	if t.kind != endToken {
		p.next++
	}
	return t
}

func (p *parser) accept(text string) bool {
	if !p.peek().is(text) {
		return false
	}
	p.next++
	return true
}

// since returns the span from start to the end of the last token taken.
func (p *parser) since(start int) source.Span { return span(start, p.tokens[p.next-1].End) }

func (p *parser) written(at source.Span) string { return p.text[at.Start:at.End] }

// open takes an opening parenthesis or bracket.
func (p *parser) open() token {
	p.nesting++
	if p.nesting > MaxNesting {
		fail(source.Faultf(p.peek().Span, "the expression is nested more than %d deep", MaxNesting))
	}
	return p.take()
}

func (p *parser) close(opener token, closer string) {
	p.nesting--
	switch {
	case p.accept(closer):
	case p.peek().kind == endToken:
		fail(source.Faultf(opener.Span, "this `%s` is never closed", opener.text).WithHint("add `%s`", closer))
	default:
		fail(p.unexpectedAfterTerm("`" + closer + "`"))
	}
}

// above returns the height of a node whose tallest child has the given height.
func above(child int, at source.Span) int {
	if child >= MaxHeight {
		fail(tooTall(at))
	}
	return child + 1
}

func tooTall(at source.Span) *source.Fault {
	return source.Faultf(at, "the expression has more than %d operators applied one to another", MaxHeight).
		WithHint("group them with parentheses")
}

// list parses terms joined by `and` and `or`, which have one precedence and group from the left.
func (p *parser) list(inherited qualifiers, valuesOnly bool) term {
	start := p.peek().Start
	left := p.term(inherited, valuesOnly)
	for runs := 0; p.peek().is("and") || p.peek().is("or"); runs++ {
		joiner := p.peek()
		if runs == 1 {
			p.warnOfMixing(joiner)
		}
		terms := []Expr{left.expr}
		for p.accept(joiner.text) {
			right := p.term(left.inherited, left.bare)
			terms = append(terms, right.expr)
			left.inherited, left.height = right.inherited, max(left.height, right.height)
		}
		left.height = above(left.height, joiner.Span)
		if joiner.is("and") {
			left.expr = &And{p.since(start), terms}
		} else {
			left.expr = &Or{p.since(start), terms}
		}
	}
	return left
}

func (p *parser) warnOfMixing(second token) {
	first := "and"
	if second.is("and") {
		first = "or"
	}
	p.warnings = append(p.warnings, source.Faultf(second.Span, "`and` is mixed with `or` without parentheses").
		WithHint("they group from the left: `a %[1]s b %[2]s c` means `(a %[1]s b) %[2]s c`; add parentheses to say what you mean",
			first, second.text))
}

// term parses a condition with any number of `not` before it.
func (p *parser) term(inherited qualifiers, valuesOnly bool) term {
	first, negated := p.peek(), false
	for p.accept("not") {
		negated = !negated
	}
	var t term
	switch next := p.peek(); {
	case !valuesOnly && p.atComparison():
		t = p.comparison()
	case !valuesOnly && p.atDNS():
		t = p.dns()
	case !valuesOnly && p.atKnown(inherited):
		t = p.known()
	case next.is("("):
		opener := p.open()
		t = p.list(inherited, valuesOnly)
		p.close(opener, ")")
		// As in libpcap, qualifiers do not leave the parentheses that they stand in.
		t.inherited = inherited
	case valuesOnly || isValue(next):
		t = term{expr: p.value(inherited, next.Start), inherited: inherited, bare: true}
	default:
		t = p.primitive()
	}
	if negated {
		t.expr, t.height = &Not{p.since(first.Start), t.expr}, above(t.height, first.Span)
	}
	return t
}

// isValue reports whether t can be what qualifiers apply to.
func isValue(t token) bool {
	_, named := constantOf(t)
	return named || t.kind == valueToken || t.kind == escapedToken || t.kind == setToken
}

// atComparison reports whether arithmetic starts here. A number or a parenthesis may also start
// a condition; the token after it, or after the matching parenthesis, tells which.
func (p *parser) atComparison() bool {
	t, after := p.peek(), p.ahead(1)
	switch {
	case t.is("len"), t.is("-"), t.is("payload") && after.is("len"), protoOf(t) != Unspecified && after.is("["):
		return true
	case t.is("(") && t.closer > 0:
		after = p.tokens[t.closer+1]
	case !isNumber(t):
		return false
	}
	_, isOperator := operatorOf(after)
	_, isRelation := relationOf(after)
	return isOperator || isRelation
}
