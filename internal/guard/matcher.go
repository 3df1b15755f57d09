package guard

import (
	"context"
	"fmt"
	"net/netip"
	"strings"

	"github.com/baleen-xdp/baleen/internal/added"
	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A matcher reports whether a rule of the guard would drop a frame. It runs the code that the kernel would.
type matcher func(frame []byte) bool

func newMatcher(ground policy.Ground, match string, lists added.Lists) (matcher, error) {
	ctx, rule := context.Background(), added.Rule{Name: "trial", Origin: added.Guard, Terms: added.Terms{Match: match, Action: added.Drop}}
	p, faults := policy.Added(ctx, ground, []added.Placed{{Rule: rule}}, lists)
	if err := faults[rule.Label()]; err != nil {
		return nil, err
	}
	program, err := compiler.Unoptimized(ctx, p)
	if err != nil {
		return nil, err
	}
	judge := program.NewJudge()
	judge.SetDeadline(0, added.LongestTTL)
	return func(frame []byte) bool { return program.Labels[judge.Judge(frame).Counter()].Verdict == verdict.Drop }, nil
}

// SSHPort is spared on every host.
const SSHPort = 22

// Lifelines matches every SSH connection that is open, or is being opened past its SYN, and all that etcd sends.
func Lifelines(sshPorts []uint16, etcd []netip.AddrPort) string {
	ports := fmt.Sprint("dst port ", SSHPort)
	for _, port := range sshPorts {
		if port != SSHPort {
			ports += fmt.Sprint(" or dst port ", port)
		}
	}
	terms := []string{"(tcp and (" + ports + ") and tcp[tcpflags] & tcp-syn = 0)"}
	for _, member := range etcd {
		terms = append(terms, fmt.Sprintf("(src host %s and tcp src port %d)", member.Addr(), member.Port()))
	}
	return strings.Join(terms, " or ")
}
