// Package doctor tells what a host's kernel, drivers, devices and sysctls mean for Baleen. It changes nothing.
package doctor

import (
	"fmt"
	"slices"

	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

// A Level says how much a finding matters.
type Level string

// The levels. A Fault keeps a filter from working as it should, or from running in the driver.
const (
	OK    Level = "ok"
	Note  Level = "note"
	Fault Level = "fault"
)

// A Finding is one fact, and what it means.
type Finding struct {
	Level Level `json:"level"`
	// Topic is a word for programs to go by.
	Topic string `json:"topic"`
	Text  string `json:"text"`
	// Command mends it, if one can.
	Command string `json:"command,omitempty"`
}

// Findings are about one subject.
type Findings []Finding

// An Interface is one that has a filter, or could get one.
type Interface struct {
	Name string `json:"name"`
	// Hook is the one that a new filter would get, as far as that can be told without trying.
	Hook control.Hook `json:"hook,omitempty"`
	// Devices are the interface, and then those below it.
	Devices  []Device `json:"devices"`
	Findings Findings `json:"findings"`
}

// A Device is one of an interface's stack.
type Device struct {
	Name   string `json:"name"`
	Kind   string `json:"kind"`
	Driver string `json:"driver,omitempty"`
	MTU    int    `json:"mtu"`
}

func (d Device) String() string {
	what := d.Kind
	if d.Driver != "" && d.Kind == "device" {
		what = d.Driver
	}
	return fmt.Sprintf("%s (%s, MTU %d)", d.Name, what, d.MTU)
}

// A Report is all the findings.
type Report struct {
	Kernel     string      `json:"kernel"`
	Findings   Findings    `json:"findings"`
	Interfaces []Interface `json:"interfaces"`
}

// Faults counts them.
func (r Report) Faults() (count int) {
	all := slices.Clone(r.Findings)
	for _, iface := range r.Interfaces {
		all = append(all, iface.Findings...)
	}
	return len(slices.DeleteFunc(all, func(f Finding) bool { return f.Level != Fault }))
}

// A Request says what to examine.
type Request struct {
	// Interfaces, if empty, are those that have a filter or are no member of another.
	Interfaces []string
	// Policy, if nil, makes the report hold for any policy: what only SYN cookies or `unsolicited` need is then a note.
	Policy *policy.Policy
}
