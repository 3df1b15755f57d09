package e2e

import (
	"crypto/sha256"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

// flood sends each node datagrams that its filter must drop, until the result is called. That checks that none got through.
func (s *site) flood(nodes []*node) (check func()) {
	var sender *net.UDPConn
	s.operator.Do(func() {
		var err error
		sender, err = net.ListenUDP("udp4", nil)
		s.ok(err)
	})
	var leaked atomic.Int64
	var all sync.WaitGroup
	sockets := []*net.UDPConn{sender}
	for _, n := range nodes {
		n.Do(func() {
			socket, err := net.ListenUDP("udp4", &net.UDPAddr{Port: floodPort})
			s.ok(err)
			sockets = append(sockets, socket)
			all.Go(func() {
				if _, err := socket.Read(make([]byte, 64)); err == nil {
					leaked.Add(1)
				}
			})
		})
	}
	all.Go(func() {
		for deadline := time.Now().Add(5 * patience); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
			for _, n := range nodes {
				if _, err := sender.WriteToUDPAddrPort([]byte("flood"), netip.AddrPortFrom(n.Address, floodPort)); err != nil {
					return
				}
			}
		}
	})
	stop := func() {
		for _, socket := range sockets {
			_ = socket.Close() // perhaps for the second time
		}
		all.Wait()
	}
	s.Cleanup(stop)
	return func() {
		if stop(); leaked.Load() > 0 {
			s.Errorf("the flood reached %d nodes", leaked.Load())
		}
		for _, n := range nodes {
			if count := n.status().packets("flood"); count < 100 {
				s.Errorf("%s has dropped only %d packets of the flood", n.name, count)
			}
		}
	}
}

func (s *site) leader() int {
	leader := -1
	s.eventually("etcd has a leader", func() bool {
		leader = slices.IndexFunc(s.members, func(member *testbed.Etcd) bool {
			const isLeader = 4 // the column
			return strings.Split(member.Ctl("endpoint", "status"), ", ")[isLeader] == "true"
		})
		return leader >= 0
	})
	return leader
}

func (s *site) killEtcd() {
	for _, member := range s.members {
		member.Kill()
	}
}

func TestTenNodesThroughEveryFault(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3)
	var nodes []*node
	for i := range 10 {
		nodes = append(nodes, s.addNode(fmt.Sprint("n", i)).start())
	}
	var revision, port int
	next := func() string {
		revision, port = revision+1, port%4+1
		return revisionText(port) + fmt.Sprintln("#", revision)
	}
	reaches := func(nodes ...*node) {
		t.Helper()
		for _, n := range nodes {
			n.comesTo(revision, uint16(port))
		}
	}
	s.push(0, next())
	reaches(nodes...)
	checkFlood := s.flood(nodes)

	t.Log("the leader is killed")
	leader := s.members[s.leader()]
	leader.Kill()
	s.push(0, next())
	reaches(nodes...)
	testbed.StartEtcd(leader)

	t.Log("the leader is cut off from the other members, and three nodes from those too")
	i := s.leader()
	majority := slices.Delete(slices.Clone(s.stations), i, i+1)
	heals := []func(){s.stations[i].Shun(majority...)}
	for _, member := range majority {
		heals = append(heals, member.Shun(s.stations[i], nodes[0].Station, nodes[1].Station, nodes[2].Station))
	}
	s.push(0, next())
	reaches(nodes[3:]...)
	nodes[0].comesTo(revision-1, uint16(port-1))
	for _, heal := range heals {
		heal()
	}
	reaches(nodes...)

	t.Log("etcd is down, and a node restarts meanwhile; another sleeps until its watch is compacted")
	s.fleet(0, "set", "add", "bad", "198.51.100.0/24")
	s.eventually("all have the entry", func() bool {
		return !slices.ContainsFunc(nodes, func(n *node) bool { return !n.dropsFrom("198.51.100.1") })
	})
	sleeper := nodes[9]
	sleeper.signal(syscall.SIGSTOP)
	s.killEtcd()
	nodes[0].kill()
	reaches(nodes[0].start())
	testbed.StartEtcd(s.members...)
	s.push(0, next())
	s.push(0, next())
	s.members[0].Compact()
	sleeper.signal(syscall.SIGCONT)
	reaches(nodes...)

	t.Log("one revision is half written and one corrupt, and a node joins")
	nodes[1].kill()
	s.push(0, next())
	rotten := next()
	for _, n := range nodes[2:] { // so that none is quicker than the rot
		n.signal(syscall.SIGSTOP)
	}
	nodes[0].kill()
	s.push(0, rotten)
	s.members[0].Ctl("put", fmt.Sprintf("/baleen/default/chunks/%x", sha256.Sum256([]byte(rotten))), "rot")
	s.members[0].Ctl("put", fmt.Sprintf("/baleen/default/plan/revisions/%010d", revision+1), `{"format":1,"checksum":"`)
	for _, n := range nodes[2:] {
		n.signal(syscall.SIGCONT)
	}
	everyone := append(slices.Clone(nodes), s.addNode("fresh").start())
	nodes[0].start()
	nodes[1].start()
	s.reports("failed", everyone...)
	for _, n := range everyone {
		n.comesTo(revision-1, uint16((port+2)%4+1))
	}
	s.fleet(0, "status").shows("a chunk is missing or damaged", "its record cannot be used")
	revision++

	t.Log("nodes are killed while they apply: one where it waits to load, and the others wherever they are")
	pins := flock.New(nodes[0].pinDir, flock.SetFlag(os.O_RDONLY))
	s.ok(pins.RLock())
	s.push(0, next())
	random := testbed.Rand(t)
	for _, n := range nodes[1:6] {
		time.Sleep(time.Duration(random.IntN(30)) * time.Millisecond)
		n.kill()
	}
	s.eventually("the first waits for the lock", func() bool {
		// A reader has the folder open only for a moment.
		first := nodes[0].hasPinsOpen()
		time.Sleep(100 * time.Millisecond)
		return first && nodes[0].hasPinsOpen()
	})
	nodes[0].kill()
	s.ok(pins.Close())
	for _, n := range nodes[:6] {
		n.start()
	}
	reaches(everyone...)
	s.reports("current", everyone...)

	t.Log("canaries fail to load one revision, drop too much under another, and bear a third")
	nodes[5].sysctl("ipv4/ip_forward", "1")
	s.push(1, refusedByRouters(1), "--canary", "100%").says("n5: this host forwards packets")
	s.reports("current", everyone...)
	s.push(1, revisionText(2), "--canary", "2", "--soak", "1s", "--max-drop-share", "10%").says("and the bound is 10%")
	s.reports("current", everyone...)
	reaches(everyone...)
	revision += 2
	s.push(0, next(), "--canary", "5%", "--soak", "1s", "--wait").shows("runs on 11 of 11 nodes")
	reaches(everyone...)

	s.eventually("the nodes report their drops", func() bool { return s.overview().Nodes[1].Dropped > 0 })
	for _, n := range everyone {
		if !n.dropsFrom("198.51.100.1") {
			t.Errorf("%s has lost the fleet's entry", n.name)
		}
	}
	sleeper.logs("has been compacted")
	checkFlood()
}

func (n *node) hasPinsOpen() bool {
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", n.process.Process.Pid))
	return slices.ContainsFunc(descriptors, func(path string) bool {
		target, _ := os.Readlink(path) // it may have been closed
		return target == n.pinDir
	})
}
