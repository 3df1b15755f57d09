package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/dev/testbed/gen"
)

const jumboMTU = 9000

func (l lab) raiseMTUs(iface string) {
	for _, host := range []*testbed.Host{l.Server, l.Client} {
		l.ok(host.Netlink.LinkSetMTU(host.Link(iface), jumboMTU))
	}
}

// aroundTheTag reads a frame across the place from which the kernel takes its outer tag.
const aroundTheTag = `version: 1
malformed: continue
rules:
  - {name: type, match: 'ether[12:2] = 0x8100', action: count}
  - {name: into, match: 'ether[11:2] & 0xff = 0x88', action: count}
  - {name: out-of, match: 'ether[14:4] & 0xfffffff = 0xa0800', action: count}
  - {name: behind, match: 'ether[18] = 0x45', action: count}
  - {name: anywhere, match: 'ether[8 + (len & 7) + (len & 2):4] % 7 < 3', action: count}
  - {name: ten, match: vlan 10, action: count}
  - {name: tagged, match: vlan and len & 1 = 0, action: count}
  - {name: all, action: drop}
`

// A packet socket sends a frame of more than a page with only its Ethernet header in the first buffer.
func TestLiveHooksCountAsReplayDoes(t *testing.T) {
	rng := testbed.Rand(t)
	policies := []string{aroundTheTag, gen.Policy(rng, 6)}
	if !testbed.InVM() {
		policies = append(policies, gen.Policy(rng, 3), gen.Policy(rng, 60), gen.KeyPolicy(rng, 200))
	}
	for _, hook := range []string{"tc", "xdp"} {
		l := newLab(t)
		// With no addresses and no IPv6, the client sends nothing of its own.
		l.Client = testbed.NewHost(t)
		l.Client.Do(func() { l.ok(os.WriteFile("/proc/sys/net/ipv6/conf/default/disable_ipv6", []byte("1"), 0)) })
		l.Connect(eth1)
		l.raiseMTUs(eth1)
		for _, text := range policies {
			var frames [][]byte
			for len(frames) < 200 {
				if frame := gen.Frame(rng); len(frame) >= 20 && len(frame) < 3000 {
					frames = append(frames, frame, slices.Concat(frame, make([]byte, 5000)))
				}
			}
			policy := l.write("p.yaml", text)
			want := l.run(0, "replay", policy, l.capture(frames...), "--json").counters()
			l.run(0, "apply", policy, "-i", eth1, "--hook", hook)
			for some := range slices.Chunk(frames, 50) {
				l.Client.Send(eth1, some...)
			}
			var got counters
			l.eventually("the frames are judged", func() bool {
				got = l.status()
				return got.Passed.Packets+got.Dropped.Packets >= len(frames)
			})
			for i, row := range want.Rules {
				if got.Rules[i] != row {
					t.Fatalf("%s counts %+v, and replay %+v, in\n%.3000s", hook, got.Rules[i], row, text)
				}
			}
			l.run(0, "detach", "-i", eth1)
		}
	}
}

func TestLiveJumboFrames(t *testing.T) {
	onEveryHook(t, func(l lab, hook string) {
		l.raiseMTUs(eth0)
		policy := l.policy(`name: regex, match: 'payload ~ /needle|end\z/', action: drop`, "name: load, match: 'payload[8000] = 0x21', action: drop")
		l.run(0, "apply", policy, "-i", eth0, "--hook", hook).says()
		server, client := l.listenUDP(), l.dial("udp", testbed.Server6, udpPort)
		filler := strings.Repeat("x", 8500)
		// Buffers end somewhere in here, depending on the kernel.
		for at := 3200; at < 4200; at += 5 {
			l.send(client, filler[:at]+"needle"+filler[at:])
		}
		good := filler[:4000] + "end" + filler[4000:]
		l.send(client, filler[:8000]+"needle", filler+"end", filler[:8000]+"!", good)
		l.receive(server, good)
		l.wantPackets(map[string]int{"regex": 202, "load": 1})
	})
}

func TestLiveChangeBetweenXDPAndTC(t *testing.T) {
	l := newLab(t)
	l.run(0, "apply", l.policy(dropBad), "-i", eth0)
	stop := l.traffic()
	for _, hook := range []string{"tc", "xdp-generic", "tc"} {
		l.run(0, "apply", l.policy(dropBad), "-i", eth0, "--hook", hook).says().prints("eth0: replaced (" + hook + ")\n")
		if interfaces := l.status().Interfaces; len(interfaces) != 1 || (l.programID(eth0) == 0) != (hook == "tc") {
			t.Errorf("at %s: %+v", hook, interfaces)
		}
	}
	l.run(0, "apply", l.policy(dropBad), "-i", eth0).prints("eth0: replaced (tc)\n")
	l.wantPackets(map[string]int{"bad": stop()})
	l.run(0, "detach", "-i", eth0)
	qdiscs, err := l.Server.Netlink.QdiscList(l.Server.Link(eth0))
	l.ok(err)
	if slices.ContainsFunc(qdiscs, func(q netlink.Qdisc) bool { return q.Type() == "clsact" }) {
		t.Error("the qdisc is left")
	}
	l.wantNothingLeft()
}
