package syntax

import (
	"regexp"

	"github.com/baleen-xdp/baleen/internal/source"
)

const (
	lookAroundHint = "combine two patterns in the rule, as in `payload ~ /a/ and not payload ~ /b/`"
	spellOutHint   = "write out the text that it stands for"
)

// PropertiesHint is the way out of the mode in which \w and its like follow Unicode.
const PropertiesHint = `remove it, and with flag 8 write \p{Xwd} for \w, \p{Nd} for \d and \p{Xsp} for \s`

// refusedGroups is keyed by what follows the parenthesis.
var refusedGroups = []struct{ opener, what, hint string }{
	{"?=", "look-ahead", lookAroundHint},
	{"?!", "negative look-ahead", lookAroundHint},
	{"?<=", "look-behind", lookAroundHint},
	{"?<!", "negative look-behind", lookAroundHint},
	{"?>", "an atomic group", "use a plain group, (?:...)"},
	{"?|", "a branch reset group", "use a plain group, (?:...)"},
	{"?(", "a conditional group", "write each case as a branch: (?:a|b)"},
	{"?P=", "a back-reference", spellOutHint},
	{"?P>", "a subroutine call", spellOutHint},
	{"?&", "a subroutine call", spellOutHint},
	{"?R", "recursion", spellOutHint},
	{"?C", "a callout", "remove it"},
	{"*UTF", "a change of encoding", "put (*UTF8) at the very start, or use flag 8"},
	{"*UCP", "(*UCP), for Unicode properties,", PropertiesHint},
	{"*", "a control verb", `remove it, or write \* for an asterisk`},
}

var (
	groupName    = regexp.MustCompile(`^\?(P?<\w+>|'\w+')`)
	numberedCall = regexp.MustCompile(`^\?[+-]?\d+`)
)

// group reads what follows an opening parenthesis.
func (p *parser) group(start int) (Node, error) {
	for _, refused := range refusedGroups {
		if p.accept(refused.opener) {
			return nil, p.unsupported(start, refused.what, refused.hint)
		}
	}
	if call := numberedCall.FindString(p.rest()); call != "" {
		p.at += len(call)
		return nil, p.unsupported(start, "a subroutine call", spellOutHint)
	}
	outer := p.flags
	p.at += len(groupName.FindString(p.rest()))
	if p.at > start+1 || !p.accept("?") {
		p.captures++
	} else if hasBody, err := p.inlineFlags(start); err != nil || !hasBody {
		return nil, err
	}
	if p.depth++; p.depth > MaxNesting {
		return nil, p.tooDeep(start)
	}
	body, err := p.alternation()
	if err != nil {
		return nil, err
	}
	if !p.accept(")") {
		return nil, unclosedGroup(start)
	}
	p.depth--
	p.flags = outer
	return body, nil
}

// inlineFlags reads the rest of "(?i-s)" or "(?i-s:", and reports whether it was the second.
func (p *parser) inlineFlags(start int) (hasBody bool, err error) {
	for clearing := false; !p.done(); {
		switch c := p.next(); {
		case c == ':' || c == ')':
			return c == ':', nil
		case c == '-' && !clearing:
			clearing = true
		case FlagOf(c) == 0:
			return false, p.fault(p.at-1, "unknown inline flag %q", p.text[p.at-1:p.at]).
				WithHint("the inline flags are i, m, s and x; a named group is (?<name>...)")
		case clearing:
			p.flags &^= FlagOf(c)
		default:
			p.flags |= FlagOf(c)
		}
	}
	return false, unclosedGroup(start)
}

func unclosedGroup(start int) error {
	return source.Faultf(source.Span{Start: start, End: start + 1}, "this ( is never closed").
		WithHint(`add ), or write \( for the character itself`)
}
