package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/inspect/explain"
	"github.com/baleen-xdp/baleen/internal/inspect/replay"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/verdict"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// A diffJob is the diff command.
type diffJob struct {
	*app
	json                   bool
	maxChanged, maxDropped toleranceFlag
	local                  localFlag
}

// A diffReport is what the diff command prints.
type diffReport struct {
	Version int `json:"version"`
	explain.Comparison
}

func (a *app) diffCommand() *cobra.Command {
	job := &diffJob{app: a}
	command := &cobra.Command{
		Use:   "diff OLD NEW CAPTURE...",
		Short: "Show the packets whose verdict differs between two policies",
		Args:  operands("OLD", "NEW", "CAPTURE..."),
		RunE:  a.run(job.run),
	}
	command.Flags().BoolVar(&job.json, "json", false, "print the changes as JSON")
	command.Flags().Var(&job.maxChanged, "max-changed", "exit with 1 if more packets than this change verdict")
	command.Flags().Var(&job.maxDropped, "max-dropped", "exit with 1 if more packets than this are newly dropped")
	job.local.add(command.Flags())
	return command
}

func (j *diffJob) run(args []string) error {
	if countOf(stdio, args...) > 1 {
		return usagef("standard input can be read only once")
	}
	var programs [2]*compiler.Program
	var policies [2]*policy.Policy
	for i := range programs {
		p, program, err := j.compile(args[i])
		if err != nil {
			return err
		}
		j.printWarnings(warning.OfFile(p.Warnings))
		programs[i], policies[i] = program, p
	}
	if _, err := j.statInputs(args[2:]); err != nil {
		return err
	}
	in, err := j.local.intake(j.app, policies[1].Unwrap, policies[0].Unwrap)
	if err != nil {
		return err
	}
	diff, err := explain.NewDiff(in, programs[0], programs[1])
	if err != nil {
		return err
	}
	var faults []error
	for _, path := range args[2:] {
		err := j.readCapture(path, "comparing on", diff.Add)
		if fault, ok := errors.AsType[*replay.CaptureError](err); ok {
			faults = append(faults, fmt.Errorf("%s: %w", inputName(path), fault))
		} else if err != nil {
			return err
		}
	}
	j.warnAll(captureNotes(in, policies[:]...))
	if in.Packets() == 0 && faults != nil {
		return errors.Join(faults...)
	}
	return errors.Join(append(faults, j.conclude(diff))...)
}

func (j *diffJob) conclude(diff *explain.Diff) error {
	r := diffReport{jsonVersion, diff.Comparison()}
	var err error
	if j.json {
		err = j.printJSON(r)
	} else {
		j.printf("%s\n", r)
	}
	if r.Packets == 0 && (j.maxChanged.Tolerance != "" || j.maxDropped.Tolerance != "") {
		return errors.New("there are no packets to judge, so the comparison shows nothing")
	}
	return errors.Join(err,
		j.maxChanged.check("--max-changed", "changed", r.Changed.Packets, r.Packets),
		j.maxDropped.check("--max-dropped", "newly dropped", r.Newly.Dropped.Packets, r.Packets))
}

func (r diffReport) String() string {
	text := r.changes()
	if r.Estimated != nil {
		text += estimateLine(uint64(r.Estimated.Packets), describeShift(*r.Estimated))
	}
	return text + skippedLine(r.Skipped)
}

func (r diffReport) changes() string {
	if len(r.Changes) == 0 {
		return counted(r.Packets, "packet") + ": none changed"
	}
	decider := func(label verdict.Label) string {
		if label.Route == "" {
			return label.Decider()
		}
		return label.Decider() + " on " + label.Route
	}
	rows := newTable(2, "CHANGE", "OLD RULE", "NEW RULE", "FIRST PACKETS", "PACKETS", "BYTES")
	for _, c := range r.Changes {
		rows.add(c.Old.Verdict+" > "+c.New.Verdict, decider(c.Old), decider(c.New), strings.Trim(fmt.Sprint(c.Examples), "[]"), c.Packets, c.Bytes)
	}
	return fmt.Sprintf("%s\n%s: %s", rows, counted(r.Packets, "packet"), describeShift(r.Shift))
}

func describeShift(s explain.Shift) string {
	text := fmt.Sprintf("%d changed (%.3g%%), %d newly dropped, %d newly passed",
		s.Changed.Packets, 100*float64(s.Changed.Packets)/float64(s.Packets), s.Newly.Dropped.Packets, s.Newly.Passed.Packets)
	if s.Newly.Answered.Packets > 0 {
		text += fmt.Sprintf(", %d newly answered", s.Newly.Answered.Packets)
	}
	return text
}

// A toleranceFlag allows any number of packets until it is set.
type toleranceFlag struct{ explain.Tolerance }

func (t *toleranceFlag) Type() string { return "N|P%" }

func (t *toleranceFlag) Set(text string) (err error) {
	t.Tolerance, err = explain.ParseTolerance(text)
	return err
}

func (t *toleranceFlag) check(flag, what string, packets uint64, total int64) error {
	if t.Allows(packets, total) {
		return nil
	}
	return fmt.Errorf("%s %s, which is more than %s %s", counted(int64(packets), "packet"), what, flag, t)
}
