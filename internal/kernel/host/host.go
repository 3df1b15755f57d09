// Package host reads the interfaces, addresses, routes and sysctls of the calling thread's network namespace.
package host

import (
	"net/netip"
	"slices"

	"github.com/baleen-xdp/baleen/internal/service/cookie"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// An Interface is a network device at one moment. Only its index stays the same through a rename.
type Interface struct {
	Index    int
	Name     string
	AltNames []string
	MAC      string
	MTU      int
	Down     bool // as `ip link set down` leaves it
}

// Has reports whether a name is its name, or one of its alternative names.
func (i Interface) Has(name string) bool { return i.Name == name || slices.Contains(i.AltNames, name) }

// Interfaces are all those of a namespace.
type Interfaces []Interface

// Named finds an interface under its name or an alternative name.
func (all Interfaces) Named(name string) (Interface, bool) {
	return all.first(func(i Interface) bool { return i.Has(name) })
}

// ByIndex finds an interface by its index.
func (all Interfaces) ByIndex(index int) (Interface, bool) {
	return all.first(func(i Interface) bool { return i.Index == index })
}

func (all Interfaces) first(matches func(Interface) bool) (Interface, bool) {
	if i := slices.IndexFunc(all, matches); i >= 0 {
		return all[i], true
	}
	return Interface{}, false
}

// A Query chooses the Facts that a change needs, since some are slow to gather.
type Query struct {
	// Interfaces are the indexes of those that get the filter.
	Interfaces []int
	// Peers are addresses whose packets must not be lost.
	Peers []netip.Addr
	// UsesSockets is set for a policy with cookies or `unsolicited`, AnswersSYNs for the first, and AsksSockets for the second.
	UsesSockets, AnswersSYNs, AsksSockets bool
	// Tuned counts the sysctls of cookies as already set to what they need.
	Tuned bool
}

// Facts are what a policy is checked against, and fitted to.
type Facts struct {
	// Subnets are those in which the host has an address that others can reach.
	Subnets []netip.Prefix
	// Peers has those of the query whose packets may arrive on its interfaces, each with the host's own address
	// towards it. Where that is not known, the peer's stands in.
	Peers map[netip.Addr]netip.Addr

	// Forwarding says how packets on the interfaces may be meant for other hosts. It is empty if they are not.
	// It and Digest are set only for Query.UsesSockets.
	Forwarding string
	// Digest changes with the sysctls, addresses and routes on which such a filter relies.
	Digest string

	// Cookies, their Sysctls, and the Warnings of what they cannot do here are whole only for Query.AnswersSYNs.
	// For Query.AsksSockets they have what `unsolicited` needs. Cookies always has the broadcasts, which challenges need.
	Sysctls  cookie.Sysctls
	Cookies  cookie.Host
	Warnings warning.List
}
