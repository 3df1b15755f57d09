// Package live reads the running filters of a network namespace: their counters, bans and samples. It changes none.
package live

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/baleen-xdp/baleen/internal/compiler/tcpdump"
	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/kernel/dataplane"
	"github.com/baleen-xdp/baleen/internal/service/sample"
	"github.com/baleen-xdp/baleen/internal/service/sample/bytecode"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// The types of the kernel that readers get.
type (
	// Status is the filters and their counters.
	Status = dataplane.Status
	// An Attachment is a filter at work on an interface.
	Attachment = dataplane.Attachment
)

// Filters are those of the calling thread's namespace.
type Filters struct{ dataplane dataplane.Dataplane }

// Open returns the filters that a controller changes.
func Open(c *control.Controller) Filters {
	return Filters{dataplane.Dataplane{PinDir: c.PinDir, Added: c.Folder().Added()}}
}

// Status reads the filters and their counters.
func (f Filters) Status(ctx context.Context) (Status, error) { return f.dataplane.Status(ctx) }

// StatusWithRoute is Status, but fails unless a running policy has the route.
func (f Filters) StatusWithRoute(ctx context.Context, route string) (Status, error) {
	status, err := f.Status(ctx)
	if err == nil {
		err = CheckSelection(sample.Selection{Routes: []string{route}}, status)
	}
	return status, err
}

// Usage measures their tables.
func (f Filters) Usage(ctx context.Context) (dataplane.Usage, error) { return f.dataplane.Usage(ctx) }

// ErrNoKnown says that no policy has used known sources.
var ErrNoKnown = dataplane.ErrNoKnown

// KnownFill measures the table of known sources.
func (f Filters) KnownFill(ctx context.Context) (dataplane.Fill, error) {
	return f.dataplane.KnownFill(ctx)
}

// Bans lists the bans in force, by address, route and rule.
func (f Filters) Bans(ctx context.Context) ([]control.Ban, error) {
	bans, err := f.dataplane.Bans(ctx)
	slices.SortFunc(bans, func(x, y control.Ban) int {
		if order := cmp.Or(x.Source.Addr().Compare(y.Source.Addr()), cmp.Compare(x.Route, y.Route)); order != 0 {
			return order
		}
		return cmp.Compare(x.Decider(), y.Decider())
	})
	return bans, err
}

// Sample gives a sink packets from all the filters, until the context ends or the last filter is detached.
func (f Filters) Sample(ctx context.Context, request sample.Request, sink sample.Sink) (sample.Totals, error) {
	return f.dataplane.Sample(ctx, request, sink)
}

// KernelTest makes a request's Test of a program that was compiled without tables.
func KernelTest(p tcpdump.Program) *bytecode.Program { return bytecode.Encode(p.Code.Func()) }

// TestsSamples is false if the filters are too old to heed a request's Test.
func (f Filters) TestsSamples(ctx context.Context) (bool, error) {
	return f.dataplane.TestsSamples(ctx)
}

// An UnknownNameError is a route or a rule that no policy in force has.
type UnknownNameError struct{ kind, name string }

func (e UnknownNameError) Error() string {
	return fmt.Sprintf("there is no %s %q: `baleen status` lists them", e.kind, e.name)
}

// CheckSelection refuses a name that would just choose nothing.
func CheckSelection(s sample.Selection, status Status) error {
	if len(status.Labels) == 0 {
		return dataplane.ErrNothingToSample
	}
	for _, name := range s.Routes {
		if !slices.ContainsFunc(status.Labels, func(l verdict.Label) bool { return l.Route == name }) {
			return UnknownNameError{"route", name}
		}
	}
	for _, name := range s.Rules {
		if !slices.ContainsFunc(status.Labels, sample.Selection{Rules: []string{name}}.Holds) {
			return UnknownNameError{"rule", name}
		}
	}
	return nil
}
