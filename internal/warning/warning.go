// Package warning describes what an operator should know of an operation that still goes ahead.
// Operations return warnings as values, so that a command, a log or a socket can each present them.
package warning

import (
	"fmt"

	"github.com/baleen-xdp/baleen/internal/source"
)

// A Kind says what a warning is about. Its text crosses the daemon's socket.
type Kind string

// The kinds.
const (
	Policy  Kind = "policy"   // the policy is unlikely to do what its author meant
	LockOut Kind = "lock-out" // a change drops packets that the operator or the host depends on
	Host    Kind = "host"     // a sysctl, a driver or a mount limits the filter
	Filter  Kind = "filter"   // something happened while filters were attached or removed
	Record  Kind = "record"   // the state folder does not hold what it should
	Daemon  Kind = "daemon"   // the daemon cannot be used, or will override the change
)

// A Warning has either a Text, or a diagnostic At a place in a file.
type Warning struct {
	Kind Kind            `json:"kind"`
	Text string          `json:"text,omitempty"`
	At   source.Portable `json:"at,omitzero"`
}

func (w Warning) String() string {
	if w.At.Diagnostic != nil {
		return w.At.Error()
	}
	return w.Text
}

// A List is in the order in which its warnings arose.
type List []Warning

// Add appends warnings.
func (l *List) Add(warnings ...Warning) { *l = append(*l, warnings...) }

// Addf appends a warning that has no place in a file.
func (l *List) Addf(kind Kind, format string, args ...any) {
	l.Add(Warning{Kind: kind, Text: fmt.Sprintf(format, args...)})
}

// AddDiagnostics appends a warning for each diagnostic.
func (l *List) AddDiagnostics(kind Kind, diagnostics ...*source.Diagnostic) {
	for _, d := range diagnostics {
		l.Add(Warning{Kind: kind, At: source.Portable{Diagnostic: d}})
	}
}

// OfFile returns the warnings that reading a policy or a pattern file gave.
func OfFile(diagnostics []*source.Diagnostic) (l List) {
	l.AddDiagnostics(Policy, diagnostics...)
	return l
}
