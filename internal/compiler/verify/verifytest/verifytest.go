// Package verifytest lets the tests of back ends hand them any function.
package verifytest

import (
	"testing"

	"github.com/baleen-xdp/baleen/internal/compiler/verify"
	"github.com/baleen-xdp/baleen/internal/ir"
)

// Prove fails the test unless f is safe.
func Prove(t testing.TB, f *ir.Func) verify.Safe {
	t.Helper()
	safe, err := verify.Func(f)
	if err != nil {
		t.Fatalf("%v\n%s", err, f)
	}
	return safe
}
