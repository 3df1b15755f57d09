package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

const passAll = "name: rest, match: udp, action: pass"

// sendFromTwoCPUs sends bursts of one source's datagrams on each interface at once. A veth filters on the sender's CPU.
func (l lab) sendFromTwoCPUs(bursts, each int) {
	frames := make([][]byte, each)
	for i := range frames {
		frames[i] = testbed.Layers{IPv6: true, SrcPort: uint16(1024 + i)}.UDP(udpPort, nil)
	}
	var allowed unix.CPUSet
	l.ok(unix.SchedGetaffinity(0, &allowed))
	var cpus []int
	for cpu := 0; len(cpus) < allowed.Count(); cpu++ {
		if allowed.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	var senders sync.WaitGroup
	for i, iface := range []string{eth0, eth1} {
		senders.Go(func() {
			runtime.LockOSThread() // for good, so that the thread ends with its affinity
			var one unix.CPUSet
			one.Set(cpus[i%len(cpus)])
			if err := unix.SchedSetaffinity(0, &one); err != nil {
				l.Error(err)
			}
			for range bursts {
				l.Client.Send(iface, frames...)
				time.Sleep(20 * time.Millisecond)
			}
		})
	}
	senders.Wait()
}

// passedOf waits until the rules "rate" and "rest" have judged so many packets in all, and returns how many passed.
func (l lab) passedOf(total int) (passed int) {
	l.Helper()
	l.eventually("all packets are counted", func() bool {
		status := l.status()
		passed = status.packets("rest")
		return passed+status.packets("rate") == total
	})
	return passed
}

func TestLiveLimitIsSharedAndOutlastsAReload(t *testing.T) {
	l := newLab(t)
	l.Connect(eth1)
	l.listenUDP()
	lasting := func() int {
		found, err := filepath.Glob(filepath.Join(l.pinDir, "format-1", "net-*", "b*s"))
		l.ok(err)
		return len(found)
	}
	l.run(0, "apply", l.policy(passAll), "-i", eth0)
	if lasting() != 0 {
		t.Error("a policy with no limit has buckets or bans")
	}

	const slow = "name: rate, match: udp, action: drop, limit: {rate: 1/h, burst: 30, per: src}"
	l.run(0, "apply", l.policy(slow, passAll), "-i", eth0)
	l.run(0, "apply", l.policy(slow, passAll), "-i", eth1, "--hook", "tc")
	l.Client.Send(eth0, testbed.Layers{IPv6: true}.UDP(udpPort, nil))
	l.passedOf(1) // so that the CPUs do not race for the seat
	l.sendFromTwoCPUs(1, 40)
	if passed := l.passedOf(81); passed != 30 || lasting() != 1 {
		t.Errorf("%d packets pass a burst of 30, with %d lasting maps", passed, lasting())
	}
	l.run(0, "apply", l.policy("name: new, match: tcp, action: count", slow, passAll), "-i", eth0, "-i", eth1)
	l.sendFromTwoCPUs(1, 5)
	if passed := l.passedOf(91); passed != 30 {
		t.Errorf("%d packets pass after a reload", passed-30)
	}

	l.run(0, "apply", l.policy(strings.Replace(slow, "1/h", "100/s", 1), passAll), "-i", eth0, "-i", eth1)
	start := time.Now()
	l.sendFromTwoCPUs(10, 15)
	passed := l.passedOf(391) - 30
	if due := 30 + int(100*time.Since(start).Seconds()); passed <= 30 || passed > due+2 {
		t.Errorf("%d packets pass at the new rate, and %d are due", passed, due)
	}
	l.run(0, "detach", "-i", eth0, "-i", eth1)
	l.wantNothingLeft()
}

// With so many routes, counters are numbered by rule, and a bucket that is nearly full is light.
func TestManyRoutesKeepTheirBucketsAndCountersThroughAReload(t *testing.T) {
	l := newLab(t)
	l.Connect(eth1)
	l.listenUDP()
	host := func(topRules string) string {
		var text strings.Builder
		text.WriteString("version: 1\nrules: [" + topRules + "]\nprofiles: {p: {rules: [{name: rate, action: drop, limit: {rate: 1/h, burst: 30}}, {" + passAll + "}]}}\nroutes:\n")
		for i := range 1500 {
			fmt.Fprintf(&text, "  - {name: c%d, match: udp dst port %d, profile: p}\n", i, udpPort+i)
		}
		return l.write("host.yaml", text.String())
	}
	lightMaps := func() int {
		pins, err := filepath.Glob(filepath.Join(l.pinDir, "format-1", "net-*", "gen-*", "light-*"))
		l.ok(err)
		ids := map[ebpf.MapID]bool{}
		for _, pin := range pins {
			m, err := ebpf.LoadPinnedMap(pin, nil)
			l.ok(err)
			info, err := m.Info()
			l.ok(errors.Join(err, m.Close()))
			id, _ := info.ID()
			ids[id] = true
		}
		return len(ids)
	}
	l.run(0, "apply", host(""), "-i", eth0)
	l.run(0, "apply", host(""), "-i", eth1, "--hook", "tc")
	l.Client.Send(eth0, testbed.Layers{IPv6: true}.UDP(udpPort, nil))
	l.passedOf(1)
	l.sendFromTwoCPUs(1, 40)
	if passed := l.passedOf(81); passed != 30 || lightMaps() != 1 {
		t.Errorf("%d packets pass a burst of 30, with %d maps of light buckets", passed, lightMaps())
	}
	l.run(0, "apply", host("{name: new, match: tcp, action: count}"), "-i", eth0, "-i", eth1)
	l.sendFromTwoCPUs(1, 5)
	if passed := l.passedOf(91); passed != 30 || lightMaps() != 1 {
		t.Errorf("%d packets pass after a reload, with %d maps of light buckets", passed-30, lightMaps())
	}
	if text := l.run(0, "status", "--route", "c0").stdout; !regexp.MustCompile(`(?s)rate\s.*\b61\b.*rest\s.*\b30\b`).MatchString(text) {
		t.Errorf("the route's own counters are\n%s", text)
	}
	l.run(0, "detach", "-i", eth0, "-i", eth1)
	l.wantNothingLeft()
}

func (l lab) wantBans(want ...string) {
	l.Helper()
	var list struct {
		Version int
		Bans    []struct {
			Source, Route, Profile, Rule, Verdict string
			SecondsLeft                           int `json:"seconds_left"`
		}
	}
	decoder := json.NewDecoder(strings.NewReader(l.run(0, "ban", "list", "--json").says().stdout))
	decoder.DisallowUnknownFields()
	l.ok(decoder.Decode(&list))
	var got []string
	for _, ban := range list.Bans {
		if got = append(got, ban.Source+" "+ban.Route+" "+ban.Rule); ban.SecondsLeft < 3000 || ban.SecondsLeft > 3600 {
			l.Errorf("a ban of an hour has %d seconds left", ban.SecondsLeft)
		}
	}
	if list.Version != 1 || list.Bans == nil || strings.Join(got, ", ") != strings.Join(want, ", ") {
		l.Errorf("the bans are %+v, want %q", list, want)
	}
}

func TestLiveBans(t *testing.T) {
	l := newLab(t)
	l.run(0, "ban", "list").says().prints("no source is banned\n")
	policy := func(first string) string {
		return l.write("policy.yaml", `version: 1
rules: [{`+first+`}]
routes: [{name: game, profile: p}]
profiles: {p: {rules: [{name: trap, match: udp port 23, action: drop, ban: {for: 1h, scope: source}}]}}`)
	}
	const rate = "name: rate, match: udp port 53, action: drop, limit: {rate: 1/h, per: src, prefix4: 28}, ban: {for: 1h}"
	l.run(0, "apply", policy(rate), "-i", eth0).says(`"rate" bans on packets whose source can be forged`)
	one, two := testbed.Layers{Src: netip.MustParseAddr("198.51.100.17")}, testbed.Layers{Src: netip.MustParseAddr("2001:db8:7::9")}
	l.drops(eth0, one.UDP(53, nil), 2)
	l.drops(eth0, one.UDP(23, nil), 1)
	l.drops(eth0, two.UDP(23, nil), 1)
	const byRate, byTrap, byTrap6 = "198.51.100.16/28  rate", "198.51.100.17/32 game trap", "2001:db8:7::/64 game trap"
	l.wantBans(byRate, byTrap, byTrap6)
	if table := strings.Join(strings.Fields(l.run(0, "ban", "list").stdout), " "); !strings.Contains(table, "2001:db8:7::/64 game p/trap drop ") {
		t.Errorf("the table is %s", table)
	}

	l.run(0, "apply", policy("name: other, action: count"), "-i", eth0)
	l.wantBans(byTrap, byTrap6)
	if !l.drops(eth0, two.TCP(80, testbed.SYN, nil), 1) {
		t.Error("a ban ends with a reload")
	}
	l.run(0, "apply", policy(rate), "-i", eth0)
	l.run(0, "ban", "del", "198.51.100.17", "--rule", "p/trap").says().prints("lifted 1 ban\n")
	l.run(0, "ban", "del", "203.0.113.0/24").says().prints("lifted 0 bans\n")
	l.wantBans(byRate, byTrap6)
	if l.drops(eth0, one.UDP(80, nil), 1) {
		t.Error("a lifted ban still drops")
	}
	l.run(0, "ban", "del", "2001:db8:7::1").prints("lifted 1 ban\n")
	l.run(0, "ban", "del", "--all").prints("lifted 1 ban\n")
	l.wantBans()
	for _, args := range [][]string{{}, {"lift"}, {"del"}, {"del", "--all", "10.0.0.1"}, {"del", "10.0.0.256"}, {"del", ""}, {"del", "--all", "--rule="}} {
		l.run(2, append([]string{"ban"}, args...)...)
	}
	l.run(0, "detach", "-i", eth0)
	l.wantNothingLeft()
}

// The kernel engine leaves long frames to user space, which must draw on the same buckets.
func TestKernelEngineSharesBucketsWithUserSpace(t *testing.T) {
	testbed.NeedRoot(t)
	s := newShell(t)
	short, long := testbed.Layers{}.UDP(53, nil), testbed.Layers{}.UDP(53, make([]byte, 8000))
	policy, capture := s.policy("name: r, action: drop, limit: {rate: 20/m, per: src}"), s.capture(short, long, short, long, short, long, short)
	for _, engine := range []string{"user", "kernel"} {
		s.run(0, "replay", policy, capture, "--verdicts", "--engine", engine).
			prints("1\tpass\tdefault\n2\tdrop\tr\n3\tdrop\tr\n4\tpass\tdefault\n5\tdrop\tr\n6\tdrop\tr\n7\tpass\tdefault\n")
	}
}
