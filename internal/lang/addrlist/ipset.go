package addrlist

import (
	"errors"
	"net/netip"
	"regexp"
	"strings"

	"github.com/baleen-xdp/baleen/internal/source"
)

var ipsetStart = regexp.MustCompile(`^((ipset +)?((-exist|-!|-q) +)*((create|-N) +\S+ +((hash|bitmap|list):|(ip|net)hash\b)|(add|-A) +[^\s,;|]+ +\S*[.:]|(flush|destroy) +\S+\n+(ipset|create|add) )|Name: \S+\nType: \w+:)`)

func startsIPSet(_, text string) bool { return ipsetStart.MatchString(head(text, maxEntryLength)) }

// An ipsetHeader is what the creation of a set says of its members.
type ipsetHeader struct {
	kind    source.Snippet
	netmask source.Snippet // each member stands for its network
}

type ipsetReader struct {
	dump
	headers map[string]ipsetHeader
	listed  source.Snippet // the name of the set that `ipset list` is showing
	// nested is nil unless the file has exceptions, which can be applied only once all is read.
	nested *nesting
}

// readIPSet reads the output of `ipset save` or of `ipset list`, whole or after grep.
func readIPSet(l *list) error {
	r := ipsetReader{dump: dump{list: l, hint: "save one set, with `ipset save NAME`"}, headers: map[string]ipsetHeader{}}
	if strings.Contains(l.file.Text, "nomatch") {
		r.nested = &nesting{}
	}
	err := l.eachRow(r.line)
	if err == nil && r.nested != nil {
		r.nested.flatten(l.into)
	}
	return err
}

func (r *ipsetReader) line(line source.Snippet) error {
	command, rest := nextWord(line)
	for command.Text == "ipset" || isIPSetFlag(command.Text) {
		command, rest = nextWord(rest)
	}
	name, arguments := nextWord(rest)
	switch command.Text {
	case "add", "-A":
		return r.member(name, arguments)
	case "create", "-N":
		kind, options := nextWord(arguments)
		return r.create(name, kind, options)
	case "Name:":
		r.listed = name
	case "Type:":
		return r.create(r.listed, name, arguments)
	case "Header:":
		return r.create(r.listed, r.headers[r.listed.Text].kind, rest)
	case "Revision:", "Size", "References:", "Number", "Members:", "COMMIT":
	case "flush", "destroy", "del", "swap", "rename":
		if r.rows() > 0 {
			return refuse(command, "restore the file, and use the output of `ipset save NAME`", "this command changes a set that has been read")
		}
	default:
		return r.member(r.listed, line)
	}
	return nil
}

func isIPSetFlag(word string) bool { return word == "-exist" || word == "-!" || word == "-q" }

func (r *ipsetReader) create(name, kind, options source.Snippet) error {
	const maxSets = 1 << 16 // as in the kernel
	if len(r.headers) >= maxSets {
		return refuse(name, r.hint, "the file exceeds the limit of %d sets", maxSets)
	}
	header := ipsetHeader{kind: kind}
	for options.Text != "" {
		var option source.Snippet
		option, options = nextWord(options)
		if word := strings.TrimPrefix(option.Text, "--"); word == "netmask" || word == "bitmask" {
			header.netmask, options = nextWord(options)
		}
	}
	r.headers[name.Text] = header
	return nil
}

func (r *ipsetReader) member(set, text source.Snippet) error {
	if r.passesOver(set) {
		return nil
	}
	header := r.headers[set.Text]
	element, options := nextWord(text)
	switch header.kind.Text {
	case "list:set":
		return nil // its members are the file's other sets
	case "", "hash:ip", "hash:net", "bitmap:ip", "iphash", "nethash", "ipmap":
		if !strings.Contains(element.Text, ",") {
			break
		}
		fallthrough
	default:
		return notAddresses(element)
	}
	e, err := parseWhole(element)
	if err == nil && header.netmask.Text != "" {
		e, err = widen(e, header.netmask)
	}
	if err != nil {
		return err
	}
	nomatch, err := r.options(e, options)
	if err = errors.Join(err, r.claim(set, e)); err != nil {
		return err
	}
	if r.nested == nil {
		return r.add(e, element)
	}
	if err := r.count(e, element); err != nil {
		return err
	}
	return r.spend(r.nested.add(e.addresses(), element, nomatch)-1, element)
}

func widen(e entry, netmask source.Snippet) (entry, error) {
	var ends [2]entry
	for i, addr := range []netip.Addr{e.first, e.last} {
		var err error
		if ends[i], err = lengthEntry(addr, netmask); err != nil {
			return e, err
		}
	}
	return entry{first: ends[0].first, last: ends[1].last}, nil
}

func (r *ipsetReader) options(e entry, text source.Snippet) (nomatch bool, err error) {
	for text.Text != "" && text.Text[0] != '#' {
		var option, value source.Snippet
		switch option, text = nextWord(text); option.Text {
		case "nomatch":
			nomatch = true
		case "timeout", "packets", "bytes", "comment", "skbmark", "skbprio", "skbqueue":
			if value, text = nextWord(text); option.Text == "timeout" && value.Text != "0" {
				r.doubt(timeoutIgnored, e, option)
			}
		default:
			if !isIPSetFlag(option.Text) {
				return false, refuse(option, "if the file is cut short, "+refetchHint, "ipset has no option %q", source.Abbreviate(option.Text))
			}
		}
	}
	return nomatch, nil
}
