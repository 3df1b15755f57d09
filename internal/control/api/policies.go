package api

import (
	"cmp"
	"context"

	"github.com/baleen-xdp/baleen/client"
	"github.com/baleen-xdp/baleen/internal/control"
)

func (s *service) addPolicies() {
	add(s, s.compiling, "POST check", "check", "Validate a policy, and change nothing", s.check)
	add(s, s.compiling, "POST apply", "apply", "Put a policy in force", s.apply)
	// It has a deadline to meet, so nothing else may fill its lane.
	add(s, make(lane, 1), "POST confirm", "confirm", "Keep a policy that waits to be confirmed", s.confirm)
}

func submissionOf(p client.Policy) control.Submission {
	return control.Submission{Text: p.Text, Files: p.Files, Interfaces: p.Interfaces}
}

func (s *service) check(ctx context.Context, in *struct{ Body *client.Policy }) (client.Result, error) {
	routes, warnings, err := s.Check(ctx, submissionOf(*cmp.Or(in.Body, &client.Policy{})))
	return resultOf(routes, warnings), err
}

func (s *service) apply(ctx context.Context, in *struct{ Body *client.Change }) (_ client.Result, err error) {
	change := cmp.Or(in.Body, &client.Change{})
	submission := submissionOf(change.Policy)
	if submission.ConfirmWithin, err = parseTime("confirm", change.Confirm, 0); err != nil {
		return client.Result{}, err
	} else if change.Confirm != "" && !control.IsTimeToConfirm(submission.ConfirmWithin) {
		return client.Result{}, invalidf("confirm takes a time from 1s to 24h, such as 60s")
	}
	interfaces, warnings, err := s.Apply(ctx, submission)
	return resultOf(interfaces, warnings), err
}

func (s *service) confirm(ctx context.Context, in *struct {
	Interfaces []string `query:"interface,explode" doc:"Only on this interface. Repeat it for several."`
}) (client.Result, error) {
	result, err := s.Confirm(ctx, in.Interfaces)
	return resultOf(len(result.Changed), result.Warnings), err
}
