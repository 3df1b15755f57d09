package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/cli"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

func dropPort(port int) string {
	return fmt.Sprintf("version: 1\nrules:\n  - {name: port%d, match: udp dst port %[1]d, action: drop}\n", port)
}

// blocks reports whether eth0's filter drops this one of the ports 1 to 4, and no other.
func (l lab) blocks(port uint16) {
	l.Helper()
	for probe := uint16(1); probe <= 4; probe++ {
		if got := l.programID(eth0) != 0 && l.drops(eth0, testbed.Layers{}.UDP(probe, nil), 1); got != (probe == port) {
			l.Fatalf("port %d is dropped: %v; want only port %d to be", probe, got, port)
		}
	}
}

// A served is a daemon in a process of its own.
type served struct {
	lab
	process *exec.Cmd
	log     chan string
	notices net.Conn
}

func (l lab) serve(args ...string) served {
	l.Helper()
	s := served{lab: l, process: l.command(append([]string{"serve", "--log-format", "json"}, args...)...), log: make(chan string, 1000)}
	socket := &net.UnixAddr{Name: fmt.Sprint("@notify", time.Now().UnixNano())}
	s.process.Env = append(s.process.Env, "NOTIFY_SOCKET="+socket.Name)
	stderr, err := s.process.StderrPipe()
	l.ok(err)
	l.Server.Do(func() {
		s.notices, err = net.ListenUnixgram("unixgram", socket)
		l.ok(err)
		l.ok(s.process.Start())
	})
	l.keep(s.notices)
	l.Cleanup(s.kill)
	go func() {
		defer close(s.log)
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			s.log <- lines.Text()
		}
	}()
	s.logs(`"ready"`)
	l.receive(s.notices, "READY=1")
	return s
}

func (s served) kill() {
	_ = s.process.Process.Kill() // it may have ended
	_ = s.process.Wait()
}

// logs waits for a line that has the text.
func (s served) logs(text string) {
	s.Helper()
	var seen []string
	for timeout := time.After(patience); ; {
		select {
		case line, open := <-s.log:
			if seen = append(seen, line); !open || !json.Valid([]byte(line)) {
				s.Fatalf("want %q in a log of JSON:\n%s", text, strings.Join(seen, "\n"))
			} else if strings.Contains(line, text) {
				return
			}
		case <-timeout:
			s.Fatalf("want %q in the log:\n%s", text, strings.Join(seen, "\n"))
		}
	}
}

func (s served) reload() {
	s.Helper()
	s.ok(s.process.Process.Signal(syscall.SIGHUP))
	s.receive(s.notices, "RELOADING=1")
	s.receive(s.notices, "READY=1")
}

func (s served) health() string {
	s.Helper()
	var conn net.Conn
	s.Server.Do(func() {
		var err error
		conn, err = net.Dial("tcp", "127.0.0.1:9464")
		s.ok(err)
	})
	s.keep(conn)
	s.send(conn, "GET /healthz HTTP/1.0\r\n\r\n")
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	s.ok(err)
	defer func() { s.ok(response.Body.Close()) }()
	body, err := io.ReadAll(response.Body)
	s.ok(err)
	return fmt.Sprint(response.StatusCode, " ", strings.TrimSpace(string(body)))
}

// reboot loses the filter, and keeps the state folder.
func (l lab) reboot() {
	l.ok(os.RemoveAll(l.pinDir))
	l.eventually("the filter is gone", func() bool { return l.programID(eth0) == 0 })
}

func TestServeReloadsAndYieldsToCommands(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	policy := l.write("a.yaml", dropPort(1))
	s := l.serve(policy, "-i", eth0)
	l.blocks(1)
	l.run(1, "serve", "--listen", "off").says("another `baleen serve`")

	l.write("a.yaml", dropPort(2)[:30])
	s.reload()
	s.logs("a.yaml:")
	l.blocks(1)
	l.write("a.yaml", dropPort(2))
	s.reload()
	l.blocks(2)

	l.run(0, "apply", l.write("b.yaml", dropPort(3)), "-i", eth0, "--tune").prints("eth0: replaced (xdp)\n").says("--tune changes nothing")
	s.logs(`"cause":"command"`)
	l.run(1, "apply", policy, "-i", "nope").says(`no interface "nope"`)
	s.kill()
	l.blocks(3)
	s = l.serve(policy, "-i", eth0)
	l.blocks(3)

	l.run(0, "detach", "-i", eth0).prints("eth0: detached\n")
	s.reload()
	s.logs("it was detached")
	l.blocks(0)
	l.run(0, "apply", policy, "-i", eth0)
	l.ok(s.process.Process.Signal(syscall.SIGTERM))
	l.receive(s.notices, "STOPPING=1")
	l.ok(s.process.Wait())
	l.blocks(2)

	l.write("a.yaml", dropPort(4))
	l.serve(policy, "-i", eth0)
	l.blocks(4)
}

const listPolicy = "version: 1\nsets:\n  bad: {file: %s}\nrules:\n  - {name: bad, match: src net @bad and udp dst port %d, action: drop}\n"

func TestServeWatchesFiles(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.write("list", "0.0.0.0/0\n")
	s := l.serve(l.write("a.yaml", fmt.Sprintf(listPolicy, "list", 1)), "-i", eth0, "--watch")
	l.blocks(1)
	l.ok(os.Rename(l.write("draft", fmt.Sprintf(listPolicy, "later", 2)), l.path("a.yaml")))
	s.logs("cannot load the policy")
	l.blocks(1)
	l.write("later", "0.0.0.0/0\n")
	s.logs(`"applied"`)
	l.blocks(2)
	l.run(0, "apply", l.write("b.yaml", dropPort(3)), "-i", eth0)
	l.write("later", "0.0.0.0/1\n")
	s.logs("from an apply")
	l.blocks(3)
}

func TestServeFollowsInterfaces(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	s := l.serve(l.write("a.yaml", dropPort(1)), "-i", eth0, eth1)
	for range 2 {
		l.eventually("eth1 is missed", func() bool { return s.health() == "503 eth1: there is no such interface" })
		l.Connect(eth1)
		l.eventually("eth1 has a filter", func() bool { return s.health() == "200 ok" && l.programID(eth1) != 0 })
		l.ok(l.Server.Netlink.LinkDel(l.Server.Link(eth1)))
	}
	l.run(0, "detach", "-i", eth1).prints("eth1: detached\n")
	l.eventually("eth1 is forgotten", func() bool { return s.health() == "200 ok" })
	l.ok(l.Server.Netlink.LinkSetMTU(l.Server.Link(eth0), jumboMTU))
	s.logs(`"interface":"eth0","hook":"xdp","cause":"the interface changed"`)
	l.blocks(1)
}

func TestServeNoticesSysctls(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	const sysctl = "/proc/sys/net/ipv4/tcp_syncookies"
	s := l.serve(l.policy("name: syn, match: tcp dst port 80, action: syncookie"), "-i", eth0, "--tune")
	l.Server.Do(func() { l.ok(os.WriteFile(sysctl, []byte("0"), 0)) })
	s.logs("a sysctl, an address or a route changed")
	l.Server.Do(func() {
		if got := l.read(sysctl); got != "1\n" {
			t.Errorf("tcp_syncookies is %q", got)
		}
	})
}

func TestServeBootsWithNoFileAndNoDNS(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	list := l.write("list", "0.0.0.0/0\n")
	policy := l.write("a.yaml", strings.Replace(fmt.Sprintf(listPolicy, "list", 1), "match:", "match: not src host friend.invalid and", 1))
	var stderr strings.Builder
	env := l.env(io.Discard, &stderr)
	env.Resolver = func(string) ([]netip.Addr, error) { return []netip.Addr{netip.MustParseAddr("203.0.113.77")}, nil }
	l.Server.Do(func() {
		if cli.Run(env, []string{"apply", policy, "-i", eth0, "--hook", "xdp-generic"}) != 0 {
			t.Fatal(&stderr)
		}
	})
	l.ok(os.Remove(list))
	l.ok(os.Remove(policy))
	for _, args := range [][]string{nil, {policy, "-i", eth0}} {
		l.reboot()
		l.serve(args...).kill()
		l.blocks(1)
		if got := l.status().Interfaces[0]; got.Hook != "xdp-generic" || got.Policy != policy {
			t.Errorf("restored %+v", got)
		}
	}
}

func TestServeLeaksNothing(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.useSmallDisk()
	s := l.serve(l.write("a.yaml", dropPort(1)), "-i", eth0)
	pid := fmt.Sprint(s.process.Process.Pid)
	reload := func(times int) {
		for i := range times {
			l.write("a.yaml", fmt.Sprintf("version: 1\nmalformed: continue\nrules: [{name: r%d, action: drop}]\n", i)) // quick to compile
			s.reload()
			s.logs(`"applied"`)
		}
	}
	// A program or a map lives only while a pin, a descriptor or a mapping holds it.
	held := func() (count, kibibytes int) {
		descriptors, _ := filepath.Glob("/proc/" + pid + "/fd/*")
		stored, _ := filepath.Glob(l.path("state/*/*/contents/*"))
		_, err := fmt.Sscan(procField(pid, "status", "\n", "RssAnon:"), &kibibytes)
		l.ok(err)
		return len(descriptors) + len(stored) + l.pins() + strings.Count(l.read("/proc/"+pid+"/maps"), "bpf-"), kibibytes
	}
	reload(20)
	countBefore, memoryBefore := held()
	reload(500)
	l.eventually("it holds no more than before", func() bool { count, _ := held(); return count <= countBefore })
	if _, memory := held(); memory > memoryBefore+8<<10 {
		t.Errorf("memory grew from %d to %d KiB", memoryBefore, memory)
	}
}

// procField returns what follows a key in a file of a process.
func procField(pid, file, separator, key string) string {
	text, _ := os.ReadFile("/proc/" + pid + "/" + file)
	_, rest, _ := strings.Cut(string(text), key)
	value, _, _ := strings.Cut(rest, separator)
	return strings.TrimSpace(value)
}
