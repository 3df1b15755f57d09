package escape

import "testing"

func TestNotations(t *testing.T) {
	const unsafe = "é\x1b[2J\t\n\u202e\u00a0\xff\U000e0001"
	const safe = `eth0 "é" 日本 \x1b ` + "\ufffd"
	for name, c := range map[string]struct {
		escape func(string) string
		want   string
	}{
		"Line":   {Line, `é\x1b[2J\t\n\u202e` + "\u00a0" + `\xff\U000e0001`},
		"Except": {func(text string) string { return Except(text, "\n\t") }, `é\x1b[2J` + "\t\n" + `\u202e` + "\u00a0" + `\xff\U000e0001`},
		"Quoted": {Quoted, `"é\x1b[2J\t\n\u202e` + "\u00a0" + `\xff\U000e0001"`},
		"Masked": {Masked, "é\ufffd[2J\ufffd\ufffd\ufffd\u00a0\ufffd\ufffd"},
		"Source": {Source, "é<1B>[2J    <0A><U+202E><U+00A0><FF><U+E0001>"},
		"JSON":   {JSON, `é\u001b[2J\u0009` + "\n" + `\u202e` + "\u00a0" + `\ufffd\udb40\udc01`},
	} {
		if got := c.escape(unsafe); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
		if got := c.escape(safe); got != safe {
			t.Errorf("%s changed safe text to %q", name, got)
		}
	}
}

func TestWidth(t *testing.T) {
	for text, want := range map[string]int{"": 0, "eth0": 4, "日本": 4, "e\u0301": 1} {
		if got := Width(text); got != want {
			t.Errorf("%q takes %d cells, want %d", text, got, want)
		}
	}
}
