package feed

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/baleen-xdp/baleen/internal/lang/bundle"
)

// format is the version of a stored state. Later releases must go on reading it.
const (
	format    = 1
	stateName = "state.json"
)

// A Store has a folder for each feed, with its state, and its copies under their digests.
type Store struct {
	Dir string
	// Write replaces a private file in one step. If it is nil, the store is only read.
	Write func(path string, content []byte) error
}

type stored struct {
	Format int `json:"format"`
	State
}

func (s Store) read(id string) (st stored) {
	data, err := os.ReadFile(filepath.Join(s.Dir, id, stateName))
	if err != nil || json.Unmarshal(data, &st) != nil {
		return stored{}
	}
	return st
}

// State is zero if none can be read, so that the next download mends it.
func (s Store) State(id string) State {
	if st := s.read(id); st.Format == format {
		return st.State
	}
	return State{}
}

// Content returns that of a copy, checked against its digest.
func (s Store) Content(id string, c Copy) ([]byte, error) {
	content, err := os.ReadFile(filepath.Join(s.Dir, id, string(c.Digest)))
	if err == nil && bundle.DigestOf(content) != c.Digest {
		return nil, errors.New("the stored copy does not match its checksum")
	}
	return content, err
}

// save writes any new content before the state that names it, and removes the copies that only the last state named.
func (s Store) save(id string, state State, content []byte) error {
	if s.Write == nil {
		return nil
	}
	folder, before := filepath.Join(s.Dir, id), s.read(id)
	if before.Format > format {
		return fmt.Errorf("%s has format %d, and this release of Baleen knows only %d", folder, before.Format, format)
	}
	data, err := json.Marshal(stored{format, state})
	if err == nil {
		err = os.MkdirAll(folder, 0o700)
	}
	if err == nil && content != nil {
		err = s.Write(filepath.Join(folder, string(bundle.DigestOf(content))), content)
	}
	if err == nil {
		err = s.Write(filepath.Join(folder, stateName), append(data, '\n'))
	}
	if err != nil {
		return fmt.Errorf("no copy can be kept: %w", err)
	}
	for _, old := range []bundle.Digest{before.Good.Digest, before.Held.Digest} {
		if old != "" && old != state.Good.Digest && old != state.Held.Digest {
			_ = os.Remove(filepath.Join(folder, string(old))) // it only takes room
		}
	}
	return nil
}
