package addrlist

import (
	"regexp"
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
	delegatedFields
)

var (
	delegatedVersion = regexp.MustCompile(`^\d(\.\d+)?\|[a-zA-Z-]+\|\d*\|(\d+)\|\d*\|\d*\|`)
	delegatedRecord  = regexp.MustCompile(`^[^|]*\|(\*|[A-Za-z]{2})?\|(ipv4|ipv6|asn)\|[^|]+\|\d+(\||$)`)
)

func startsDelegated(line, _ string) bool {
	return delegatedVersion.MatchString(line) || delegatedRecord.MatchString(line)
}

func isAddressType(text string) bool { return text == "ipv4" || text == "ipv6" }

type delegatedRow [delegatedFields]source.Snippet

func splitDelegated(line source.Snippet) (row delegatedRow) {
	for i := range row {
		row[i], line = cutAt(line, "|")
	}
	return row
}

// isFree reports whether a registry still holds the block.
func (r *delegatedRow) isFree() bool {
	switch strings.ToLower(r[statusField].Text) {
	case "available", "reserved", "ianapool", "unallocated":
		return true
	}
	return false
}

// readDelegated leaves out the free blocks, unless the file was narrowed down to them.
func readDelegated(l *list) error {
	var version source.Snippet
	promised, records, anyDelegated := 0, 0, hasDelegatedBlock(l.file)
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
		if err != nil {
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

// isWhole reports whether the status is there in full, and so all that matters.
func (r *delegatedRow) isWhole() bool {
	status := strings.ToLower(r[statusField].Text)
	return !strings.HasPrefix("available", status) && !strings.HasPrefix("reserved", status) || r.isFree()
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
