package e2e

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

// floodPort is dropped by every revision.
const floodPort = 99

// revisionText drops one of the ports 1 to 4, the flood, and a set.
func revisionText(port int) string {
	return dropPort(port) + fmt.Sprintf("  - {name: flood, match: udp dst port %d, action: drop}\n", floodPort) +
		"  - {name: bad, match: src net @bad, action: drop}\nsets: {bad: []}\n"
}

// A site is a LAN with etcd and an operator's shell. Nodes reach etcd through their filters.
type site struct {
	lab
	lan      *testbed.LAN
	operator testbed.Station
	stations []testbed.Station // of the members
	members  []*testbed.Etcd
	urls     string
}

func newSite(t *testing.T, members int) *site {
	s := &site{lan: testbed.NewLAN(t)}
	s.operator = s.lan.Join()
	s.lab = lab{newShell(t), &testbed.Network{Server: s.operator.Host}}
	for range members {
		s.stations = append(s.stations, s.lan.Join())
	}
	s.members = testbed.NewEtcdCluster(s.stations...)
	for _, member := range s.members {
		s.urls = strings.TrimPrefix(s.urls+","+member.URL, ",")
	}
	return s
}

// fleet runs in a process of its own, since etcd's client would dial from another thread's namespace.
func (s *site) fleet(code int, args ...string) result {
	s.Helper()
	var stdout, stderr strings.Builder
	command := s.command(append(append([]string{"fleet"}, args...), "--etcd", s.urls)...)
	command.Stdout, command.Stderr = &stdout, &stderr
	s.operator.Do(func() { s.ok(command.Start()) })
	if _ = command.Wait(); command.ProcessState.ExitCode() != code {
		s.Fatalf("baleen fleet %s: %s, want %d\n%s%s", strings.Join(args, " "), command.ProcessState, code, &stdout, &stderr)
	}
	return result{s.TB, stdout.String(), stderr.String()}
}

func (s *site) push(code int, text string, args ...string) result {
	s.Helper()
	return s.fleet(code, append([]string{"push", s.write("policy.yaml", text)}, args...)...)
}

func (s *site) overview() overview {
	s.Helper()
	return decodeOutput[overview](s.fleet(0, "status", "--json"))
}

// reports waits until the nodes, and no others, are in a state.
func (s *site) reports(state string, nodes ...*node) {
	s.Helper()
	s.eventually(fmt.Sprint(len(nodes), " nodes are ", state), func() bool {
		count := 0
		for _, row := range s.overview().Nodes {
			if row.State == state {
				count++
			}
		}
		return count == len(nodes)
	})
}

// A node is a host with a daemon, and a shell of its own.
type node struct {
	lab
	testbed.Station
	name, urls string
	process    *exec.Cmd
}

func (s *site) addNode(name string) *node {
	station := s.lan.Join()
	n := &node{lab: lab{newShell(s.TB), &testbed.Network{Server: station.Host}}, Station: station, name: name, urls: s.urls}
	n.pinDir, n.within = filepath.Join(testbed.MountBPF(s.TB), "baleen"), station.Do
	n.write("log", "")
	return n
}

// start returns when the daemon is ready.
func (n *node) start(flags ...string) *node {
	n.Helper()
	before := strings.Count(n.log(), "msg=ready")
	log, err := os.OpenFile(n.path("log"), os.O_WRONLY|os.O_APPEND, 0)
	n.ok(err)
	n.process = n.command(append([]string{"serve", "-i", eth0, "--etcd", n.urls, "--node", n.name}, flags...)...)
	n.process.Stderr = log
	n.Do(func() { n.ok(n.process.Start()) })
	n.ok(log.Close())
	if before == 0 {
		n.Cleanup(func() {
			if n.kill(); n.Failed() {
				n.Logf("the log of %s:\n%s", n.name, n.log())
			}
		})
	}
	n.eventually(n.name+" is ready", func() bool { return strings.Count(n.log(), "msg=ready") > before })
	return n
}

func (n *node) kill() { served{process: n.process}.kill() }

func (n *node) signal(signal syscall.Signal) { n.ok(n.process.Process.Signal(signal)) }

func (n *node) log() string { return n.read(n.path("log")) }

func (n *node) logs(text string) {
	n.Helper()
	n.eventually(n.name+" logs "+text, func() bool { return strings.Contains(n.log(), text) })
}

// comesTo waits for a revision, and checks which port that drops.
func (n *node) comesTo(revision int, port uint16) {
	n.Helper()
	n.eventually(fmt.Sprint(n.name, " runs revision ", revision), func() bool {
		at := n.status().Interfaces
		return len(at) == 1 && at[0].Hook == "xdp" && at[0].Policy == fmt.Sprint("fleet:default@", revision)
	})
	n.blocks(port)
}

func (n *node) dropsFrom(source string) bool {
	return n.drops(eth0, testbed.Layers{Src: netip.MustParseAddr(source)}.UDP(udpPort, nil), 1)
}

func (n *node) recordPath() string {
	paths, err := filepath.Glob(n.path("state/*/*/record.json"))
	if err != nil || len(paths) != 1 {
		n.Fatalf("the records are %v (%v)", paths, err)
	}
	return paths[0]
}

func (n *node) sysctl(name, value string) {
	n.Do(func() { n.ok(os.WriteFile("/proc/sys/net/"+name, []byte(value), 0)) })
}

// refusedByRouters loads only on a host that does not forward.
func refusedByRouters(port int) string {
	return strings.Replace(revisionText(port), "sets:", "  - {name: stray, match: udp dst port 98 and unsolicited, action: drop}\nsets:", 1)
}

func TestNodeYieldsToItsOperator(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	n := s.addNode("n")
	n.run(0, "apply", n.write("own.yaml", dropPort(4)), "-i", eth0)
	n.start().blocks(4)
	s.push(0, revisionText(1))
	n.comesTo(1, 1)
	s.reports("current", n)

	n.run(0, "apply", n.path("own.yaml"), "-i", eth0).says("the next revision replaces this policy")
	s.reports("local", n)
	s.push(1, revisionText(2), "--canary", "1").says("no live node")
	n.kill()
	n.start().blocks(4)
	n.signal(syscall.SIGHUP)
	n.comesTo(1, 1)
	n.run(0, "apply", n.path("own.yaml"), "-i", eth0)
	s.push(0, revisionText(2), "--wait").shows("revision 2 runs on 1 of 1 node")
	n.blocks(2)

	n.run(0, "detach", "-i", eth0)
	s.reports("detached", n)
	s.push(0, revisionText(3), "--wait").says("n: detached")
	n.blocks(0)
	n.kill()
	n.start().comesTo(3, 3)

	s.fleet(0, "set", "add", "bad", "198.51.100.1")
	n.eventually("the entry is in force", func() bool { return n.dropsFrom("198.51.100.1") })
	n.run(0, "set", "list").shows("198.51.100.1/32 (fleet)")
	n.run(1, "set", "del", "bad", "198.51.100.1").says("baleen fleet set del")
	n.kill()
	n.serve(n.write("own.yaml", revisionText(4)), "-i", eth0)
	if n.blocks(4); n.dropsFrom("198.51.100.1") {
		t.Error("the fleet's entry outlasts leaving it")
	}
}

func TestNodeWaitsForAConfirmationAndForAnInterface(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	n := s.addNode("n").start("-i", eth1)
	s.push(0, revisionText(1))
	s.reports("current", n)
	guarded := n.command("apply", n.write("own.yaml", dropPort(4)), "-i", eth0, "--confirm", "1h")
	n.Do(func() { n.ok(guarded.Run()) })
	s.reports("unconfirmed", n)
	s.push(0, revisionText(2), "--wait").says("n: unconfirmed")
	n.blocks(4)
	n.run(0, "confirm")
	n.comesTo(2, 2)

	n.Client = testbed.NewHost(t)
	n.Connect(eth1)
	n.eventually("eth1 has the revision", func() bool {
		return n.programID(eth1) != 0 && n.drops(eth1, testbed.Layers{}.UDP(2, nil), 1)
	})
}

func TestNodeStartsFromItsLastGoodRevision(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	n := s.addNode("n")
	n.useSmallDisk()
	n.sysctl("ipv4/ip_forward", "1")
	s.push(0, revisionText(1))
	n.start()
	s.reports("current", n)
	s.fleet(0, "set", "add", "bad", "198.51.100.1")
	s.push(1, refusedByRouters(2), "--wait").says("n: this host forwards packets")
	s.push(1, revisionText(3)+strings.Repeat("# more than the disk holds\n", 3000), "--wait").says("cannot save it", "no space left")
	s.fleet(0, "status").shows("n     1         failed", "n: revision 2: this host forwards", "n: revision 3: cannot save it")
	n.blocks(1)
	text := n.scrape()
	for _, want := range []string{`revision{group="default"} 1`, `revision_failed{group="default"} 1`, `connected{group="default"} 1`} {
		if !strings.Contains(text, "\nbaleen_fleet_"+want+"\n") {
			t.Errorf("no %s in\n%s", want, text)
		}
	}

	// The daemon dies as a canary, and so does everything else.
	s.fleet(0, "rollback", "1", "--wait")
	s.fleet(0, "set", "add", "bad", "198.51.100.2", "--ttl", "3s")
	canary := s.command("fleet", "push", s.write("policy.yaml", revisionText(4)), "--canary", "1", "--soak", "1h", "--etcd", s.urls)
	s.operator.Do(func() { s.ok(canary.Start()) })
	t.Cleanup(served{process: canary}.kill)
	s.reports("canary", n)
	n.comesTo(4, 4)
	n.kill()
	s.members[0].Kill()
	n.start().comesTo(1, 1)
	n.kill()
	n.reboot()
	n.start().comesTo(1, 1)
	n.eventually("only the entry with a TTL has gone", func() bool { return n.dropsFrom("198.51.100.1") && !n.dropsFrom("198.51.100.2") })
}

func (n *node) scrape() string {
	var output []byte
	n.Do(func() {
		var err error
		output, err = exec.Command(testbed.NeedTool(n.TB, "curl"), "-sS", "--noproxy", "*", "http://127.0.0.1:9464/metrics").Output()
		n.ok(err)
	})
	return string(output)
}

// The record is put back as it was between the save and the swap, which is too short a time to aim a signal at.
func TestNodeFinishesAnAdoptionThatWasCutShort(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	n := s.addNode("n").start()
	var records [2]struct {
		Interfaces json.RawMessage            `json:"interfaces"`
		Fleet      map[string]json.RawMessage `json:"fleet"`
	}
	contents := map[string]string{}
	for i := range records {
		s.push(0, revisionText(i+1))
		s.reports("current", n)
		n.ok(json.Unmarshal([]byte(n.read(n.recordPath())), &records[i]))
		paths, _ := filepath.Glob(n.path("state/*/*/contents/*"))
		contents[paths[0]] = n.read(paths[0])
	}
	s.members[0].Kill()
	records[0].Fleet["next"] = records[1].Fleet["good"]
	staged, err := json.Marshal(records[0])
	n.ok(err)
	for _, nextIsWhole := range []bool{true, false} {
		n.kill()
		n.reboot()
		n.ok(os.WriteFile(n.recordPath(), staged, 0o600))
		for path, content := range contents {
			if content == revisionText(2) && !nextIsWhole {
				content = "rot"
			}
			n.ok(os.WriteFile(path, []byte(content), 0o600))
		}
		if n.start(); nextIsWhole {
			n.comesTo(2, 2)
		} else {
			n.comesTo(1, 1)
		}
	}
}

func TestCanaryThatIsCutOffGoesBackByItself(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	n := s.addNode("n").start()
	s.push(0, revisionText(1))
	s.reports("current", n)
	s.push(1, revisionText(2)+"default: drop\n", "--canary", "100%", "--soak", "0s").says("drops packets from etcd at", "revision 2 was rejected")
	n.logs("lost etcd while trying a revision")
	n.comesTo(1, 1)
}
