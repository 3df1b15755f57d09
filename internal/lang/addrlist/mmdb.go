package addrlist

import (
	"archive/tar"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/oschwald/maxminddb-golang/v2"
	"go4.org/netipx"

	"github.com/baleen-xdp/baleen/internal/source"
)

const mmdbFormat = "mmdb"

// isMMDB looks for the mark before the metadata, which end a MaxMind database.
func isMMDB(content string) bool {
	const mark, longestMetadata = "\xab\xcd\xefMaxMind.com", 128 << 10
	return strings.Contains(content[max(len(content)-longestMetadata, 0):], mark)
}

// mmdbIn returns the database in a tar archive, as MaxMind ships them. It is empty unless there is just one.
func mmdbIn(archive string) (database string) {
	rest := strings.NewReader(archive)
	for files := tar.NewReader(rest); ; {
		file, err := files.Next()
		start := len(archive) - rest.Len()
		switch {
		case errors.Is(err, io.EOF):
			return database
		case err != nil || file.Size > int64(rest.Len()):
			return ""
		case !isMMDB(archive[start : start+int(file.Size)]):
		case database != "":
			return ""
		default:
			database = archive[start : start+int(file.Size)]
		}
	}
}

// mmdbAliases are short names for the paths that MaxMind and DB-IP use. IPinfo's keys are flat, and come second.
var mmdbAliases = map[string][]string{
	"country":   {"country.iso_code", "country_code"},
	"continent": {"continent.code", "continent_code"},
	"asn":       {"autonomous_system_number", "traits.autonomous_system_number"},
}

// readMMDB walks every network. Many share a record, which is decoded once.
func readMMDB(l *list) error {
	damaged := func(err error) error {
		return fileFault(l.file.Name, refetchHint, "this MaxMind database is damaged: %v", err)
	}
	if !l.choice.isGiven() {
		return fileFault(l.file.Name, "add `where: {country: CODE}` or `where: {asn: NUMBER}` to the set", "this is a MaxMind database, and nothing says which of its networks to take")
	}
	database, err := maxminddb.OpenBytes([]byte(l.file.Text))
	if err != nil {
		return damaged(err)
	}
	at, met := source.Inline(l.file.Name, ""), map[uintptr]conditionSet{}
	for network := range database.Networks() {
		if err := network.Err(); err != nil {
			return damaged(err)
		}
		var known bool
		if l.choice.met, known = met[network.Offset()]; !known {
			if err := l.choice.showRecord(network); err != nil {
				return damaged(err)
			}
			met[network.Offset()] = l.choice.met
		}
		if err := cmp.Or(l.spend(1, at), l.ctx.Err()); err != nil {
			return err
		}
		if !l.choice.passesOver() {
			l.entries++
			l.into.AddEntry(netipx.RangeOfPrefix(network.Prefix()), at)
		}
	}
	return nil
}

func (c *choice) showRecord(network maxminddb.Result) error {
	if c.columns.list == nil {
		var record map[string]any
		_ = network.Decode(&record) // it is only for a hint
		c.columns.add(pathsIn(record, "")...)
	}
	for i, each := range c.conditions {
		for _, path := range append(mmdbAliases[each.name], each.Column.Text) {
			value, err := valueAt(network, strings.Split(path, "."))
			if err != nil {
				return err
			} else if value != "" {
				c.show(i, value)
				break
			}
		}
	}
	return nil
}

// valueAt is empty unless the path leads to a plain value.
func valueAt(network maxminddb.Result, path []string) (string, error) {
	steps := make([]any, len(path))
	for i, step := range path {
		if steps[i] = step; len(step) == 1 && consistsOf(step, digits) {
			steps[i] = int(step[0] - '0')
		}
	}
	var value any
	if err := network.DecodePath(&value, steps...); errors.As(err, new(maxminddb.InvalidDatabaseError)) {
		return "", err
	}
	switch value.(type) {
	case nil, map[string]any, []any:
		return "", nil
	}
	return fmt.Sprint(value), nil
}

func pathsIn(record map[string]any, prefix string) (paths []string) {
	for _, key := range slices.Sorted(maps.Keys(record)) {
		switch inner := record[key].(type) {
		case map[string]any:
			if key != "names" { // one for each language
				paths = append(paths, pathsIn(inner, prefix+key+".")...)
			}
		case []any:
		default:
			paths = append(paths, prefix+key)
		}
	}
	return paths
}
