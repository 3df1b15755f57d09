package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/guard"
	"github.com/baleen-xdp/baleen/internal/guard/attack"
	"github.com/baleen-xdp/baleen/internal/inspect/intake"
	"github.com/baleen-xdp/baleen/internal/inspect/replay"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/verdict"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// A replayJob is the replay command.
type replayJob struct {
	*app
	engine                    replay.Engine
	json, verdicts            bool
	writePassed, writeDropped string
	pagePath                  string
	local                     localFlag

	policy  *policy.Policy
	intake  *intake.Intake
	replay  *replay.Replay
	outputs map[verdict.Verdict]*captureOutput
	page    *pageOutput // nil without --report
	// lineEnds holds, for each counter, what follows the number in a line of --verdicts.
	lineEnds []string
}

func (a *app) replayCommand() *cobra.Command {
	job := &replayJob{app: a, outputs: map[verdict.Verdict]*captureOutput{}}
	command := &cobra.Command{
		Use:   "replay POLICY CAPTURE...",
		Short: "Judge the packets of pcap or pcapng files by a policy",
		Args:  operands("POLICY", "CAPTURE..."),
		RunE:  a.run(job.run),
	}
	flags := command.Flags()
	flags.Var(oneOf(&job.engine, replay.User, replay.Kernel), "engine", "what runs the policy; kernel needs root, and attaches nothing")
	flags.BoolVar(&job.json, "json", false, "print the counters as JSON")
	flags.BoolVar(&job.verdicts, "verdicts", false, "print only NUMBER, VERDICT and RULE, a line for each packet")
	flags.StringVar(&job.writePassed, "write-passed", "", "write the packets that pass to `FILE`")
	flags.StringVar(&job.writeDropped, "write-dropped", "", "write the packets that are dropped to `FILE`")
	flags.StringVar(&job.pagePath, "report", "", "write a self-contained HTML page of charts, tables and samples to `FILE`")
	job.local.add(flags)
	return command
}

func (j *replayJob) checkUsage(args []string) error {
	switch {
	case countOf(true, j.json, j.verdicts, j.writePassed == stdio, j.writeDropped == stdio, j.pagePath == stdio) > 1:
		return usagef("only one of --json, --verdicts, --write-passed -, --write-dropped - and --report - can have standard output")
	case j.capturesToStdout() && isTerminal(j.Stdout):
		return usagef("a capture is not written to a terminal: name a file, or use a pipe")
	case countOf(stdio, args...) > 1:
		return usagef("standard input can be read only once")
	}
	return nil
}

func countOf[T comparable](wanted T, values ...T) int {
	return len(slices.DeleteFunc(slices.Clone(values), func(v T) bool { return v != wanted }))
}

func (j *replayJob) capturesToStdout() bool { return j.writePassed == stdio || j.writeDropped == stdio }

func (j *replayJob) run(args []string) error {
	if err := j.checkUsage(args); err != nil {
		return err
	}
	p, program, err := j.compile(args[0])
	if err != nil {
		return err
	}
	j.policy = p
	j.printWarnings(warning.OfFile(p.Warnings))
	inputs, err := j.statInputs(slices.Concat(args, p.Files))
	if err != nil {
		return err
	}
	if j.intake, err = j.local.intake(j.app, p.Unwrap); err != nil {
		return err
	}
	if j.replay, err = replay.New(program, j.engine); err != nil {
		return err
	}
	defer j.replay.Close()
	if err := j.replay.StartGuard(p, program); err != nil {
		return err
	}

	var faults []error
	if err = j.createOutputs(inputs); err == nil {
		err = j.createPage()
	}
	if err == nil {
		faults, err = j.judgeAll(args[1:])
	}
	if err := errors.Join(err, j.closeOutputs(err)); err != nil {
		return errors.Join(err, j.writePage(args, []error{err}))
	}
	j.warnAll(j.notes())
	if j.intake.Packets() > 0 || len(faults) == 0 {
		err = j.printCounters()
	}
	return errors.Join(append(faults, err, j.writePage(args, faults))...)
}

// judgeAll goes on past a damaged capture, and returns such faults apart from an error that ends the work.
func (j *replayJob) judgeAll(paths []string) (faults []error, err error) {
	for _, path := range paths {
		err := j.judge(path)
		var fault *replay.CaptureError
		if errors.As(err, &fault) {
			faults = append(faults, fmt.Errorf("%s: %w", inputName(path), fault))
		} else if err != nil {
			return nil, err
		}
	}
	return faults, nil
}

func (j *replayJob) judge(path string) error {
	doing := "replaying"
	if j.verdicts && isTerminal(j.Stdout) { // the lines are progress enough
		doing = ""
	}
	return j.readCapture(path, doing, func(file io.Reader) error { return j.replay.Run(j.intake, file, j.visit) })
}

// readCapture opens a file or standard input, and shows how much is read unless doing is empty.
func (a *app) readCapture(path, doing string, read func(io.Reader) error) error {
	file := a.Stdin
	if path != stdio {
		opened, err := os.Open(path)
		if err != nil {
			return err
		}
		defer func() { _ = opened.Close() }()
		file = opened
	}
	if doing != "" {
		meter := &meteredReader{Reader: file, progress: a.progress, what: doing + " " + inputName(path)}
		if info := regularFile(file); info != nil {
			meter.size = info.Size()
		}
		file = meter
	}
	return read(file)
}

func (j *replayJob) visit(judged replay.Judged) error {
	if judged.Skip != "" {
		return j.visitSkipped(judged.Packet)
	}
	if j.verdicts {
		for _, label := range j.replay.Labels()[len(j.lineEnds):] {
			j.lineEnds = append(j.lineEnds, fmt.Sprintf("\t%s\t%s\n", label.Verdict, escape.Line(label.Decider())))
		}
		line := append(strconv.AppendInt(j.out.AvailableBuffer(), judged.Number, 10), j.lineEnds[judged.Counter]...)
		if _, err := j.out.Write(line); err != nil {
			return err
		}
	}
	if j.page != nil {
		j.page.Add(judged, j.replay.Elapsed())
	}
	if len(j.outputs) == 0 {
		return nil
	}
	if output := j.outputs[judged.Verdict]; output != nil {
		return output.writer.Write(*judged.Captured)
	}
	return nil
}

func (j *replayJob) visitSkipped(p *intake.Packet) error {
	if !j.verdicts {
		return nil
	}
	line := append(strconv.AppendInt(j.out.AvailableBuffer(), p.Number, 10), '\t')
	_, err := j.out.Write(append(append(line, p.Skip...), "\t-\n"...))
	return err
}

func (j *replayJob) notes() []string {
	notes := captureNotes(j.intake, j.policy)
	if n := j.replay.Interpreted(); n > 0 {
		notes = append(notes, counted(n, "frame")+" too short or too long for a test run in the kernel, and judged in user space")
	}
	if j.replay.GuardIsWarmingUp() {
		notes = append(notes, fmt.Sprintf("the guard did nothing, since it first watches normal traffic for %s", guard.WarmUp))
	}
	return notes
}

// A replayReport is what the replay command prints.
type replayReport struct {
	report
	// Estimated is the traffic that a sampled capture stands for. It is nil for any other.
	Estimated *verdict.Totals `json:"estimated,omitempty"`
	intake.Skipped
	// Attacks is nil unless the policy has a guard.
	Attacks []attack.Attack `json:"attacks,omitzero"`
}

func (r replayReport) String() string {
	text := r.report.String()
	if r.Estimated != nil {
		text += estimateLine(r.Estimated.Packets(), r.outcomes(*r.Estimated))
	}
	text += skippedLine(r.Skipped)
	for _, a := range r.Attacks {
		text += "\n\n" + describeAttack(a)
	}
	return text
}

func (j *replayJob) printCounters() error {
	if j.verdicts {
		return nil
	}
	reading, err := j.replay.ListedCounters()
	if err != nil {
		return err
	}
	counters := replayReport{report: newReport(reading), Skipped: j.intake.Skipped(), Attacks: j.replay.Attacks()}
	if j.intake.Sampled() {
		counters.Estimated = new(j.replay.Traffic())
	}
	switch {
	case j.json:
		return j.printJSON(counters)
	case j.capturesToStdout() || j.pagePath == stdio:
		j.say("%s", counters)
	default:
		j.printf("%s\n", counters)
	}
	return nil
}

// A meteredReader reports how much of a file has been read.
type meteredReader struct {
	io.Reader
	progress   *progress
	what       string
	read, size int64
}

func (m *meteredReader) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	m.read += int64(n)
	m.progress.show(m.what, m.read, m.size)
	return n, err
}
