package source_test

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf16"

	"github.com/baleen-xdp/baleen/internal/source"
)

func encodeUTF16(order binary.AppendByteOrder, text string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		out = order.AppendUint16(out, unit)
	}
	return string(out)
}

func encodeUTF32(order binary.AppendByteOrder, text string) string {
	var out []byte
	for _, r := range text {
		out = order.AppendUint32(out, uint32(r))
	}
	return string(out)
}

func TestDecodeEveryEncodingAndLineEnding(t *testing.T) {
	const want = "# café 🐋\n\n192.0.2.1\n"
	for _, ending := range []string{"\n", "\r\n", "\r", "\r\r\n"} {
		text := strings.ReplaceAll(want, "\n", ending)
		for name, content := range map[string]string{
			"UTF-8":             text,
			"UTF-8 with BOM":    "\ufeff" + text,
			"UTF-8 with Ctrl-Z": text + "\x1a",
			"UTF-16LE":          encodeUTF16(binary.LittleEndian, text),
			"UTF-16BE":          encodeUTF16(binary.BigEndian, text),
			"UTF-16LE with BOM": encodeUTF16(binary.LittleEndian, "\ufeff"+text),
			"UTF-16BE with BOM": encodeUTF16(binary.BigEndian, "\ufeff"+text),
			"UTF-32LE with BOM": encodeUTF32(binary.LittleEndian, "\ufeff"+text),
			"UTF-32BE with BOM": encodeUTF32(binary.BigEndian, "\ufeff"+text),
		} {
			file, err := source.Decode("f", content)
			if err != nil || file.Text != want || file.Transcoded == strings.HasPrefix(name, "UTF-8") {
				t.Errorf("%s, %q: got %+v, %v", name, ending, file, err)
			}
		}
	}
}

func TestDecodeKeepsBytes(t *testing.T) {
	for _, content := range []string{"", "1:/\xff\xfe\x80/\n", "1:/a\x00b\x00/\n2:/foobar/\n"} {
		if file, err := source.Decode("f", content); err != nil || file.Text != content {
			t.Errorf("%q: got %+v, %v", content, file, err)
		}
	}
}

func TestDecodeNamesWhatIsNotText(t *testing.T) {
	for content, want := range map[string]string{
		"\x1f\x8b\x08":             "gzip",
		"PK\x03\x04":               "spreadsheet",
		"\xd4\xc3\xb2\xa1":         "packet capture",
		"\n\r\r\n\x1c\x00\x00\x00": "packet capture",
	} {
		_, err := source.Decode("f", content)
		if d, ok := errors.AsType[*source.Diagnostic](err); !ok || !strings.Contains(d.Message, want) {
			t.Errorf("%q: got %v, want %q", content, err, want)
		}
	}
}

func TestLines(t *testing.T) {
	file, err := source.Decode("f", "a \n\n \t\n\ufeff\u00a0b c\u200b\nd")
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for line := range file.Lines() {
		got = append(got, line.Position().String()+" "+line.Text)
	}
	if want := []string{"f:1:1 a", "f:4:2 b c", "f:5:1 d"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestDiagnosticText(t *testing.T) {
	long := strings.Repeat("x", 1000)
	for _, c := range []struct{ text, mark, want string }{
		{"a\nudp prot 53\nb", "prot", "f:2:5: bad\n  2 | udp prot 53\n    |     ^^^^"},
		{"\ta\tBAD", "BAD", "f:1:4: bad\n  1 |     a    BAD\n    |          ^^^"},
		{"鲸e\u0301 鱼", "鱼", "f:1:5: bad\n  1 | 鲸e\u0301 鱼\n    |     ^^"},
		{"\x1b[2J\xff\u202e BAD", "BAD", "f:1:8: bad\n  1 | <1B>[2J<FF><U+202E> BAD\n    | " + strings.Repeat(" ", 20) + "^^^"},
		{"one\ntwo", "ne\ntw", "f:1:2: bad\n  1 | one\n    |  ^^"},
		{long + "BAD" + long, "BAD", "f:1:1001: bad\n  1 | ..." + long[:60] + "BAD" + long[:30] + "...\n    | " + strings.Repeat(" ", 63) + "^^^"},
	} {
		at := strings.Index(c.text, c.mark)
		got := source.Inline("f", c.text).Diagnose(source.Faultf(source.Span{Start: at, End: at + len(c.mark)}, "bad")).Error()
		if got != c.want {
			t.Errorf("got\n%s\nwant\n%s", got, c.want)
		}
	}
}

func TestWarningAtEndOfText(t *testing.T) {
	got := source.Inline("f", "tcp and").Warn(source.Faultf(source.Span{Start: 7, End: 7}, "more").WithHint("add it")).Error()
	if want := "f:1:8: warning: more\n  1 | tcp and\n    |        ^\n  hint: add it"; got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestZeroSnippetHasNoPlace(t *testing.T) {
	if got := (source.Snippet{}).Diagnose(source.Faultf(source.Span{End: 3}, "bad")).Error(); got != "bad" {
		t.Errorf("got %q", got)
	}
}

func TestClosest(t *testing.T) {
	keys := []string{"name", "match", "action", "monitor"}
	for word, want := range map[string]string{"mach": "match", "ACTOIN": "action", "naem": "name", "verdict": "", "": ""} {
		if got := source.Closest(word, keys); got != want {
			t.Errorf("Closest(%q) = %q, want %q", word, got, want)
		}
	}
}

func FuzzDiagnosticIsSafeToPrint(f *testing.F) {
	f.Add("a: \"x\\x41\\\n  y\"\n", 3, 1, 4, uint8(source.DoubleQuoted))
	f.Add("- >2\n    a\n  b\x1b\n", 2, 0, 9, uint8(source.Folded))
	f.Fuzz(func(t *testing.T, content string, scalar, start, end int, quoting uint8) {
		file, err := source.Decode("f", content)
		if err != nil || scalar < 0 || scalar >= len(file.Text) {
			return
		}
		snippet := file.Scalar(scalar, source.Plain+source.Quoting(quoting)%source.Folded, file.Text)
		text := snippet.Diagnose(source.Faultf(source.Span{Start: start, End: end}, "bad")).Error()
		if strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) || len(text) > 4000 {
			t.Errorf("%q", text)
		}
	})
}
