package expr

import "github.com/baleen-xdp/baleen/internal/source"

// atKnown reports whether `known` is the condition here. After `host`, it is the name of a host, as in `host a or known`.
func (p *parser) atKnown(inherited qualifiers) bool {
	return isWord(p.peek(), "known") && inherited.kind != hostValue
}

func (p *parser) known() term {
	word := p.take()
	if !p.Policy {
		fail(source.Faultf(word.Span, "`known` asks which sources a policy trusts, which only that policy can do"))
	}
	return term{expr: &Known{word.Span}}
}

// ParseNumber is Parse for arithmetic alone, as in `tcp[4:4] + 1`. It also reports whether that is the same for every packet.
func ParseNumber(text string, opts Options) (value Arith, constant bool, err error) {
	_, err = parse(text, opts, func(p *parser) {
		whole := p.arithmetic(loosest)
		if p.peek().kind != endToken {
			fail(p.unexpected(p.peek(), "an operator").WithHint("write a number of the packet, such as `tcp[4:4] + 1`, and no condition"))
		}
		value, constant = whole.arith, whole.constant
	})
	return value, constant, err
}

const knownAfterHost = "for known sources, put `known` first, or the test of the host in parentheses"
