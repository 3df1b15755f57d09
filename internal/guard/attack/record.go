package attack

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/baleen-xdp/baleen/internal/capture"
)

const (
	// format is the version of an attack's file. Later releases must go on reading it.
	format = 1
	// MaxRecorded is how many attacks a record keeps. The oldest that has ended goes first.
	MaxRecorded = 200

	attackSuffix, evidenceSuffix = ".json", ".pcap"
)

// A Record is a folder with a file for each attack, and one for its evidence. Only the daemon writes it.
type Record struct {
	Dir string
	// Write replaces a private file in one step.
	Write func(path string, content []byte) error
}

type stored struct {
	Format int `json:"format"`
	Attack
}

// Read returns the attacks as they stand now, oldest first. With an error it still returns those that it could read.
func (r Record) Read() ([]Attack, error) {
	attacks, err := r.read()
	for i, a := range attacks {
		attacks[i] = a.At(time.Now())
	}
	return attacks, err
}

// Unfinished is Read for those whose end no daemon has seen.
func (r Record) Unfinished() ([]Attack, error) {
	attacks, err := r.read()
	return slices.DeleteFunc(attacks, func(a Attack) bool { return a.End != nil }), err
}

func (r Record) read() (attacks []Attack, err error) {
	entries, err := os.ReadDir(r.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), attackSuffix) {
			continue
		}
		path := filepath.Join(r.Dir, entry.Name())
		if a, readErr := readAttack(path); readErr == nil {
			attacks = append(attacks, a)
		} else if !errors.Is(readErr, fs.ErrNotExist) { // or else it has just been pruned
			err = errors.Join(err, fmt.Errorf("%s: %w", path, readErr))
		}
	}
	slices.SortFunc(attacks, func(a, b Attack) int { return cmp.Or(a.Start.Compare(b.Start), cmp.Compare(a.ID, b.ID)) })
	return attacks, err
}

func readAttack(path string) (Attack, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return Attack{}, err
	}
	var s stored
	switch err := json.Unmarshal(data, &s); {
	case s.Format > format:
		return Attack{}, fmt.Errorf("it has format %d, and this release of Baleen knows only %d", s.Format, format)
	case err != nil:
		return Attack{}, fmt.Errorf("it is damaged: %w", err)
	case s.Format != format || s.ID+attackSuffix != filepath.Base(path) || len(s.Rules) == 0:
		return Attack{}, errors.New("it is not the record of an attack")
	}
	return s.Attack, nil
}

// EvidencePath is where an attack's capture is kept.
func (r Record) EvidencePath(id string) string { return filepath.Join(r.Dir, id+evidenceSuffix) }

// Save writes the attack of an event, and its evidence if it has any.
func (r Record) Save(e Event) error {
	if err := os.MkdirAll(r.Dir, 0o700); err != nil {
		return err
	}
	data, err := json.Marshal(stored{format, e.Attack})
	if err == nil {
		err = r.Write(filepath.Join(r.Dir, e.Attack.ID+attackSuffix), append(data, '\n'))
	}
	if err == nil && len(e.Evidence) > 0 {
		err = r.saveEvidence(e)
	}
	if err == nil && e.Kind == Start {
		err = r.prune()
	}
	return err
}

func (r Record) saveEvidence(e Event) error {
	var content bytes.Buffer
	writer := capture.NewWriter(&content)
	for _, packet := range e.Evidence {
		if err := writer.Write(packet); err != nil {
			return err
		}
	}
	if err := writer.Close(); err != nil {
		return err
	}
	return r.Write(r.EvidencePath(e.Attack.ID), content.Bytes())
}

func (r Record) prune() (err error) {
	attacks, _ := r.Read() // what cannot be read is not ours to remove
	excess := len(attacks) - MaxRecorded
	for _, a := range attacks {
		if excess > 0 && a.End != nil {
			_ = os.Remove(r.EvidencePath(a.ID)) // there may be none
			err, excess = errors.Join(err, os.Remove(filepath.Join(r.Dir, a.ID+attackSuffix))), excess-1
		}
	}
	return err
}
