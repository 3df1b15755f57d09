package rex_test

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/baleen-xdp/baleen/rex"
)

func compiled(t *testing.T, patterns ...string) *rex.Database {
	t.Helper()
	db, err := rex.Compile(patterns...)
	if err != nil {
		t.Fatal(err)
	}
	return db
}

func TestErrorsNameThePlace(t *testing.T) {
	for text, want := range map[string]rex.Error{
		"/a/\r\n\r\n  7:/b/z\r\n": {Pattern: "  7:/b/z", Line: 3, Column: 8, Message: "unknown regex flag"},
		"/a/\n/(a{999}){999}/":    {Pattern: "/(a{999}){999}/", Line: 2, Column: 2, Message: "positions"},
		"":                        {Line: 1, Column: 1, Message: "no patterns"},
		"\xdb\xdb\xdb\xdb":        {Pattern: "\xdb\xdb\xdb\xdb", Line: 1, Column: 1, Message: "serialized"},
	} {
		_, err := rex.CompileText([]byte(text))
		got, typed := errors.AsType[*rex.Error](err)
		if !typed || got.Pattern != want.Pattern || got.Line != want.Line || got.Column != want.Column || !strings.Contains(got.Error(), want.Message) {
			t.Errorf("%q: got %#v, want %#v", text, err, want)
		}
	}
	_, err := rex.Compile("/a/", "/(a{999}){999}/")
	if got, typed := errors.AsType[*rex.Error](err); !typed || got.Line != 2 {
		t.Errorf("a pattern that is too large gives %#v", err)
	}
}

func TestNoPatternsMatchNothing(t *testing.T) {
	db := compiled(t)
	if db.Match([]byte("a")) || len(slices.Collect(db.Matches(nil))) > 0 {
		t.Error("something matched")
	}
}

func TestScansMayNestStopAndRunTogether(t *testing.T) {
	db := compiled(t, `/needle\d/L`, `9:/^x*hay/`)
	var group sync.WaitGroup
	for n := range 8 {
		group.Go(func() {
			data := []byte(strings.Repeat("x", 500*n) + "hay needle1 needle2")
			want := []rex.Match{{ID: 9, End: 500*n + 3}, {ID: 1, Start: 500*n + 4, End: 500*n + 11}}
			for range 200 {
				var got []rex.Match
				for match := range db.Matches(data) {
					if got = append(got, match); db.Match([]byte("needle")) || len(got) == 2 {
						break
					}
				}
				if !slices.Equal(got, want) {
					t.Errorf("got %v, want %v", got, want)
					return
				}
			}
		})
	}
	group.Wait()
}

func TestScansAllocateNothing(t *testing.T) {
	db, data, matches := compiled(t, `/needle\d/`), []byte("a needle1"), 0
	allocations := testing.AllocsPerRun(100, func() {
		for range db.Matches(data) {
			matches++
		}
		db.Match(data)
	})
	if allocations != 0 || matches == 0 {
		t.Errorf("%v allocations for %d matches", allocations, matches)
	}
}
