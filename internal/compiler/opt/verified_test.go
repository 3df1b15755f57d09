package opt

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/ir"
)

// spoil makes the optimized function read past the length that it has checked.
func spoil(pass string, f *ir.Func) {
	for _, b := range f.Blocks {
		for _, v := range b.Values {
			if pass == "partial" && v.Op == ir.Load8 {
				v.Imm += 1000
			}
		}
	}
}

func firstByteIsOne() *ir.Func { return graph(test{0, ir.IfEqual, 1, accept, reject}) }

func TestFallsBackToTheFunctionAsWritten(t *testing.T) {
	result, err := verifyOrFallBack(t.Context(), firstByteIsOne(), Options{After: spoil})
	if err != nil || result.Fallback == nil || !strings.Contains(result.Fallback.Error(), "unsafe code: block") {
		t.Fatalf("got the fallback %v, and the error %v", result.Fallback, err)
	}
	if got, want := result.Code.Func().String(), Tidy(firstByteIsOne()).String(); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestAFallbackFailsATest(t *testing.T) {
	defer func() {
		if err, _ := recover().(error); err == nil || !strings.Contains(err.Error(), "unoptimized") {
			t.Errorf("got the panic %v", err)
		}
	}()
	_, _ = Verified(t.Context(), firstByteIsOne(), Options{After: spoil})
}

func TestRunsNoPassAfterTheContextEnds(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var last string
	_, err := Verified(ctx, firstByteIsOne(), Options{After: func(pass string, _ *ir.Func) {
		if last = pass; pass == "guards" {
			cancel()
		}
	}})
	if !errors.Is(err, context.Canceled) || last != "guards" {
		t.Errorf("got %v after the pass %s", err, last)
	}
}
