package amd64

import (
	"fmt"
	"strings"

	"golang.org/x/arch/x86/x86asm"

	"github.com/baleen-xdp/baleen/internal/compiler/verify"
)

// Listing returns a function's code in Intel's syntax, a line for each instruction. It works on any system.
func Listing(safe verify.Safe) (string, error) {
	o, err := generate(safe.Func())
	if err != nil {
		return "", err
	}
	// The decoder shows where a jump leads only in code that does not start at 0.
	const origin = 0x1000
	var out strings.Builder
	for at := 0; at < o.CodeSize; {
		inst, err := x86asm.Decode(o.Bytes[at:o.CodeSize], 64)
		if err != nil {
			return "", fmt.Errorf("decoding native code at %#x: %w", origin+at, err)
		}
		fmt.Fprintf(&out, "%#x  %s\n", origin+at, x86asm.IntelSyntax(inst, uint64(origin+at), nil))
		at += inst.Len
	}
	return out.String(), nil
}
