package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"

	"github.com/spf13/cobra"
	"go4.org/netipx"

	"github.com/baleen-xdp/baleen/internal/escape"
	"github.com/baleen-xdp/baleen/internal/inspect/intake"
	"github.com/baleen-xdp/baleen/internal/inspect/learn"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

// A learnJob is the learn command.
type learnJob struct {
	*app
	normal, attack, into string
	local                localFlag
	// faults are from damaged captures, whose packets before the damage were used.
	faults []error
}

func (a *app) learnCommand() *cobra.Command {
	job := &learnJob{app: a}
	command := &cobra.Command{
		Use:   "learn --normal CAPTURE [--attack CAPTURE]",
		Short: "Write rules that drop a flood, or allowlists for normal traffic",
		Args:  operands(),
		RunE:  a.run(func([]string) error { return job.run() }),
	}
	command.Flags().StringVar(&job.normal, "normal", "", "a `CAPTURE` from a quiet time; alone, it gives an allowlist for each UDP service")
	command.Flags().StringVar(&job.attack, "attack", "", "a `CAPTURE` of the attack, which may hold normal packets too")
	command.Flags().StringVar(&job.into, "into", "", "add the rules to `POLICY`, to monitor only, in place of printing a policy")
	job.local.add(command.Flags())
	return command
}

func (j *learnJob) run() error {
	switch {
	case j.normal == "" && j.attack == "":
		return usagef("missing --normal CAPTURE")
	case j.normal == stdio && j.attack == stdio:
		return usagef("standard input can be read only once")
	case j.into == stdio:
		return usagef("--into needs a file")
	}
	target := &policy.Policy{}
	if j.into != "" {
		var err error
		if target, err = j.loadPolicy(j.into); err != nil {
			return err
		}
	}
	result, err := j.learn(target.Unwrap)
	if err != nil {
		return err
	}
	if j.into == "" {
		j.printf("%s", result.Policy())
	} else {
		err = j.addTo(target, result)
	}
	return errors.Join(append(j.faults, err)...)
}

func (j *learnJob) learn(view policy.Tunnels) (*learn.Result, error) {
	local, err := j.local.addresses(j.app)
	if err != nil {
		return nil, err
	}
	normal, err := j.sample(j.normal, view, local)
	if err != nil {
		return nil, err
	}
	attack, err := j.sample(j.attack, view, local)
	if err != nil {
		return nil, err
	}
	j.progress.show("learning", 0, 0)
	if attack == nil {
		return learn.Allowlists(normal)
	}
	if normal == nil {
		j.warn("with no --normal capture, the harm of a rule cannot be known")
	}
	return learn.Floods(normal, attack)
}

// sample returns nil for no path.
func (j *learnJob) sample(path string, view policy.Tunnels, local *netipx.IPSet) (*learn.Sample, error) {
	if path == "" {
		return nil, nil
	}
	if path == stdio {
		// Ctrl-C reaches a whole pipeline. The first ends the capture that feeds this command, which then learns.
		interrupts := make(chan os.Signal, 1)
		signal.Notify(interrupts, os.Interrupt)
		defer func() { signal.Stop(interrupts); close(interrupts) }()
		go func() { <-interrupts; signal.Stop(interrupts) }()
	}
	sample, in := learn.NewSample(view), intake.New(local, view)
	err := j.readCapture(path, "reading", func(file io.Reader) error { return sample.AddCapture(in, file) })
	j.describe(path, in)
	switch _, namesItsFile := errors.AsType[*os.PathError](err); {
	case err == nil && sample.Packets() == 0 && in.Packets() > 0:
		return nil, fmt.Errorf("%s has only outbound packets", inputName(path))
	case err == nil && sample.Packets() == 0:
		return nil, fmt.Errorf("%s has no packets", inputName(path))
	case err == nil:
	case namesItsFile:
		return nil, err
	case sample.Packets() == 0:
		return nil, fmt.Errorf("%s: %w", inputName(path), err)
	default:
		j.faults = append(j.faults, fmt.Errorf("%s: %w", inputName(path), err))
	}
	return sample, nil
}

// describe says what is unusual about a capture that has been read.
func (j *learnJob) describe(path string, in *intake.Intake) {
	if skipped := in.Skipped().Describe(); skipped != "" {
		j.say("%s: %s", inputName(path), skipped)
	}
	notes := in.Notes()
	if in.Sampled() && path == j.normal {
		notes = append(notes, "it is a sample, so a rate limit that is proposed from it is too low")
	}
	for _, note := range notes {
		j.warn("%s: %s", inputName(path), note)
	}
}

func (j *learnJob) addTo(p *policy.Policy, result *learn.Result) error {
	added, err := result.AddToFile(j.ctx, j.into, p, j.policyOptions(false))
	for _, note := range result.Notes {
		j.say("%s", note)
	}
	switch {
	case err != nil:
	case added == nil:
		j.printf("%s: no rule to add\n", escape.Line(j.into))
	default:
		var names []string
		for _, rule := range added {
			names = append(names, rule.Name)
			// A policy in flow style gets no comments.
			j.say("%s: %s", rule.Name, strings.Join(rule.Notes, " "))
		}
		j.printf("%s: added %s, to monitor only\n", escape.Line(j.into), strings.Join(names, ", "))
	}
	return err
}
