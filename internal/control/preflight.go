package control

import (
	"context"
	"fmt"
	"slices"

	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/control/state"
	"github.com/baleen-xdp/baleen/internal/kernel/host"
	"github.com/baleen-xdp/baleen/internal/lang/lint"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/memory"
	"github.com/baleen-xdp/baleen/internal/service/cookie"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// checked is what the preflight of a change has found.
type checked struct {
	indexes  []int
	facts    host.Facts
	warnings warning.List
}

// preflight checks a policy against this host. Every load goes through it, so all give the same warnings.
func (c *Controller) preflight(code *compiled, change Change) (found checked, err error) {
	p, options := code.policy, change.Options
	var lines lifelines
	if code.linted {
		found.warnings = lintWarnings(p)
		record, _ := c.folder.Read() // the commit reports a record that cannot be read
		lines = lifelines{change.SSH, record.Etcd}
	}
	interfaces, err := c.kernel.Interfaces()
	if err != nil {
		return found, err
	}
	if found.indexes, err = indexesOf(interfaces, change.Interfaces); err != nil {
		return found, err
	}
	found.facts, err = c.kernel.Survey(host.Query{
		Interfaces: found.indexes, Peers: lines.peers(), UsesSockets: usesSockets(p), AnswersSYNs: p.AnswersSYNs(), AsksSockets: p.AsksSockets(),
		Tuned: options.Tune && p.AnswersSYNs(),
	})
	if err != nil {
		return found, err
	}
	if code.linted {
		advice := "with --confirm 60s a mistake is taken back"
		if change.ConfirmWithin > 0 {
			advice = fmt.Sprintf("it is taken back in %s", change.ConfirmWithin)
		}
		if roomToLint(p) {
			found.warnings.AddDiagnostics(warning.LockOut, lint.OwnSubnets(p, found.facts.Subnets)...)
		}
		found.warnings.Add(lines.check(code.program, found.facts, advice)...)
	}
	err = found.checkCookies(p, options)
	return found, err
}

func lintWarnings(p *policy.Policy) warning.List {
	if !roomToLint(p) {
		warnings := warning.OfFile(p.Warnings)
		warnings.Addf(warning.Policy, "there is too little memory to look for likely mistakes in a policy of this size")
		return warnings
	}
	return warning.OfFile(slices.Concat(p.Warnings, lint.Policy(p)))
}

func roomToLint(p *policy.Policy) bool { return memory.Room(lint.Memory(p)) == nil }

// fallbackWarning is complete only after the program's eBPF has been generated.
func fallbackWarning(program *compiler.Program) (warnings warning.List) {
	if program.Fallback != nil {
		warnings.Addf(warning.Policy, "%v", program.Fallback)
	}
	return warnings
}

func (c *checked) checkCookies(p *policy.Policy, options state.Options) error {
	answers := p.AnswersSYNs()
	if options.Tune && !answers {
		c.warnings.Addf(warning.Policy, "--tune changes nothing, since the policy has no syncookie rule")
	}
	forwarding := c.facts.Forwarding
	if options.AllowForwarding {
		forwarding = ""
	}
	running := p
	if options.Monitor {
		running = p.Monitoring()
	}
	if forwarding != "" && running.DecidesBySockets() {
		return fmt.Errorf("this host forwards packets (%s), and `unsolicited` matches those for containers and virtual machines, "+
			"which have no socket here: narrow the rule to this host's own traffic, and pass --allow-forwarding", forwarding)
	}
	if !answers {
		c.warnings.Add(c.facts.Warnings...)
		return nil
	}
	if !options.Tune {
		c.warnings.Add(cookieLosses(c.facts.Sysctls)...)
	}
	if forwarding != "" {
		c.warnings.Addf(warning.Host, "this host forwards packets (%s): keep `syncookie` off ports that are translated to a container, "+
			"whose connections it would break", forwarding)
	}
	c.warnings.Add(c.facts.Warnings...)
	return nil
}

func cookieLosses(sysctls cookie.Sysctls) (warnings warning.List) {
	for _, loss := range sysctls.Losses() {
		warnings.Addf(warning.Host, "%s", loss)
	}
	return warnings
}

// Check is the part of the preflight that needs no host: it compiles a policy down to eBPF, and warns of likely mistakes.
func Check(ctx context.Context, p *policy.Policy) (*compiler.Program, warning.List, error) {
	program, err := compiler.ForKernel(ctx, p)
	if err != nil {
		return nil, nil, err
	}
	if _, err := program.XDP(ctx, compiler.Live); err != nil {
		return nil, nil, err
	}
	return program, append(lintWarnings(p), fallbackWarning(program)...), nil
}

// CookieLosses says what this host's sysctls take from a policy's cookies. It needs no privileges.
func CookieLosses(p *policy.Policy) warning.List {
	if !p.AnswersSYNs() {
		return nil
	}
	return cookieLosses(host.CookieSysctls())
}
