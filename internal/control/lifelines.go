package control

import (
	"cmp"
	"net/netip"
	"net/url"
	"strconv"

	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/kernel/host"
	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/lang/lint"
	"github.com/baleen-xdp/baleen/internal/verdict"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// lifelines are the connections without which a mistake could not be mended from afar.
type lifelines struct {
	ssh  lint.Connection
	etcd []netip.AddrPort
}

func (l lifelines) peers() (peers []netip.Addr) {
	if l.ssh.Remote.IsValid() {
		peers = append(peers, l.ssh.Remote.Addr())
	}
	for _, member := range l.etcd {
		peers = append(peers, member.Addr())
	}
	return peers
}

// check runs their packets through a program. The advice ends a warning about SSH.
func (l lifelines) check(program *compiler.Program, facts host.Facts, advice string) (warnings warning.List) {
	if len(facts.Peers) == 0 {
		return nil
	}
	judge := judgeOf(program)
	if _, arrives := facts.Peers[l.ssh.Remote.Addr()]; arrives {
		client, server := l.ssh.Remote, l.ssh.Local
		if rule := l.ssh.CutBy(judge); rule != "" {
			warnings.Addf(warning.LockOut, "this cuts off the SSH connection that you are using: %s drops its packets, from %s to %s; %s", rule, client, server, advice)
		} else if rule := l.ssh.RefusedBy(judge); rule != "" {
			warnings.Addf(warning.LockOut, "your SSH connection stays, but you cannot make another: %s drops a SYN from %s to %s; %s", rule, client.Addr(), server, advice)
		}
	}
	for _, member := range l.etcd {
		own, arrives := facts.Peers[member.Addr()]
		if !arrives {
			continue
		}
		if rule := cutFromEtcd(member, own, judge); rule != "" {
			warnings.Addf(warning.LockOut, "%s drops packets from etcd at %s: this node would get no later revision, and no rollback", rule, member)
			break
		}
	}
	return warnings
}

// cutBy names the first that a program would cut off, or returns "".
func (l lifelines) cutBy(program *compiler.Program, facts host.Facts) string {
	judge := judgeOf(program)
	if _, arrives := facts.Peers[l.ssh.Remote.Addr()]; arrives && l.ssh.CutBy(judge) != "" {
		return "the SSH connection that you are using, from " + l.ssh.Remote.String()
	}
	for _, member := range l.etcd {
		if own, arrives := facts.Peers[member.Addr()]; arrives && cutFromEtcd(member, own, judge) != "" {
			return "etcd at " + member.String()
		}
	}
	return ""
}

// judgeOf takes a policy, or one added rule in the first slot.
func judgeOf(program *compiler.Program) lint.Judge {
	judge := program.NewJudge()
	judge.SetDeadline(0, added.LongestTTL)
	return func(frame []byte) verdict.Label { return program.Labels[judge.Judge(frame).Counter()] }
}

// cutFromEtcd returns the rule that cuts a node's connection or keeps it from making another, or "".
func cutFromEtcd(member netip.AddrPort, node netip.Addr, judge lint.Judge) string {
	const ephemeralPort = 40000
	connection := lint.Connection{Remote: member, Local: netip.AddrPortFrom(node, ephemeralPort)}
	return cmp.Or(connection.CutBy(judge), connection.UnansweredBy(judge))
}

// EtcdMembers returns the addresses behind the URLs of etcd, but for loopback, which no filter for a flood is on.
// A name that cannot be looked up is left out.
func EtcdMembers(endpoints []string, resolve expr.Resolver) (members []netip.AddrPort) {
	if resolve == nil {
		resolve = expr.SystemResolver
	}
	for _, endpoint := range endpoints {
		u, err := url.Parse(endpoint)
		if err != nil {
			continue
		}
		port, _ := strconv.ParseUint(u.Port(), 10, 16)
		literal, err := netip.ParseAddr(u.Hostname())
		addresses := []netip.Addr{literal}
		if err != nil {
			addresses, _ = resolve(u.Hostname())
		}
		for _, address := range addresses {
			if !address.IsLoopback() {
				members = append(members, netip.AddrPortFrom(address.Unmap().WithZone(""), uint16(port)))
			}
		}
	}
	return members
}

// CheckRevision warns if a policy for a fleet would cut its nodes off from etcd.
func CheckRevision(program *compiler.Program, members []netip.AddrPort) (warnings warning.List) {
	judge := judgeOf(program)
	for _, member := range members {
		// The nodes' addresses are not known, so the member's own stands in.
		if rule := cutFromEtcd(member, member.Addr(), judge); rule != "" {
			warnings.Addf(warning.LockOut, "%s drops packets from etcd at %s: a node that reaches it through a filtered interface would get no later revision, "+
				"and no rollback; with --canary such a node goes back by itself", rule, member)
			break
		}
	}
	return warnings
}
