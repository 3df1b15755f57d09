package lower

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"

	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/ir/table"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/service/dnsname"
)

// maxInlinePrefixes is the most prefixes that are cheaper to compare one by one than to look up.
const maxInlinePrefixes = 4

// A family is the IPv4 or the IPv6 part of a set: a few nets, or else a table.
type family struct {
	ip6   bool
	nets  []expr.Net
	table uint32 // index in ir.Data.Sets
}

// names builds the sets, lists of domain names and pattern databases of a policy, each once, and only those in use.
type names struct {
	policy    *policy.Policy
	budget    *budget
	data      *ir.Data
	sets      map[string][]family
	databases map[*policy.Patterns]uint32
	patterns  []*policy.Patterns // by database

	domains     *dnsname.Table // nil until a match needs it
	domainLists map[string]uint32
}

func newNames(p *policy.Policy, b *budget) *names {
	return &names{policy: p, budget: b, data: &ir.Data{}, sets: map[string][]family{}, databases: map[*policy.Patterns]uint32{}}
}

func (n *names) set(name string) []family {
	families, built := n.sets[name]
	if built {
		return families
	}
	prefixes := n.prefixes(n.policy.Sets[name])
	firstIP6 := slices.IndexFunc(prefixes, func(p netip.Prefix) bool { return p.Addr().Is6() })
	if firstIP6 < 0 {
		firstIP6 = len(prefixes)
	}
	for _, part := range [][]netip.Prefix{prefixes[:firstIP6], prefixes[firstIP6:]} {
		if len(part) > 0 {
			families = append(families, n.family(part))
		}
	}
	n.sets[name] = families
	return families
}

// prefixes returns none once the budget is spent. It counts them first, since one range can be 254.
func (n *names) prefixes(set *policy.Set) (prefixes []netip.Prefix) {
	ranges, count := set.Addresses.Ranges(), 0
	for _, r := range ranges {
		prefixes = r.AppendPrefixes(prefixes[:0])
		if count += len(prefixes); !n.budget.addPrefixes(len(prefixes), set) {
			return nil
		}
	}
	const memoryPerPrefix = 72 // with its part of the trie
	if !n.budget.reserve(count * memoryPerPrefix) {
		return nil
	}
	prefixes = make([]netip.Prefix, 0, count)
	for _, r := range ranges {
		prefixes = r.AppendPrefixes(prefixes)
	}
	return prefixes
}

func (n *names) family(prefixes []netip.Prefix) family {
	f := family{ip6: prefixes[0].Addr().Is6()}
	if len(prefixes) > maxInlinePrefixes {
		f.table = uint32(len(n.data.Sets))
		n.data.Sets = append(n.data.Sets, table.NewPrefixes(prefixes))
		return f
	}
	for _, p := range prefixes {
		mask, _ := netip.AddrFromSlice(net.CIDRMask(p.Bits(), p.Addr().BitLen()))
		f.nets = append(f.nets, expr.Net{Addr: p.Addr(), Mask: mask})
	}
	return f
}

// database returns the index that compileDatabases will give to the patterns of a `payload ~`.
func (n *names) database(e expr.Expr) uint32 {
	var name string
	var patterns *policy.Patterns
	switch e := e.(type) {
	case *expr.PatternSet:
		name, patterns = e.Patterns, n.policy.Patterns[e.Patterns]
	case *expr.Regex:
		name, patterns = e.Literal, n.policy.Regexes[e.Literal]
	}
	index, known := n.databases[patterns]
	if !known {
		index = uint32(len(n.patterns))
		n.databases[patterns], n.patterns = index, append(n.patterns, patterns)
		n.data.DatabaseNames = append(n.data.DatabaseNames, name)
	}
	return index
}

// reserveDatabases gives the first indexes to the lists with these names.
func (n *names) reserveDatabases(lists []string) {
	for _, name := range lists {
		if n.policy.Patterns[name] != nil {
			n.database(&expr.PatternSet{Patterns: name})
		} else {
			n.database(&expr.Regex{Literal: name})
		}
	}
}

func (n *names) compileDatabases(ctx context.Context) error {
	totals := regex.Totals{Unlimited: n.policy.Stored}
	for _, patterns := range n.patterns {
		db, err := totals.Compile(ctx, patterns.List)
		if err != nil {
			return locate(err, patterns)
		}
		n.data.Databases = append(n.data.Databases, db)
	}
	return nil
}

// locate points an error of the regex compiler at the pattern that caused it.
func locate(err error, patterns *policy.Patterns) error {
	if bad, ok := errors.AsType[*regex.PatternError](err); ok {
		return patterns.Lines[bad.Index].Diagnose(bad.Fault)
	}
	return err
}
