// Package verify proves that a function is safe to run on any packet. Generated code makes no checks of its own.
//
// It shares no analysis with the builder or the optimizer, so that a fault in one cannot hide itself. It first checks the
// form of the graph. It then walks the blocks once, in order, with what the branches so far have shown: ranges, known bits,
// and which numbers are at most which others. If that is not enough for some value, it looks
// back along each path to it. What it cannot prove, it refuses.
package verify

import (
	"fmt"

	"github.com/baleen-xdp/baleen/internal/ir"
)

// Safe is a function that has been proved safe. Only Func makes one, and every back end that generates code demands one.
type Safe struct{ f *ir.Func }

// Func returns the function, which must not be changed.
func (s Safe) Func() *ir.Func { return s.f }

// Func proves that f ends on every packet, reads nothing out of bounds and never divides by zero.
// It trusts the insides of sets, classifiers and databases, and leaves a service to check its own arguments.
func Func(f *ir.Func) (Safe, error) {
	tree, err := checkForm(f)
	if err != nil {
		return Safe{}, err
	}
	if err := checkSafety(f, tree); err != nil {
		return Safe{}, err
	}
	return Safe{f}, nil
}

func blockError(b *ir.Block, format string, args ...any) error {
	return fmt.Errorf("unsafe code: block b%d: %s", b.ID, fmt.Sprintf(format, args...))
}

func valueError(b *ir.Block, v *ir.Value, reason string) error {
	return blockError(b, "value %d (%s): %s", v.ID, v.Op, reason)
}
