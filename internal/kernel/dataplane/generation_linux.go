package dataplane

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/kernel/attachpoint"
	"github.com/baleen-xdp/baleen/internal/kernel/bpfsys"
	"github.com/baleen-xdp/baleen/internal/service/limit"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A generation is the folder of what one apply loaded.
type generation string

// about is the pinned description of a generation.
type about struct {
	Policy   string          `json:"policy"`
	Applied  time.Time       `json:"applied"`
	Labels   labelList       `json:"labels"`
	BanRules []limit.BanRule `json:"banners,omitempty"`
	ID       string          `json:"id,omitempty"`
	Monitor  bool            `json:"monitor,omitempty"`
	Cookies  bool            `json:"cookies,omitempty"`
	Sets     []string        `json:"sets,omitempty"`
	Next     *successor      `json:"next,omitempty"`
	// ByRule is set if the counters are stored in the order of verdict.ByRule.
	ByRule bool `json:"by_rule,omitempty"`
	// Frags and HostDigest tell a daemon whether the filter still fits its interface and host.
	Frags      bool   `json:"frags,omitempty"`
	HostDigest string `json:"host_digest,omitempty"`
	role
	// Asked is the hook of the Placement. With its Needs, and the Filter's HidesTags, it tells whether the filter's place is still right.
	Asked     Hook              `json:"asked,omitempty"`
	Needs     attachpoint.Needs `json:"needs,omitzero"`
	HidesTags bool              `json:"hides_tags,omitempty"`

	Patterns   []verdict.PatternList `json:"patterns,omitempty"`
	TableBytes uint64                `json:"table_bytes,omitempty"`
}

// A role is what a program is for, beyond its policy.
type role struct {
	// Owner, unless 0, is the index of the bond, bridge or VLAN whose filter it is a part of.
	Owner int          `json:"owner,omitempty"`
	Scope bpfasm.Scope `json:"scope,omitzero"`
	// Provisional is set if it filters an interface until that has members.
	Provisional bool `json:"provisional,omitempty"`
	// FragsRefused is set if it lacks frags only because the driver would not take them.
	FragsRefused bool `json:"frags_refused,omitempty"`
}

func (a about) shape() shape { return shape{a.Frags, a.Next.isUntyped()} }

// carried is the pinned sum of a namespace's past generations.
type carried struct {
	Counts countList `json:"counts"`
	// Folded names the generations that are in Counts though they may still be pinned, so none is added twice.
	Folded []string `json:"folded"`
}

func generationName(program ebpf.ProgramID) string { return fmt.Sprint(generationPrefix, program) }

func (g generation) name() string { return filepath.Base(string(g)) }

func (g generation) pin(name string) string { return filepath.Join(string(g), name) }

func (g generation) about() (about, error) {
	var a about
	err := readJSON(g.pin(aboutName), &a)
	return a, err
}

// tallies has one for each label.
func (g generation) tallies(a about) ([]verdict.Tally, error) {
	counters, err := ebpf.LoadPinnedMap(g.pin(countersName), nil)
	if err != nil {
		return nil, err
	}
	defer release(counters)
	tallies, err := bpfsys.ReadTallies(counters)
	if err != nil || !a.ByRule {
		return tallies, err
	}
	return verdict.Listed(verdict.ByRule(a.Labels), tallies), nil
}

func (p *pins) generationFor(program *ebpf.Program) generation {
	return generation(filepath.Join(p.home, generationName(idOf(program))))
}

// addGeneration pins a loaded filter, which no link runs yet.
func (p *pins) addGeneration(loaded *ebpf.Collection, filter Filter, where Placement, v variant, next *successor) error {
	program := loaded.Programs[bpfasm.ProgramName]
	return p.publish(string(p.generationFor(program)), func(scratch string) (err error) {
		if err := os.Mkdir(scratch, 0o700); err != nil {
			return err
		}
		g := generation(scratch)
		if program.Type() != ebpf.SchedCLS || haveTCX() {
			err = program.Pin(g.pin(programName))
		}
		if next != nil { // the kernel empties an array of programs that is neither open nor pinned
			err = errors.Join(err, loaded.Maps[bpfasm.NextMap].Pin(g.pin(nextName)))
		}
		return errors.Join(err,
			loaded.Maps[bpfasm.CountersMap].Pin(g.pin(countersName)),
			g.pinMatches(loaded),
			g.pinShared(filter.Maps, loaded),
			g.pinOutbound(filter, loaded),
			g.pinSite(loaded, Site{filter.Ground, v.kind, shape{v.kind == bpfasm.XDPFrags, next.isUntyped()}, v.canReply, filter.HidesTags}),
			pinJSON(g.pin(aboutName), about{
				Policy: filter.Policy, Applied: time.Now().UTC(), BanRules: filter.BanRules, Sets: filter.Sets, Next: next,
				Labels: verdict.Listed(filter.Counters.Order, filter.Counters.Labels), ByRule: filter.Counters.Order != nil,
				Patterns: filter.Patterns, TableBytes: tableBytes(loaded), ID: filter.ID, Monitor: filter.Monitor, Cookies: filter.UsesCookies,
				Frags: v.kind == bpfasm.XDPFrags, HostDigest: filter.HostDigest,
				role: v.role, Asked: where.Hook, Needs: where.Needs, HidesTags: filter.HidesTags,
			}))
	})
}

func (p *pins) programOf(l pinnedLink) (*ebpf.Program, error) {
	if g, err := p.generationOf(l); err == nil {
		return g.program()
	}
	return ebpf.NewProgramFromID(l.program)
}

// generationOf finds the generation that a link runs. It is in another namespace's folder if the interface has moved.
func (p *pins) generationOf(l pinnedLink) (generation, error) {
	namespaces, err := list(p.root, namespacePrefix)
	if err != nil {
		return "", err
	}
	for _, namespace := range namespaces {
		path := filepath.Join(namespace, generationName(l.program))
		if _, err := os.Stat(path); err == nil {
			return generation(path), nil
		}
	}
	return "", fmt.Errorf("the pins of program %d are gone from %s: detach the filter and apply it again", l.program, p.root)
}

// generations sorts those of a namespace by whether a link runs them.
func generations(namespace string, links []pinnedLink) (live, dead []generation, err error) {
	paths, err := list(namespace, generationPrefix)
	for _, path := range paths {
		g := generation(path)
		if slices.ContainsFunc(links, func(l pinnedLink) bool { return l.ifindex != 0 && generationName(l.program) == g.name() }) {
			live = append(live, g)
		} else {
			dead = append(dead, g)
		}
	}
	return live, dead, err
}

// totals returns the labels of the live generations, each with its carried count plus its counts in those summed.
func totals(namespace string, live, summed []generation) (verdict.Reading, error) {
	var counts sums
	abouts := map[generation]about{}
	for _, g := range live {
		a, err := g.about()
		if err != nil {
			return verdict.Reading{}, err
		}
		abouts[g] = a
		counts.open(a.Labels)
		counts.open(a.matchLabels())
	}
	var past carried
	if err := readJSON(filepath.Join(namespace, carriedName), &past); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return verdict.Reading{}, err
	}
	counts.add(verdict.Reading(past.Counts))
	for _, g := range summed {
		if slices.Contains(past.Folded, g.name()) {
			continue
		}
		a, isLive := abouts[g]
		var aboutErr error
		if !isLive {
			a, aboutErr = g.about()
		}
		tallies, talliesErr := g.tallies(a)
		matches, matchesErr := g.matches(a)
		if err := errors.Join(aboutErr, talliesErr, matchesErr); err != nil {
			return verdict.Reading{}, err
		}
		counts.add(verdict.Reading{Labels: a.Labels, Tallies: tallies})
		counts.add(matches)
	}
	return counts.Reading, nil
}

// fold adds the counts of dead generations to the carried ones, in one step.
func (p *pins) fold(namespace string, live, dead []generation) error {
	// A packet may still be on its way through a program that was replaced.
	if err := awaitRunningPrograms(); err != nil {
		return err
	}
	counts, err := totals(namespace, live, dead)
	if err != nil {
		return err
	}
	next := carried{Counts: countList(counts)}
	for _, g := range dead {
		next.Folded = append(next.Folded, g.name())
	}
	return p.publish(filepath.Join(namespace, carriedName), func(scratch string) error { return pinJSON(scratch, next) })
}
