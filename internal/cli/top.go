package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/baleen-xdp/baleen/internal/inspect/live"
	"github.com/baleen-xdp/baleen/internal/inspect/top"
	"github.com/baleen-xdp/baleen/internal/service/sample"
)

const (
	// topRate puts a source that sends 1% of a flood within about a tenth of its true rate.
	topRate     = 2000
	minInterval = 100 * time.Millisecond
	// textWidth is that of a view that goes to no terminal.
	textWidth = 100
)

type topJob struct {
	*app
	selection selectionFlags
	interval  time.Duration
	count     int
	asJSON    bool

	filters  live.Filters
	board    *top.Board
	sampling chan struct{} // closed when it is on
	began    func()
}

func (a *app) topCommand() *cobra.Command {
	j := &topJob{app: a}
	command := &cobra.Command{
		Use:   "top",
		Short: "Watch attacks, the rates of rules, and the busiest sources and ports",
		Args:  operands(),
		RunE:  a.run(func([]string) error { return j.top() }),
	}
	j.selection.add(command)
	command.Flags().Var(aTime(&j.interval, time.Second), "interval", "`TIME` between updates")
	command.Flags().IntVarP(&j.count, "count", "n", 0, "print `N` updates as plain text, and end; the default, off a terminal, is 1")
	command.Flags().BoolVar(&j.asJSON, "json", false, "print each update as a line of JSON")
	return command
}

func (j *topJob) top() error {
	request, err := j.selection.request(topRate, top.Snapshot)
	switch {
	case err != nil:
		return err
	case j.interval < minInterval:
		return usagef("--interval must be at least %s", minInterval)
	case j.count < 0:
		return usagef("--count cannot be negative")
	}
	if err := j.checkNames(request.Selection); err != nil {
		return err
	}
	j.filters, j.board, j.sampling = j.app.filters(), top.NewBoard(request.Selection), make(chan struct{})
	j.began = sync.OnceFunc(func() { close(j.sampling) })

	interrupted, stop := untilInterrupted()
	defer stop()
	ctx, cancel := context.WithCancel(interrupted)
	defer cancel()
	sampled := make(chan error)
	go func() {
		_, err := j.filters.Sample(ctx, request, j)
		cancel()
		sampled <- err
	}()
	select {
	case <-j.sampling:
		err = j.show(ctx)
	case <-ctx.Done():
	}
	cancel()
	return errors.Join(err, <-sampled)
}

// Take counts a sample.
func (j *topJob) Take(p sample.Packet) error {
	j.board.Take(p)
	return nil
}

// Idle lets the view begin.
func (j *topJob) Idle() error {
	j.began()
	return nil
}

func (j *topJob) read() (top.State, error) {
	status, err := j.filters.Status(j.ctx)
	if err != nil {
		return top.State{}, err
	}
	var interfaces []string
	for _, attachment := range status.Attachments {
		interfaces = append(interfaces, fmt.Sprintf("%s (%s)", attachment.Interface, attachment.Hook))
	}
	state := top.State{Time: time.Now(), Title: "baleen on " + strings.Join(interfaces, ", "), Status: status}
	state.Attacks, state.AttacksError = j.controller().Folder().Attacks().Read()
	known, err := j.knownUse()
	if known != nil {
		state.Title += ", with " + known.String()
	}
	return state, err
}

func (j *topJob) update() error {
	state, err := j.read()
	if err == nil {
		j.board.Update(state)
	}
	return err
}

func (j *topJob) print(isFirst bool) error {
	if j.asJSON {
		return j.encodeJSON(struct {
			Version int `json:"version"`
			top.Update
		}{jsonVersion, j.board.Latest()}, "")
	}
	if !isFirst {
		j.printf("\n")
	}
	j.printf("%s", j.board.Text(textWidth))
	return nil
}

func (j *topJob) show(ctx context.Context) error {
	if err := j.update(); err != nil {
		return err
	}
	ticker := time.NewTicker(j.interval)
	defer ticker.Stop()
	if display, ok := j.Stdout.(*os.File); ok && j.count == 0 && !j.asJSON && isTerminal(display) && j.Getenv("TERM") != "dumb" {
		terminal := top.Terminal{Display: display, Color: j.Getenv("NO_COLOR") == ""}
		if isTerminal(j.Stdin) {
			terminal.Keyboard = j.Stdin
		}
		return j.board.Show(ctx, terminal, ticker.C, j.read)
	}
	for i := range max(j.count, 1) {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		if err := j.update(); err != nil {
			return err
		}
		if err := j.print(i == 0); err != nil {
			return err
		}
		if err := j.out.Flush(); errors.Is(err, syscall.EPIPE) {
			j.out.Reset(j.Stdout)
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}
