package cli

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/baleen-xdp/baleen/internal/compiler/backend/bpfgen/scanner"
	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/inspect/replay"
	"github.com/baleen-xdp/baleen/internal/regex"
)

// A scanJob is the scan command.
type scanJob struct {
	*app
	engine replay.Engine
	start  bool

	matcher *regex.Matcher
	kernel  kernelScanner // nil for the user engine
	tooLong int           // files that the kernel could not be given
}

// A kernelScanner takes up to scanner.MaxTrial bytes.
type kernelScanner interface {
	Scan(data []byte) ([]regex.Event, error)
	Close() error
}

func (a *app) scanCommand() *cobra.Command {
	job := &scanJob{app: a}
	command := &cobra.Command{
		Use:   "scan PATTERNS FILE...",
		Short: "Print every match of a pattern file, as FILE, ID and END_OFFSET",
		Args:  operands("PATTERNS", "FILE..."),
		RunE:  a.run(job.run),
	}
	flags := command.Flags()
	flags.Var(oneOf(&job.engine, replay.User, replay.Kernel), "engine", "what runs the scan; kernel needs root, and attaches nothing")
	flags.BoolVar(&job.start, "start", false, "add a column with the leftmost offset at which each match starts")
	return command
}

func (j *scanJob) run(args []string) error {
	if countOf(stdio, args...) > 1 {
		return usagef("standard input can be read only once")
	}
	db, err := j.compilePatterns(args[0], j.start)
	if err != nil {
		return err
	}
	j.matcher = db.NewMatcher()
	if j.engine == replay.Kernel {
		if j.kernel, err = newKernelScanner(db); err != nil {
			return err
		}
		defer func() { _ = j.kernel.Close() }()
	}
	var unreadable []error
	for _, path := range args[1:] {
		j.progress.show("scanning "+inputName(path), 0, 0)
		var failure error
		if err := j.withContent(path, func(data []byte) { failure = j.scan(escape.Line(path), data) }); err != nil {
			unreadable = append(unreadable, err)
		}
		if failure != nil {
			return failure
		}
	}
	if j.tooLong > 0 {
		j.warn("%s over the %d bytes that a test run in the kernel takes, and scanned in user space", counted(j.tooLong, "file"), scanner.MaxTrial)
	}
	return errors.Join(unreadable...)
}

func (j *scanJob) scan(name string, data []byte) (err error) {
	if j.kernel != nil {
		if len(data) <= scanner.MaxTrial {
			return j.scanInKernel(name, data)
		}
		j.tooLong++
	}
	j.matcher.Each(data, func(event regex.Event) bool {
		err = j.print(name, event)
		return err == nil
	})
	return err
}

func (j *scanJob) scanInKernel(name string, data []byte) error {
	events, err := j.kernel.Scan(data)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	for _, event := range events {
		if err := j.print(name, event); err != nil {
			return err
		}
	}
	return nil
}

func (j *scanJob) print(name string, event regex.Event) error {
	j.progress.clear()
	line := append(j.out.AvailableBuffer(), name...)
	line = strconv.AppendUint(append(line, '\t'), uint64(event.ID), 10)
	line = strconv.AppendInt(append(line, '\t'), int64(event.End), 10)
	if j.start {
		line = strconv.AppendInt(append(line, '\t'), int64(event.Start), 10)
	}
	_, err := j.out.Write(append(line, '\n'))
	return err
}
