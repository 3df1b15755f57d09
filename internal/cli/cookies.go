package cli

import (
	"fmt"

	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/control/state"
	"github.com/baleen-xdp/baleen/internal/kernel/dataplane"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
)

// cookieLosses says what this host's sysctls take from a policy's cookies.
func cookieLosses(p *policy.Policy) []string {
	if !p.AnswersSYNs() {
		return nil
	}
	return dataplane.CookieSysctls().Losses()
}

// prepareCookies fits a program and its filter to this host.
func (a *app) prepareCookies(p *policy.Policy, program *compiler.Program, filter *dataplane.Filter, interfaces []string, options state.Options) error {
	answers := p.AnswersSYNs()
	if options.Tune && !answers {
		a.warn("--tune changes nothing, since the policy has no syncookie rule")
	}
	if filter.UsesCookies = answers || p.AsksSockets(); !filter.UsesCookies {
		return nil
	}
	forwarding, err := dataplane.Forwarding(interfaces)
	if err != nil {
		return err
	}
	if forwarding != "" && p.DecidesBySockets() && !options.AllowForwarding {
		return fmt.Errorf("this host forwards packets (%s), and `unsolicited` matches those for containers and virtual machines, "+
			"which have no socket here: narrow the rule to this host's own traffic, and pass --allow-forwarding", forwarding)
	}
	if !answers {
		return nil
	}
	if filter.Tune = options.Tune; !options.Tune {
		for _, loss := range cookieLosses(p) {
			a.warn("%s", loss)
		}
	}
	if forwarding != "" && !options.AllowForwarding {
		a.warn("this host forwards packets (%s): keep `syncookie` off ports that are translated to a container, whose connections it would break", forwarding)
	}
	program.Host, err = a.dataplane().CookieHost(interfaces, options.Hook)
	return err
}

// cookieRow is the counts of cookies in status.
type cookieRow struct {
	Sent     uint64 `json:"sent"`
	Accepted uint64 `json:"accepted"`
	Refused  uint64 `json:"refused"`
}

// newCookieRow adds the hook's counts to the kernel's. It is nil if no policy has used cookies.
func newCookieRow(status dataplane.Status) *cookieRow {
	if status.Cookies == nil {
		return nil
	}
	sent, refused := status.CookieCounts()
	return &cookieRow{sent, status.Cookies.Accepted, status.Cookies.Refused + refused}
}

func (r cookieRow) String() string {
	return fmt.Sprintf("SYN cookies: %d sent, %d accepted, %d refused", r.Sent, r.Accepted, r.Refused)
}
