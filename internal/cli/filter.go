package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/compiler/tcpdump"
	"github.com/baleen-xdp/baleen/internal/kernel/testrun"
)

type filterEngine string

const (
	jitEngine    filterEngine = "jit"
	interpEngine filterEngine = "interp"
	kernelEngine filterEngine = "kernel"
)

// A filterJob is the filter command.
type filterJob struct {
	*app
	source        filterSource
	input, output string
	count         bool
	engine        filterEngine

	matchers map[capture.LinkType]*linkMatcher
	writer   *capture.Writer // nil without -w
	matched  int64
	unfit    int64 // packets that the kernel could not take
}

// A linkMatcher is the filter for one link type.
type linkMatcher struct {
	link   capture.LinkType
	run    tcpdump.Runner
	kernel *testrun.Program // nil with the other engines
}

func (a *app) filterCommand() *cobra.Command {
	job := &filterJob{app: a, matchers: map[capture.LinkType]*linkMatcher{}}
	command := &cobra.Command{
		Use:   "filter -r CAPTURE [EXPRESSION...]",
		Short: "Select packets from a pcap or pcapng file, as tcpdump does",
		RunE:  a.run(job.run),
	}
	flags := command.Flags()
	job.source.addFlags(flags)
	flags.StringVarP(&job.input, "read", "r", "", "read packets from `FILE`")
	flags.StringVarP(&job.output, "write", "w", "", "write the packets that match to `FILE`")
	flags.BoolVar(&job.count, "count", false, "print only how many packets match")
	flags.Var(oneOf(&job.engine, jitEngine, interpEngine, kernelEngine), "engine", "what runs the filter; kernel needs root, and attaches nothing")
	return command
}

func (j *filterJob) checkUsage() error {
	switch {
	case j.input == "":
		return usagef("missing -r CAPTURE")
	case j.output == stdio && j.count:
		return usagef("only one of --count and -w - can have standard output")
	case j.output == stdio && isTerminal(j.Stdout):
		return usagef("a capture is not written to a terminal: name a file, or use a pipe")
	case countOf(stdio, j.input, j.source.file, j.source.classicFile) > 1:
		return usagef("standard input can be read only once")
	}
	paths := []string{j.input}
	if path := j.source.file + j.source.classicFile; path != "" {
		paths = append(paths, path)
	}
	inputs, err := j.statInputs(paths)
	if err == nil && isAmong(j.output, inputs...) {
		return usagef("%s is an input of this command, and is not overwritten", j.output)
	}
	return err
}

func (j *filterJob) run(words []string) error {
	if err := j.source.read(j.app, words); err != nil {
		return err
	}
	if err := j.checkUsage(); err != nil {
		return err
	}
	file := j.Stdin
	if j.input != stdio {
		opened, err := os.Open(j.input)
		if err != nil {
			return err
		}
		defer func() { _ = opened.Close() }()
		file = opened
	}
	if j.count || j.output != "" {
		meter := &meteredReader{Reader: file, progress: j.progress, what: "filtering " + inputName(j.input)}
		if info := regularFile(file); info != nil {
			meter.size = info.Size()
		}
		file = meter
	}
	reader, err := capture.NewReader(file)
	if err != nil {
		return j.inCapture(err)
	}
	defer j.unload()
	return j.filter(reader)
}

func (j *filterJob) inCapture(err error) error { return fmt.Errorf("%s: %w", inputName(j.input), err) }

func (j *filterJob) unload() {
	for _, m := range j.matchers {
		if m.kernel != nil {
			m.kernel.Close()
		}
	}
}

// filter compiles before it creates the output, so that a bad filter destroys no file.
func (j *filterJob) filter(reader *capture.Reader) error {
	kind := reader.Kind()
	matcher, err := j.matcherFor(kind.Link)
	if err != nil {
		return err
	}
	closeOutput, err := j.createOutput(kind)
	if err != nil {
		return err
	}
	err = j.selectAll(reader, matcher)
	if closeErr := closeOutput(); !errors.Is(err, closeErr) {
		err = errors.Join(err, closeErr)
	}
	if j.unfit > 0 {
		j.warn("%s cut short, or too short or too long for a test run in the kernel, and filtered in user space", counted(j.unfit, "packet"))
	}
	if j.count {
		j.printf("%s\n", counted(j.matched, "packet"))
	}
	return err
}

func (j *filterJob) createOutput(kind capture.Packet) (closeOutput func() error, err error) {
	if j.output == "" {
		return func() error { return nil }, nil
	}
	if j.output == stdio {
		j.writer = capture.NewWriter(j.out)
		j.writer.Expect(kind)
		return j.writer.Close, nil
	}
	file, err := os.Create(j.output)
	if err != nil {
		return nil, err
	}
	newWriter := capture.NewWriter
	if strings.EqualFold(filepath.Ext(j.output), ".pcapng") {
		newWriter = capture.NewPcapngWriter
	}
	j.writer = newWriter(file)
	j.writer.Expect(kind)
	return func() error {
		if err := j.writer.Close(); err != nil {
			_ = file.Close()
			return err
		}
		return file.Close()
	}, nil
}

func (j *filterJob) selectAll(reader *capture.Reader, matcher *linkMatcher) error {
	var summarizer capture.Summarizer
	onlyCounting := j.count && j.writer == nil
	for {
		if matcher.kernel == nil {
			j.matched += reader.Skim(matcher.run, onlyCounting)
		}
		packet, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return j.inCapture(err)
		}
		if packet.Link != matcher.link {
			if matcher, err = j.matcherFor(packet.Link); err != nil {
				return err
			}
		}
		result, err := j.result(matcher, packet)
		if result != 0 {
			j.matched++
			if j.writer != nil {
				err = j.writer.Write(packet)
			} else if !j.count {
				_, err = j.out.Write(summarizer.AppendLine(j.out.AvailableBuffer(), reader.Packets(), packet))
			}
		}
		if err != nil {
			return err
		}
	}
}

func (j *filterJob) result(m *linkMatcher, packet capture.Packet) (uint32, error) {
	if m.kernel != nil {
		if packet.WireLength == len(packet.Data) && m.kernel.Fits(packet.Data) {
			result, err := m.kernel.Run(packet.Data)
			if err != nil {
				return 0, fmt.Errorf("running the filter in the kernel: %w", err)
			}
			return result, nil
		}
		j.unfit++
	}
	return m.run(packet.Data, uint32(packet.WireLength)), nil
}

func (j *filterJob) matcherFor(link capture.LinkType) (*linkMatcher, error) {
	if m := j.matchers[link]; m != nil {
		return m, nil
	}
	program, err := j.source.compile(j.app, link)
	if err != nil {
		return nil, err
	}
	if program.MatchesNothing() {
		j.warn("the filter matches no packet of link type %s", link)
	}
	m := &linkMatcher{link: link, run: program.Interpreted()}
	switch j.engine {
	case jitEngine:
		m.run = program.Native()
	case kernelEngine:
		spec, err := compiler.FilterXDP(program)
		if err != nil {
			return nil, err
		}
		if m.kernel, err = testrun.Load(spec); err != nil {
			return nil, err
		}
	}
	j.matchers[link] = m
	return m, nil
}
