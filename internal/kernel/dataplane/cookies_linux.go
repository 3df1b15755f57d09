package dataplane

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/baleen-xdp/baleen/internal/kernel/host"
)

const cookiesName = "cookies"

// cookieRecord is pinned in a namespace's folder, and so lasts until its last filter is detached.
type cookieRecord struct {
	// Start is the kernel's counts when the first policy with cookies was applied.
	Start CookieCounts `json:"start"`
	// Tuned holds the sysctls that were changed, by name.
	Tuned map[string]tuning `json:"tuned"`
}

type tuning struct {
	Was int `json:"was"`
	Set int `json:"set"`
}

func (p *pins) cookieRecord() (record cookieRecord, found bool, err error) {
	err = readJSON(filepath.Join(p.home, cookiesName), &record)
	if errors.Is(err, fs.ErrNotExist) {
		return record, false, nil
	}
	return record, err == nil, err
}

func (p *pins) saveCookieRecord(record cookieRecord) error {
	return p.publish(filepath.Join(p.home, cookiesName), func(scratch string) error { return pinJSON(scratch, record) })
}

// prepareCookies starts the counts and tunes the sysctls. Their old values are pinned first, so a kill cannot lose them.
func (s *switchover) prepareCookies() error {
	if !s.filter.UsesCookies {
		return nil
	}
	before, found, err := s.pins.cookieRecord()
	if err == nil && !found {
		before.Start, err = kernelCookieCounts()
	}
	if err != nil {
		return err
	}
	changes, after := map[string]tuning{}, cookieRecord{before.Start, map[string]tuning{}}
	if present := host.CookieSysctls(); s.filter.Tune {
		for _, setting := range present.Wanted() {
			changes[setting.Name] = tuning{present[setting.Name], setting.Value}
		}
	}
	maps.Copy(after.Tuned, before.Tuned)
	maps.Copy(after.Tuned, changes)
	if err := s.pins.saveCookieRecord(after); err != nil {
		return err
	}
	s.undo = append(s.undo, func() error { return errors.Join(restore(changes), s.pins.saveCookieRecord(before)) })
	for name, change := range changes {
		if err := host.WriteSysctl(name, change.Set); err != nil {
			return errors.Join(fmt.Errorf("--tune: %w", err), s.rollBack(0))
		}
	}
	return nil
}

// untune gives the sysctls of the caller's namespace their old values.
func (p *pins) untune() error {
	record, _, err := p.cookieRecord()
	return errors.Join(err, restore(record.Tuned))
}

// restore leaves alone what someone has changed since.
func restore(tuned map[string]tuning) (err error) {
	present := host.CookieSysctls()
	for name, change := range tuned {
		if present[name] == change.Set {
			err = errors.Join(err, host.WriteSysctl(name, change.Was))
		}
	}
	return err
}

// cookieCounts is nil if no policy has used cookies.
func (p *pins) cookieCounts() (*CookieCounts, error) {
	record, found, err := p.cookieRecord()
	if !found {
		return nil, err
	}
	now, err := kernelCookieCounts()
	return &CookieCounts{now.Accepted - record.Start.Accepted, now.Refused - record.Start.Refused}, err
}

// kernelCookieCounts reads a table whose first line names the numbers in its second.
func kernelCookieCounts() (counts CookieCounts, err error) {
	text, err := os.ReadFile("/proc/thread-self/net/netstat")
	if err != nil {
		return counts, err
	}
	head, rest, _ := strings.Cut(string(text), "\n")
	names, values := strings.Fields(head), strings.Fields(rest)
	for name, count := range map[string]*uint64{"SyncookiesRecv": &counts.Accepted, "SyncookiesFailed": &counts.Refused} {
		if i := slices.Index(names, name); i >= 0 && i < len(values) && err == nil {
			*count, err = strconv.ParseUint(values[i], 10, 64)
		}
	}
	return counts, err
}
