package addrlist

import "github.com/baleen-xdp/baleen/internal/source"

// A dump is the output of ipset or nft, which may hold all of a firewall's sets. Those may have opposite
// purposes, so a file may have one set of each family.
type dump struct {
	*list
	hint   string
	owners [2]source.Snippet // the names of the IPv4 and the IPv6 set
}

var dumpColumns = []string{"set"}

// passesOver judges an entry of a set, before it is read: another set may hold more than addresses.
func (d *dump) passesOver(set source.Snippet) bool {
	d.choice.showNamed(dumpColumns, set)
	return d.choice.passesOver()
}

// claim notes that a set has an entry.
func (d *dump) claim(name source.Snippet, e entry) error {
	if d.choice.isGiven() {
		return nil
	}
	owner := &d.owners[0]
	if e.first.Is6() {
		owner = &d.owners[1]
	}
	switch owner.Text {
	case name.Text:
		return nil
	case "":
		*owner = name
		if s := nameOf(name.Text).sense; s != excepting {
			return d.senses.observe(s, name)
		}
		return nil
	}
	first := owner.Text
	*owner = name // so that each set is reported once
	return refuse(name, "choose with `where: {set: NAME}`, or "+d.hint, "the file holds the sets %s and %s, and nothing says which to read", source.Abbreviate(first), source.Abbreviate(name.Text))
}

func notAddresses(at source.Snippet) error {
	return refuse(at, "a set holds only addresses: cut them out of the file, and test the rest in the rule's match",
		"these entries are not addresses alone, and would match more packets if they were read so")
}
