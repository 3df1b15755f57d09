package cli

import (
	"log/slog"
	"os"
	"os/signal"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/control/daemon"
	"github.com/baleen-xdp/baleen/internal/control/fleet"
	"github.com/baleen-xdp/baleen/internal/control/state"
	"github.com/baleen-xdp/baleen/internal/guard/notify"
)

const listenOff = "off"

func (a *app) serveCommand() *cobra.Command {
	var job daemon.Config
	var logFormat, apiGroup string
	var programs, urls []string
	command := &cobra.Command{
		Use:   "serve [POLICY -i IFACE... | -i IFACE... --etcd URL --node NAME]",
		Short: "Keep filters in force through reloads and reboots, and serve metrics",
		Long: "Keep filters in force through reloads and reboots, and serve metrics.\n" +
			"With no POLICY it keeps what apply has recorded. baleen reload, or SIGHUP, reads the policy again. The filters outlast it.\n" +
			"With --etcd and --node it follows the revisions of a fleet, and starts from the last good one if etcd is down.",
	}
	flags := command.Flags()
	where := addFleetFlags(command)
	node := flags.String("node", "", "follow the fleet, and report to it as `NAME`")
	command.RunE = a.run(func(args []string) (err error) {
		job.MustListen = flags.Changed("listen")
		if job.Fleet, err = a.follower(flags, where, *node); err != nil {
			return err
		}
		if err := takeServeOperands(&job, args); err != nil {
			return err
		}
		if err := checkConfirmFlag(flags, job.ConfirmWithin); err != nil {
			return err
		}
		job.Log = slog.New(slog.NewTextHandler(a.Stderr, nil))
		if logFormat == "json" {
			job.Log = slog.New(slog.NewJSONHandler(a.Stderr, nil))
		}
		hooks, faults := notifyHooks(programs, urls)
		for _, fault := range faults {
			if !job.BeforeNetwork {
				return fault
			}
			job.Log.Error("a hook is left out, so that the host does not boot unfiltered", "error", fault)
		}
		if job.API, err = apiSocket(flags, job.API.Path, apiGroup); err != nil && !job.BeforeNetwork {
			return err
		} else if err != nil {
			job.Log.Error("the API is left out, so that the host does not boot unfiltered", "error", err)
		}
		return a.serve(job, hooks)
	})
	flags.StringSliceVarP(&job.Interfaces, "interface", "i", nil, "network interface `IFACE`; repeat it, or use commas, for several")
	addOptionFlags(command, &job.Options)
	flags.BoolVar(&job.Watch, "watch", false, "reload when the policy, or a file that it names, changes")
	flags.Var(aTime(&job.ConfirmWithin, 0), "confirm", "with --watch, take a change back unless baleen confirm follows within `TIME`")
	flags.BoolVar(&job.BeforeNetwork, "before-network", false, "start before the network is up: be ready within 3s, and retry what needs the network")
	flags.StringVar(&job.Listen, "listen", "127.0.0.1:9464", "serve /metrics and /healthz on `ADDRESS`, or off")
	flags.StringVar(&job.API.Path, "api", "", "serve the API on a Unix socket at `PATH`, which only root may use")
	flags.StringVar(&apiGroup, "api-group", "", "let the members of `GROUP` use the API too")
	flags.StringArrayVar(&programs, "notify-exec", nil, "when an attack starts, changes or ends, run the program at `PATH` with a line of JSON as its input; repeat it for several")
	flags.StringArrayVar(&urls, "notify-url", nil, "post the same line to `URL`; repeat it for several")
	flags.Var(oneOf(&logFormat, "text", "json"), "log-format", "the form of the log on standard error")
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
	return &fleet.Follower{Access: where.Access, Group: where.group, Node: node, Release: version()}, nil
}

func takeServeOperands(job *daemon.Config, args []string) (err error) {
	if len(args) > 0 {
		job.Interfaces = append(job.Interfaces, args[1:]...)
	}
	switch {
	case job.Fleet != nil && (len(args) > 0 || job.Watch):
		return usagef("a node takes its policy from etcd, so it takes no POLICY and no --watch; for several interfaces, repeat -i")
	case slices.Contains(job.Interfaces, "") || (len(args) > 0 || job.Fleet != nil) && len(job.Interfaces) == 0:
		return usagef("missing -i IFACE")
	case job.ConfirmWithin > 0 && !job.Watch:
		return usagef("--confirm is for the changes that --watch finds")
	case job.Fleet != nil:
		return nil
	case len(args) == 0 && (job.Watch || job.Options != state.Options{Hook: control.Hooks[0]}):
		return usagef("missing POLICY")
	case len(args) == 0:
		return nil
	case args[0] == stdio:
		return usagef("serve reads its policy more than once, so that must be a file")
	}
	job.Policy, err = filepath.Abs(args[0])
	return err
}

var tcpAddress = regexp.MustCompile(`^\w+://|^[^/]*:\d+$|^\d+$`)

// apiSocket returns no socket with an error.
func apiSocket(flags *pflag.FlagSet, path, group string) (none daemon.APISocket, _ error) {
	const longestPath = 107 // of a socket's address
	switch {
	case path == "" && (flags.Changed("api") || flags.Changed("api-group")):
		return none, usagef("missing --api PATH")
	case tcpAddress.MatchString(path):
		return none, usagef("--api takes the path of a Unix socket, such as /run/baleen/api.sock: for TCP, put a reverse proxy before that")
	case len(path) > longestPath:
		return none, usagef("--api: no client could connect, since the path is longer than %d bytes", longestPath)
	case !flags.Changed("api-group"):
		return daemon.APISocket{Path: path}, nil
	}
	if named, err := user.LookupGroup(group); err == nil {
		group = named.Gid
	}
	id, err := strconv.ParseUint(group, 10, 31)
	if err != nil {
		return none, usagef("--api-group: there is no group %q", group)
	}
	return daemon.APISocket{Path: path, Group: new(int(id))}, nil
}

func notifyHooks(programs, urls []string) (hooks []notify.Hook, faults []error) {
	for _, path := range programs {
		if hook, err := notify.Program(path); err == nil {
			hooks = append(hooks, hook)
		} else {
			faults = append(faults, usagef("--notify-exec: %w", err))
		}
	}
	for i, url := range urls {
		if hook, err := notify.URL(url); err == nil {
			hooks = append(hooks, hook)
		} else { // it may hold a token, so it is not quoted
			faults = append(faults, usagef("--notify-url number %d: %w", i+1, err))
		}
	}
	return hooks, faults
}

func (a *app) serve(job daemon.Config, hooks []notify.Hook) error {
	ctx, stop := signal.NotifyContext(a.ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	job.Reload, job.Resolver, job.SSH = hangups, a.Resolver, control.SSHConnection(a.Getenv)
	if job.Listen == listenOff {
		job.Listen = ""
	}
	notifier := notify.Start(hooks, job.Log)
	defer notifier.Close()
	job.Notify = notifier.Notify
	return daemon.New(a.controller(), job).Run(ctx)
}
