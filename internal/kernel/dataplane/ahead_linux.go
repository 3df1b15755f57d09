package dataplane

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/kernel/bpfsys"
	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
	"github.com/baleen-xdp/baleen/internal/service"
	"github.com/baleen-xdp/baleen/internal/service/ahead"
	"github.com/baleen-xdp/baleen/internal/verdict"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// This file puts the program of the added rules ahead of one generation's.

const (
	siteName  = "site"
	aheadName = "ahead"
)

// aheadAbout is the pinned description of the added rules that a generation runs.
type aheadAbout struct {
	// Digest is of all that they were compiled from.
	Digest string                `json:"digest"`
	Labels map[int]verdict.Label `json:"labels"`
}

// pinSite does nothing for a program that does not yield.
func (g generation) pinSite(loaded *ebpf.Collection, site Site) (err error) {
	if loaded.Maps[ahead.ProgramsMap.Name()] == nil {
		return nil
	}
	for _, m := range ahead.SharedMaps {
		err = errors.Join(err, loaded.Maps[m.Name()].Pin(g.pin(m.Name())))
	}
	return errors.Join(err, pinJSON(g.pin(siteName), site))
}

// Sites returns those of the running filters that can take added rules.
func (d Dataplane) Sites(ctx context.Context) (sites []Site, err error) {
	err = d.withPins(ctx, pindir.Reading, func(p *pins) error {
		live, err := p.liveGenerations()
		for _, g := range live {
			var site Site
			if readErr := readJSON(g.pin(siteName), &site); readErr == nil {
				sites = append(sites, site)
			} else if !errors.Is(readErr, fs.ErrNotExist) {
				return readErr
			}
		}
		return err
	})
	return sites, err
}

// An aheadStep is the change that one generation needs. Its rules are loaded, unless there are none.
type aheadStep struct {
	generation
	shared lastingMaps
	about  aheadAbout
	rules  *ebpf.Collection
}

type aheadSteps []*aheadStep

func (steps aheadSteps) close() {
	for _, s := range steps {
		if s.shared.close(); s.rules != nil {
			s.rules.Close()
		}
	}
}

func digestOf(placed []added.Placed, lists added.Lists) string {
	if len(placed) == 0 {
		return ""
	}
	hash := sha256.New()
	for _, rule := range placed {
		_, _ = fmt.Fprintf(hash, "%q %d %#v\n", rule.Label(), rule.Slot, rule.Terms) // a hash never fails
	}
	_ = json.NewEncoder(hash).Encode(lists) // and nor does encoding these
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// loadAhead has the kernel verify the rules for each generation that runs others. The caller closes the steps, even after an error.
func (d Dataplane) loadAhead(ctx context.Context, p *pins, all []generation, placed []added.Placed, lists added.Lists, needed []string) (steps aheadSteps, warnings warning.List, err error) {
	digest := digestOf(placed, lists)
	for _, g := range all {
		var site Site
		var running aheadAbout
		switch err := readJSON(g.pin(siteName), &site); {
		case errors.Is(err, fs.ErrNotExist) && len(needed) > 0:
			return steps, nil, ErrNoRoomAhead
		case errors.Is(err, fs.ErrNotExist):
			continue
		case err != nil:
			return steps, nil, err
		}
		if err := readJSON(g.pin(aheadName), &running); running.Digest == digest && (err == nil || errors.Is(err, fs.ErrNotExist)) && len(needed) == 0 {
			continue
		}
		compiled, err := d.CompileRules(ctx, site, placed, lists)
		if err != nil {
			return steps, nil, err
		}
		for _, label := range slices.Sorted(maps.Keys(compiled.Faults)) {
			if slices.Contains(needed, label) {
				return steps, nil, compiled.Faults[label]
			}
			warnings.Addf(warning.Filter, "the rule %s is not in force: %v", label, compiled.Faults[label])
		}
		step := &aheadStep{generation: g, shared: lastingMaps{}, about: aheadAbout{digest, map[int]verdict.Label{}}}
		if steps = append(steps, step); step.open() != nil {
			return steps, nil, fmt.Errorf("the pins of %s are not whole: apply its policy again", g)
		}
		if err := step.load(p, site, compiled); err != nil {
			return steps, nil, err
		}
	}
	return steps, warnings, nil
}

func (s *aheadStep) open() error {
	for _, m := range ahead.SharedMaps {
		array, err := ebpf.LoadPinnedMap(s.pin(m.Name()), nil)
		if err != nil {
			return err
		}
		s.shared[m.Name()] = array
	}
	return nil
}

func (s *aheadStep) load(p *pins, site Site, compiled CompiledRules) error {
	if compiled.Program == nil {
		return nil
	}
	for i, label := range compiled.Labels[:added.Slots*added.CountersPerSlot] {
		if label.Rule != "" {
			s.about.Labels[i] = label
		}
	}
	if site.Kind != bpfasm.TC {
		site.Shape.give(compiled.Program.Programs[bpfasm.ProgramName])
	}
	all := append(slices.Clip(compiled.Maps), ahead.CountersMap)
	lasting, err := p.openLasting(all)
	if err != nil {
		return err
	}
	defer lasting.close()
	existing := maps.Clone(lasting)
	maps.Copy(existing, s.shared)
	if s.rules, err = bpfsys.Load(compiled.Program, existing); err != nil {
		return err
	}
	return p.pinLasting(all, s.rules, lasting)
}

func (steps aheadSteps) take(p *pins) error {
	for _, s := range steps {
		if err := s.take(p); err != nil {
			return fmt.Errorf("putting the added rules ahead of the filter: %w", err)
		}
	}
	return nil
}

func (s *aheadStep) take(p *pins) error {
	memory, err := bpfsys.Mmap(s.shared[service.AheadFlagMap.Name()])
	if err != nil {
		return err
	}
	defer memory.Unmap()
	flag, programs := &memory.Uint32s()[0], s.shared[ahead.ProgramsMap.Name()]
	switch {
	case s.rules == nil:
		err = lower(flag, programs)
	case atomic.LoadUint32(flag) == 0:
		err = s.raise(flag, programs)
	default:
		err = programs.Put(ahead.RulesKey, s.rules.Programs[bpfasm.ProgramName])
	}
	if err != nil {
		return err
	}
	return p.pinValue(s.pin(aheadName), s.about)
}

// raise clears the handoffs first. One may be left of a packet that came back just after the flag was last lowered.
func (s *aheadStep) raise(flag *uint32, programs *ebpf.Map) error {
	behind, err := s.program()
	if err != nil {
		return err
	}
	defer release(behind)
	err = errors.Join(
		s.shared[ahead.HandoffMap.Name()].Put(uint32(0), make([]uint64, possibleCPUs())),
		programs.Put(ahead.PolicyKey, behind), programs.Put(ahead.RulesKey, s.rules.Programs[bpfasm.ProgramName]),
	)
	if err == nil {
		atomic.StoreUint32(flag, 1)
	}
	return err
}

// lower keeps the way back open until no packet is with the added rules. It then empties the array, since
// the program of a clsact filter must end with its interface.
func lower(flag *uint32, programs *ebpf.Map) error {
	if atomic.SwapUint32(flag, 0) == 0 {
		return nil
	}
	return errors.Join(awaitRunningPrograms(), programs.Delete(ahead.RulesKey), programs.Delete(ahead.PolicyKey))
}

// program opens a generation's by its pin where it has one, since to open it by its id takes CAP_SYS_ADMIN.
func (g generation) program() (*ebpf.Program, error) {
	if program, err := ebpf.LoadPinnedProgram(g.pin(programName), nil); err == nil {
		return program, nil
	}
	id, _ := strconv.ParseUint(strings.TrimPrefix(g.name(), generationPrefix), 10, 32) // 0 is no program's
	return ebpf.NewProgramFromID(ebpf.ProgramID(id))
}

// ruleLabels names the counters of added rules. Filters that only monitor have counters of their own.
func (p *pins) ruleLabels() (map[int]verdict.Label, error) {
	live, err := p.liveGenerations()
	labels := map[int]verdict.Label{}
	for _, g := range live {
		var running aheadAbout
		if err := readJSON(g.pin(aheadName), &running); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		maps.Copy(labels, running.Labels)
	}
	return labels, err
}

func possibleCPUs() int {
	cpus, _ := ebpf.PossibleCPU() // a system that cannot tell has loaded no program
	return cpus
}

// restoreRules gives a new generation the added rules before it sees a packet. A failure does not keep its policy from coming into force.
func (l *Loaded) restoreRules(p *pins, g generation) {
	d, change := l.dataplane, RuleChange{}
	if d.CompileRules == nil {
		return
	}
	var err error
	if d.Rules != "" {
		var stored added.Rules
		if stored, err = d.Rules.Read(); err == nil {
			change.Stored = &stored
		}
	}
	live, liveErr := p.liveGenerations()
	warnings, changeErr := d.changeRules(context.Background(), p, change, append(live, g))
	if l.warnings.Add(warnings...); errors.Join(err, liveErr, changeErr) != nil {
		l.warnings.Addf(warning.Filter, "the rules of `baleen rule add` are not restored: %v", errors.Join(err, liveErr, changeErr))
	}
}
