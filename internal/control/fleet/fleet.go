// Package fleet keeps one policy on many servers, through etcd.
//
//	/baleen/GROUP/
//	  plan/                 what nodes watch
//	    revisions/NUMBER    a record: the checksummed list of a policy's chunks; never changed
//	    marks/NUMBER        its phase: released, canary, rejected or rolled back
//	    canary              the nodes that try a revision, under the lease of the command that watches them
//	    entries/SET/PREFIX  an entry that was added to a set
//	    rules/NAME          a rule that was put ahead of the policy
//	    stamp               written with every change
//	  chunks/SHA256         a piece of a file, gzipped
//	  nodes/NAME            a node's status, under its lease; the only key that a node writes
//	  lock/                 held during a change
//
// No key names the current revision. A node runs the highest one that is marked as released, is whole, and loads,
// so a rollback only changes marks, and no one damaged key leaves a node without a policy.
package fleet

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// DefaultGroup is the group of nodes and commands that name none.
const DefaultGroup = "default"

// The keys of a group, and the prefixes of its keys.
const (
	planPrefix      = "plan/"
	revisionsPrefix = planPrefix + "revisions/"
	marksPrefix     = planPrefix + "marks/"
	canaryKey       = planPrefix + "canary"
	entriesPrefix   = planPrefix + "entries/"
	rulesPrefix     = planPrefix + "rules/"
	stampKey        = planPrefix + "stamp"
	chunksPrefix    = "chunks/"
	nodesPrefix     = "nodes/"
	lockKey         = "lock"
)

func (g *Group) key(path string) string { return "/baleen/" + g.name + "/" + path }

// path undoes key.
func (g *Group) path(key []byte) string { return strings.TrimPrefix(string(key), g.key("")) }

// numberKey pads the number, so that etcd lists revisions in order.
func (g *Group) numberKey(prefix string, number int64) string {
	return g.key(prefix + paddedNumber(number))
}

func paddedNumber(number int64) string { return fmt.Sprintf("%010d", number) }

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]*$`)

// CheckName says why a group or a node cannot have a name.
func CheckName(name string) error {
	const longest = 253 // as a host name
	if len(name) > longest || !validName.MatchString(name) {
		return fmt.Errorf("a name is up to %d of A-Za-z0-9_.- and starts with a letter or a digit", longest)
	}
	return nil
}

// format is the version of every JSON value in etcd. Later releases must go on reading it.
const format = 1

// versioned is part of every JSON value.
type versioned struct {
	Format int `json:"format"`
}

var thisFormat = versioned{format}

var errLaterFormat = errors.New("a later release of Baleen wrote it")

func encode(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err) // the stored types hold nothing that JSON lacks
	}
	return string(text)
}

func decode(text []byte, value any) error {
	var v versioned
	switch err := json.Unmarshal(text, &v); {
	case err != nil:
		return fmt.Errorf("it is not JSON: %w", err)
	case v.Format > format:
		return fmt.Errorf("%w, in format %d", errLaterFormat, v.Format)
	case v.Format != format:
		return errors.New("it has no format")
	}
	return json.Unmarshal(text, value)
}
