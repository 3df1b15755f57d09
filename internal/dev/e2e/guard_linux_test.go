package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/client"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

type recordedAttack struct {
	ID, Evidence string
	End          *time.Time
	Target       struct{ Prefix, Route string }
	Rules        []struct {
		Action, Match string
		Packets       int
	}
}

func (l lab) attacks(flags ...string) []recordedAttack {
	l.Helper()
	var list struct{ Attacks []recordedAttack }
	l.ok(json.Unmarshal([]byte(l.run(0, append([]string{"attacks", "--json"}, flags...)...).says().stdout), &list))
	return list.Attacks
}

// keepSending writes a burst of frames from the client every 10 ms, until stop is called or patience runs out.
func (l cookieLab) keepSending(burst int, frame func(random *rand.Rand) []byte) (stop func()) {
	wire, random := l.wire(l.Client, 0), testbed.Rand(l)
	var stopped atomic.Bool
	var sender sync.WaitGroup
	sender.Go(func() {
		for deadline := time.Now().Add(2 * patience); !stopped.Load() && time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
			for range burst {
				_, _ = unix.Write(wire, frame(random)) // the guard's counts show that they went
			}
		}
	})
	stop = func() { stopped.Store(true); sender.Wait() }
	l.Cleanup(stop)
	return stop
}

// forged is of the prefix that the client's namespace holds.
func forged(random *rand.Rand) testbed.Layers {
	address := floodPrefixes[testbed.Server4].Addr().As4()
	address[1], address[2], address[3] = address[1]+1, byte(random.Uint32()), byte(random.Uint32())
	return testbed.Layers{Src: netip.AddrFrom4(address), SrcPort: uint16(1024 + random.IntN(60000))}
}

func move(random *rand.Rand, mark string) []byte {
	return fmt.Appendf(nil, "move %x%s%x", random.Uint64()>>random.IntN(32), mark, random.Uint64())
}

// startGuard serves a policy with a guard, and returns once that has a baseline of a game with 12 players.
func (l cookieLab) startGuard(hook, settings string) (daemon served, args []string) {
	s := l.shell()
	s.listenUDP()
	player := 0
	l.keepSending(2, func(random *rand.Rand) []byte {
		address := floodPrefixes[testbed.Server4].Addr().As4()
		player++
		address[3] += byte(player % 12)
		return testbed.Layers{Src: netip.AddrFrom4(address)}.UDP(udpPort, move(random, ""))
	})
	policy := s.write("guard.yaml", "version: 1\nguard: {"+settings+"}\nroutes: [{name: game, match: udp, profile: p}]\nprofiles: {p: {}}\n")
	args = []string{policy, "-i", eth0, "--hook", hook}
	daemon = s.serve(args...)
	daemon.logs("has learned its baseline")
	return daemon, args
}

func TestGuardStopsAFloodAndOutlastsItsDaemon(t *testing.T) {
	t.Parallel()
	c := newCookieLab(t)
	daemon, args := c.startGuard("xdp", "above: 400/s, hold: 1m")
	l := daemon.lab
	junk := func(random *rand.Rand) []byte { return forged(random).UDP(udpPort, move(random, "\x00KRILL\x1b[2J")) }
	stop := c.keepSending(40, junk)
	daemon.logs("an attack has begun")
	l.eventually("the attack is on record", func() bool { return len(l.attacks("--route", "game")) == 1 })
	random := testbed.Rand(t)
	l.eventually("the flood is dropped", func() bool { return l.status().Routes[0].Dropped.Packets > 1000 })

	l.ok(daemon.process.Process.Signal(syscall.SIGTERM))
	daemon.logs("stopping")
	l.ok(daemon.process.Wait())
	if l.drops(eth0, testbed.Layers{}.UDP(udpPort, move(random, "")), 1) || !l.drops(eth0, junk(random), 1) {
		t.Errorf("with no daemon, the rules %+v do not tell a newcomer from the flood", l.addedRules())
	}
	l.run(1, "rule", "del", l.addedRules()[0].Name).says("a rule of the guard")
	attack := l.attacks("--since", "1m")[0]
	if text := l.run(0, "attacks").stdout; attack.End != nil || strings.Contains(text, "\x1b") || len(l.attacks("--route", "other")) > 0 {
		t.Errorf("the record is\n%q", text)
	}
	if evidence, err := os.ReadFile(attack.Evidence); err != nil || !strings.Contains(string(evidence), "KRILL") {
		t.Errorf("the evidence lacks the flood (%v)", err)
	}

	daemon = l.serve(args...)
	before := l.attacks()[0].Rules[0].Packets
	l.eventually("the new daemon has the attack", func() bool { return l.attacks()[0].Rules[0].Packets > before })
	stop()
	l.run(0, "apply", l.policy(passAll), "-i", eth0)
	daemon.logs("the attack has ended")
	l.eventually("that is on record", func() bool { return l.attacks()[0].End != nil && len(l.addedRules()) == 0 })
	if attacks := l.attacks(); len(attacks) != 1 || l.drops(eth0, junk(random), 1) {
		t.Errorf("under a policy with no guard, the attacks are %+v", attacks)
	}
}

func TestLiveGuardAnswersSYNsWithCookies(t *testing.T) {
	t.Parallel()
	c := newCookieLab(t)
	c.sysctl(c.Server, "ipv4/tcp_syncookies=1", "core/somaxconn=64")
	listener := c.listen(dualStack)
	daemon, _ := c.startGuard("tc", "above: 400/s, hold: 3s")
	l := daemon.lab
	l.keep(listener)
	stop := c.keepSending(15, func(random *rand.Rand) []byte { return forged(random).TCP(cookiePort, testbed.SYN, nil) })
	daemon.logs(`"action":"syncookie"`)
	l.eventually("cookies are sent", func() bool { return l.status().Answered.Packets > 100 })
	client := l.dial("tcp", testbed.Server4, cookiePort)
	l.send(client, "hello")
	l.receive(l.accept(listener), "hello")
	stop()
	daemon.logs("the attack has ended")
	l.wantAdded()
}

func TestFloodOnOneCustomerCostsTheOthersNothing(t *testing.T) {
	t.Parallel()
	c := newCookieLab(t)
	l := c.shell()
	l.host()
	policy, socket := l.write("hosting.yaml", "version: 1\nguard: {above: 400/s}\ninclude: [customers/*.yaml]\nprofiles: {open: {}}\n"), l.socketPath()
	// The neighbours have the victim's address and its game.
	profiles := []string{"open", "open", "std/source"}
	var sent [3]atomic.Uint64
	var stops []func()
	for i, profile := range profiles {
		l.customer(fmt.Sprint("c", i), 100+i, profile)
	}
	daemon := l.serve(policy, "-i", eth0, "--hook", "xdp", "--api", socket)
	for i := range profiles {
		stops = append(stops, c.keepSending(2, func(random *rand.Rand) []byte {
			address := floodPrefixes[testbed.Server4].Addr().As4()
			address[3] += byte(sent[i].Add(1) % 12)
			return testbed.Layers{Src: netip.AddrFrom4(address)}.UDP(uint16(100+i), move(random, ""))
		}))
	}
	daemon.logs("has learned its baseline")
	stops = append(stops, c.keepSending(40, func(random *rand.Rand) []byte { return forged(random).UDP(100, move(random, "")) }))
	p := l.newPanel(socket)
	counters := func(route string) client.Status {
		status, err := p.Status(t.Context(), route)
		l.ok(err)
		return status
	}
	l.eventually("the flood is dropped", func() bool { return counters("c0").Dropped.Packets > 2000 && len(l.attacks("--route", "c0")) > 0 })
	for _, stop := range stops {
		stop()
	}
	for i := range profiles {
		route := fmt.Sprint("c", i)
		attacks, err := p.Attacks(t.Context(), route)
		if err != nil || len(attacks) != len(l.attacks("--route", route)) || (len(attacks) > 0) != (i == 0) {
			t.Errorf("the attacks on %s are %+v (%v)", route, attacks, err)
		}
		if own := counters(route); i > 0 && (own.Passed.Packets == 0 || own.Dropped.Packets+own.Answered.Packets > 0) {
			t.Errorf("of %d packets, %s has %+v", sent[i].Load(), route, own.Totals)
		}
	}
}

// BenchmarkGuardDaemon measures the daemon beside a game, and under forged copies of its packets from a million sources.
// Each iteration is a second.
func BenchmarkGuardDaemon(b *testing.B) {
	for _, c := range []struct {
		name, above string
		burst       int
	}{{"peace", "400/s", 0}, {"stopped", "400/s", 200}, {"stopped-faster", "400/s", 2000}, {"passing", "1000000/s", 200}, {"passing-faster", "1000000/s", 2000}} {
		b.Run(c.name, func(b *testing.B) {
			l := newCookieLab(b)
			l.giveClient(testbed.Server4.Prev(), netip.MustParsePrefix("10.0.0.0/12"))
			daemon, _ := l.startGuard("xdp", "above: "+c.above)
			before := daemon.busy()
			var sent atomic.Int64
			l.keepSending(c.burst, func(random *rand.Rand) []byte {
				sent.Add(1)
				source := netip.AddrFrom4([4]byte{10, byte(random.IntN(16)), byte(random.Uint32()), byte(random.Uint32())})
				return testbed.Layers{Src: source, SrcPort: uint16(1024 + random.IntN(60000))}.UDP(udpPort, move(random, ""))
			})
			for b.Loop() {
				time.Sleep(time.Second)
			}
			b.ReportMetric(100*float64(daemon.busy()-before)/float64(b.Elapsed()), "%core")
			b.ReportMetric(float64(sent.Load())/b.Elapsed().Seconds(), "packets/s")
			b.ReportMetric(daemon.memory("VmHWM"), "peak-MiB")
		})
	}
}

// memory reads a figure of the daemon's process, in MiB.
func (s served) memory(field string) float64 {
	_, value, _ := strings.Cut(s.read(fmt.Sprintf("/proc/%d/status", s.process.Process.Pid)), field+":")
	var kilobytes float64
	_, err := fmt.Sscan(value, &kilobytes)
	s.ok(err)
	return kilobytes / 1024
}
