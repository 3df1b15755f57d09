// Package cli is the command line. Results go to standard output, and everything else to standard error.
package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// The exit codes.
const (
	exitOK       = 0
	exitFailure  = 1
	exitBadInput = 2 // a bad policy or usage
)

// stdio is the file name that stands for standard input or output.
const stdio = "-"

// Env is what a command knows of the process that it runs in.
type Env struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Getenv         func(string) string
	// Resolver looks up the host names in a policy. If nil, the system does.
	Resolver expr.Resolver
}

// An app is one run of a command.
type app struct {
	Env
	ctx context.Context
	// out holds on to its first error, so that only the last flush needs checking.
	out      *bufio.Writer
	progress *progress
	// started is set once the command line is parsed; an error before that is one of usage.
	started bool
}

func newApp(env Env) *app {
	return &app{Env: env, ctx: context.Background(), out: bufio.NewWriterSize(env.Stdout, 64<<10), progress: newProgress(env.Stderr)}
}

// Commands returns the tree of commands, from which the manual page and the completions are made.
func Commands() *cobra.Command { return newApp(Env{}).root() }

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:               "baleen",
		Short:             "Baleen drops flood traffic at XDP, by a policy of addresses, ports and payload patterns",
		Version:           version(),
		SilenceUsage:      true,
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{HiddenDefaultCmd: true},
		RunE:              func(*cobra.Command, []string) error { return errors.New("no command given") },
	}
	root.SetVersionTemplate("baleen {{.Version}}\n")
	root.AddCommand(a.checkCommand(), a.replayCommand(), a.applyCommand(), a.statusCommand(), a.detachCommand(), a.banCommand(), a.knownCommand(), a.versionCommand())
	root.AddCommand(a.serveCommand(), a.reloadCommand(), a.confirmCommand(), a.watchdogCommand())
	root.AddCommand(a.doctorCommand(), a.scanCommand())
	root.AddCommand(a.setCommand(), a.feedCommand(), a.ruleCommand(), a.attacksCommand(), a.fleetCommand())
	root.AddCommand(a.captureCommand(), a.topCommand(), a.whyCommand())
	root.AddCommand(a.learnCommand(), a.explainCommand(), a.diffCommand())
	root.AddCommand(a.profileCommand(), a.dbCommand())
	root.AddCommand(a.filterCommand(), a.compileCommand())
	return root
}

// Main runs the process's command line, and exits.
func Main() {
	// Go would end a crash with the exit code 2, which here means bad input, and after which systemd is told not to restart.
	debug.SetTraceback("crash")
	os.Exit(Run(Env{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Getenv: os.Getenv}, os.Args[1:]))
}

// Run runs the command that args name, and returns its exit code.
func Run(env Env, args []string) int {
	a := newApp(env)
	root := a.root()
	root.SetArgs(append([]string{}, args...)) // given nil, cobra reads os.Args
	root.SetOut(a.out)
	root.SetErr(env.Stderr)

	command, err := root.ExecuteC()
	if err != nil && !a.started {
		err = usageError{err}
	}
	a.progress.clear()
	if flushErr := a.out.Flush(); flushErr != nil && !errors.Is(err, flushErr) {
		err = errors.Join(err, flushErr)
	}
	return a.exit(command, err)
}

// commandGroup returns a command that only holds others.
func commandGroup(name, short string) *cobra.Command {
	return &cobra.Command{
		Use: name, Short: short, Args: operands(),
		RunE: func(*cobra.Command, []string) error { return errors.New("no command given") },
	}
}

// run adapts a command's body to cobra.
func (a *app) run(body func(args []string) error) func(*cobra.Command, []string) error {
	return func(_ *cobra.Command, args []string) error {
		a.started = true
		return body(args)
	}
}

func (a *app) exit(command *cobra.Command, err error) int {
	if err == nil {
		return exitOK
	}
	kind := control.Classify(err).Kind
	switch {
	case err == errAnswerIsNo: //nolint:errorlint // joined with another error, it is no longer only an answer
		return exitFailure
	case kind == control.BadPolicy:
		a.say("%v", err)
		return exitBadInput
	case errors.As(err, &usageError{}) || kind == control.UnknownSet:
		a.say("baleen: %s\nusage: %s\nRun '%s --help' for more.", strings.TrimSpace(err.Error()), synopsis(command), command.CommandPath())
		return exitBadInput
	}
	a.say("baleen: %v", err)
	if kind == control.TooLarge || kind == control.BadRule {
		return exitBadInput
	}
	return exitFailure
}

func synopsis(command *cobra.Command) string {
	var names []string
	for _, sub := range command.Commands() {
		if sub.IsAvailableCommand() {
			names = append(names, sub.Name())
		}
	}
	if names == nil {
		return command.UseLine()
	}
	return command.CommandPath() + " " + strings.Join(names, "|") + " ..."
}

// printf writes results.
func (a *app) printf(format string, args ...any) {
	a.progress.clear()
	_, _ = fmt.Fprintf(a.out, format, args...)
}

// say writes a message, whose parts may come from anywhere, to standard error.
func (a *app) say(format string, args ...any) {
	a.progress.clear()
	_ = a.out.Flush() // keeps the order on a terminal
	_, _ = fmt.Fprintln(a.Stderr, escape.Except(fmt.Sprintf(format, args...), "\n\t"))
}

func (a *app) warn(format string, args ...any) { a.say("warning: "+format, args...) }

func (a *app) printWarnings(warnings warning.List) {
	for _, w := range warnings {
		if w.At.Diagnostic != nil { // it says that it is a warning, after its place
			a.say("%v", w)
		} else {
			a.warn("%v", w)
		}
	}
}

// errAnswerIsNo ends a command that has printed its answer, and has nothing to add but the exit code.
var errAnswerIsNo = errors.New("the answer is no")

// A usageError is a mistake on the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// operands checks that the named operands are there. The last may repeat if it ends in "...".
func operands(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return fmt.Errorf("missing %s", strings.TrimSuffix(names[len(args)], "..."))
		case len(args) > len(names) && !strings.HasSuffix(strings.Join(names, " "), "..."):
			return fmt.Errorf("unexpected argument %q", args[len(names)])
		}
		return nil
	}
}

// A choice is a flag that takes one of a few words.
type choice[T ~string] struct {
	value *T
	words []T
}

// oneOf returns a flag whose default is the first word.
func oneOf[T ~string](value *T, words ...T) choice[T] {
	*value = words[0]
	return choice[T]{value, words}
}

func (c choice[T]) String() string { return string(*c.value) }

func (c choice[T]) Type() string {
	var words []string
	for _, word := range c.words {
		words = append(words, string(word))
	}
	return strings.Join(words, "|")
}

func (c choice[T]) Set(text string) error {
	word := T(strings.ToLower(text))
	if !slices.Contains(c.words, word) {
		return fmt.Errorf("choose from %s", c.Type())
	}
	*c.value = word
	return nil
}
