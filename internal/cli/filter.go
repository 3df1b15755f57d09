package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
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
	linkName      string

	matchers map[capture.LinkType]linkMatcher // by the link type of the packets
	view     pcapfilter.View
	writer   *capture.Writer // nil without -w
	matched  int64
}

// A linkMatcher is the filter, compiled for the link type as which it is shown packets.
type linkMatcher struct {
	*pcapfilter.Matcher
	link capture.LinkType
}

func (a *app) filterCommand() *cobra.Command {
	job := &filterJob{app: a, matchers: map[capture.LinkType]linkMatcher{}}
	command := &cobra.Command{
		Use:   "filter -r CAPTURE [EXPRESSION...]",
		Short: "Select packets from a pcap or pcapng file, as tcpdump does",
		RunE:  a.run(job.run),
	}
	flags := command.Flags()
	job.source.addFlags(flags)
	flags.StringVarP(&job.input, "read", "r", "", "read packets from `FILE`")
	flags.StringVarP(&job.output, "write", "w", "", "write the packets that match to `FILE`")
	flags.StringVarP(&job.linkName, "linktype", "y", "", "show the filter each packet as on the link `TYPE`: EN10MB, RAW, IPV4 (for iptables' bytecode) or IPV6")
	flags.BoolVar(&job.count, "count", false, "print only how many packets match")
	flags.Var(oneOf(&job.engine, pcapfilter.JIT, pcapfilter.Interpreter, pcapfilter.Kernel), "engine", "what runs the filter; kernel needs root, and attaches nothing")
	return command
}

func (j *filterJob) checkUsage() error {
	switch link, known := linkNamed(j.linkName); {
	case j.linkName != "" && (!known || !slices.Contains(pcapfilter.ViewLinks, link)):
		return usagef("packets cannot be shown as link type %q: choose from EN10MB, RAW, IPV4 or IPV6", j.linkName)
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
	if path := j.source.path(); path != "" {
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
	if j.linkName == "" && reader.Packets() > 0 && pcapfilter.MayStartAtIP(j.source.program, kind.Link, j.matched > 0) {
		j.warn("the program was run from the %s header, and never reads its type: if it starts at the IP header, "+
			"as iptables' bytecode does, add `-y IPV4` (`-y IPV6` for ip6tables, `-y RAW` for both)", kind.Link)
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

func (j *filterJob) selectAll(reader *capture.Reader, link capture.LinkType, matcher linkMatcher) error {
	var summarizer capture.Summarizer
	onlyCounting := j.count && j.writer == nil
	for {
		if matcher.link == link {
			j.matched += matcher.Skim(reader, onlyCounting)
		}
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
		matches, err := j.match(matcher, &packet)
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

func (j *filterJob) match(matcher linkMatcher, packet *capture.Packet) (bool, error) {
	if matcher.link == packet.Link {
		return matcher.Match(*packet)
	}
	shown, carried, err := j.view.As(matcher.link, *packet)
	if err != nil {
		return false, j.inCapture(err)
	} else if !carried {
		return false, nil
	}
	return matcher.Match(shown)
}

func (j *filterJob) matcherFor(captured capture.LinkType) (linkMatcher, error) {
	if m, made := j.matchers[captured]; made {
		return m, nil
	}
	link := j.shownAs(captured)
	program, err := j.source.compile(j.app, link)
	if err != nil {
		return linkMatcher{}, err
	}
	if program.MatchesNothing() {
		j.warn("the filter matches no packet of link type %s", link)
	}
	m, err := pcapfilter.New(program, j.engine)
	if err != nil {
		return linkMatcher{}, err
	}
	j.matchers[captured] = linkMatcher{m, link}
	return j.matchers[captured], nil
}

// shownAs returns the link type as which the filter sees the packets of one.
func (j *filterJob) shownAs(captured capture.LinkType) capture.LinkType {
	if link, given := linkNamed(j.linkName); given {
		return link
	}
	if captured == capture.NFLOG {
		// No header has a fixed place in such a record, so tcpdump gives a meaning only to an expression that names none.
		if _, err := j.source.forLink(captured); err != nil {
			return capture.Ethernet
		}
	}
	return captured
}
