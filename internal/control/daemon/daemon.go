// Package daemon decides when to change filters, and leaves how to package control.
//
// Each source of changes has its own goroutine, so that none waits for another: upkeep, deadlines, reloads,
// the watching of files, a fleet, the guard, and each request on a socket. They meet only in the controller's transactions.
package daemon

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"

	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/control/fleet"
	"github.com/baleen-xdp/baleen/internal/guard/attack"
	"github.com/baleen-xdp/baleen/internal/inspect/live"
	"github.com/baleen-xdp/baleen/internal/retry"
)

const (
	// surveyInterval is for what the kernel does not announce: sysctls, and filters that someone has removed.
	surveyInterval = time.Second
	// stopTime is how long changes that are under way get to finish.
	stopTime = 5 * time.Second
	// longestHoldUp is how long the network may have to wait for the filters.
	longestHoldUp = 3 * time.Second
)

// Config says what a daemon serves.
type Config struct {
	control.Duty
	// Fleet, if not nil, takes the place of the duty's policy.
	Fleet *fleet.Follower
	Watch bool
	// BeforeNetwork is set if the network may be waiting for the daemon, which then must not wait for the network.
	BeforeNetwork bool
	// Reload asks for the policy to be read again.
	Reload <-chan os.Signal
	// ReadLimit is the time that each file or host name of a policy may take. It has a default.
	ReadLimit time.Duration

	// Notify, if not nil, is told when an attack starts, changes or ends. It must not wait.
	Notify func(attack.Event)

	// Listen is the address of the metrics and the health check, or empty for none.
	Listen string
	// MustListen is set if the operator chose the address. The default may be taken, which is no reason to go unfiltered.
	MustListen bool
	API        APISocket
	Log        *slog.Logger
}

// A Daemon keeps the filters of the process's network namespace in force.
type Daemon struct {
	Config
	controller *control.Controller
	keeper     *control.Keeper
	watcher    watcher
	ledger     *ledger
	// changed and newDeadline wake the upkeep and the rollback.
	changed, newDeadline wakeUp
	// requests are those of `baleen reload`.
	requests chan reloadRequest
	// commanded is set once a command has changed a filter.
	commanded atomic.Bool

	statsLock sync.Mutex
	stats     Stats
}

// A wakeUp holds at most one signal, so that sending never waits.
type wakeUp chan struct{}

func (w wakeUp) send() {
	select {
	case w <- struct{}{}:
	default:
	}
}

// untilNetwork spaces out the attempts at what needs the network.
func untilNetwork() retry.Backoff {
	return retry.Backoff{First: time.Second / 2, Longest: 30 * time.Second}
}

// New returns a daemon that has done nothing yet.
func New(controller *control.Controller, config Config) *Daemon {
	config.ReadLimit = cmp.Or(config.ReadLimit, defaultReadLimit)
	d := &Daemon{
		Config: config, controller: controller, keeper: controller.NewKeeper(config.Duty),
		changed: make(wakeUp, 1), newDeadline: make(wakeUp, 1), requests: make(chan reloadRequest),
		ledger: newLedger(live.Open(controller).Status),
	}
	return d
}

// Run returns when the context ends, and leaves the filters running.
func (d *Daemon) Run(ctx context.Context) error {
	ready := sync.OnceFunc(func() { d.notify(systemd.SdNotifyReady) })
	if d.BeforeNetwork {
		d.controller.AwaitSetUp(true)
		defer time.AfterFunc(longestHoldUp, ready).Stop()
	}
	stopMetrics, err := d.serveMetrics(ctx)
	if err != nil {
		return err
	}
	defer stopMetrics()
	stopSocket, err := d.serveSocket()
	if err != nil {
		return err
	}
	defer stopSocket()
	serveAPI, stopAPI, err := d.openAPI()
	if err != nil {
		return err
	}
	defer stopAPI()

	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	interfaceChanges := d.controller.Kernel().InterfaceChanges(ctx)
	if err := d.takeOver(ctx); err != nil {
		return err
	}
	// What was not confirmed goes back before anything is restored.
	rollback := d.controller.NewRollback()
	pause := d.rollBack(ctx, rollback)
	running.Go(func() { d.watchDeadlines(ctx, rollback, pause) })
	d.keep(ctx)
	running.Go(func() { d.keepUp(ctx, interfaceChanges) })
	running.Go(func() { d.ledger.open(ctx) })
	running.Go(func() { d.standGuard(ctx) })
	reloads := newReloader(d)
	if err := reloads.atStart(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	serveAPI()
	d.Log.Info("ready")
	ready()
	running.Go(func() { d.followFeeds(ctx) })
	if d.Fleet != nil {
		running.Go(func() { d.follow(ctx) })
	}
	reloads.run(ctx)
	d.notify(systemd.SdNotifyStopping)
	d.Log.Info("stopping; the filters stay")
	return nil
}

func (d *Daemon) takeOver(ctx context.Context) error {
	report, err := d.keeper.Start(ctx)
	d.log(report)
	return err
}

func (d *Daemon) notify(message string) {
	if _, err := systemd.SdNotify(false, message); err != nil {
		d.Log.Warn("cannot notify systemd", "error", err)
	}
}

// keepUp restores filters whenever something may have happened to them.
func (d *Daemon) keepUp(ctx context.Context, interfaceChanges <-chan struct{}) {
	for surveys := time.Tick(surveyInterval); ; d.keep(ctx) {
		select {
		case <-ctx.Done():
			return
		case <-d.changed:
		case <-interfaceChanges:
		case <-surveys:
		}
	}
}

// keep returns when Stats shows the outcome.
func (d *Daemon) keep(ctx context.Context) {
	d.log(d.keeper.Keep(ctx))
}

func (d *Daemon) followFeeds(ctx context.Context) {
	for refresher := d.keeper.NewRefresher(); retry.Sleep(ctx, surveyInterval); {
		report := refresher.Step(ctx)
		if d.log(report); len(report.Events) > 0 {
			d.changed.send()
		}
	}
}

func (d *Daemon) watchDeadlines(ctx context.Context, rollback *control.Rollback, pause time.Duration) {
	defer rollback.Close()
	for ; ; pause = d.rollBack(ctx, rollback) {
		select {
		case <-ctx.Done():
			return
		case <-d.newDeadline:
		case <-time.After(pause):
		}
	}
}

// rollBack returns the time until it should be called again.
func (d *Daemon) rollBack(ctx context.Context, rollback *control.Rollback) time.Duration {
	report, pause := rollback.Step(ctx)
	if d.log(report); len(report.Events) > 0 {
		d.changed.send()
	}
	if !rollback.Waiting() {
		return surveyInterval // a command that could not reach the socket may still start a wait
	}
	return pause
}
