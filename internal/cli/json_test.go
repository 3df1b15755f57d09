package cli

import (
	"errors"
	"strings"
	"testing"
)

func TestJSONSpellsOutControlCharacters(t *testing.T) {
	var out strings.Builder
	a := newApp(Env{Stdout: &out})
	if err := errors.Join(a.printJSON("a\x1b[2J\u009b\u202e\x7f\rb"), a.out.Flush()); err != nil {
		t.Fatal(err)
	}
	if want := `"a\u001b[2J\u009b\u202e\u007f\rb"` + "\n"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}
