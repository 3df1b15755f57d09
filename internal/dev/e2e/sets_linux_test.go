package e2e

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

func (l lab) setsPolicy(match string) string {
	l.write("feed.txt", "# a feed\n198.51.100.0/25\n")
	return l.write("sets.yaml", `version: 1
sets:
  blocked: {file: feed.txt, except: [198.51.100.7]}
  other: []
rules:
  - {name: blocked, match: "`+match+`", action: drop}
  - {name: other, match: dst net @other, action: drop}
`)
}

func frameFrom(source string) []byte {
	return testbed.Layers{Src: netip.MustParseAddr(source)}.UDP(udpPort, nil)
}

func (l lab) wantDrops(want map[string]bool) {
	l.Helper()
	for source, dropped := range want {
		if l.drops(eth0, frameFrom(source), 1) != dropped {
			l.Errorf("%s: dropped is %t", source, !dropped)
		}
	}
}

func TestLiveAddedEntries(t *testing.T) {
	l := newLab(t)
	policy := l.setsPolicy("src net @blocked")
	l.run(0, "apply", policy, "-i", eth0)
	program := l.programID(eth0)
	l.run(0, "set", "add", "blocked", "192.0.2.0/24", "2001:db8:bad::/48").prints("added 2 entries to blocked\n").says()
	l.run(0, "set", "add", "other", "10.0.0.0/8")
	added := map[string]bool{
		"192.0.2.9": true, "2001:db8:bad::1": true, "198.51.100.1": true,
		"192.0.3.0": false, "2001:db8:bae::": false, "10.0.0.1": false, "c000:200::": false, "32.1.13.184": false,
	}
	if l.wantDrops(added); l.programID(eth0) != program {
		t.Error("the program was replaced")
	}

	// An entry that expires does not take with it the wider one that stays.
	l.run(0, "set", "add", "blocked", "192.0.3.1", "--ttl", "1h")
	l.run(0, "set", "add", "blocked", "192.0.2.9", "192.0.3.0", "--ttl", "300ms")
	l.eventually("the entry expires", func() bool { return !l.drops(eth0, frameFrom("192.0.3.0"), 1) })
	added["192.0.3.1"] = true
	l.wantDrops(added)

	// Like a reboot, a detach leaves nothing in the kernel.
	l.run(0, "detach", "-i", eth0)
	l.wantNothingLeft()
	l.run(0, "apply", policy, "-i", eth0)
	l.wantDrops(added)
	l.run(0, "set", "del", "blocked", "192.0.2.0/24").prints("deleted 1 entry from blocked\n").says()
	added["192.0.2.9"] = false
	l.wantDrops(added)

	l.run(0, "apply", policy, "-i", eth0, "--hook", "tc")
	socket, before := l.listenUDP(), l.status().packets("blocked")
	l.Client.Send(eth0, frameFrom("2001:db8:bad::1"))
	l.Client.Send(eth0, frameFrom("192.0.3.1"))
	l.send(l.dial("udp", testbed.Server4, udpPort), "passes")
	l.receive(socket, "passes")
	l.eventually("TC drops both", func() bool { return l.status().packets("blocked") == before+2 })
}

func TestAddedEntryMeetsAListedOne(t *testing.T) {
	l := newLab(t)
	l.run(0, "apply", l.setsPolicy("src and dst net @blocked"), "-i", eth0)
	l.wantDrops(map[string]bool{"198.51.100.1": false})
	l.run(0, "set", "add", "blocked", testbed.Server4.String())
	l.wantDrops(map[string]bool{"198.51.100.1": true, "192.0.2.1": false})
}

func TestManyRulesWithSetsLoad(t *testing.T) {
	const count = 2000
	l := newLab(t)
	var sets, rules strings.Builder
	for i := range count {
		fmt.Fprintf(&sets, "  s%d: [10.%d.%d.0/24]\n", i, i>>8, i&255)
		fmt.Fprintf(&rules, "  - {name: r%d, match: net @s%[1]d and udp, action: drop}\n", i)
	}
	l.run(0, "apply", l.write("many.yaml", "version: 1\nsets:\n"+sets.String()+"rules:\n"+rules.String()), "-i", eth0)
	l.run(0, "set", "add", "s1999", "2001:db8:bad::/48")
	l.wantDrops(map[string]bool{"2001:db8:bad::1": true, "192.0.2.1": false})
	l.wantPackets(map[string]int{"r1999": 1})
}

func TestSetCommandsExplain(t *testing.T) {
	l := newLab(t)
	l.run(1, "set", "add", "blocked", "192.0.2.1").says("no filter is attached")
	policy := l.setsPolicy("src net @blocked")
	l.run(0, "apply", policy, "-i", eth0)
	feed := l.write("feed.txt", "changed since\n") + ":2"
	l.run(2, "set", "add", "blokced", "192.0.2.1").says(`did you mean "blocked"?`)
	l.run(2, "set", "add", "blocked", "192.0.2.1", "192.0.2.300").says("PREFIX:1")
	l.run(2, "set", "add", "blocked", "192.0.2.1", "--ttl", "0s").says("more than 0")
	l.run(0, "set", "list", "blocked").prints("no entry was added\n")

	l.run(0, "set", "add", "@blocked", "192.0.2.0/24", "198.51.100.1")
	l.run(1, "set", "del", "blocked", "192.0.2.0/24", "198.51.100.2").says(feed)
	l.run(1, "set", "del", "blocked", "192.0.2.1").says("overlaps 192.0.2.0/24")
	l.run(1, "set", "del", "blocked", "198.51.100.7").says("is not in blocked")
	l.run(0, "set", "del", "blocked", "198.51.100.1").says("still has the entry 198.51.100.0/25, from " + feed)
	l.run(0, "set", "test", "blocked", "192.0.2.1").prints("192.0.2.1 is in blocked\n  192.0.2.0/24 was added\n")
	l.run(1, "set", "test", "blocked", "198.51.100.7").says().prints("198.51.100.7 is not in blocked\n" +
		"  198.51.100.0/25 is listed at " + feed + "\n  198.51.100.7 is excepted at " + policy + ":3\n")

	l.run(0, "set", "add", "other", "2001:db8::1", "--ttl", "1h")
	var list struct {
		Version int
		Entries []struct {
			Set, Prefix string
			Left        int `json:"seconds_left"`
		}
	}
	l.ok(json.Unmarshal([]byte(l.run(0, "set", "list", "--json").stdout), &list))
	if e := list.Entries; list.Version != 1 || len(e) != 2 || e[0].Left != 0 || e[1].Prefix != "2001:db8::1/128" || e[1].Left < 1 || e[1].Left > 3600 {
		t.Errorf("the list is %+v", list)
	}
}

// pinNext pins a program whose result no filter gives: it redirects.
func (l lab) pinNext(name string, spec ebpf.ProgramSpec) string {
	spec.Instructions = asm.Instructions{asm.Mov.Imm(asm.R0, xdpRedirect), asm.Return()}
	program, err := ebpf.NewProgram(&spec)
	l.ok(err)
	path := filepath.Join(filepath.Dir(l.pinDir), name)
	l.ok(program.Pin(path))
	l.ok(program.Close())
	return path
}

const xdpRedirect = 4

func (l lab) wantHandedOn(want bool) {
	l.Helper()
	program, err := ebpf.NewProgramFromID(l.programID(eth0))
	l.ok(err)
	defer func() { l.ok(program.Close()) }()
	action, err := program.Run(&ebpf.RunOptions{Data: testbed.Layers{}.UDP(udpPort, []byte("hay"))})
	l.ok(err)
	if dropped := l.drops(eth0, testbed.Layers{}.UDP(udpPort, []byte("a needle")), 1); (action == xdpRedirect) != want || !dropped {
		l.Errorf("a packet that passes gets action %d, and for one to drop, dropped is %t", action, dropped)
	}
}

const dropNeedles = `name: needles, match: "udp and payload ~ /needle/", action: drop`

func TestLiveNextProgram(t *testing.T) {
	l := newLab(t)
	policy := l.policy(dropNeedles)
	var path string
	for i, spec := range []ebpf.ProgramSpec{
		{Type: ebpf.XDP},
		{Type: ebpf.XDP, AttachType: ebpf.AttachXDP, Flags: unix.BPF_F_XDP_HAS_FRAGS},
		{Type: ebpf.XDP, AttachType: ebpf.AttachXDP},
	} {
		path = l.pinNext(fmt.Sprint("next", i), spec)
		l.run(0, "apply", policy, "-i", eth0, "--next", path)
		l.wantHandedOn(true)
	}
	l.ok(os.Remove(path))
	l.run(0, "apply", policy, "-i", eth0).says()
	l.wantHandedOn(true)
	if status := l.run(0, "status").stdout; !strings.Contains(status, "pass to "+path) {
		t.Errorf("status does not name the next program:\n%s", status)
	}
	l.run(0, "apply", policy, "-i", eth0, "--next", "none").says()
	l.wantHandedOn(false)
}

func TestNextProgramIsRefused(t *testing.T) {
	l := newLab(t)
	policy, plain := l.policy(dropNeedles), l.pinNext("plain", ebpf.ProgramSpec{Type: ebpf.XDP, AttachType: ebpf.AttachXDP})
	l.run(0, "apply", policy, "-i", eth0, "--next", plain)
	refused := func(why string, flags ...string) {
		t.Helper()
		l.run(1, append([]string{"apply", policy, "-i", eth0}, flags...)...).says(why)
		l.wantHandedOn(true)
	}
	refused("nothing is pinned", "--next", plain+"x")
	refused("not a program", "--next", policy)
	refused("only an XDP program", "--next", l.pinNext("tc", ebpf.ProgramSpec{Type: ebpf.SchedCLS}))
	refused("at TC", "--hook", "tc")

	l.Connect(eth1)
	l.Server.Do(func() { l.ok(netlink.LinkSetMTU(l.Server.Link(eth1), 9000)) })
	refused("without support for frags", "-i", eth1, "--next", plain)
}
