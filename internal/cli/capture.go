package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/compiler/tcpdump"
	"github.com/baleen-xdp/baleen/internal/inspect/live"
	"github.com/baleen-xdp/baleen/internal/service/sample"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// selectionFlags are the flags with which `capture` and `top` choose packets.
type selectionFlags struct{ verdicts, routes, rules []string }

func (f *selectionFlags) add(command *cobra.Command) {
	flags := command.Flags()
	flags.StringSliceVar(&f.verdicts, "verdict", nil, "only packets with this `VERDICT`: "+verdictWords())
	// The name of a route may be an expression, with commas in it.
	flags.StringArrayVar(&f.routes, "route", nil, "only packets on this `ROUTE`; repeat it for several")
	flags.StringArrayVar(&f.rules, "rule", nil, "only packets of this `RULE` or PROFILE/RULE; repeat it for several")
}

func verdictWords() string {
	var words []string
	for _, v := range verdict.All {
		words = append(words, string(v))
	}
	return strings.Join(words, ", ")
}

func (f *selectionFlags) request(rate, snapshot int) (sample.Request, error) {
	request := sample.Request{Selection: sample.Selection{Routes: f.routes, Rules: f.rules}, Rate: rate, Snapshot: snapshot}
	for _, word := range f.verdicts {
		v := verdict.Verdict(strings.ToLower(word))
		if !slices.Contains(verdict.All, v) {
			return request, usagef("there is no verdict %q: choose from %s", word, verdictWords())
		}
		request.Verdicts = append(request.Verdicts, v)
	}
	if slices.Contains(f.routes, "") || slices.Contains(f.rules, "") {
		return request, usagef("the name of a route or rule is empty")
	}
	if err := request.Check(); err != nil {
		return request, usageError{err}
	}
	return request, nil
}

func (a *app) checkNames(s sample.Selection) error {
	status, err := a.filters().Status(a.ctx)
	if a.printWarnings(status.Warnings); err != nil {
		return err
	}
	err = live.CheckSelection(s, status)
	if errors.As(err, &live.UnknownNameError{}) {
		return usageError{err}
	}
	return err
}

// untilInterrupted also makes a write to a closed pipe an error, where it would kill the process.
// A later signal does kill it, but not one that comes at once, as from timeout(1), which signals a process and then its group.
func untilInterrupted() (context.Context, context.CancelFunc) {
	pipes := make(chan os.Signal, 1)
	signal.Notify(pipes, syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, stop) })
	return ctx, func() {
		if signal.Stop(pipes); ctx.Err() == nil {
			stop()
		}
	}
}

type captureJob struct {
	*app
	selection      selectionFlags
	output         string
	rate, snapshot int
	count          int64
	duration       time.Duration

	matches          tcpdump.Runner // nil without an expression
	warned           bool
	writer           *capture.Writer
	announce         func()
	sampled, written int64
}

func (a *app) captureCommand() *cobra.Command {
	j := &captureJob{app: a}
	command := &cobra.Command{
		Use:   "capture [EXPRESSION]",
		Short: "Save a sample of the packets that the filter judges, each with its rule, as pcapng",
		Args:  cobra.ArbitraryArgs,
		RunE:  a.run(j.capture),
	}
	j.selection.add(command)
	flags := command.Flags()
	flags.StringVarP(&j.output, "write", "w", stdio, "write to `FILE`")
	flags.Int64VarP(&j.count, "count", "c", 0, "end after `N` packets")
	flags.Var(aTime(&j.duration, 0), "duration", "end after this `TIME`, such as 30s")
	flags.IntVar(&j.rate, "rate", 1000, "sample about `N` packets a second at most")
	flags.IntVarP(&j.snapshot, "snaplen", "s", sample.MaxSnapshot, "keep the first `N` bytes of each packet")
	return command
}

func (j *captureJob) capture(words []string) error {
	if j.snapshot == 0 { // as for tcpdump
		j.snapshot = sample.MaxSnapshot
	}
	request, err := j.selection.request(j.rate, j.snapshot)
	switch {
	case err != nil:
		return err
	case j.count < 0:
		return usagef("--count cannot be negative")
	case j.output == stdio && isTerminal(j.Stdout):
		return usagef("a capture is not for a terminal: give -w FILE, or pipe it to `tcpdump -nr -`")
	}
	if len(words) > 0 {
		program, err := j.compileSampleTest(words)
		if err != nil {
			return err
		}
		// The whole packet is tested again here, since the kernel lets through what it cannot decide.
		j.matches, request.Test, request.Snapshot = program.Native(), live.KernelTest(program), sample.MaxSnapshot
	}
	if err := j.checkNames(request.Selection); err != nil {
		return err
	}
	if request.Test != nil {
		if tests, err := j.filters().TestsSamples(j.ctx); err != nil {
			return err
		} else if !tests {
			j.warnOfLateTest("an older release loaded the filter, so the expression is tested", "apply the policy again, and then start the capture anew")
		}
	}
	if j.output == stdio {
		return j.stream(request, j.Stdout)
	}
	// Packets are other people's data.
	file, err := os.OpenFile(j.output, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(j.stream(request, file), file.Close())
}

func (a *app) compileSampleTest(words []string) (tcpdump.Program, error) {
	var source filterSource
	if err := source.read(a, words); err != nil {
		return tcpdump.Program{}, err
	}
	filter, err := source.forLink(capture.Ethernet)
	if err != nil {
		return tcpdump.Program{}, err
	}
	program, err := filter.CompileWithoutTables()
	a.warnOfFallback(program.Fallback)
	return program, source.blame(err)
}

func (j *captureJob) warnOfLateTest(cause, remedy string) {
	if !j.warned {
		j.warn("%s in user space, after the sampling, and a flood can hide packets that match: %s", cause, remedy)
	}
	j.warned = true
}

var errEnough = errors.New("enough packets")

func (j *captureJob) stream(request sample.Request, out io.Writer) error {
	interrupted, stop := untilInterrupted()
	defer stop()
	ctx, cancel := context.WithCancel(interrupted)
	defer cancel()
	j.writer = capture.NewPcapngWriter(out)
	j.announce = func() {
		j.say("capturing up to %s a second", counted(j.rate, "packet"))
		if j.duration > 0 {
			time.AfterFunc(j.duration, cancel)
		}
	}
	totals, err := j.filters().Sample(ctx, request, j)
	if j.announce != nil { // it never started
		return err
	}
	if errors.Is(err, errEnough) {
		err = nil
	}
	if closeErr := j.writer.Close(); err == nil {
		err = closeErr
	}
	j.say("%s written: %d chosen, %d sampled, %d lost", counted(j.written, "packet"), totals.Seen, j.sampled, totals.Lost)
	if errors.Is(err, syscall.EPIPE) {
		return nil
	}
	return err
}

// Idle flushes, so that a reader of a pipe sees each packet at once.
func (j *captureJob) Idle() error {
	if j.announce != nil {
		j.announce()
		j.announce = nil
	}
	return j.writer.Flush()
}

// Take writes a packet.
func (j *captureJob) Take(p sample.Packet) error {
	if j.sampled++; j.matches != nil && j.matches(p.Frame, uint32(p.WireLength)) == 0 {
		j.warnOfLateTest("the kernel cannot decide some packets, so those are tested",
			"simplify the expression, or apply the policy again if an older release loaded it")
		return nil
	}
	packet := capture.Packet{Data: p.Frame[:min(len(p.Frame), j.snapshot)], WireLength: p.WireLength, Time: p.Time, Link: capture.Ethernet}
	packet.Comment = capture.Record{Verdict: p.Verdict, Rule: p.Decider(), Route: p.Route, Weight: p.Weight}.Comment()
	if err := j.writer.Write(packet); err != nil {
		return err
	}
	if j.written++; j.written == j.count {
		return errEnough
	}
	return nil
}
