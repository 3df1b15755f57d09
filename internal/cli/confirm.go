package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/spf13/cobra"

	"github.com/baleen-xdp/baleen/internal/control/daemon"
	"github.com/baleen-xdp/baleen/internal/control/state"
	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
)

const (
	longestWait = 24 * time.Hour
	guardName   = "await-confirm"
)

func (a *app) confirmCommand() *cobra.Command {
	request := daemon.Request{Confirm: true}
	command := &cobra.Command{
		Use:   "confirm",
		Short: "Keep a policy that was applied with --confirm",
		Args:  operands(),
		RunE: a.run(func([]string) error {
			result, err := a.controller().Submit(request)
			for _, name := range result.Changed {
				a.printf("%s: confirmed\n", escape.Line(name))
			}
			if errors.Is(err, os.ErrPermission) {
				return fmt.Errorf("%w: %w", pindir.NeedRoot("confirming a policy"), err)
			}
			return err
		}),
	}
	command.Flags().StringSliceVarP(&request.Interfaces, "interface", "i", nil, "confirm only on `IFACE`")
	return command
}

// submitGuarded first starts the process that takes an unconfirmed change back. A daemon would too, but may be stopped meanwhile.
func (a *app) submitGuarded(controller *daemon.Controller, change daemon.Change) (daemon.Result, error) {
	if change.ConfirmWithin > 0 {
		applying, err := a.startGuard()
		if err != nil {
			return daemon.Result{}, fmt.Errorf("--confirm cannot start the process that goes back, so nothing was changed: %w", err)
		}
		defer func() { _ = applying.Close() }()
	}
	return controller.Submit(daemon.Request{Apply: &change})
}

// startGuard returns a pipe, whose end tells the guard that the apply is over, or was killed.
func (a *app) startGuard() (io.Closer, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	guard := exec.Command(self, guardName)
	guard.Env = append(os.Environ(), "BALEEN_PIN_DIR="+pindir.Named(a.Getenv), "BALEEN_STATE_DIR="+state.Named(a.Getenv))
	guard.SysProcAttr = ownSession()
	applying, err := guard.StdinPipe()
	if err != nil {
		return nil, err
	}
	return applying, guard.Start()
}

func (a *app) guardCommand() *cobra.Command {
	return &cobra.Command{Use: guardName, Hidden: true, Args: operands(), RunE: a.run(func([]string) error {
		_, _ = io.Copy(io.Discard, a.Stdin) // an error ends the wait too
		controller := a.controller()
		for pause := time.Tick(200 * time.Millisecond); ; <-pause {
			switch waiting, overdue := controller.Waiting(); {
			case !waiting:
				return nil
			case overdue:
				if _, err := controller.Submit(daemon.Request{Expire: true}); err != nil {
					time.Sleep(time.Second) // and try again
				}
			}
		}
	})}
}

// printWaiting is the part of status on policies that are not confirmed yet.
func (a *app) printWaiting() {
	record, _ := state.Open(state.Named(a.Getenv)).Read() // the counters are worth having without it
	for _, name := range record.Names() {
		if pending := record.Interfaces[name].Pending; pending != nil {
			a.printf("%s: taken back in %s, unless `baleen confirm` follows\n", escape.Line(name), pending.Left().Round(time.Second))
		}
	}
}
