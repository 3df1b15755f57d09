package addrlist

import (
	"slices"
	"strings"

	"github.com/baleen-xdp/baleen/internal/source"
)

// A jsonRecord is the members of an object that are neither objects nor arrays.
type jsonRecord []jsonField

type jsonField struct {
	key   jsonKey
	value source.Snippet
}

func (f jsonField) isAddress() bool {
	return startsWithAddress(f.value.Text) && !strings.Contains(strings.ToLower(f.key.text), "version")
}

func (f jsonField) isIPv6() bool { return strings.Count(f.value.Text, ":") > 1 }

// isLength includes a number under "prefix" or "cidr".
func (f jsonField) isLength() bool {
	if f.value.Text == "" || f.value.Text == "null" {
		return false
	}
	return f.key.role == lengthColumn && (f.key.rank != unranked || f.isAddress() || consistsOf(f.value.Text, digits)) ||
		(strings.EqualFold(f.key.text, "prefix") || strings.EqualFold(f.key.text, "cidr")) && consistsOf(f.value.Text, digits+"/")
}

func (r jsonRecord) find(test func(jsonField) bool) (jsonField, bool) {
	if at := slices.IndexFunc(r, test); at >= 0 {
		return r[at], true
	}
	return jsonField{}, false
}

// read adds the record's entry, or one of each family, and reports whether it has any.
func (r jsonRecord) read(l *list, inArray bool) (bool, error) {
	first, hasFirst := r.find(func(f jsonField) bool { return f.key.role == firstColumn && f.isAddress() })
	last, hasLast := r.find(func(f jsonField) bool { return f.key.role == lastColumn && f.isAddress() })
	if _, named := r.find(func(f jsonField) bool { return f.key.rank == usualKey && f.isAddress() }); hasFirst && hasLast && !named {
		text := first.value.Renamed(first.value.Text + "-" + last.value.Text)
		e, err := parseWhole(text)
		if err != nil {
			return false, err
		}
		return true, r.add(l, jsonField{first.key, text}, e)
	}
	// Outside an array, fields are often about the request, so there only a name that means the entry counts.
	const mostAddresses = 32
	best, addresses := namesAddress, 0
	if inArray {
		best = unranked
	}
	for _, f := range r {
		if f.isAddress() && !f.isLength() {
			if best, addresses = max(best, f.key.rank), addresses+1; addresses > mostAddresses {
				return false, refuse(f.key.at, jsonHint, "this object has many addresses, and nothing says which to read")
			}
		}
	}
	var found [2]entry // by family
	for _, f := range r {
		if min(f.key.rank, namesAddress) != min(best, namesAddress) || !f.isAddress() || f.isLength() {
			continue
		}
		e, err := r.entry(f)
		if err != nil {
			return false, err
		}
		same := &found[e.first.BitLen()/128]
		switch {
		case f.key.rank < best && r.hasBetter(f):
		case !same.first.IsValid():
			*same = e
			if err := r.add(l, f, e); err != nil {
				return false, err
			}
		case same.addresses() != e.addresses():
			return false, refuse(f.key.at, jsonHint, "this object has two addresses, and nothing says which to read")
		}
	}
	if found == [2]entry{} {
		return false, r.checkMistyped()
	}
	return true, nil
}

// hasBetter reports whether a usual key holds an address of the same family.
func (r jsonRecord) hasBetter(than jsonField) bool {
	_, found := r.find(func(f jsonField) bool {
		return f.key.rank == usualKey && f.isAddress() && f.isIPv6() == than.isIPv6()
	})
	return found
}

// checkMistyped keeps a record from being skipped because its entry is not one.
func (r jsonRecord) checkMistyped() error {
	f, found := r.find(func(f jsonField) bool {
		return f.key.role == addressColumn && strings.ContainsAny(f.value.Text, ".:") && consistsOf(f.value.Text, hexDigits+".:/-") ||
			f.key.rank == usualKey && f.value.Text != "null" && f.value.Text != "" && !strings.EqualFold(f.key.text, "network") && !strings.EqualFold(f.key.text, "address")
	})
	if !found {
		return nil
	}
	_, err := parseWhole(f.value)
	return err
}

func (r jsonRecord) entry(f jsonField) (entry, error) {
	e, _, err := parseCell(f.value)
	if length, found := r.find(jsonField.isLength); err == nil && found && e.lone {
		// A bare "length" or "bits" may be that of a packet.
		if sized, err := lengthEntry(e.first, length.value); length.key.rank != unranked || strings.Contains(strings.ToLower(length.key.text), "mask") ||
			err == nil && sized.doubt == certain {
			return sized, err
		}
	}
	return e, err
}

// add looks in the other fields for anything that changes the meaning of the entry.
func (r jsonRecord) add(l *list, own jsonField, e entry) error {
	if l.choice.passesOver() {
		return nil
	}
	for _, f := range r {
		s, at := senseOf(f.value.Text), f.value
		if f.key.sense == excepting && (isYes(f.value.Text) || f.isAddress()) || f.key.text == own.key.text {
			s, at = f.key.sense, f.key.at
		}
		if err := l.senses.observe(s, at); err != nil {
			return err
		}
		if !e.lone {
			continue
		}
		if f.key.mayEndRange && f.isAddress() && f.key.text != own.key.text {
			return refuse(f.key.at, "name the keys `start` and `end` if it is; "+jsonHint, "this may be the end of a range")
		}
		l.sizes.observe(e.first, own.key.text, sizeKey{name: f.key.text}, f.value)
	}
	return l.add(e, own.value)
}
