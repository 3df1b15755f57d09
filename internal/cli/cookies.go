package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/baleen-xdp/baleen/internal/compile"
	"github.com/baleen-xdp/baleen/internal/dataplane"
	"github.com/baleen-xdp/baleen/internal/policy"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// cookieFlags are those of apply that concern `syncookie` and `unsolicited`.
type cookieFlags struct{ tune, allowForwarding bool }

func (f *cookieFlags) addTo(command *cobra.Command) {
	command.Flags().BoolVar(&f.tune, "tune", false, "set the sysctls that SYN cookies need, until the last filter is detached")
	command.Flags().BoolVar(&f.allowForwarding, "allow-forwarding", false,
		"accept unsolicited on a host that forwards, where it matches the forwarded packets too")
}

// cookieLosses says what this host's sysctls take from a policy's cookies.
func cookieLosses(p *policy.Policy) []string {
	if !p.AnswersSYNs() {
		return nil
	}
	return dataplane.CookieSysctls().Losses()
}

// prepareCookies fits a program and its filter to this host.
func (a *app) prepareCookies(p *policy.Policy, program *compile.Program, filter *dataplane.Filter, interfaces []string, hook dataplane.Hook, flags cookieFlags) (err error) {
	if p.DecidesBySockets() && !flags.allowForwarding {
		reason, err := dataplane.Forwarding(interfaces)
		if err != nil {
			return err
		} else if reason != "" {
			return fmt.Errorf("this host forwards packets (%s), and `unsolicited` matches those for containers and virtual machines, "+
				"which have no socket here: narrow the rule to this host's own traffic, and pass --allow-forwarding", reason)
		}
	}
	filter.UsesCookies = p.AnswersSYNs() || p.AsksSockets()
	if !p.AnswersSYNs() {
		if flags.tune {
			a.warn("--tune changes nothing, since the policy has no syncookie rule")
		}
		return nil
	}
	if filter.Tune = flags.tune; !flags.tune {
		for _, loss := range cookieLosses(p) {
			a.warn("%s", loss)
		}
	}
	program.Host, err = a.dataplane().CookieHost(interfaces, hook)
	return err
}

// cookieRow is the counts of cookies in status.
type cookieRow struct {
	Sent     uint64 `json:"sent"`
	Accepted uint64 `json:"accepted"`
	Refused  uint64 `json:"refused"`
}

// newCookieRow adds the hook's counts to the kernel's. It is nil if no policy has used cookies.
func newCookieRow(status dataplane.Status, counters report) *cookieRow {
	if status.Cookies == nil {
		return nil
	}
	row := &cookieRow{counters.Answered.Packets, status.Cookies.Accepted, status.Cookies.Refused}
	for i, label := range status.Labels {
		if label == verdict.BadCookies {
			row.Refused += status.Tallies[i].Packets
		}
	}
	return row
}

func (r cookieRow) String() string {
	return fmt.Sprintf("SYN cookies: %d sent, %d accepted, %d refused", r.Sent, r.Accepted, r.Refused)
}
