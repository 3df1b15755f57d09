package opt

import (
	"context"
	"fmt"
	"reflect"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/compiler/verify"
	"github.com/baleen-xdp/baleen/internal/ir"
)

// A Result is code that is ready for a back end.
type Result struct {
	Code verify.Safe
	// Fallback, if not nil, says why Code is the function as it was written, and not the optimized one.
	Fallback error
}

// Verified optimizes a function and proves it safe. The verifier may fail to follow what the optimizer has done.
// The function is then only folded, which is slower but right. In Baleen's own tests, that is a panic.
func Verified(ctx context.Context, lowered *ir.Func, options Options) (Result, error) {
	result, err := verifyOrFallBack(ctx, lowered, options)
	if result.Fallback != nil && inOwnTests() {
		panic(result.Fallback)
	}
	return result, err
}

func verifyOrFallBack(ctx context.Context, lowered *ir.Func, options Options) (Result, error) {
	var fallback error
	if !options.Off {
		optimized := optimize(ctx, lowered, options)
		if err := ctx.Err(); err != nil {
			return Result{}, err
		}
		code, err := verify.Func(optimized)
		if err == nil {
			return Result{Code: code}, nil
		}
		fallback = fmt.Errorf("slower, unoptimized code is used, because a fault in Baleen left the optimized code unproved (%w)", err)
	}
	code, err := verify.Func(Tidy(lowered))
	if err != nil {
		return Result{}, fmt.Errorf("the code cannot be proved safe: %w", err)
	}
	return Result{Code: code, Fallback: fallback}, nil
}

// inOwnTests is false in the tests of another module that imports package filter: those must behave as its program does.
func inOwnTests() bool {
	build, ok := debug.ReadBuildInfo()
	return testing.Testing() && ok && strings.HasPrefix(reflect.TypeFor[Result]().PkgPath(), build.Main.Path+"/internal/")
}
