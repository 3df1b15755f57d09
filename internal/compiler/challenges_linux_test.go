package compiler_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"golang.org/x/net/dns/dnsmessage"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/service"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A challenger shows each frame to the kernel and to the interpreter, which must agree. The interpreter has its SipHash
// from a library, so it takes a cookie from the kernel only if the two hash alike.
type challenger struct {
	*testing.T
	rng     *rand.Rand
	program *compiler.Program
	kernel  *ebpf.Collection
	judge   *compiler.Judge
	now     time.Duration
}

func newChallenger(t *testing.T, hook bpfasm.Hook) *challenger {
	testbed.NeedRoot(t)
	c := &challenger{T: t, rng: testbed.Rand(t)}
	parsed, err := policy.Parse(t.Context(), "policy.yaml", []byte(allChallenges), policy.Options{})
	c.ok(err)
	c.program, err = compiler.Policy(t.Context(), parsed)
	c.ok(err)
	spec, err := c.program.EBPF(t.Context(), hook, compiler.Report)
	c.ok(err)
	c.ok(c.program.Fallback)
	c.kernel, err = ebpf.NewCollection(spec)
	c.ok(err)
	t.Cleanup(c.kernel.Close)
	c.judge = c.program.NewInterpretingJudge()
	return c
}

func (c *challenger) ok(err error) {
	if c.Helper(); err != nil {
		c.Fatalf("%-20v", err)
	}
}

// send returns the frame as the kernel has left it.
func (c *challenger) send(frame []byte, wantRule string) []byte {
	c.Helper()
	c.ok(c.kernel.Maps[service.ClockMap.Name()].Put(uint32(0), uint64(c.now)))
	c.judge.SetTime(uint64(c.now))
	run := ebpf.RunOptions{Data: frame, DataOut: make([]byte, len(frame)+64)}
	got, err := c.kernel.Programs[bpfasm.ProgramName].Run(&run)
	c.ok(err)
	if want := c.judge.Judge(frame); verdict.Decision(got) != want || c.program.Labels[want.Counter()].Rule != wantRule {
		c.Fatalf("at %v, %x goes to %v in the kernel and to %v in user space, want %s",
			c.now, frame, c.program.Labels[verdict.Decision(got).Counter()], c.program.Labels[want.Counter()], wantRule)
	}
	return run.DataOut
}

// decode has another library read a frame and check its checksums.
func (c *challenger) decode(frame []byte) gopacket.Packet {
	c.Helper()
	p := gopacket.NewPacket(frame, layers.LinkTypeEthernet, gopacket.Default)
	c.ok(p.TransportLayer().(interface {
		SetNetworkLayerForChecksum(gopacket.NetworkLayer) error
	}).SetNetworkLayerForChecksum(p.NetworkLayer()))
	if err, wrong := p.VerifyChecksums(); err != nil || len(wrong) > 0 {
		c.Fatalf("%x has wrong checksums: %v, %v", frame, wrong, err)
	}
	return p
}

// ask checks what holds for every reply, and returns its segment.
func (c *challenger) ask(frame []byte, rule string) gopacket.TransportLayer {
	c.Helper()
	answer := c.send(frame, rule)
	request, reply := c.decode(frame), c.decode(answer)
	if len(answer) > len(frame) || len(reply.Layers()) < 3 || !bytes.Equal(answer[12:14], frame[12:14]) ||
		reply.LinkLayer().LinkFlow() != request.LinkLayer().LinkFlow().Reverse() ||
		reply.NetworkLayer().NetworkFlow() != request.NetworkLayer().NetworkFlow().Reverse() ||
		reply.TransportLayer().TransportFlow() != request.TransportLayer().TransportFlow().Reverse() {
		c.Fatalf("the reply to %x is %x", frame, answer)
	}
	c.send(answer, verdict.DefaultRule) // as another filter would
	return reply.TransportLayer()
}

// wait takes a time for which a cookie is sure to hold.
func (c *challenger) wait() { c.now += time.Duration(c.rng.Int64N(int64(17 * time.Second))) }

func (c *challenger) tcp(client testbed.Layers) {
	client.TCPOptions = make([]byte, 4*c.rng.IntN(11))
	syn := client.TCP(80, testbed.SYN, make([]byte, 100*c.rng.IntN(2)))
	reply := c.ask(syn, "tcp").(*layers.TCP)
	if !reply.SYN || !reply.ACK || reply.RST || reply.Ack == client.Sequence+1 {
		c.Fatalf("the reply is %+v", reply)
	}
	client.Sequence = reply.Ack + 2
	c.send(client.TCP(80, testbed.RST, nil), verdict.DefaultRule)
	c.send(syn, "tcp")
	c.wait()
	client.Sequence = reply.Ack
	c.send(client.TCP(80, testbed.RST, nil), verdict.DefaultRule)
	c.now += 3 * time.Second
	c.send(syn, verdict.DefaultRule)
	c.send(client.TCP(81, testbed.SYN, nil), "tcp")
	c.now += 35 * time.Second
	c.send(client.TCP(80, testbed.RST, nil), verdict.DefaultRule)
	c.send(syn, "tcp")
}

func (c *challenger) dns(client testbed.Layers) {
	name := strings.Repeat(strings.Repeat("x", 1+c.rng.IntN(61))+".", 1+c.rng.IntN(4))
	query := dnsmessage.Message{
		Header:    dnsmessage.Header{ID: uint16(c.rng.Uint32()), RecursionDesired: c.rng.IntN(2) == 0, AuthenticData: true},
		Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name), Type: dnsmessage.TypeMX, Class: dnsmessage.ClassINET}},
	}
	want := query
	want.Response, want.Truncated, want.AuthenticData = true, true, false
	if c.rng.IntN(2) == 0 {
		var header dnsmessage.ResourceHeader
		c.ok(header.SetEDNS0(1232, 0, true))
		query.Additionals = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.OPTResource{Options: []dnsmessage.Option{{Code: 12, Data: make([]byte, c.rng.IntN(900))}}}}}
		want.Additionals = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.OPTResource{}}}
	}
	asked, err := query.Pack()
	c.ok(err)
	wanted, err := want.Pack()
	c.ok(err)
	if got := c.ask(client.UDP(53, asked), "dns").LayerPayload(); !bytes.Equal(got, wanted) {
		c.Fatalf("the answer is %x, want %x", got, wanted)
	}
}

func (c *challenger) a2s(client testbed.Layers) {
	query, first := []byte(a2sInfo), []byte(nil)
	if c.rng.IntN(2) == 0 {
		query, first = []byte{0xff, 0xff, 0xff, 0xff, 'U' + byte(c.rng.IntN(2))}, []byte{0xff, 0xff, 0xff, 0xff}
	}
	cookie, right := bytes.CutPrefix(c.ask(client.UDP(27015, slices.Concat(query, first)), "a2s").LayerPayload(), []byte("\xff\xff\xff\xffA"))
	if !right || len(cookie) != 4 {
		c.Fatalf("the challenge ends in %x", cookie)
	}
	c.wait()
	answer := slices.Concat(query, cookie)
	c.ask(client.UDP(27016, answer), "a2s")
	c.send(client.UDP(27015, answer), "known")
	c.now += 59 * time.Second
	c.send(client.UDP(27016, answer), "known")
	c.now += 2 * time.Second
	c.ask(client.UDP(27015, answer), "a2s")
}

func (c *challenger) rakNet(client testbed.Layers) {
	mtu := 576 + c.rng.IntN(917)
	first := slices.Concat([]byte("\x05"+rakNetMagic+"\x0b"), make([]byte, mtu-46))
	reply := c.ask(client.UDP(19132, first), "raknet").LayerPayload()
	if len(reply) != 32 || string(reply[:17]) != "\x06"+rakNetMagic || reply[25] != 1 || int(binary.BigEndian.Uint16(reply[30:])) != min(mtu, 1400) {
		c.Fatalf("for an MTU of %d the reply is %x", mtu, reply)
	}
	head, rest := []byte("\x07"+rakNetMagic), []byte("the address, MTU and GUID, of 39 bytes.")[:17+22*c.rng.IntN(2)]
	passes := func(request, want []byte, rule string) {
		if got := c.decode(c.send(client.UDP(19132, request), rule)).TransportLayer().LayerPayload(); !bytes.Equal(got, want) {
			c.Fatalf("for %x the server gets %x", request, got)
		}
	}
	own := slices.Concat(head, []byte("own!\x00"), rest)
	passes(own, own, verdict.DefaultRule)
	c.wait()
	for range 2 {
		passes(slices.Concat(head, reply[26:30], []byte{0}, rest), slices.Concat(head, rest), "known")
	}
	passes(first, first, "known")
	passes(own, own, "known")
}

func (c *challenger) retry(client testbed.Layers) {
	frame := client.UDP(7, nil)
	for _, step := range []struct {
		after time.Duration
		rule  string
	}{{0, "retry"}, {6 * time.Second, "retry"}, {199 * time.Millisecond, "retry"}, {time.Second, "default"}, {29 * time.Second, "default"}, {29 * time.Second, "default"}, {31 * time.Second, "retry"}} {
		c.now += step.after
		c.send(frame, step.rule)
	}
}

func TestKernelChallenges(t *testing.T) {
	for _, hook := range []bpfasm.Hook{bpfasm.XDP, bpfasm.XDPFrags, bpfasm.TC} {
		c := newChallenger(t, hook)
		for range 40 {
			for _, talk := range []func(testbed.Layers){c.tcp, c.dns, c.a2s, c.rakNet, c.retry} {
				client := stranger(c.rng)
				if hook == bpfasm.TC {
					client.Tags = nil // a test run does not take the outer one off
				}
				talk(client)
			}
			c.now += time.Duration(c.rng.Int64N(int64(5 * 24 * time.Hour)))
		}
	}
}

func TestKernelLoadsEveryStandardProfile(t *testing.T) {
	testbed.NeedRoot(t)
	c, text := &challenger{T: t}, "version: 1\nroutes:\n"
	for i, name := range slices.Sorted(maps.Keys(policy.StandardProfiles())) {
		text += fmt.Sprintf("  - {match: dst port %d, profile: %s}\n", 1+i, name)
	}
	parsed, err := policy.Parse(t.Context(), "policy.yaml", []byte(text), policy.Options{})
	c.ok(err)
	program, err := compiler.Policy(t.Context(), parsed)
	c.ok(err)
	load := func(spec *ebpf.CollectionSpec, err error) {
		c.ok(errors.Join(err, program.Fallback))
		collection, err := ebpf.NewCollection(spec)
		c.ok(err)
		collection.Close()
	}
	for _, hook := range []bpfasm.Hook{bpfasm.XDP, bpfasm.XDPFrags, bpfasm.TC} {
		load(program.EBPF(t.Context(), hook, compiler.Live))
	}
	load(program.OutboundEBPF(t.Context(), compiler.Live))
}
