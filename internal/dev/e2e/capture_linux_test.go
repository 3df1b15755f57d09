package e2e

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/service/sample"
)

// A sampler is `baleen capture` at work, in a process of its own.
type sampler struct {
	lab
	process *exec.Cmd
	pipe    io.ReadCloser
	packets *pcapgo.NgReader
	stderr  strings.Builder
}

// startCapture returns when the kernel is sampling, which the file's header shows.
func (l lab) startCapture(args ...string) *sampler {
	l.Helper()
	s := &sampler{lab: l, process: l.command(append([]string{"capture", "--duration", patience.String()}, args...)...)}
	s.process.Stderr = &s.stderr
	var err error
	s.pipe, err = s.process.StdoutPipe()
	l.ok(err)
	l.Server.Do(func() { l.ok(s.process.Start()) })
	l.Cleanup(func() { _, _ = s.process.Process.Kill(), s.process.Wait() })
	if s.packets, err = pcapgo.NewNgReader(bufio.NewReader(s.pipe), pcapgo.DefaultNgReaderOptions); err != nil {
		l.Fatalf("%v (%v): %s", err, s.process.Wait(), &s.stderr)
	}
	return s
}

// want checks the next packet, of which the first kept bytes are there.
func (s *sampler) want(frame []byte, kept int, comment string) {
	s.Helper()
	data, info, options, err := s.packets.ReadPacketDataWithOptions()
	if err != nil || !bytes.Equal(data, frame[:kept]) || info.Length != len(frame) || !slices.Equal(options.Comments, []string{comment}) {
		s.Fatalf("got %d of %d bytes with %q (%v), want %d of %d with %q\n%.80x\n%.80x",
			len(data), info.Length, options.Comments, err, kept, len(frame), comment, data, frame)
	}
}

// ends checks that no packet is left, and how the process exits.
func (s *sampler) ends(code int, message string) {
	s.Helper()
	if data, _, err := s.packets.ReadPacketData(); !errors.Is(err, io.EOF) && !errors.Is(err, os.ErrClosed) {
		s.Fatalf("the capture goes on with %.80x (%v)", data, err)
	}
	_ = s.process.Wait()
	if got := s.process.ProcessState.ExitCode(); got != code || !strings.Contains(s.stderr.String(), message) {
		s.Fatalf("exit %d, want %d and %q:\n%s", got, code, message, &s.stderr)
	}
}

// interrupt signals twice, as timeout(1) does.
func (s *sampler) interrupt() {
	s.ok(s.process.Process.Signal(os.Interrupt))
	time.Sleep(time.Millisecond)
	s.ok(s.process.Process.Signal(os.Interrupt))
}

// sampling reports whether the filter calls the sampler.
func (l lab) sampling() bool {
	pins, _ := filepath.Glob(filepath.Join(l.pinDir, "format-1", "net-*", "flags"))
	flags, err := ebpf.LoadPinnedMap(pins[0], nil)
	l.ok(err)
	defer func() { l.ok(flags.Close()) }()
	words, err := flags.LookupBytes(uint32(0))
	l.ok(err)
	return !bytes.Equal(words[:4], make([]byte, 4))
}

func udpTo(port uint16, payload string) []byte { return testbed.Layers{}.UDP(port, []byte(payload)) }

func TestLiveCaptureOnEveryHook(t *testing.T) {
	for _, hook := range []string{"xdp", "tc"} {
		l := newLab(t)
		l.raiseMTUs(eth0)
		l.run(0, "apply", l.policy(dropBad), "-i", eth0, "--hook", hook)
		s := l.startCapture("--verdict", "drop", "-c", "5")
		l.Client.Send(eth0, udpTo(udpPort, "good"))
		for _, frame := range [][]byte{
			udpTo(udpPort, "bad"), testbed.Layers{Tags: []testbed.Tag{{Type: testbed.EtherQinQ, ID: 30}, {ID: 20}}}.UDP(udpPort, []byte("bad")),
			udpTo(udpPort, strings.Repeat("bad", 72)), udpTo(udpPort, strings.Repeat("bad", 480)), udpTo(udpPort, strings.Repeat("bad", 2900)),
		} {
			l.Client.Send(eth0, frame)
			s.want(frame, len(frame), "verdict=drop rule=bad")
		}
		if s.ends(0, "5 packets written: 5 chosen, 5 sampled, 0 lost"); l.sampling() {
			t.Error("the sampler is still on")
		}
	}
}

// The counts show that the kernel did the testing, also of the tag that it takes off before TC, and through a reload.
func TestLiveCaptureTestsInTheKernel(t *testing.T) {
	for _, hook := range []string{"xdp", "tc"} {
		l := newLab(t)
		l.raiseMTUs(eth0)
		l.run(0, "apply", l.policy(dropBad), "-i", eth0, "--hook", hook)
		tagged := func(id uint16, payload string) []byte {
			return testbed.Layers{Tags: []testbed.Tag{{ID: id}}}.UDP(udpPort, []byte(payload))
		}
		long := strings.Repeat("bad", 2900)
		byName := l.startCapture("-c", "2", "payload ~ /alice$/")
		byTag := l.startCapture("-c", "2", fmt.Sprintf("ether src 2:0:0:0:0:1 and len = %d and vlan 30 and udp", len(tagged(30, "bad"))))
		for range 2 {
			for _, frame := range [][]byte{
				udpTo(udpPort, long+"bob"), tagged(31, "bad"), tagged(30, "bad alice"), udpTo(udpPort, long+"alice"), tagged(30, "bad"),
			} {
				l.Client.Send(eth0, frame)
			}
			byName.want(udpTo(udpPort, long+"alice"), len(udpTo(udpPort, long+"alice")), "verdict=drop rule=bad")
			byTag.want(tagged(30, "bad"), len(tagged(30, "bad")), "verdict=drop rule=bad")
			l.run(0, "apply", l.policy("name: other, match: tcp, action: count", dropBad), "-i", eth0)
		}
		byName.ends(0, "2 packets written: 2 chosen, 2 sampled")
		byTag.ends(0, "2 packets written: 2 chosen, 2 sampled")
	}
}

func TestCaptureSaysWhenItTestsInUserSpace(t *testing.T) {
	l := newLab(t)
	l.run(0, "apply", l.policy(dropBad), "-i", eth0)
	finds := func(expression, warning string) {
		s := l.startCapture("-c", "1", "--verdict", "drop", expression)
		l.Client.Send(eth0, udpTo(udpPort, "bad"))
		l.Client.Send(eth0, udpTo(udpPort, "bad bad"))
		s.want(udpTo(udpPort, "bad bad"), len(udpTo(udpPort, "bad bad")), "verdict=drop rule=bad")
		s.ends(0, warning)
	}
	finds("payload ~ /b.{0,200}a.{0,200}d/ and payload len > 3", "the kernel cannot decide some packets")

	// A filter of the first release has none of these pins.
	for _, m := range []string{sample.TestsMap.Pin, sample.ScratchMap.Pin} {
		pins, _ := filepath.Glob(filepath.Join(l.pinDir, "format-1", "net-*", m))
		l.ok(os.Remove(pins[0]))
	}
	finds("payload ~ /bad bad/", "an older release loaded the filter")
}

const routedPolicy = `version: 1
rules:
  - {name: trial, match: udp dst port 7, action: drop, monitor: true}
  - {name: cookies, match: tcp dst port 80, action: syncookie}
routes:
  - {name: one, match: udp dst port 1, profile: game}
  - {match: udp dst port 2, profile: game}
profiles:
  game:
    rules:
      - {name: bad, match: 'payload[0:2] == 0x6261', action: drop, shared: true}
      - {name: odd, match: 'payload[0] == 0x6f', action: drop}
`

func TestCaptureChooses(t *testing.T) {
	l := newLab(t)
	l.run(1, "capture").says("no filter is attached")
	l.Server.Do(func() { l.ok(os.WriteFile("/proc/sys/net/ipv4/tcp_syncookies", []byte("2"), 0)) })
	l.run(0, "apply", l.write("p.yaml", routedPolicy), "-i", eth0)
	l.run(2, "capture", "--rule", "typo").says(`no rule "typo"`)
	l.run(2, "capture", "--route", "typo").says(`no route "typo"`)
	l.listenTCP(80)
	byRoute, byRule := l.startCapture("--route", "udp dst port 2"), l.startCapture("--rule", "game/odd", "--rule", "trial")
	byVerdict, byExpression := l.startCapture("--verdict", "syncookie"), l.startCapture("-s", "20", "payload ~ /dd/")
	l.run(1, "capture").says("sampling already")

	syn := testbed.Layers{}.TCP(80, testbed.SYN, nil)
	tried, odd, bad, good := udpTo(7, "x"), udpTo(1, "odd"), udpTo(2, "bad"), udpTo(2, "good")
	l.drops(eth0, udpTo(1, "bad"), 1)
	for _, frame := range [][]byte{tried, odd, bad, good} {
		l.drops(eth0, frame, 1)
	}
	l.Client.Send(eth0, syn)
	byRoute.want(bad, len(bad), `verdict=drop rule=game/bad route="udp dst port 2"`)
	byRoute.want(good, len(good), `verdict=pass rule=game/default route="udp dst port 2"`)
	byRule.want(tried, len(tried), "verdict=would-drop rule=trial")
	byRule.want(odd, len(odd), "verdict=drop rule=game/odd route=one")
	byVerdict.want(syn, len(syn), "verdict=syncookie rule=cookies")
	byExpression.want(odd, 20, "verdict=drop rule=game/odd route=one")
	byRoute.interrupt()
	byRoute.ends(0, "2 packets written: 2 chosen")

	// A packet is sampled once, where it is decided, though the policy only monitors.
	l.run(0, "apply", l.policy("name: seen, match: udp, action: count", dropBad), "-i", eth0, "--monitor", "--force")
	once := l.startCapture("udp")
	l.drops(eth0, bad, 1)
	once.want(bad, len(bad), "verdict=would-drop rule=bad")
	once.interrupt()
	once.ends(0, "1 packet written")

	// The rule gets another counter, and another verdict.
	l.run(0, "apply", l.policy(dropBad, "name: other, match: tcp, action: count", "name: trial, match: udp dst port 7, action: drop"), "-i", eth0)
	l.drops(eth0, tried, 1)
	byRule.want(tried, len(tried), "verdict=drop rule=trial")
	l.ok(byRule.pipe.Close())
	l.drops(eth0, tried, 1)
	byRule.ends(0, "written")

	l.run(0, "detach", "-i", eth0)
	byVerdict.ends(1, "the filter was detached")
	l.wantNothingLeft()
}

func TestCaptureStopsForAKilledReader(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.run(0, "apply", l.policy(dropBad), "-i", eth0)
	for range sample.MaxReaders {
		s := l.startCapture()
		defer func() { _ = s.process.Wait() }()
		l.ok(s.process.Process.Signal(syscall.SIGKILL))
	}
	l.eventually("the sampler is off", func() bool { return l.drops(eth0, udpTo(udpPort, "bad"), 1) && !l.sampling() })
	l.run(0, "capture", "--duration", "1ms", "-w", l.path("out")).says("0 packets written: 0 chosen")
	l.run(0, "filter", "-r", l.path("out"), "--count").prints("0 packets\n")
}

func TestCaptureRefusesBadFlags(t *testing.T) {
	s := newShell(t)
	for _, args := range [][]string{
		{"--verdict", "dropped"}, {"--rate", "0"}, {"-s", "70000"}, {"-c", "-1"}, {"--duration", "-1s"}, {"--rule", ""}, {"udp", "port"},
		slices.Repeat([]string{"--rule", "r"}, sample.MaxNames+1),
	} {
		s.run(2, append([]string{"capture"}, args...)...).prints("")
	}
}
