package source

import (
	"encoding/json"
	"slices"
	"unicode/utf8"
)

// A Portable is a Diagnostic that goes through JSON whole. A plain one must not, since a JSON log shows it by its text.
type Portable struct{ *Diagnostic }

// diagnosticJSON is a Diagnostic with its quoted line, which is in bytes since it need not be UTF-8.
type diagnosticJSON struct {
	File    string    `json:"file"`
	Line    int       `json:"line"`
	Column  int       `json:"column"`
	Warning bool      `json:"warning,omitempty"`
	Message string    `json:"message"`
	Hint    string    `json:"hint,omitempty"`
	Quote   [3][]byte `json:"quote"` // before the mistake, the mistake, and after it
}

// MarshalJSON keeps all that Error prints.
func (d Portable) MarshalJSON() ([]byte, error) {
	// One line may hold a whole generated policy, and Error shows only a window of it.
	const window = 2 * utf8.UTFMax * windowBefore
	before, marked, after := d.line[:d.marked.Start], d.line[d.marked.Start:d.marked.End], d.line[d.marked.End:]
	quote := [3][]byte{[]byte(before[max(0, len(before)-window):]), []byte(marked[:min(len(marked), window)]), []byte(after[:min(len(after), window)])}
	return json.Marshal(diagnosticJSON{d.File, d.Line, d.Column, d.Warning, d.Message, d.Hint, quote})
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (d *Portable) UnmarshalJSON(text []byte) error {
	var j diagnosticJSON
	if err := json.Unmarshal(text, &j); err != nil {
		return err
	}
	start := len(j.Quote[0])
	d.Diagnostic = &Diagnostic{
		Position: Position{j.File, j.Line, j.Column}, Warning: j.Warning, Message: j.Message, Hint: j.Hint,
		line: string(slices.Concat(j.Quote[:]...)), marked: Span{start, start + len(j.Quote[1])},
	}
	return nil
}
