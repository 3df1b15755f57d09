package amd64

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/baleen-xdp/baleen/internal/compiler/backend/jit/amd64/x86"
)

// permissions returns those of the mapping that holds an address, or "".
func permissions(t *testing.T, address uintptr) string {
	t.Helper()
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(maps)) {
		var from, to uintptr
		var allowed string
		if _, err := fmt.Sscanf(line, "%x-%x %s", &from, &to, &allowed); err == nil && from <= address && address < to {
			return allowed
		}
	}
	return ""
}

func TestMemoryIsSealedAndFreed(t *testing.T) {
	var a x86.Assembler
	x86.AddData(&a, []uint32{1})
	a.Set(regResult, 7)
	a.Return()
	code, err := load(a.Link())
	if err != nil {
		t.Fatal(err)
	}
	address, run := uintptr(unsafe.Pointer(&code.bytes[0])), funcAt[func() uint32](code, 0)
	runtime.GC()
	runtime.GC()
	if got := permissions(t, address) + " " + permissions(t, address+x86.PageSize); got != "r-xp r--p" {
		t.Fatalf("code and data are %s", got)
	}
	if got := run(); got != 7 {
		t.Fatalf("got %d", got)
	}
	for try := 0; permissions(t, address) == "r-xp"; try++ {
		if try == 1000 {
			t.Fatal("unreachable code stays mapped")
		}
		runtime.GC()
		time.Sleep(10 * time.Millisecond)
	}
}
