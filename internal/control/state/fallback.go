package state

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/baleen-xdp/baleen/internal/lang/bundle"
)

// A Fallback stores named byte strings without a disk, for every process of the namespace, until a reboot.
type Fallback interface {
	Read(name string) ([]byte, error)
	Write(name string, content []byte) error
	// Keep removes all but these.
	Keep(names ...string)
}

// unsavedName is the name in a Fallback of an unsaved record. Its contents go by their digests.
const unsavedName = "record"

// An unsaved is a record that the disk refused.
type unsaved struct {
	Record Record `json:"record"`
	// Replaces is the digest of the record that the disk had then, or empty if it had none that could be read.
	Replaces bundle.Digest `json:"replaces"`
	Written  time.Time     `json:"written"`
}

// SaveToFallback is for a record that Save has failed on. Read returns it until a Save succeeds.
func (f *Folder) SaveToFallback(record Record, contents Contents) error {
	names := []string{unsavedName}
	for digest := range record.digests() {
		names = append(names, string(digest))
		if content, isNew := contents[digest]; isNew && !holds(f.contentPath(digest), content) {
			if err := f.fallback.Write(string(digest), content); err != nil {
				return err
			}
		}
	}
	u := unsaved{Record: record, Written: time.Now()}
	if text, err := os.ReadFile(f.Path(recordName)); err == nil {
		u.Replaces = bundle.DigestOf(text)
	}
	text, err := json.Marshal(u)
	if err != nil {
		return err
	}
	if err := f.fallback.Write(unsavedName, text); err != nil {
		return err
	}
	f.fallback.Keep(names...)
	return nil
}

func (f *Folder) readFallback() (Record, bool) {
	var u unsaved
	text, err := f.fallback.Read(unsavedName)
	if err != nil || json.Unmarshal(text, &u) != nil || f.diskIsNewer(u) {
		return Record{}, false
	}
	u.Record.Unsaved = true
	return u.Record, true
}

// diskIsNewer reports whether the record on the disk was since replaced by a release that knows no fallback,
// or removed by the operator.
func (f *Folder) diskIsNewer(u unsaved) bool {
	path := f.Path(recordName)
	info, err := os.Stat(path)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist) && u.Replaces != ""
	}
	text, err := os.ReadFile(path)
	return err == nil && bundle.DigestOf(text) != u.Replaces && info.ModTime().After(u.Written)
}
