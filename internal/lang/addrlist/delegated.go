package addrlist

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/baleen-xdp/baleen/internal/source"
)

// The fields of a record in the statistics that the regional registries exchange. The extended files have more.
const (
	registryField = iota
	countryField
	typeField
	startField
	valueField // a count of IPv4 addresses, or the length of an IPv6 prefix
	dateField
	statusField
	holderField
	delegatedFields
)

// delegatedColumns ends with the registries' own name for the country.
var delegatedColumns = []string{"registry", "country", "type", "start", "value", "date", "status", "holder", "cc"}

var (
	delegatedVersion = regexp.MustCompile(`^\d(\.\d+)?\|[a-zA-Z-]+\|\d*\|(\d+)\|\d*\|\d*\|`)
	delegatedRecord  = regexp.MustCompile(`^[^|]*\|(\*|[A-Za-z]{2})?\|(ipv4|ipv6|asn)\|[^|]+\|\d+(\||$)`)
)

func startsDelegated(line, _ string) bool {
	return delegatedVersion.MatchString(line) || delegatedRecord.MatchString(line)
}

func isAddressType(text string) bool { return text == "ipv4" || text == "ipv6" }

func isDelegatedStatus(text string) bool { return text == "allocated" || text == "assigned" }

type delegatedRow [delegatedFields]source.Snippet

func splitDelegated(line source.Snippet) (row delegatedRow) {
	for i := range row {
		row[i], line = cutAt(line, "|")
	}
	return row
}

var freeStatuses = []string{"available", "reserved", "ianapool", "unallocated"}

// isFree reports whether a registry still holds the block.
func (r *delegatedRow) isFree() bool {
	return slices.Contains(freeStatuses, strings.ToLower(r[statusField].Text))
}

// readDelegated leaves out the free blocks, unless the file was narrowed down to them, or its rows are chosen by status.
func readDelegated(l *list) error {
	var version source.Snippet
	promised, records, anyDelegated := 0, 0, hasDelegatedBlock(l.file) && !l.choice.tests("status")
	err := l.eachRow(func(line source.Snippet) error {
		if line.Text[0] <= '9' {
			if found := delegatedVersion.FindStringSubmatch(line.Text); found != nil {
				count, _ := strconv.Atoi(found[2])
				version, promised = line, promised+count
				return nil
			}
		}
		row := splitDelegated(line)
		switch kind := row[typeField].Text; {
		case row[dateField].Text == "summary":
			return nil
		case l.isUnfinished(line) && !row.isWhole():
			return cutLine(line)
		case kind == "asn":
			records++
			return nil
		case !isAddressType(kind) || row[valueField].Text == "":
			return refuse(line, "a row is REGISTRY|COUNTRY|ipv4|ADDRESS|COUNT|DATE|STATUS", "this is not a row of a delegation file")
		}
		records++
		e, err := row.entry()
		if l.choice.showNamed(delegatedColumns, append(row[:], row[countryField])...); err != nil || l.choice.passesOver() {
			return err
		} else if anyDelegated && row.isFree() {
			l.doubt(notDelegated, e, row[statusField])
			return nil
		}
		return l.add(e, row[startField])
	})
	if err == nil && records < promised {
		l.warn(version, "if it was not filtered on purpose, "+refetchHint, "this line counts %d records, and the file has %d", promised, records)
	}
	return err
}

// isWhole reports whether there is enough of the status to tell if the block is free.
func (r *delegatedRow) isWhole() bool {
	starts := func(free string) bool { return strings.HasPrefix(free, strings.ToLower(r[statusField].Text)) }
	return r.isFree() || !slices.ContainsFunc(freeStatuses, starts)
}

func hasDelegatedBlock(file *source.File) bool {
	for line := range file.Lines() {
		row := splitDelegated(line)
		if !startsComment(line.Text) && isAddressType(row[typeField].Text) && row[startField].Text != "*" && !row.isFree() {
			return true
		}
	}
	return false
}

func (r *delegatedRow) entry() (entry, error) {
	start, err := parseAddrAt(r[startField])
	switch {
	case err != nil:
		return entry{}, err
	case start.Is4() != (r[typeField].Text == "ipv4"):
		return entry{}, refuse(r[startField], "correct the row", "this address is not of the type %s", r[typeField].Text)
	}
	return sizedEntry(start, r[valueField])
}
