package e2e

import (
	"bufio"
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

func TestTcpdumpOnAnyInterfaceBehindABridge(t *testing.T) {
	tcpdump := testbed.NeedTool(t, "tcpdump")
	s, network := newShell(t), testbed.NewNetwork(t)
	server := network.Server
	s.ok(server.Netlink.LinkAdd(&netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "br0", TxQLen: -1}}))
	s.ok(server.Netlink.LinkSetMaster(server.Link(testbed.Interface), server.Link("br0")))
	s.ok(server.Netlink.LinkSetUp(server.Link("br0")))
	policy := s.write("dns.yaml", onlyDNS)

	const queries = 3
	record := func(link string) string {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		// At the default snapshot length, tcpdump's ring has room for only a few packets.
		command := exec.CommandContext(ctx, tcpdump, "-i", "any", "-y", link, "-s", "2048", "--immediate-mode", "-c", fmt.Sprint(2*queries+1), "-w", "-", "udp")
		var file strings.Builder
		command.Stdout = &file
		messages, err := command.StderrPipe()
		s.ok(err)
		server.Do(func() { s.ok(command.Start()) })
		for lines := bufio.NewScanner(messages); lines.Scan(); {
			if strings.Contains(lines.Text(), "listening on") {
				network.Client.Send(testbed.Interface, slices.Repeat([][]byte{dns}, queries-1)...)
				network.Client.Send(testbed.Interface, good1)
				server.Send(testbed.Interface, dnsAnswer)
			}
		}
		s.ok(command.Wait())
		return s.write(link, file.String())
	}
	s.run(0, "replay", policy, record("LINUX_SLL2")).says().shows("3 packets: 2 passed, 1 dropped\nnot judged: 1 outbound, 3 duplicate\n")
	s.run(0, "replay", policy, record("LINUX_SLL")).says("more than once").shows("not judged: 1 outbound\n")
}
