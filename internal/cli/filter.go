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
	"github.com/baleen-xdp/baleen/internal/inspect/pcapfilter"
)

// A filterJob is the filter command.
type filterJob struct {
	*app
	source        filterSource
	input, output string
	count         bool
	engine        pcapfilter.Engine

	matchers map[capture.LinkType]*pcapfilter.Matcher
	writer   *capture.Writer // nil without -w
	matched  int64
}

func (a *app) filterCommand() *cobra.Command {
	job := &filterJob{app: a, matchers: map[capture.LinkType]*pcapfilter.Matcher{}}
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
	flags.Var(oneOf(&job.engine, pcapfilter.JIT, pcapfilter.Interpreter, pcapfilter.Kernel), "engine", "what runs the filter; kernel needs root, and attaches nothing")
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
		m.Close()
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
	err = j.selectAll(reader, kind.Link, matcher)
	if closeErr := closeOutput(); !errors.Is(err, closeErr) {
		err = errors.Join(err, closeErr)
	}
	var unfit int64
	for _, m := range j.matchers {
		unfit += m.Unfit
	}
	if unfit > 0 {
		j.warn("%s cut short, or too short or too long for a test run in the kernel, and filtered in user space", counted(unfit, "packet"))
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

func (j *filterJob) selectAll(reader *capture.Reader, link capture.LinkType, matcher *pcapfilter.Matcher) error {
	var summarizer capture.Summarizer
	onlyCounting := j.count && j.writer == nil
	for {
		j.matched += matcher.Skim(reader, onlyCounting)
		packet, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return j.inCapture(err)
		}
		if packet.Link != link {
			link = packet.Link
			if matcher, err = j.matcherFor(link); err != nil {
				return err
			}
		}
		matches, err := matcher.Match(packet)
		if matches {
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

func (j *filterJob) matcherFor(link capture.LinkType) (*pcapfilter.Matcher, error) {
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
	m, err := pcapfilter.New(program, j.engine)
	if err != nil {
		return nil, err
	}
	j.matchers[link] = m
	return m, nil
}
