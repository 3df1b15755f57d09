package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

func TestCardsOnOldKernel(t *testing.T) {
	if !testbed.OnVirtioCards(t) {
		return
	}
	for _, c := range []struct {
		name string
		test func(lab)
	}{
		{"cookies", cookiesInTheDriver}, {"raised-mtu", raisedMTU}, {"raised-mtu-no-entry", raisedMTUWithNoEntry},
		{"bond", bondMembers}, {"empty-bond", emptyBond}, {"released-bond", bondWithNoEntry},
		{"hidden-tags", cookiesBehindHiddenTags}, {"vlan", vlanOnACard}, {"bridge", bridgeOnABond}, {"lro", lroComesBack},
	} {
		t.Run(c.name, func(t *testing.T) {
			l := lab{newShell(t), testbed.NewCardNetwork(t)}
			l.pinDir, l.within = l.PinDir, l.Server.Do
			c.test(l)
		})
	}
}

func runAll(host *testbed.Host, lines ...string) {
	for _, line := range lines {
		host.Run(line)
	}
}

// moveAddress takes a host's IPv4 address off one device, and brings another up with it.
func (l lab) moveAddress(host *testbed.Host, from, to string) {
	address := map[*testbed.Host]fmt.Stringer{l.Server: testbed.Server4, l.Client: testbed.Client4}[host]
	runAll(host, "ip addr flush dev "+from, fmt.Sprintf("ip addr add %s/24 dev %s", address, to), "ip link set "+to+" up")
}

func (l lab) enslave(member string) {
	runAll(l.Server, "ip link set "+member+" down", "ip link set "+member+" master bond0", "ip link set "+member+" up")
}

func (l lab) addBond(members ...string) {
	l.Server.Run("ip link add bond0 type bond mode active-backup")
	for _, member := range members {
		l.enslave(member)
	}
	l.moveAddress(l.Server, eth0, "bond0")
}

func (l lab) addVLAN(host *testbed.Host, lower, from string) {
	host.Run("ip link add link " + lower + " name tagged type vlan id 10")
	l.moveAddress(host, from, "tagged")
}

func cookiesInTheDriver(l lab) {
	l.alwaysCookies()
	l.run(0, "apply", l.policy(cookiesRule), "-i", eth0).says().prints("eth0: attached (xdp)\n")
	l.wantCookie()
	l.run(0, "detach", "-i", eth0)
}

func raisedMTU(l lab) {
	const lower = "ip link set eth0 mtu 3506"
	l.run(0, "apply", l.policy(dropDNS), "-i", eth0)
	l.Server.Run("ip link set eth0 mtu 9000")
	l.run(0, "status").says("drops long frames", lower)
	l.run(0, "apply", l.policy(dropBad), "-i", eth0).says("drops long frames", lower).prints("eth0: replaced (xdp)\n")
	l.wantFiltering(true)

	l.run(1, "detach", "-i", eth0).says("passes every frame", lower).prints("")
	l.wantFiltering(false)
	l.run(0, "status").says("its driver still has an XDP program").prints("no filter is attached\n")
	l.Server.Run(lower)
	l.run(0, "detach", "-i", eth0).says().prints("eth0: detached\n")
	l.wantNothingLeft()

	l.Server.Run("ip link set eth0 mtu 9000")
	l.run(1, "apply", l.policy(dropBad), "-i", eth0, "--hook", "xdp").says("at this MTU (9000)", lower)
	l.mend([]string{lower}, "-i", eth0)
	l.run(0, "apply", l.policy(dropBad), "-i", eth0, "--hook", "xdp").says()
	l.wantFiltering(true)
}

func raisedMTUWithNoEntry(l lab) {
	l.run(0, "apply", l.policy(dropBad), "-i", eth0)
	l.pinAsReleased(eth0)
	l.Server.Run("ip link set eth0 mtu 9000")
	l.run(1, "detach", "-i", eth0).says("the policy stays in force").prints("")
	l.run(1, "apply", l.policy(dropDNS), "-i", eth0).says("takes no new program at this MTU")
	l.run(0, "status").mentions("policy.yaml")
	l.wantFiltering(true)
	l.Server.Run("ip link set eth0 mtu 1500")
	l.run(0, "detach", "-i", eth0)
	l.wantFiltering(false)
}

func lroComesBack(l lab) {
	l.Server.TakeLROCard("vmware")
	wantLRO := func(state string) {
		l.Helper()
		if offloads := l.Server.Run("ethtool -k vmware"); !strings.Contains(offloads, "large-receive-offload: "+state+"\n") {
			l.Errorf("want LRO %s:\n%s", state, offloads)
		}
	}
	wantLRO("on")
	l.run(0, "apply", l.policy(dropBad), "-i", "vmware").says("has no native XDP").prints("vmware: attached (xdp-generic)\n")
	l.run(0, "apply", l.policy(dropDNS), "-i", "vmware").says()
	wantLRO("off")
	l.run(0, "detach", "-i", "vmware").says()
	wantLRO("on")
	l.wantNothingLeft()
}

func loadedPrograms() (ids []ebpf.ProgramID) {
	for id, err := ebpf.ProgramGetNextID(0); err == nil; id, err = ebpf.ProgramGetNextID(id) {
		ids = append(ids, id)
	}
	return ids
}

func (l lab) awaitDevices(want string) {
	l.Helper()
	l.eventually("the filter is on "+want, func() bool {
		var names []string
		for _, iface := range l.status().Interfaces {
			for _, d := range iface.Devices {
				names = append(names, d.Name+":"+d.Hook)
			}
			names = append(names, iface.Faults...)
		}
		return strings.Join(names, " ") == want
	})
}

func bondMembers(l lab) {
	l.Connect(eth1)
	l.addBond(eth0)
	before := slices.Max(append(loadedPrograms(), 0))
	l.run(0, "apply", l.policy(dropDNS), "-i", "bond0").says().prints("bond0: attached (xdp) on eth0\n")
	l.run(0, "apply", l.policy(dropBad), "-i", "bond0").says().prints("bond0: replaced (xdp) on eth0\n")
	l.wantFiltering(true)
	l.run(1, "apply", l.policy(dropBad), "-i", eth0).says("eth0 receives for bond0")
	l.run(0, "detach", "-i", eth0).says("eth0 receives for bond0").prints("eth0: nothing to detach\n")

	l.enslave(eth1)
	l.run(0, "status").mentions("bond0 is filtered on eth0\n", "eth1 receives for bond0, and is not filtered")
	daemon := l.serve()
	l.awaitDevices("eth0:xdp eth1:xdp")
	l.Server.Run("ip link set eth1 nomaster")
	l.eventually("eth1 has no filter", func() bool { return l.attachedID(eth1) == 0 })
	l.connectRefusing("narrow")
	l.enslave("narrow")
	l.awaitDevices("eth0:xdp narrow:xdp-generic")
	l.wantFiltering(true)
	daemon.kill()

	l.run(0, "detach", "-i", "bond0").says().prints("bond0: detached\n")
	l.wantFiltering(false)
	l.wantNothingLeft()
	l.eventually("every program is freed", func() bool { return slices.Max(append(loadedPrograms(), 0)) <= before })
}

func emptyBond(l lab) {
	l.addBond()
	l.run(0, "apply", l.policy(dropBad), "-i", "bond0").says("no members yet").prints("bond0: attached (tc)\n")
	l.enslave(eth0)
	l.wantFiltering(true)
	l.serve()
	l.awaitDevices("eth0:xdp")
	l.wantFiltering(true)
}

func bondWithNoEntry(l lab) {
	l.addBond()
	l.run(0, "apply", l.policy(dropDNS), "-i", "bond0", "--hook", "xdp").says().prints("bond0: attached (xdp)\n")
	l.enslave(eth0)
	l.pinAsReleased("bond0")
	l.run(0, "apply", l.policy(dropBad), "-i", "bond0").says().prints("bond0: replaced (xdp)\n")
	l.wantFiltering(true)
}

// A veth strips tags, and virtio does not.
func cookiesBehindHiddenTags(l lab) {
	l.alwaysCookies()
	l.Connect(eth1)
	l.addBond(eth1)
	runAll(l.Server, "ip link add br0 type bridge", "ip link set bond0 master br0", "ip link set br0 up", "ethtool -K bond0 rxvlan off")
	l.addVLAN(l.Server, "br0", "bond0")
	l.addVLAN(l.Client, eth1, eth0)
	policy := l.policy(cookiesRule)
	for _, iface := range []string{eth1, "bond0", "br0", "tagged"} {
		l.run(1, "apply", policy, "-i", iface, "--hook", "xdp").says("`ethtool -K eth1 rxvlan off`")
		l.run(0, "apply", policy, "-i", iface).says("`ethtool -K eth1 rxvlan off`")
		l.wantCookie()
		l.wantChallenge(iface)
		l.run(0, "detach", "-i", iface)
	}
	l.Server.Run("ethtool -K eth1 rxvlan off")
	l.Client.Run("ethtool -K eth1 txvlan off gro on")
	l.run(0, "apply", policy, "-i", "bond0", "--hook", "xdp").prints("bond0: attached (xdp) on eth1\n")
	l.wantCookie()
	l.Server.Run("ethtool -K eth1 rxvlan on")
	l.run(0, "status").mentions("eth1, which receives for bond0, strips VLAN tags")
}

func vlanOnACard(l lab) {
	l.alwaysCookies()
	l.run(0, "apply", l.policy(dropDNS), "-i", eth0)
	l.Server.Run("ip link add link eth0 name tagged type vlan id 10")
	l.run(0, "apply", l.policy(dropDNS), "-i", "tagged").says("has another XDP program").prints("tagged: attached (xdp-generic)\n")
	l.run(0, "detach", "-i", eth0, "tagged")

	l.run(0, "apply", l.policy(cookiesRule, dropBad), "-i", "tagged").says().prints("tagged: attached (xdp) on eth0\n")
	l.wantFiltering(false) // untagged frames are not its own
	l.moveAddress(l.Server, eth0, "tagged")
	l.addVLAN(l.Client, eth0, eth0)
	l.wantFiltering(true)
	l.wantCookie()
	l.wantChallenge("tagged")
	l.run(0, "apply", l.policy("name: short, match: udp and len = 45, action: drop"), "-i", "tagged").says("still have the tag").prints("tagged: replaced (xdp-generic)\n")
	l.wantFiltering(true)
}

func bridgeOnABond(l lab) {
	l.Connect(eth1)
	l.addBond(eth0)
	// The client's two interfaces would answer for each other.
	l.Client.Run("ip link set eth1 address 02:00:00:00:00:77 arp off")
	runAll(l.Server, "ip link add br0 address 02:00:00:00:00:55 type bridge", "ip link set bond0 master br0", "ip link set eth1 master br0")
	l.moveAddress(l.Server, "bond0", "br0")
	l.run(0, "apply", l.policy(dropBad), "-i", "br0").says().prints("br0: attached (xdp) on eth0, eth1 (tc), br0 (tc)\n")
	l.wantFiltering(true)

	to := func(mac ...byte) []byte { return append(mac, testbed.Layers{}.UDP(udpPort, []byte("bad"))[6:]...) }
	own, guest, everyone := to(2, 0, 0, 0, 0, 0x55), to(2, 0, 0, 0, 0, 0x77), to(0xff, 0xff, 0xff, 0xff, 0xff, 0xff)
	if l.drops(eth0, guest, 1) || l.drops(eth0, everyone, 1) {
		l.Error("the card drops frames that the bridge forwards")
	}
	for _, iface := range []string{eth1, eth0} {
		l.Client.Send(iface, guest, own, everyone)
	}
	l.wantFiltering(true)
	l.wantPackets(map[string]int{"bad": 2 + 4})

	l.Server.Run("ip link set br0 address 02:00:00:00:00:56")
	l.Client.Run("ip neigh flush all")
	l.wantFiltering(true)
	l.run(0, "status").mentions("another address")
	l.Server.Run("ip link del br0")
	l.run(0, "status").mentions("eth0 still has the filter of an interface that it no longer receives for")
	l.run(0, "detach", "-i", "br0")
	l.wantNothingLeft()
}
