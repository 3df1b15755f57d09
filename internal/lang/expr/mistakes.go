package expr

import (
	"fmt"
	"strings"

	"github.com/baleen-xdp/baleen/internal/source"
)

func refusalOf(t token) (refusal, bool) {
	why, ok := refusedWords[t.text]
	return why, ok && t.kind == keywordToken
}

func notInPolicy(at source.Span, words, reason string) *source.Fault {
	return source.Faultf(at, "`%s` is not allowed in a policy: %s", words, reason)
}

// needPolicy refuses an @name where nothing can define it.
func (p *parser) needPolicy(name token, hint string) {
	if !p.Policy {
		fail(source.Faultf(name.Span, "`@%s` is a name, which only a policy can define", source.Abbreviate(name.text)).WithHint("%s", hint))
	}
}

func (p *parser) ifPolicy(advice string) string {
	if p.Policy {
		return advice
	}
	return ""
}

// unexpected explains why t cannot stand where something else is wanted.
func (p *parser) unexpected(t token, wanted string) *source.Fault {
	if t.kind == endToken {
		return source.Faultf(t.Span, "expected %s, but the expression ends", wanted)
	}
	if why, refused := refusalOf(t); refused {
		return source.Faultf(t.Span, "`%s` %s", t.text, why.reason).WithHint("%s", why.hint)
	}
	return source.Faultf(t.Span, "expected %s, found `%s`", wanted, source.Abbreviate(p.written(t.Span))).WithHint("%s", spellingHint(t))
}

// unexpectedAfterTerm explains the next token, which follows a whole condition or number.
func (p *parser) unexpectedAfterTerm(wanted string) *source.Fault {
	t, before := p.peek(), p.tokens[p.next-1]
	fault := p.unexpected(t, wanted)
	_, isRelation := relationOf(t)
	switch {
	case fault.Hint != "":
	case t.is(")") && p.nesting == 0:
		fault.Hint = "no `(` matches it"
	case t.is("&") || t.is("|"):
		fault.Hint = "conditions are joined by `and` and `or`; `&` and `|` work on numbers"
	case t.is("-") || t.is(":"):
		fault.Hint = "a range of ports is written `portrange LOW-HIGH`, with no spaces"
	case isRelation:
		fault.Hint = "a comparison has two sides, made of numbers, `len` and loads such as `ip[8]`"
	case protoOf(before) != Unspecified && isValue(t):
		fault.Hint = "put `host`, `net` or `port` before it"
	case t.kind == keywordToken || isValue(t) || t.is("("):
		fault.Hint = "put `and` or `or` between two conditions"
	}
	return fault
}

// notAValue explains a token that is no value, or is one with no qualifiers to apply.
func (p *parser) notAValue(t token, q qualifiers) *source.Fault {
	fault := p.unexpected(t, valueDescriptions[q.kind])
	_, isIPProtocol := ipProtocols[t.text]
	_, isEtherType := etherTypes[t.text]
	_, isService := services[strings.ToLower(t.text)]
	_, isRelation := relationOf(t)
	switch {
	case (q.kind == protoValue || q.kind == protochainValue) && (isIPProtocol || isEtherType):
		return source.Faultf(t.Span, "`%s` is a keyword here", t.text).WithHint(`escape it: \%s`, t.text)
	case isService:
		fault.Hint = fmt.Sprintf("did you mean `port %s`?", t.text)
	case fault.Hint != "":
	case isRelation:
		fault.Hint = "a value follows its keyword directly, as in `port 80`; for a range, write `portrange 1024-65535`"
	case t.kind == setToken:
		fault.Hint = fmt.Sprintf("write `net @%[1]s` for a set, or `payload ~ @%[1]s` for patterns", t.text)
	case isValue(t):
		fault.Hint = "say what it is, with `host`, `net` or `port` before it"
	case t.kind == keywordToken && q.kind != noValue:
		fault.Hint = "qualifiers go in the order protocol, direction, kind, as in `tcp dst port 80`; a group of values holds nothing else"
	}
	return fault
}

// unknown reports a value that is not of the kind its qualifiers want. It may be a mistyped keyword
// that has inherited them, as in `port 80 and tpc`.
func (p *parser) unknown(t token, what, hint string) *source.Fault {
	if keyword := spellingHint(t); keyword != "" && !strings.HasPrefix(hint, "did you mean") {
		hint = keyword
	}
	return source.Faultf(t.Span, "`%s` is not a known %s", source.Abbreviate(p.written(t.Span)), what).WithHint("%s", hint)
}

// spellingHint says what a word that is no keyword may have been meant for, or is empty.
func spellingHint(t token) string {
	if t.kind != valueToken || isNumber(t) {
		return ""
	}
	word := strings.ToLower(t.text)
	meant := foreignWords[word]
	if dash := strings.LastIndexByte(word, '-'); dash > 0 {
		_, named := constants[word[:dash]]
		if (named || word[:dash] == "len" || allDigits(word[:dash])) && allDigits(word[dash+1:]) {
			return "a subtraction needs spaces around its `-`, and a range needs `portrange` before it"
		}
	}
	if meant == "" {
		meant = source.Closest(word, vocabulary)
	}
	if meant != "" {
		return "did you mean `" + meant + "`?"
	}
	if head, _, dotted := strings.Cut(word, "."); dotted && protoOf(token{kind: keywordToken, text: head}) != Unspecified {
		return "this is pcap-filter, not a display filter: write `tcp port 80`, `src host 192.0.2.1` or `ip[8] < 5`"
	}
	return ""
}
