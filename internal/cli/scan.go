package cli

import (
	"errors"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/replay"
)

// A scanJob is the scan command.
type scanJob struct {
	*app
	engine replay.Engine
	start  bool

	matcher *regex.Matcher
	faults  []error // of the files that could not be read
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
	for _, path := range args[1:] {
		j.progress.show("scanning "+inputName(path), 0, 0)
		var failure error
		if err := j.withContent(path, func(data []byte) { failure = j.scan(printable(path), data) }); err != nil {
			j.faults = append(j.faults, err)
		}
		if failure != nil {
			return failure
		}
	}
	return errors.Join(j.faults...)
}

func (j *scanJob) scan(name string, data []byte) (err error) {
	j.matcher.Each(data, func(event regex.Event) bool {
		err = j.print(name, event)
		return err == nil
	})
	return err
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
