package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"github.com/gofrs/flock"

	"github.com/baleen-xdp/baleen/internal/control/fleet"
	"github.com/baleen-xdp/baleen/internal/control/state"
	"github.com/baleen-xdp/baleen/internal/kernel/dataplane"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
)

const (
	tick = 200 * time.Millisecond
	// surveyInterval is for what the kernel does not announce: sysctls, and filters that someone has removed.
	surveyInterval = time.Second
	retryInterval  = 30 * time.Second
)

// Config says what a daemon serves.
type Config struct {
	// Policy is an absolute path. If it is empty, the daemon keeps whatever is recorded.
	Policy string
	// Fleet, if not nil, takes the place of Policy.
	Fleet      *fleet.Follower
	Interfaces []string
	Options    state.Options
	Watch      bool
	// Reload asks for the policy to be read again.
	Reload   <-chan os.Signal
	Resolver expr.Resolver
	Log      *slog.Logger
}

// A Daemon keeps the filters of the process's network namespace in force.
type Daemon struct {
	Config
	controller *Controller
	watcher    watcher
	kept       map[string]upkeep
	// postponed is set if a reload left out an interface that waited for a confirmation.
	postponed bool
	adopted   adoption

	statsLock sync.Mutex
	stats     Stats
}

// New takes over the controller, whose warnings go to the log.
func New(controller *Controller, config Config) *Daemon {
	d := &Daemon{Config: config, controller: controller, kept: map[string]upkeep{}}
	controller.Warn = d.warn
	d.report(state.Record{}, "starting")
	return d
}

func (d *Daemon) warn(format string, args ...any) { d.Log.Warn(fmt.Sprintf(format, args...)) }

func (d *Daemon) notify(message string) {
	if _, err := systemd.SdNotify(false, message); err != nil {
		d.Log.Warn("cannot notify systemd", "error", err)
	}
}

// Run returns when the context ends, and leaves the filters running.
func (d *Daemon) Run(ctx context.Context) error {
	calls := make(chan call)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	release, err := d.claim(calls, ctx.Done())
	if err != nil {
		return err
	}
	defer release()
	links := dataplane.LinkChanges(ctx.Done())
	if err := d.start(); err != nil {
		return err
	}
	d.Log.Info("ready")
	d.notify(systemd.SdNotifyReady)
	tasks := make(chan func())
	if d.Fleet != nil {
		defer d.follow(ctx, tasks)()
	}
	ticks, surveys := time.Tick(tick), time.Tick(surveyInterval)
	for {
		select {
		case <-ctx.Done():
			d.notify(systemd.SdNotifyStopping)
			d.Log.Info("stopping; the filters stay")
			return nil
		case c := <-calls:
			d.answer(c)
		case task := <-tasks:
			task()
			continue
		case <-d.Reload:
			if d.notify(systemd.SdNotifyReloading); d.Fleet != nil {
				d.rejoin()
			} else {
				_ = d.reload(bySignal) // logged
			}
			d.notify(systemd.SdNotifyReady)
		case <-ticks:
			if d.expire(); !d.Watch || !d.watcher.settled() && !d.resumes() {
				continue
			}
			_ = d.reload(byWatch) // logged
		case <-links:
		case <-surveys:
		}
		d.keep()
	}
}

// claim makes this the namespace's only daemon. On a disk that is full or read-only it goes on without a socket,
// since a filter matters more.
func (d *Daemon) claim(calls chan<- call, done <-chan struct{}) (release func(), err error) {
	folder := d.controller.Folder
	lock := flock.New(folder.Path(daemonLockName))
	unlock, err := folder.Lock()
	if err == nil {
		defer unlock()
		var alone bool
		if alone, err = lock.TryLock(); err == nil && !alone {
			return nil, errors.New("another `baleen serve` runs in this network namespace")
		}
	}
	if errors.Is(err, os.ErrPermission) {
		return nil, fmt.Errorf("%w: run as root, or set BALEEN_STATE_DIR", err)
	}
	if err == nil {
		listener, listenErr := listen(folder)
		if err = listenErr; err == nil {
			go accept(listener, calls, done)
			return func() { _ = errors.Join(listener.Close(), os.Remove(folder.Path(socketName)), lock.Close()) }, nil
		}
	}
	d.Log.Error("cannot use the state folder, so other commands cannot reach the daemon", "error", err)
	return func() { _ = lock.Close() }, nil
}

// start fails only if that leaves the daemon with nothing to keep.
func (d *Daemon) start() error {
	if _, err := d.controller.running(); err != nil {
		return err
	}
	if _, err := d.controller.Folder.Read(); err != nil {
		d.Log.Error("cannot read the record", "error", err)
	}
	d.expire()
	_ = d.controller.withRecord(func(record state.Record) (save bool, _ error) {
		for _, name := range d.Interfaces {
			if iface := record.Interfaces[name]; iface.InForce == nil && iface.Confirmed != nil {
				iface.InForce = iface.Confirmed
				record.Interfaces[name], save = iface, true
			}
		}
		return dropTrial(record) || save, nil
	})
	d.keep()
	if d.Fleet != nil {
		d.resume(atStart)
		d.keep()
	}
	if d.Policy == "" {
		return nil
	}
	d.leaveFleet()
	err := d.reload(atStart)
	d.keep()
	if running, _ := d.controller.running(); len(running) > 0 {
		return nil
	}
	return err
}

func (d *Daemon) expire() {
	if _, overdue := d.controller.Waiting(); !overdue {
		return
	}
	takenBack, err := d.controller.Expire()
	if takenBack != nil {
		d.Log.Warn("took back a policy that was not confirmed", "interfaces", takenBack)
	}
	if err != nil {
		d.Log.Error("cannot take back a policy", "error", err)
	}
	d.countReload(err)
}

func (d *Daemon) resumes() bool {
	if !d.postponed {
		return false
	}
	waiting, _ := d.controller.Waiting()
	return !waiting
}

// answer carries out the request of a command on the side, which gets the warnings too.
func (d *Daemon) answer(c call) {
	if own, _ := filepath.Abs(d.controller.PinDir); c.PinDir != own {
		go c.answer(reply{}, fmt.Errorf("`baleen serve` uses this state folder with BALEEN_PIN_DIR=%s, not %s", own, c.PinDir))
		return
	}
	var r reply
	d.controller.Warn = func(format string, args ...any) {
		d.warn(format, args...)
		r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
	}
	result, err := d.controller.handle(c.Request)
	d.controller.Warn, r.Result = d.warn, result
	switch {
	case err != nil:
		d.Log.Error("a command failed", "error", err)
	case c.Apply != nil:
		d.applied(*c.Apply, "command")
		if d.Fleet != nil && slices.ContainsFunc(c.Apply.Interfaces, func(name string) bool { return slices.Contains(d.Interfaces, name) }) {
			r.Warnings = append(r.Warnings, "this node follows a fleet: the next revision replaces this policy, and SIGHUP to `baleen serve` ends it sooner")
		}
	case c.Detach:
		d.Log.Info("detached", "interfaces", result.Changed)
	case c.Confirm:
		d.Log.Info("confirmed", "interfaces", result.Changed)
	case result.Changed != nil:
		d.Log.Warn("took back a policy that was not confirmed", "interfaces", result.Changed)
	}
	if c.Apply != nil || c.Expire && result.Changed != nil {
		d.countReload(err)
	}
	go c.answer(r, err)
}

func (d *Daemon) applied(change Change, why cause) {
	for _, name := range change.Interfaces {
		d.kept[name] = upkeep{surroundings: d.survey(name)}
	}
	d.Log.Info("applied", "policy", change.Bundle.Name, "interfaces", change.Interfaces, "cause", why)
}
