package e2e

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

// wantFiltering checks whether a bad datagram over IPv4 arrives. A good one follows it only to show that it has not:
// it could overtake one that waits for ARP, or be left on the wire for the next call.
func (l lab) wantFiltering(want bool) {
	l.Helper()
	server := l.listenUDP()
	defer func() { l.ok(server.Close()) }()
	messages := []string{"bad"}
	if want {
		messages = append(messages, "good")
	}
	l.send(l.dial("udp", testbed.Server4, udpPort), messages...)
	l.receive(server, messages[len(messages)-1])
}

// wantCookie makes a TCP connection, which the filter must have answered.
func (l lab) wantCookie() {
	l.Helper()
	sent := func() int { return l.run(0, "status", "--json").counters().Cookies.Sent }
	before, listener := sent(), l.listenTCP(cookiePort)
	defer func() { l.ok(listener.Close()) }()
	l.send(l.dial("tcp", testbed.Server4, cookiePort), "hello")
	l.receive(l.accept(listener), "hello")
	if sent() == before {
		l.Error("the filter sent no cookie")
	}
}

func (l lab) alwaysCookies() {
	l.Server.Do(func() {
		l.ok(os.WriteFile("/proc/sys/net/ipv4/tcp_syncookies", []byte("2"), 0))
		l.ok(os.WriteFile("/proc/sys/net/ipv4/tcp_timestamps", []byte("2"), 0))
	})
}

func (r result) mentions(parts ...string) {
	r.t.Helper()
	for _, part := range parts {
		if !strings.Contains(r.stdout, part) {
			r.t.Errorf("want %q on standard output:\n%s", part, r.stdout)
		}
	}
}

type finding struct{ Level, Topic, Text, Command string }

// faults runs doctor, which must change nothing.
func (l lab) faults(args ...string) (faults []finding) {
	l.Helper()
	before := l.pins()
	var report struct {
		Version, Faults int
		Findings        []finding
		Interfaces      []struct{ Findings []finding }
	}
	l.ok(json.Unmarshal([]byte(l.run(0, append([]string{"doctor", "--json"}, args...)...).stdout), &report))
	for _, iface := range report.Interfaces {
		report.Findings = append(report.Findings, iface.Findings...)
	}
	faults = slices.DeleteFunc(report.Findings, func(f finding) bool { return f.Level != "fault" })
	if report.Version != 1 || report.Faults != len(faults) || l.pins() != before {
		l.Errorf("version %d, %d faults of %+v, and %d pins after %d", report.Version, report.Faults, faults, l.pins(), before)
	}
	return faults
}

// mend runs the commands that doctor gives, and checks that they leave no fault.
func (l lab) mend(want []string, args ...string) {
	l.Helper()
	var commands []string
	for _, fault := range l.faults(args...) {
		commands = append(commands, fault.Command)
	}
	if !slices.Equal(commands, want) {
		l.Fatalf("doctor gives %q, want %q", commands, want)
	}
	for _, command := range commands {
		l.Server.Run(command)
	}
	if faults := l.faults(args...); len(faults) > 0 {
		l.Errorf("these remain: %+v", faults)
	}
}

func TestLiveReloadLeavesTheDriverAlone(t *testing.T) {
	l := newLab(t)
	l.run(0, "apply", l.policy(dropDNS), "-i", eth0, "--frags")
	attached, first := l.attachedID(eth0), l.programID(eth0)
	l.raiseMTUs(eth0) // the peer's is refused under a program without frags
	l.run(0, "apply", l.policy(dropBad), "-i", eth0).says()
	l.wantFiltering(true)
	for _, host := range []*testbed.Host{l.Server, l.Client} {
		host.Run("ip link set eth0 mtu 1500")
	}
	l.run(0, "apply", l.policy(dropDNS), "-i", eth0).says()
	l.wantFiltering(false)
	if l.attachedID(eth0) != attached || l.programID(eth0) == first {
		t.Errorf("the driver has %d after %d, and the policy is %d after %d", l.attachedID(eth0), attached, l.programID(eth0), first)
	}
}

// pinAsReleased puts the policy's own program on the one link, with no entry, as bdde798 did.
func (l lab) pinAsReleased(iface string) {
	root := filepath.Join(l.pinDir, "format-1")
	paths, err := fs.Glob(os.DirFS(root), "links/*")
	l.ok(err)
	program, err := ebpf.NewProgramFromID(l.programID(iface))
	l.ok(err)
	pinned, err := link.LoadPinnedLink(filepath.Join(root, paths[0]), nil)
	l.ok(err)
	l.ok(pinned.Update(program))
	l.ok(pinned.Close())
	l.ok(program.Close())
	l.ok(os.RemoveAll(filepath.Join(root, "entries")))
}

func TestLiveTakesOverALinkWithNoEntry(t *testing.T) {
	l := newLab(t)
	l.run(0, "apply", l.policy(dropBad), "-i", eth0)
	l.pinAsReleased(eth0)
	stop := l.traffic()
	l.run(0, "apply", l.policy(dropBad), "-i", eth0).says().prints("eth0: replaced (xdp)\n")
	l.wantPackets(map[string]int{"bad": stop()})
	if l.attachedID(eth0) == l.programID(eth0) {
		t.Error("the link has no entry")
	}
}

func TestLiveFragsAreTriedAfterARefusal(t *testing.T) {
	l := newLab(t)
	l.Server.Run("ip link set eth0 mtu 2900")
	l.Client.Run(fmt.Sprint("ip link set eth0 mtu ", jumboMTU))
	l.run(0, "apply", l.policy(dropBad), "-i", eth0).says().prints("eth0: attached (xdp)\n")
	l.wantFiltering(true)
}

func TestLiveRefusalNamesAWayOut(t *testing.T) {
	l := newLab(t)
	l.connectRefusing(eth1)
	policy := l.policy(dropBad)
	l.run(1, "apply", policy, "-i", eth1, "--hook", "xdp").says("more queues", "ethtool -L eth1 rx ", "--hook xdp-generic")
	l.wantNothingLeft()
	l.run(0, "apply", policy, "-i", eth1).says("more queues").prints("eth1: attached (xdp-generic)\n")
	l.run(0, "apply", policy, "-i", eth1).says().prints("eth1: replaced (xdp-generic)\n")
	l.Server.Run("ethtool -L eth1 rx 2")
	l.run(0, "status").says("That has changed", "--hook xdp")
	l.run(0, "apply", policy, "-i", eth1).says("That has changed").prints("eth1: replaced (xdp-generic)\n")
	l.run(0, "apply", policy, "-i", eth1, "--hook", "xdp").prints("eth1: replaced (xdp)\n")
	l.status()
	l.run(0, "detach", "-i", eth1)
	l.wantNothingLeft()
}

func TestLiveCookiesOnAPlainVeth(t *testing.T) {
	l := newLab(t)
	l.alwaysCookies()
	l.run(0, "apply", l.policy(cookiesRule), "-i", eth0).says("unless its peer has GRO").prints("eth0: attached (xdp-generic)\n")
	l.wantCookie()
	peer := l.onClient()
	peer.run(0, "apply", peer.policy(dropBad), "-i", eth0)
	l.run(0, "status").says("That has changed")
	l.run(0, "detach", "-i", eth0)
	l.run(0, "apply", l.policy(cookiesRule), "-i", eth0).says().prints("eth0: attached (xdp)\n")
	peer.run(0, "detach", "-i", eth0)
	l.run(0, "status").mentions("cannot stay where it is")
	l.serve()
	if status := l.status(); status.Interfaces[0].Hook != "xdp-generic" {
		t.Fatalf("the daemon has left %+v", status.Interfaces)
	}
	l.wantCookie()
}

func TestDoctorMendsTheSysctlsOfCookies(t *testing.T) {
	l := newLab(t)
	l.Server.Run("sysctl -w net.ipv4.tcp_syncookies=0 net.ipv4.tcp_timestamps=2 net.ipv4.tcp_ecn=2 net.ipv4.tcp_sack=0")
	if faults := slices.Concat(l.faults(), l.faults(l.policy(dropBad))); len(faults) > 0 {
		t.Errorf("with no cookies: %+v", faults)
	}
	l.run(0, "doctor").says().mentions("eth0 (veth, MTU 1500)", "$ sysctl -w net.ipv4.tcp_sack=1", "0 faults")
	l.mend([]string{"sysctl -w net.ipv4.tcp_syncookies=1", "sysctl -w net.ipv4.tcp_sack=1"}, "-i", eth0, l.policy(cookiesRule))
	l.run(1, "doctor", "-i", "eth9").says("no interface")
	l.run(2, "doctor", l.write("bad.yaml", "version: 1\nrules: 3\n")).prints("")
	l.wantNothingLeft()
}
