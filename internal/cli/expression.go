package cli

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/pflag"
	"golang.org/x/net/bpf"

	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/compiler/tcpdump"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/source"
)

// A filterSource is the filter that `filter` and `compile` are given: words, a file of them, or a classic program.
type filterSource struct {
	file, classicFile string
	unoptimized       bool

	text    source.Snippet
	expr    expr.Expr
	program []bpf.RawInstruction
	classic *tcpdump.Filter
}

func (s *filterSource) addFlags(flags *pflag.FlagSet) {
	flags.StringVarP(&s.file, "file", "F", "", "read the expression from `FILE`")
	flags.StringVar(&s.classicFile, "bpf", "", "in place of an expression, take classic BPF: a `FILE` as tcpdump -ddd prints it, or the bytecode as iptables takes it")
	flags.BoolVarP(&s.unoptimized, "no-optimize", "O", false, "turn the optimizer off")
}

// bytecode is the start of a classic program on one line: its length and its first instruction.
var bytecode = regexp.MustCompile(`^\s*\d+\s*,\s*\d+ +\d+ +\d+ +\d+`)

// path is empty if the filter is on the command line.
func (s *filterSource) path() string {
	if bytecode.MatchString(s.classicFile) {
		return ""
	}
	return s.file + s.classicFile
}

// read finds every mistake that does not depend on the link type.
func (s *filterSource) read(a *app, words []string) error {
	if countOf(true, len(words) > 0, s.file != "", s.classicFile != "") > 1 {
		return usagef("give only one of an expression, -F and --bpf")
	}
	s.text = source.Inline("expression", strings.Join(words, " "))
	if path := s.path(); path != "" {
		file, err := a.readFilterFile(path)
		if err != nil {
			return err
		}
		s.text = file.Slice(source.Span{End: len(file.Text)})
	} else if s.classicFile != "" {
		s.text = source.Inline("--bpf", s.classicFile)
	}
	if s.classicFile != "" {
		return s.readClassic()
	}
	text := s.text.Text
	if s.file != "" {
		text = expr.BlankComments(text)
	}
	// The parser's warnings are for policies: here people write what they are used to from tcpdump.
	var err error
	s.expr, _, err = expr.Parse(text, expr.Options{Resolver: a.Resolver})
	return s.place(err)
}

func (a *app) readFilterFile(path string) (*source.File, error) {
	if path != stdio {
		return source.Read(path)
	}
	text, err := source.ReadAll(a.Stdin)
	if err != nil {
		return nil, fmt.Errorf("reading the filter: %w", err)
	}
	return source.Decode(stdinName, string(text))
}

func (s *filterSource) readClassic() error {
	program, err := tcpdump.ParseClassic(s.text.Text)
	if err != nil {
		return s.place(err)
	}
	s.program = program
	s.classic, err = tcpdump.FromClassic(program)
	return s.blame(err)
}

// place points a fault at the text.
func (s *filterSource) place(err error) error {
	if fault, ok := errors.AsType[*source.Fault](err); ok {
		return s.text.Diagnose(fault)
	}
	return err
}

// blame is place for a stage that fails only through the filter's fault, as when it is too large.
func (s *filterSource) blame(err error) error {
	if _, placed := errors.AsType[*source.Fault](err); placed || err == nil {
		return s.place(err)
	}
	return &source.Diagnostic{Message: s.text.Position().File + ": " + err.Error()}
}

func (s *filterSource) forLink(link capture.LinkType) (*tcpdump.Filter, error) {
	filter := s.classic
	if filter == nil {
		var err error
		if filter, err = tcpdump.FromExpression(s.expr, link); err != nil {
			return nil, s.place(err)
		}
	}
	filter.Unoptimized = s.unoptimized
	return filter, nil
}

// compile returns the filter for one link type, ready to run.
func (s *filterSource) compile(a *app, link capture.LinkType) (tcpdump.Program, error) {
	filter, err := s.forLink(link)
	if err != nil {
		return tcpdump.Program{}, err
	}
	program, err := filter.Compile()
	a.warnOfFallback(program.Fallback)
	return program, s.blame(err)
}

// warnOfFallback takes the reason why code is not optimized, or nil.
func (a *app) warnOfFallback(reason error) {
	if reason != nil {
		a.warn("%v", reason)
	}
}
