package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"go4.org/netipx"

	"github.com/baleen-xdp/baleen/internal/inspect/intake"
	"github.com/baleen-xdp/baleen/internal/lang/addrlist"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/source"
)

// A localFlag is --local, of the commands that judge captures.
type localFlag struct{ prefixes []string }

func (f *localFlag) add(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.prefixes, "local", nil, "do not judge packets from this `PREFIX`, which are the host's own; repeat it for several")
}

// addresses returns nil if there are none.
func (f *localFlag) addresses(a *app) (*netipx.IPSet, error) {
	if f.prefixes == nil {
		return nil, nil
	}
	var builder netipx.IPSetBuilder
	for prefix := range strings.SplitSeq(strings.Join(f.prefixes, ","), ",") {
		addresses, warning, err := addrlist.ParseEntry(source.Inline("--local", prefix).Trim())
		if err != nil {
			return nil, err
		}
		if warning != nil {
			a.say("%v", warning)
		}
		builder.AddRange(addresses)
	}
	return builder.IPSet()
}

func (f *localFlag) intake(a *app, unwrap policy.Tunnels, others ...policy.Tunnels) (*intake.Intake, error) {
	local, err := f.addresses(a)
	return intake.New(local, unwrap, others...), err
}

// captureNotes says why the verdicts on captures may not be those of a running filter.
func captureNotes(in *intake.Intake, policies ...*policy.Policy) (notes []string) {
	if n := in.Snapped(); n > 0 {
		notes = append(notes, counted(n, "packet")+" cut short by the snapshot length, and padded with zeros: capture with `tcpdump -s 0` for true verdicts")
	}
	if in.Sampled() && slices.ContainsFunc(policies, (*policy.Policy).LimitsRates) {
		notes = append(notes, "the capture is a sample, and rate limits meet only the packets in it: on the whole traffic they would drop more")
	}
	return append(notes, in.Notes()...)
}

func (a *app) warnAll(notes []string) {
	for _, note := range notes {
		a.warn("%s", note)
	}
}

// skippedLine goes after the totals. It is empty if every packet was judged.
func skippedLine(skipped intake.Skipped) string {
	if line := skipped.Describe(); line != "" {
		return "\n" + line
	}
	return ""
}

// estimateLine goes after the totals of a sampled capture.
func estimateLine(packets uint64, parts string) string {
	return fmt.Sprintf("\nthe capture is a sample, and stands for about %d packets: %s", packets, parts)
}
