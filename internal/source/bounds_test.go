package source

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"
)

func TestPositionsAgreeWithCountingFromTheTop(t *testing.T) {
	rng, pieces := rand.New(rand.NewPCG(1, 1)), []string{"a", "é", "€", "😀", "\x80", "\xe2\x82", strings.Repeat("x", 700), "\n"}
	var text strings.Builder
	for range 500 {
		text.WriteString(pieces[rng.IntN(len(pieces))] + strings.Repeat(pieces[rng.IntN(6)], rng.IntN(20)))
	}
	file := &File{Text: text.String() + "end"}
	line, column := 1, 1
	for at, r := range file.Text {
		if got := file.locate(at); got.Line != line || got.Column != column {
			t.Fatalf("offset %d: got %v, want %d:%d", at, got, line, column)
		}
		if column++; r == '\n' {
			line, column = line+1, 1
		}
	}
}

func TestSpellingDoesNotDependOnEarlierQuestions(t *testing.T) {
	const text, value = "k: \"a\\tb  \n   c\\\n  d\\u00e9  e\"", "a\tb cdé  e"
	rng, asked := rand.New(rand.NewPCG(1, 1)), &File{Text: text}
	for range 500 {
		start := rng.IntN(len(value) + 1)
		span := Span{start, start + rng.IntN(len(value)+1-start)}
		extent := func(f *File) Span { return f.Scalar(3, DoubleQuoted, value).Slice(span).Extent() }
		if got, want := extent(asked), extent(&File{Text: text}); got != want {
			t.Fatalf("%v: got %v, want %v", span, got, want)
		}
	}
}

func TestDiagnosticOfAHugeWordIsShort(t *testing.T) {
	word := strings.Repeat("é", 100_000)
	report := Inline("f", word).Diagnose(Faultf(Span{100_000, 190_000}, "unknown %s", word).WithHint("%s", word)).Error()
	if !utf8.ValidString(report) || len(report) > 3000 || !strings.HasPrefix(report, "f:1:50001: unknown") {
		t.Errorf("got %d bytes: %.300s", len(report), report)
	}
}

// A diagnostic must not compare two copies of a long file to learn that.
func TestFileWithNoURLHasNoSecondCopy(t *testing.T) {
	for text, want := range map[string]string{"a: [1]\n": "", "url: http://a/b\n": "url: http://***"} {
		file := &File{Text: text}
		if file.KeepURLsSecret(); file.shown() != want {
			t.Errorf("%q is shown as %q, want %q", text, file.shown(), want)
		}
	}
}

func TestRepeatedWarningHidesNoOther(t *testing.T) {
	at := Inline("f", "text")
	var ofList, ofPolicy Warnings
	for i := range 1000 {
		ofList.Add(at.Warn(Faultf(at.Span(), "10.0.0.%d has bits set", i)))
	}
	ofPolicy.Add(ofList.List()...)
	ofPolicy.Add(at.Warn(Faultf(at.Span(), "10.0.1.1 has bits set")), at.Warn(Faultf(at.Span(), "the set is unused")))
	var got []string
	for _, w := range ofPolicy.List()[maxWarningsAlike-1:] {
		got = append(got, w.Message)
	}
	if want := "[10.0.0.4 has bits set the set is unused 10.0.0.5 has bits set (warnings not shown: 995 more)]"; fmt.Sprint(got) != want {
		t.Errorf("got %q", got)
	}
}

type endless struct{}

func (endless) Read(into []byte) (int, error) { return len(into), nil }

func TestReadingHasALimit(t *testing.T) {
	if _, err := ReadAll(endless{}); !errors.Is(err, ErrTooLong) {
		t.Errorf("input with no end: got %v", err)
	}
	path := filepath.Join(t.TempDir(), "sparse")
	if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, MaxSize+1)); err != nil {
		t.Fatal(err)
	}
	if _, err := ReadFile(path); !errors.Is(err, ErrTooLong) || !strings.Contains(err.Error(), path) {
		t.Errorf("a long file: got %v", err)
	}
	want := strings.Repeat("0123456789", 1000)
	if got, err := ReadAll(iotest.HalfReader(strings.NewReader(want))); string(got) != want || err != nil {
		t.Errorf("got %d bytes and %v", len(got), err)
	}
	// A download that was cut must not pass for a whole one.
	if _, err := ReadAll(io.MultiReader(strings.NewReader(want), iotest.ErrReader(io.ErrUnexpectedEOF))); err == nil {
		t.Error("an error of the input was lost")
	}
}
