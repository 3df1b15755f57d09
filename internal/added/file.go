package added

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

// A File is the path where the rules of the operator and of a fleet are stored.
type File string

type stored struct {
	Format int   `json:"format"`
	Rules  Rules `json:"rules"`
}

// Read returns the rules that have not expired. A missing file has none.
func (f File) Read() (Rules, error) {
	data, err := os.ReadFile(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading the added rules: %w", err)
	}
	var s stored
	err = json.Unmarshal(data, &s)
	if s.Format > format {
		return nil, fmt.Errorf("%s has format %d, and this release of Baleen knows only %d", f, s.Format, format)
	}
	if err == nil {
		s.Rules, err = s.check()
	}
	if err != nil {
		return nil, fmt.Errorf("%s is damaged (%w): mend it, or remove it to forget all added rules", f, err)
	}
	return s.Rules, nil
}

func (s stored) check() (Rules, error) {
	if s.Format != format {
		return nil, errors.New("it has no format")
	}
	rules := s.Rules.At(time.Now())
	for i, rule := range rules {
		if rule.Origin != Operator && rule.Origin != Fleet || rule.Action != Drop {
			return nil, fmt.Errorf("the rule %q has an unknown origin or action", rule.Name)
		}
		// After a boot with a clock that is far behind, the rule must still open.
		if latest := time.Now().Add(LongestTTL); rule.Expires.After(latest) {
			rules[i].Expires = latest
		}
	}
	return Rules{}.With(rules...)
}

// Encode returns the content of a File.
func (rs Rules) Encode() ([]byte, error) {
	data, err := json.Marshal(stored{format, append(Rules{}, rs...)})
	return append(data, '\n'), err
}
