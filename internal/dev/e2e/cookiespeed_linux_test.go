package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"net/netip"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

const synproxyRules = `table inet synproxy_test {
	chain early {
		type filter hook prerouting priority raw
		tcp dport 443 tcp flags syn notrack
	}
	chain input {
		type filter hook input priority filter
		tcp dport 443 ct state invalid,untracked synproxy mss 1460 wscale 7 timestamp sack-perm
	}
}
`

// A synPath is one way for a server to meet SYNs, on a network of its own.
type synPath struct {
	name string
	// baseline is the path that only drops the SYNs, on their way to this one. It is nil in such a path.
	baseline *synPath
	lab      cookieLab
	wire     int

	wall, cpu float64 // nanoseconds for each SYN, in the best round
}

func (p *synPath) net() float64 { return p.cpu - p.baseline.cpu }

// BenchmarkSYNFlood sends from one thread, on which a veth pair also receives, answers, and drops the answer.
// A path's net time leaves out that of sending and dropping the same SYNs.
func BenchmarkSYNFlood(b *testing.B) {
	nft := testbed.NeedTool(b, "nft")
	path := func(name string, baseline *synPath, hook, rule string) *synPath {
		l := newCookieLab(b)
		l.listen(dualStack)
		if hook != "" {
			l.apply(hook, rule)
		}
		return &synPath{name: name, baseline: baseline, lab: l, wire: l.wire(l.Client, 0)}
	}
	const dropRule = "name: drop, match: tcp dst port 443, action: drop"
	xdpDrop, tcDrop := path("XDP drop", nil, "xdp", dropRule), path("TC drop", nil, "tc", dropRule)
	xdp, tc := path("Baleen XDP", xdpDrop, "xdp", cookiesRule), path("Baleen TC", tcDrop, "tc", cookiesRule)
	kernel, synproxy := path("kernel", tcDrop, "", ""), path("synproxy", tcDrop, "", "")
	synproxy.lab.Server.Do(func() {
		load := exec.Command(nft, "-f", "-")
		load.Stdin = strings.NewReader(synproxyRules)
		if output, err := load.CombinedOutput(); err != nil {
			b.Fatalf("nft: %v\n%s", err, output)
		}
	})
	paths := []*synPath{xdpDrop, tcDrop, xdp, tc, kernel, synproxy}
	for _, traffic := range []struct {
		name    string
		server  netip.Addr
		options []byte
	}{
		{"IPv4", testbed.Server4, nil}, {"IPv4+options", testbed.Server4, linuxOptions},
		{"IPv6", testbed.Server6, nil}, {"IPv6+options", testbed.Server6, linuxOptions},
	} {
		frames := floodFrames(b, traffic.server, traffic.options, 1<<14)
		b.Run(traffic.name, func(b *testing.B) {
			for _, p := range paths {
				p.wall, p.cpu = math.Inf(1), math.Inf(1)
			}
			for b.Loop() {
				for _, p := range paths {
					p.round(b, frames)
				}
			}
			table := fmt.Sprintf("%-20s %9s %7s %11s\n", "PATH", "SYN/S", "CPU NS", "NET CPU NS")
			for _, p := range paths {
				net := ""
				if p.baseline != nil {
					net = fmt.Sprintf("%.0f", p.net())
				}
				table += fmt.Sprintf("%-20s %9.0f %7.0f %11s\n", p.name, 1e9/p.wall, p.cpu, net)
			}
			b.Logf("\n%s", table)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(kernel.net()/xdp.net(), "kernel/xdp")
			b.ReportMetric(kernel.net()/tc.net(), "kernel/tc")
			b.ReportMetric(synproxy.net()/xdp.net(), "synproxy/xdp")
		})
	}
	for _, p := range []*synPath{xdp, tc, synproxy} {
		if p.lab.kernelCookies() != 0 {
			b.Errorf("%s left SYNs to the kernel", p.name)
		}
	}
}

func (p *synPath) round(b *testing.B, frames [][]byte) {
	type message struct { // struct mmsghdr
		unix.Msghdr
		sent uint32
	}
	const batch = 64
	vectors, messages := make([]unix.Iovec, len(frames)), make([]message, len(frames))
	for i, frame := range frames {
		vectors[i].Base, messages[i].Iov = &frame[0], &vectors[i]
		vectors[i].SetLen(len(frame))
		messages[i].SetIovlen(1)
	}
	cpuTime := func() int64 {
		var now unix.Timespec
		p.lab.ok(unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now))
		return now.Nano()
	}
	replies := func() int {
		var status counters
		p.lab.ok(json.Unmarshal([]byte(p.lab.baleen(p.lab.Client, "status", "--json")), &status))
		return status.packets("sink")
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	before, started, used := replies(), time.Now(), cpuTime()
	for sent := 0; sent < len(messages); {
		count, _, errno := unix.Syscall6(unix.SYS_SENDMMSG, uintptr(p.wire), uintptr(unsafe.Pointer(&messages[sent])), uintptr(min(batch, len(messages)-sent)), 0, 0, 0)
		if errno == 0 {
			sent += int(count)
		} else if errno != unix.EINTR && errno != unix.ENOBUFS {
			b.Fatal(errno)
		}
	}
	count := float64(len(frames))
	p.cpu, p.wall = min(p.cpu, float64(cpuTime()-used)/count), min(p.wall, float64(time.Since(started))/count)
	if got := replies() - before; p.baseline != nil && got < len(frames)*99/100 {
		b.Fatalf("%s answered %d of %d SYNs", p.name, got, len(frames))
	}
}
