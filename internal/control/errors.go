package control

import (
	"errors"
	"fmt"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/kernel/dataplane"
	"github.com/baleen-xdp/baleen/internal/memory"
	"github.com/baleen-xdp/baleen/internal/source"
)

// An ErrorKind says whose fault an error is. Its text crosses the daemon's socket.
type ErrorKind string

// The kinds.
const (
	BadPolicy  ErrorKind = "bad-policy"
	TooLarge   ErrorKind = "too-large" // for eBPF, or to be read
	UnknownSet ErrorKind = "unknown-set"
	Absent     ErrorKind = "absent"   // a route or an added rule
	BadRule    ErrorKind = "bad-rule" // an added one that is past a limit
	Failure    ErrorKind = "failure"  // anything else
)

// An Error is the form in which any error of this package can be sent to another process.
type Error struct {
	Kind    ErrorKind `json:"kind"`
	Message string    `json:"message"`
	// At is the first mistake of a BadPolicy.
	At source.Portable `json:"at,omitzero"`
}

func absent(format string, args ...any) error {
	return &Error{Kind: Absent, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Message }

func (e *Error) Unwrap() error {
	if e.At.Diagnostic == nil {
		return nil
	}
	return e.At.Diagnostic
}

// Classify describes an error that is not nil.
func Classify(err error) *Error {
	e := &Error{Kind: Failure, Message: err.Error()}
	if inner, is := errors.AsType[*Error](err); is {
		e.Kind, e.At = inner.Kind, inner.At
	} else if diagnostic, is := errors.AsType[*source.Diagnostic](err); is {
		e.Kind, e.At.Diagnostic = BadPolicy, diagnostic
	} else if errors.As(err, new(*bpfasm.LimitError)) || errors.As(err, new(*memory.LimitError)) || errors.Is(err, source.ErrTooLong) {
		e.Kind = TooLarge
	}
	return e
}

// errOvertaken says that another change came between preparing and committing.
var errOvertaken = errors.New("the interfaces kept changing while the policy was being loaded")

// untilNotOvertaken repeats a change that plans again each time.
func untilNotOvertaken(change func() error) (err error) {
	const attempts = 3
	for range attempts {
		if err = change(); !errors.Is(err, errOvertaken) && !errors.Is(err, dataplane.ErrPlacementChanged) {
			break
		}
	}
	return err
}
