package cli

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/baleen-xdp/baleen/internal/control/daemon"
	"github.com/baleen-xdp/baleen/internal/control/fleet"
	"github.com/baleen-xdp/baleen/internal/control/metrics"
	"github.com/baleen-xdp/baleen/internal/control/state"
	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/kernel/dataplane"
)

const listenOff = "off"

type serveJob struct {
	daemon.Config
	listen, logFormat string
	// mustListen is set if the operator chose the address. The default may be taken, which is no reason to go unfiltered.
	mustListen bool
}

func (a *app) serveCommand() *cobra.Command {
	var job serveJob
	command := &cobra.Command{
		Use:   "serve [POLICY -i IFACE... | -i IFACE... --etcd URL --node NAME]",
		Short: "Keep filters in force through reloads and reboots, and serve metrics",
		Long: "Keep filters in force through reloads and reboots, and serve metrics.\n" +
			"With no POLICY it keeps what apply has recorded. SIGHUP reads the policy again. The filters outlast it.\n" +
			"With --etcd and --node it follows the revisions of a fleet, and starts from the last good one if etcd is down.",
	}
	flags := command.Flags()
	where := addFleetFlags(command)
	node := flags.String("node", "", "follow the fleet, and report to it as `NAME`")
	command.RunE = a.run(func(args []string) (err error) {
		job.mustListen = flags.Changed("listen")
		if job.Fleet, err = a.follower(flags, where, *node); err != nil {
			return err
		}
		if err := job.takeOperands(args); err != nil {
			return err
		}
		return a.serve(job)
	})
	flags.StringSliceVarP(&job.Interfaces, "interface", "i", nil, "network interface `IFACE`; repeat it, or use commas, for several")
	addOptionFlags(command, &job.Options)
	flags.BoolVar(&job.Watch, "watch", false, "reload when the policy, or a file that it names, changes")
	flags.StringVar(&job.listen, "listen", "127.0.0.1:9464", "serve /metrics and /healthz on `ADDRESS`, or off")
	flags.Var(oneOf(&job.logFormat, "text", "json"), "log-format", "the form of the log on standard error")
	return command
}

// follower is nil unless some flag speaks of a fleet. The environment alone makes no server a node.
func (a *app) follower(flags *pflag.FlagSet, where *fleetFlags, node string) (*fleet.Follower, error) {
	var meant bool
	flags.Visit(func(flag *pflag.Flag) {
		meant = meant || flag.Name == "node" || flag.Name == "group" || strings.HasPrefix(flag.Name, "etcd")
	})
	if !meant {
		return nil, nil
	}
	if err := where.complete(a.Getenv); err != nil {
		return nil, err
	}
	if node == "" {
		return nil, usagef("missing --node NAME")
	} else if err := fleet.CheckName(node); err != nil {
		return nil, usagef("--node %q: %w", node, err)
	}
	kernel, _ := os.ReadFile("/proc/sys/kernel/osrelease") // every Linux has it
	return &fleet.Follower{Access: where.Access, Group: where.group, Node: node, Kernel: strings.TrimSpace(string(kernel)), Release: version()}, nil
}

func (job *serveJob) takeOperands(args []string) (err error) {
	if len(args) > 0 {
		job.Interfaces = append(job.Interfaces, args[1:]...)
	}
	for i, name := range job.Interfaces {
		if primary, err := dataplane.PrimaryName(name); err == nil { // or else it may come later
			job.Interfaces[i] = primary
		}
	}
	switch {
	case job.Fleet != nil && (len(args) > 0 || job.Watch):
		return usagef("a node takes its policy from etcd, so it takes no POLICY and no --watch; for several interfaces, repeat -i")
	case slices.Contains(job.Interfaces, "") || (len(args) > 0 || job.Fleet != nil) && len(job.Interfaces) == 0:
		return usagef("missing -i IFACE")
	case job.Fleet != nil:
		return nil
	case len(args) == 0 && (job.Watch || job.Options != state.Options{Hook: dataplane.Auto}):
		return usagef("missing POLICY")
	case len(args) == 0:
		return nil
	case args[0] == stdio:
		return usagef("serve reads its policy more than once, so that must be a file")
	}
	job.Policy, err = filepath.Abs(args[0])
	return err
}

func (a *app) serve(job serveJob) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)

	log := slog.New(slog.NewTextHandler(a.Stderr, nil))
	if job.logFormat == "json" {
		log = slog.New(slog.NewJSONHandler(a.Stderr, nil))
	}
	a.progress = &progress{}
	a.warnings = func(format string, args ...any) { log.Warn(fmt.Sprintf(format, args...)) }
	job.Reload, job.Resolver, job.Log = hangups, a.Resolver, log
	if job.Fleet != nil {
		job.Fleet.Log = log
	}
	d := daemon.New(a.controller(), job.Config)

	if job.listen != listenOff {
		mux := http.NewServeMux()
		mux.Handle("GET /metrics", metrics.Handler(a.dataplane(), processMetrics(d), a.warn))
		mux.Handle("GET /healthz", healthCheck(d))
		server := &http.Server{Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute}
		defer func() { _ = server.Close() }()
		switch listener, err := net.Listen("tcp", job.listen); {
		case err == nil:
			log.Info("listening", "address", listener.Addr().String())
			go func() { _ = server.Serve(listener) }() // returns when it is closed
		case job.mustListen:
			return fmt.Errorf("--listen: %w", err)
		default:
			log.Error("no metrics or health check: choose another address with --listen", "error", err)
		}
	}
	return d.Run(ctx)
}

func processMetrics(d *daemon.Daemon) func() metrics.Process {
	return func() metrics.Process {
		s := d.Stats()
		p := metrics.Process{
			Reloads: s.Reloads, FailedReloads: s.FailedReloads, LastReloadFailed: s.LastReloadFailed,
			Unconfirmed: s.Pending, Healthy: len(s.Problems) == 0,
		}
		if d.Fleet != nil {
			health := d.Fleet.Health()
			p.Fleet = &metrics.Fleet{Group: d.Fleet.Group, Revision: s.Revision.Number, Connected: health.Connected, Failing: health.Failing}
		}
		return p
	}
}

func healthCheck(d *daemon.Daemon) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if problems := d.Stats().Problems; len(problems) > 0 {
			http.Error(w, escape.Except(strings.Join(problems, "\n"), "\n"), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	}
}
