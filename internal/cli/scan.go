package cli

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/inspect/replay"
	"github.com/baleen-xdp/baleen/internal/inspect/scan"
	"github.com/baleen-xdp/baleen/internal/regex"
)

// A scanJob is the scan command.
type scanJob struct {
	*app
	engine replay.Engine
	start  bool

	scanner *scan.Scanner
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
	if j.scanner, err = j.newScanner(db); err != nil {
		return err
	}
	defer j.scanner.Close()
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
	if j.scanner.TooLong > 0 {
		j.warn("%s over the %d bytes that a test run in the kernel takes, and scanned in user space", counted(j.scanner.TooLong, "file"), scan.MaxInKernel)
	}
	return errors.Join(unreadable...)
}

func (j *scanJob) newScanner(db *regex.Database) (*scan.Scanner, error) {
	if j.engine == replay.Kernel {
		return scan.InKernel(db)
	}
	return scan.InUserSpace(db), nil
}

func (j *scanJob) scan(name string, data []byte) error {
	var printErr error
	err := j.scanner.Each(data, func(event regex.Event) bool {
		printErr = j.print(name, event)
		return printErr == nil
	})
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return printErr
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
