package regex

import (
	"strings"

	"github.com/baleen-xdp/baleen/internal/regex/syntax"
)

// UTF8 reports whether the pattern is made of characters rather than bytes.
func (p *Pattern) UTF8() bool {
	return p.flags&syntax.UTF8 != 0 || strings.HasPrefix(p.Line[p.span.Start:], "(*UTF")
}

// ReportStart gives the pattern flag L.
func (p *Pattern) ReportStart() { p.leftmost = true }
