package e2e

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

const (
	// dropBad drops what starts with "ba". It has no pattern, and so loads quickly under emulation.
	dropBad     = "name: bad, match: 'udp and payload[0:2] == 0x6261', action: drop"
	dropPattern = "name: bad, match: payload ~ /bad/, action: drop"
)

// The tests named TestLive are those whose result could depend on the kernel's version.
func TestOnOldKernel(t *testing.T) { testbed.OnOldKernel(t, "^TestLive|^TestKernelEngine") }

func onEveryHook(t *testing.T, test func(l lab, hook string)) {
	hooks := []string{"xdp", "tc", "xdp-generic"}
	if testbed.InVM() {
		hooks = hooks[:2] // generic XDP runs the same program, and TestLiveChangeBetweenXDPAndTC covers its hook
	}
	for _, hook := range hooks {
		t.Run(hook, func(t *testing.T) { test(newLab(t), hook) })
	}
}

func TestLiveSockets(t *testing.T) {
	onEveryHook(t, func(l lab, hook string) {
		policy := l.policy("name: udp, match: udp and payload ~ /bad/, action: drop", "name: tcp, match: tcp dst port 80 and payload ~ /bad/, action: drop")
		l.run(0, "apply", policy, "-i", eth0, "--hook", hook).says().prints("eth0: attached (" + hook + ")\n")
		server, listener := l.listenUDP(), l.listenTCP(80)
		for _, address := range serverAddresses {
			l.send(l.dial("udp", address, udpPort), "so bad", strings.Repeat("x", 1400)+"bad", "good")
			l.receive(server, "good")

			client, dropped := l.dial("tcp", address, 80), l.status().packets("tcp")
			served := l.accept(listener)
			l.send(client, "good")
			l.receive(served, "good")
			l.send(client, "bad")
			l.eventually("the segment is dropped", func() bool { return l.status().packets("tcp") > dropped })
			// With the rule gone, TCP sends it again.
			l.run(0, "apply", l.write("open.yaml", "version: 1\nrules: [{name: udp, match: udp, action: drop}]"), "-i", eth0)
			l.receive(served, "bad")
			l.run(0, "apply", policy, "-i", eth0).prints("eth0: replaced (" + hook + ")\n")
		}
		l.wantPackets(map[string]int{"udp": 4})

		l.run(0, "detach", "-i", eth0).says().prints("eth0: detached\n")
		l.send(l.dial("udp", testbed.Server4, udpPort), "bad")
		l.receive(server, "bad")
		l.wantNothingLeft()
		l.run(0, "status").prints("no filter is attached\n")
		l.run(0, "detach", "-i", eth0).says().prints("eth0: nothing to detach\n")
	})
}

func TestLiveFragmentsToAnotherPortArriveWhole(t *testing.T) {
	onEveryHook(t, func(l lab, hook string) {
		policy := l.write("p.yaml", "version: 1\nroutes: [{match: udp dst port 27015, profile: shut}]\nprofiles: {shut: {default: drop}}\n")
		l.run(0, "apply", policy, "-i", eth0, "--hook", hook)
		// Wherever a fragment starts, its first bytes read as the protected port.
		datagram, server := strings.Repeat("\x69\x87", 1500), l.listenUDP()
		for _, address := range serverAddresses {
			l.send(l.dial("udp", address, udpPort), datagram)
			l.receive(server, datagram)
		}
	})
}

func TestLiveVLAN(t *testing.T) {
	onEveryHook(t, func(l lab, hook string) {
		policy := l.policy("name: ten, match: vlan 10, action: drop", "name: dns, match: udp dst port 53, action: drop")
		if applied := l.run(0, "apply", policy, "-i", eth0, "--hook", hook); hook == "tc" {
			applied.says()
		} else {
			applied.says("ethtool -K eth0 rxvlan off")
		}
		for _, tags := range [][]testbed.Tag{nil, {{ID: 10}}, {{ID: 20}}, {{Type: testbed.EtherQinQ, ID: 30}, {ID: 20}}} {
			l.Client.Send(eth0, testbed.Layers{Tags: tags}.UDP(53, nil))
		}
		l.eventually("the frames are dropped", func() bool { return l.status().Dropped.Packets == 4 })
		l.wantPackets(map[string]int{"ten": 1, "dns": 3})
	})
}

func TestVLANWarningEndsWithItsAdvice(t *testing.T) {
	l, ethtool := newLab(t), testbed.NeedTool(t, "ethtool")
	l.Server.Do(func() { l.ok(exec.Command(ethtool, "-K", eth0, "rxvlan", "off").Run()) })
	l.run(0, "apply", l.policy("name: ten, match: vlan 10, action: drop"), "-i", eth0).says()
}

func TestLiveInterfacesWithoutEthernet(t *testing.T) {
	l := newLab(t)
	devices := []netlink.Link{&netlink.Tuntap{LinkAttrs: netlink.LinkAttrs{Name: "tun0"}, Mode: netlink.TUNTAP_MODE_TUN}}
	if testbed.InVM() { // where the module is sure to be
		devices = append(devices, &netlink.Gretun{
			LinkAttrs: netlink.LinkAttrs{Name: "gre1"}, Local: testbed.Server4.AsSlice(), Remote: testbed.Client4.AsSlice(),
		})
	}
	for _, device := range devices {
		l.Server.Do(func() { l.ok(netlink.LinkAdd(device)) })
		l.run(1, "apply", l.policy(dropBad), "-i", eth0, "-i", device.Attrs().Name).says("no Ethernet header")
	}
	l.run(1, "apply", l.policy(dropBad), "-i", eth0, "-i", "absent").says(`no interface "absent"`)
	l.run(1, "detach", "-i", "a-name-longer-than-any-can-be").says("no interface")
	if l.programID(eth0) != 0 {
		t.Error("a refused command attached a program")
	}
	l.wantNothingLeft()
}

func TestLiveLoopback(t *testing.T) {
	l := newLab(t)
	l.run(1, "apply", l.policy(dropBad), "-i", "lo", "--hook", "xdp").says("no native XDP", "--hook xdp-generic")
	l.run(0, "apply", l.policy(dropPattern), "-i", "lo").says("no native XDP").prints("lo: attached (xdp-generic)\n")
	server := l.listenUDP()
	l.Client = l.Server
	l.send(l.dial("udp", testbed.Server4, udpPort), strings.Repeat("x", 30000)+"bad", "good")
	l.receive(server, "good")
}

func TestLiveDefaultDropKeepsSSH(t *testing.T) {
	onEveryHook(t, func(l lab, hook string) {
		policy := l.write("p.yaml", "version: 1\nrules: [{name: ssh, match: tcp dst port 22, action: pass}]\ndefault: drop\n")
		l.run(0, "apply", policy, "-i", eth0, "--hook", hook)
		listener := l.listenTCP(22)
		for range 2 {
			for _, address := range serverAddresses {
				client := l.dial("tcp", address, 22)
				l.send(client, "hello")
				l.receive(l.accept(listener), "hello")
			}
			for _, host := range []*testbed.Host{l.Client, l.Server} {
				neighbours, err := host.Netlink.NeighList(host.Link(eth0).Attrs().Index, unix.AF_UNSPEC)
				l.ok(err)
				for _, neighbour := range neighbours {
					l.ok(host.Netlink.NeighDel(&neighbour))
				}
			}
		}
		if got := l.status().packets("essential"); got < 4 {
			l.Errorf("only %d packets were essential", got)
		}
	})
}

func TestApplyWarnsOfOwnSubnets(t *testing.T) {
	l := newLab(t)
	const policy = "version: 1\nsets: {bogons: [203.0.0.0/16]}\nrules: [{name: bogons, match: src net @bogons, action: drop}]\n"
	l.run(0, "apply", l.write("p.yaml", policy), "-i", eth0).says("own subnet 203.0.113.0/24")
}
