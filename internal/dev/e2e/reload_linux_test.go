package e2e

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

const (
	dropDNS = "name: dns, match: udp dst port 53, action: drop"
	// pinsOfOneFilter is a link, its entry's two, a generation's three and its four for added rules, the carried counts, the flags, and five for samples.
	pinsOfOneFilter = 17
)

func TestLiveCountersFollowTheirRules(t *testing.T) {
	l := newLab(t)
	l.run(0, "apply", l.policy(dropBad), "-i", eth0)
	l.drops(eth0, bad1, 100)
	l.run(0, "apply", l.policy(dropDNS, dropBad), "-i", eth0)
	l.wantPackets(map[string]int{"bad": 100, "dns": 0})
	l.drops(eth0, bad1, 1)
	l.drops(eth0, dns, 2)
	l.run(0, "apply", l.policy(dropDNS), "-i", eth0)
	l.wantPackets(map[string]int{"bad": -1, "dns": 2})
	l.run(0, "apply", l.policy(dropBad, dropDNS), "-i", eth0)
	l.wantPackets(map[string]int{"bad": 0, "dns": 2})

	if got := l.status().Interfaces; len(got) != 1 || got[0].Name != eth0 || got[0].Hook != "xdp" || got[0].Policy != l.path("policy.yaml") || got[0].Applied.IsZero() {
		t.Errorf("interfaces: %+v", got)
	}
	if text := l.run(0, "status").stdout; !strings.Contains(text, "\neth0 ") || !strings.Contains(text, "2 dropped") {
		t.Errorf("status prints\n%s", text)
	}
	if l.pins() != pinsOfOneFilter {
		t.Errorf("%d pins, want %d", l.pins(), pinsOfOneFilter)
	}
}

// traffic sends bad and good datagrams in turn until stop is called, which returns the number of bad ones.
// Each good one must be the next to arrive.
func (l lab) traffic() (stop func() int) {
	const most = 200_000
	server, client := l.listenUDP(), l.dial("udp", testbed.Server4, udpPort)
	l.ok(client.SetDeadline(time.Time{}))
	done, total := make(chan struct{}), make(chan int, 1)
	go func() {
		sent, buffer := 0, make([]byte, 10)
		defer func() { total <- sent }()
		for sent < most {
			_, badErr := client.Write([]byte("bad"))
			_, goodErr := client.Write([]byte("good"))
			sent++
			deadlineErr := server.SetDeadline(time.Now().Add(patience))
			size, err := server.Read(buffer)
			if err := errors.Join(badErr, goodErr, deadlineErr, err); err != nil || string(buffer[:size]) != "good" {
				l.Errorf("received %q (%v)", buffer[:size], err)
				return
			}
			select {
			case <-done:
				return
			case <-time.After(200 * time.Microsecond):
			}
		}
	}()
	stop = sync.OnceValue(func() int { close(done); return <-total })
	l.Cleanup(func() { stop() })
	return stop
}

func TestLiveKilledWhileApplying(t *testing.T) {
	l, random := newLab(t), testbed.Rand(t)
	rounds := 100
	if testbed.InVM() {
		rounds = 4
	}
	policies := []string{l.write("a.yaml", l.read(l.policy(dropBad))), l.policy(dropDNS, dropBad)}
	l.run(0, "apply", policies[0], "-i", eth0)
	stop := l.traffic()
	start := time.Now()
	l.Server.Do(func() { l.ok(l.command("apply", policies[1], "-i", eth0).Run()) })
	span := time.Since(start)
	counted := 0
	for round := range rounds {
		apply := l.command("apply", policies[round%2], "-i", eth0)
		l.Server.Do(func() { l.ok(apply.Start()) })
		time.Sleep(time.Duration(random.Float64() * float64(span)))
		l.ok(apply.Process.Kill())
		if err := apply.Wait(); apply.ProcessState.ExitCode() > 0 {
			t.Fatalf("round %d: %v", round, err)
		}
		now := l.status().packets("bad")
		if now < counted {
			t.Fatalf("round %d: the count fell from %d to %d", round, counted, now)
		}
		counted = now
	}
	l.run(0, "apply", policies[0], "-i", eth0).says()
	if stored, _ := filepath.Glob(l.record() + "*"); len(stored) != 1 {
		t.Errorf("the state folder keeps %v", stored)
	}
	l.wantPackets(map[string]int{"bad": stop()})
	if l.pins() != pinsOfOneFilter {
		t.Errorf("%d pins, want %d", l.pins(), pinsOfOneFilter)
	}
	l.run(0, "detach", "-i", eth0)
	l.wantNothingLeft()
}

func TestCommandsAtTheSameTime(t *testing.T) {
	l := newLab(t)
	policy := l.policy(dropBad)
	apply, detach := []string{"apply", policy, "-i", eth0}, []string{"detach", "-i", eth0}
	var commands []*exec.Cmd
	for _, args := range [][]string{apply, detach, apply, {"status"}, detach, apply} {
		command := l.command(args...)
		command.Stderr = new(strings.Builder)
		l.Server.Do(func() { l.ok(command.Start()) })
		commands = append(commands, command)
	}
	for _, command := range commands {
		if err := command.Wait(); err != nil || fmt.Sprint(command.Stderr) != "" {
			t.Errorf("%v: %v, %s", command.Args[1:], err, command.Stderr)
		}
	}
	l.run(0, detach...)
	l.wantNothingLeft()
}

func TestBadListLeavesTheOldOne(t *testing.T) {
	l := newLab(t)
	policy, listed := l.gamePolicy(), testbed.Layers{Src: netip.MustParseAddr("198.51.100.7")}.UDP(9, nil)
	l.run(0, "apply", policy, "-i", eth0)
	for _, list := range []string{"192.0.2.1\n192.0.2.300\n", ""} {
		l.write("blocked.txt", list)
		l.run(2, "apply", policy, "-i", eth0).prints("")
		if !l.drops(eth0, listed, 1) {
			t.Errorf("the list %q ended the old one", list)
		}
	}
	l.write("blocked.txt", "192.0.2.1\n")
	if l.run(0, "apply", policy, "-i", eth0); l.drops(eth0, listed, 1) {
		t.Error("a good list did not replace the old one")
	}
	l.wantPackets(map[string]int{"blocked": 2})
}

func TestLiveSomeoneElsesProgramStays(t *testing.T) {
	l := newLab(t)
	const xdpPass = 2
	theirs, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Name: "theirs", Type: ebpf.XDP, Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, xdpPass), asm.Return()},
	})
	l.ok(err)
	defer func() { l.ok(theirs.Close()) }()
	policy, iface := l.policy(dropBad), l.Server.Link(eth0)
	check := func() {
		id := l.programID(eth0)
		for _, hook := range []string{"auto", "xdp", "xdp-generic"} {
			l.run(1, "apply", policy, "-i", eth0, "--hook", hook).says(fmt.Sprintf(`"theirs" (id %d)`, id))
		}
		l.run(0, "detach", "-i", eth0).says(`"theirs"`).prints("eth0: nothing to detach\n")
		if l.programID(eth0) != id || len(l.status().Interfaces) != 0 {
			t.Error("their program is gone, or taken for ours")
		}
		l.wantNothingLeft()
	}
	for _, mode := range []link.XDPAttachFlags{link.XDPDriverMode, link.XDPGenericMode} {
		l.Server.Do(func() {
			l.ok(netlink.LinkSetXdpFdWithFlags(iface, theirs.FD(), int(mode)))
			check()
			l.ok(netlink.LinkSetXdpFdWithFlags(iface, -1, int(mode)))

			attached, err := link.AttachXDP(link.XDPOptions{Program: theirs, Interface: iface.Attrs().Index, Flags: mode})
			l.ok(err)
			check()
			l.ok(errors.Join(attached.Detach(), attached.Close()))
		})
	}

	l.run(0, "apply", policy, "-i", eth0)
	l.pinDir += "-other"
	l.run(1, "apply", policy, "-i", eth0).says("another BALEEN_PIN_DIR")
	l.run(0, "status").says("another BALEEN_PIN_DIR")
}

// Under `ip netns exec`, a mount and the filter that it holds would end with the command.
func TestRefusesAMountThatWouldVanish(t *testing.T) {
	l := newLab(t)
	l.pinDir = l.path("pins")
	apply := l.command("apply", l.policy(dropBad), "-i", eth0)
	apply.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS}
	l.Server.Do(func() {
		if output, err := apply.CombinedOutput(); err == nil || !strings.Contains(string(output), "nsenter") {
			t.Errorf("%v\n%s", err, output)
		}
	})
}

func TestTwoInterfaces(t *testing.T) {
	l := newLab(t)
	l.Connect(eth1)
	l.run(0, "apply", l.policy(dropBad), "-i", eth0, eth1, "-i", eth0).prints("eth0: attached (xdp)\neth1: attached (xdp)\n")
	l.drops(eth0, bad1, 1)
	l.drops(eth1, bad1, 2)
	l.wantPackets(map[string]int{"bad": 3})

	l.run(0, "apply", l.policy(dropDNS, dropBad), "-i", eth1)
	if l.drops(eth0, dns, 1) || !l.drops(eth1, dns, 1) {
		t.Error("the interfaces do not each run their own policy")
	}
	l.drops(eth0, bad1, 4)
	l.drops(eth1, bad1, 8)
	l.run(0, "detach", "-i", eth0)
	l.wantPackets(map[string]int{"bad": 15, "dns": 1})
	l.run(0, "detach", "-i", eth0+","+eth1).prints("eth0: nothing to detach\neth1: detached\n")
	l.wantNothingLeft()
}

// connectRefusing adds a veth whose driver refuses native XDP, since its peer has more queues.
func (l lab) connectRefusing(iface string) {
	l.Connect(iface)
	l.Client.Run("ethtool -L " + iface + " tx 2")
}

func TestLiveFailureUndoesEverything(t *testing.T) {
	l := newLab(t)
	l.Connect(eth1)
	l.connectRefusing("narrow")
	l.run(0, "apply", l.policy(dropBad), "-i", eth0, "-i", "narrow")
	l.drops(eth0, bad1, 7)
	old := l.programID(eth0)
	// The new link on eth1 and the update on eth0 are done by the time that the change of hook fails.
	l.run(1, "apply", l.policy(dropDNS), "-i", "eth0,eth1,narrow", "--hook", "xdp").prints("").says("more queues")
	if l.programID(eth0) != old || l.programID("narrow") != old || l.programID(eth1) != 0 {
		t.Errorf("the old filter is not back: %+v", l.status().Interfaces)
	}
	l.wantPackets(map[string]int{"bad": 7, "dns": -1})
}

func TestLiveChangeOfHook(t *testing.T) {
	l := newLab(t)
	l.run(0, "apply", l.policy(dropBad), "-i", eth0)
	for i, hook := range []string{"xdp-generic", "xdp"} {
		l.drops(eth0, bad1, 1)
		l.run(0, "apply", l.policy(dropBad), "-i", eth0, "--hook", hook).says("unfiltered").prints("eth0: replaced (" + hook + ")\n")
		if mode, want := l.Server.Link(eth0).Attrs().Xdp.AttachMode, []uint32{nl.XDP_ATTACHED_SKB, nl.XDP_ATTACHED_DRV}[i]; mode != want {
			t.Errorf("%s: the kernel reports mode %d", hook, mode)
		}
	}
	l.wantPackets(map[string]int{"bad": 2})
}

func TestLiveNamespacesShareAPinFolder(t *testing.T) {
	server := newLab(t)
	client := server.onClient()
	server.run(0, "apply", server.policy(dropBad), "-i", "lo")
	client.run(0, "detach", "-i", "lo").prints("lo: nothing to detach\n")
	client.run(0, "apply", client.policy(dropBad), "-i", "lo").prints("lo: attached (xdp-generic)\n")
	server.drops("lo", bad1, 1)
	client.drops("lo", bad1, 2)
	client.wantPackets(map[string]int{"bad": 2})
	client.run(0, "detach", "-i", "lo")
	server.wantPackets(map[string]int{"bad": 1})
}

func TestLiveInterfacesChange(t *testing.T) {
	l := newLab(t)
	policy, admin := l.policy(dropBad), l.Server.Netlink
	l.Connect(eth1)
	l.run(0, "apply", policy, "-i", eth0, eth1)
	l.drops(eth0, bad1, 3)

	l.ok(admin.LinkDel(l.Server.Link(eth0)))
	l.Connect(eth0)
	l.ok(errors.Join(admin.LinkSetDown(l.Server.Link(eth1)), admin.LinkSetName(l.Server.Link(eth1), "wan")))
	if got := l.status().Interfaces; len(got) != 1 || got[0].Name != "wan" {
		t.Errorf("interfaces: %+v", got)
	}
	l.run(0, "apply", policy, "-i", "wan").prints("wan: replaced (xdp)\n")
	l.wantPackets(map[string]int{"bad": 3})

	l.Client.Do(func() { l.ok(admin.LinkSetNsPid(l.Server.Link("wan"), unix.Gettid())) })
	l.onClient().run(0, "apply", policy, "-i", "wan").prints("wan: replaced (xdp)\n")
	l.onClient().run(0, "detach", "-i", "wan").prints("wan: detached\n")
	l.wantNothingLeft()
}

func TestUnknownFormatIsLeftAlone(t *testing.T) {
	l := newLab(t)
	l.ok(os.MkdirAll(filepath.Join(l.pinDir, "format-2"), 0o700))
	for _, args := range [][]string{{"status"}, {"apply", l.policy(dropBad), "-i", eth0}, {"detach", "-i", eth0}} {
		l.run(1, args...).says("format-2")
	}
}
