package overlay

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"
)

// format is the version of the file. Later releases must go on reading it.
const format = 1

// A File is the path where entries are stored.
type File string

type stored struct {
	Format  int     `json:"format"`
	Entries Entries `json:"entries"`
}

// Read returns the entries that have not expired. A missing file has none.
func (f File) Read() (Entries, error) {
	data, err := os.ReadFile(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading the added entries: %w", err)
	}
	var s stored
	err = json.Unmarshal(data, &s)
	if s.Format > format {
		return nil, fmt.Errorf("%s has format %d, and this release of Baleen knows only %d", f, s.Format, format)
	}
	if err == nil {
		s.Entries, err = Entries{}.With(s.Entries.At(time.Now())...)
	}
	if err != nil {
		return nil, fmt.Errorf("%s is damaged (%w): mend it, or remove it to forget all added entries", f, err)
	}
	return s.Entries, nil
}

// Encode returns the content of a File.
func (e Entries) Encode() ([]byte, error) {
	data, err := json.Marshal(stored{format, append(Entries{}, e...)})
	return append(data, '\n'), err
}
