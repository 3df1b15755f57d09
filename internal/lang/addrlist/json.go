package addrlist

import (
	"regexp"
	"strings"

	"github.com/baleen-xdp/baleen/internal/source"
)

// Each cloud names its keys differently, and adds new ones. So the entries are found by their shape:
// the strings of an array of addresses, and the address of each object.

const jsonHint = "jq can pick out the addresses, one on each line"

// An array differs from an IPv6 address in brackets by what follows the bracket.
var jsonStart = regexp.MustCompile(`^(\{\s*("|\}|$)|\[\s*(["{\[\]]|$))`)

// startsJSON leaves to the format text a file in which lines of JSON are mixed with others.
func startsJSON(line, text string) bool {
	if !jsonStart.MatchString(head(text, maxEntryLength)) {
		return false
	}
	if length, _ := measureJSON(text); line[0] == '{' && length == len(line) {
		for line := range strings.Lines(text) {
			if line[0] != '{' && strings.IndexByte(jsonSpace+`"[]}`, line[0]) < 0 && !startsComment(line) {
				return false
			}
		}
	}
	return true
}

// readJSON reads one document, or one on each line.
func readJSON(l *list) error { return l.jsonValues(l.file.Slice(whole(l.file.Text))) }

func (l *list) jsonValues(text source.Snippet) error {
	return eachJSONValue(text, func(document jsonValue) error {
		w := jsonWalk{list: l, oneLine: !strings.Contains(document.Text, "\n")}
		before := l.rows()
		l.choice.met = 0
		if err := w.value(document, jsonKey{}, 0); err != nil {
			return err
		}
		// Spamhaus ends its lines with one of metadata. Anything else without an entry may be an error message.
		if l.rows() == before && !w.emptyList && !strings.EqualFold(document.member("type").scalar().Text, "metadata") {
			if w.stray.Text != "" {
				return refuse(w.stray, "unless this is an error message, "+jsonHint, "this JSON has no address but under a key that does not say it is an entry")
			}
			return refuse(document.Snippet, "the download may have saved an error message", "this JSON holds no address")
		}
		return nil
	})
}

// A jsonWalk finds the entries of one document.
type jsonWalk struct {
	*list
	oneLine   bool
	stray     source.Snippet // the key of an address that was left out
	emptyList bool           // it has a place for addresses, with none in it
}

// A jsonKey is the key that a value is under.
type jsonKey struct {
	columnName
	at source.Snippet
}

func (l *list) jsonKey(at source.Snippet) jsonKey {
	name, known := l.keys[at.Text]
	if !known {
		name = nameOf(at.Text)
		if l.keys == nil {
			l.keys = map[string]columnName{}
		}
		if len(l.keys) < maxColumns {
			l.keys[at.Text] = name
		}
	}
	return jsonKey{name, at}
}

func (w *jsonWalk) value(v jsonValue, key jsonKey, depth int) (err error) {
	w.advance(v.Snippet)
	before, outer := w.entries, w.choice.met
	defer func() { w.choice.met = outer }()
	if key.text != "" {
		w.choice.showKey(key.text)
	}
	switch {
	case v.is('['):
		err = w.array(v, key, depth)
	case v.is('{'):
		err = w.object(v, depth, depth > 0 && key.text == "")
	case startsWithAddress(v.scalar().Text) && !w.choice.passesOver():
		err = w.addWhole(v.scalar())
	}
	if err == nil && w.entries > before {
		return w.senses.observe(key.sense, key.at)
	}
	return err
}

func (w *jsonWalk) array(v jsonValue, key jsonKey, depth int) error {
	var items, addresses, lone int
	var other source.Snippet // the first scalar that is no address
	for _, item := range v.children() {
		items++
		switch text := item.scalar(); {
		case item.is('{') || item.is('['):
		case startsWithAddress(text.Text):
			if addresses++; !strings.ContainsAny(text.Text, "/-") {
				lone++
			}
		case other.Text == "" && item.Text != "null":
			other = text
		}
		if err := w.value(item, jsonKey{}, depth+1); err != nil {
			return err
		}
	}
	switch {
	case items == 0:
		w.emptyList = w.emptyList || depth == 0 || key.rank != unranked || key.text == "data" || key.text == "values" || key.text == "items"
	case addresses > 0 && other.Text != "":
		return refuse(other, jsonHint, "this is in an array of addresses, and is not one")
	case items == 2 && lone == 2 && (key.text == "" && depth > 0 || strings.HasSuffix(strings.ToLower(key.text), "range")):
		return refuse(v.Snippet, jsonHint+"; write a range as FIRST-LAST", "these may be two addresses, or the ends of a range")
	}
	return nil
}

func (w *jsonWalk) object(v jsonValue, depth int, inArray bool) error {
	var record jsonRecord
	for at, value := range v.children() {
		switch {
		case startsWithAddress(at.Text):
			return refuse(at, jsonHint, "this address is a key, and its value may change its meaning")
		case at.Text == "nftables" || at.Text == "memsize":
			return refuse(at, "give it a file of its own, from `nft list set` or `ipset save`", "this is a firewall's dump, which the format json does not read")
		case value.is('{') || value.is('['):
		case len(record) == maxColumns:
			return refuse(at, jsonHint, "this object exceeds the limit of %d plain values", maxColumns)
		default:
			record = append(record, jsonField{w.jsonKey(at), value.scalar()})
		}
	}
	w.choice.showObject(v)
	own, err := record.read(w.list, inArray)
	if err != nil {
		return err
	}
	if stray, found := record.find(jsonField.isAddress); found && !own {
		w.stray = stray.key.at
		w.doubt(strayAddress, entry{}, stray.value)
	}
	for at, value := range v.children() {
		if !value.is('{') && !value.is('[') {
			continue
		}
		// A line of a feed may describe its entry with other addresses, such as that of a sensor.
		key, before := w.jsonKey(at), w.entries
		if own && depth == 0 && w.oneLine && key.role == otherColumn && key.sense == neutral && key.text != "data" {
			continue
		}
		if err := w.value(value, key, depth+1); err != nil {
			return err
		} else if own && w.entries > before {
			return refuse(at, jsonHint, "this object has an address, and more of them under this key: nothing says which to read")
		}
	}
	return nil
}
