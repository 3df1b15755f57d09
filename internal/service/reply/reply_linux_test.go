package reply

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"go4.org/netipx"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/packet"
)

func TestOnOldKernel(t *testing.T) { testbed.OnOldKernel(t, "^TestKernel") }

func load(t *testing.T, b *bpfasm.Builder) *ebpf.Program {
	t.Helper()
	testbed.NeedRoot(t)
	spec, err := b.Build()
	if err != nil {
		t.Fatal(err)
	}
	collection, err := ebpf.NewCollection(spec)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(collection.Close)
	return collection.Programs[bpfasm.ProgramName]
}

// randomPrefixes share their high halves, and include the ends of both halves.
func randomPrefixes(random *rand.Rand, count int) (prefixes []netip.Prefix) {
	for range count {
		high := []uint64{0x2001_0db8 << 32, 0xfe80 << 48, 0xfd<<56 | random.Uint64()>>8}[random.IntN(3)]
		low := []uint64{0, ^uint64(0), random.Uint64(), random.Uint64(), random.Uint64()}[random.IntN(5)]
		address, _ := netip.AddrFromSlice(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, high), low))
		bits := 128 - random.IntN(2)*random.IntN(40)
		if high>>56 == 0xfd {
			bits = 56 + random.IntN(16)
		}
		prefixes = append(prefixes, netip.PrefixFrom(address, bits).Masked())
	}
	return prefixes
}

func TestKernelSearchesTheRangesOfTheLargestHost(t *testing.T) {
	random := testbed.Rand(t)
	host := Host{Own: randomPrefixes(random, MaxAddresses), Broadcasts: randomPrefixes(random, MaxAddresses)}
	set, b := host.notPeers(), bpfasm.New()
	e := bpfasm.Emitter{Func: b.Main()}
	e.Emit(bpfasm.LoadData(asm.R3, asm.R1), bpfasm.LoadDataEnd(asm.R2, asm.R1))
	e.Point(asm.R0, asm.R3, 16)
	e.Unless(asm.JLE.Reg(asm.R0, asm.R2, ""), func() { e.Return(2) })
	for i, half := range []asm.Register{asm.R1, asm.R2} {
		e.Emit(asm.LoadMem(half, asm.R3, int16(8*i), asm.DWord), asm.HostTo(asm.BE, half, asm.DWord))
	}
	e.Emit(addressRanges(IPv6, set).generate(b).Call(), asm.Return())
	program := load(t, b)
	for _, prefix := range append(host.Own, host.Broadcasts...) {
		r := netipx.RangeOfPrefix(prefix)
		for _, address := range []netip.Addr{r.From().Prev(), r.From(), r.To(), r.To().Next()} {
			if got, err := program.Run(&ebpf.RunOptions{Data: address.AsSlice()}); err != nil || (got == 1) != set.Contains(address) {
				t.Fatalf("%s: the answer is %d (%v)", address, got, err)
			}
		}
	}
}

// echo answers a UDP datagram of up to 64 bytes with its first five bytes of payload.
func echo(b *bpfasm.Builder, family Family, udp Transport) *bpfasm.Func {
	const maxSize, replySize = 64, packet.UDPSize + 5
	scratch := NewScratch("scratch", SegmentAt+maxSize+8)
	b.AddMap(&scratch.Spec)
	e := &Emitter{Emitter: b.Function("echo", bpfasm.Context, bpfasm.Scalar, bpfasm.Scalar), Family: family, Transport: udp}
	e.Enter(scratch, 2, e.No)
	e.Clear(SegmentAt, SegmentAt+maxSize+8)
	e.Emit(e.Args[1].Load(RegSize, asm.RFP), asm.JLT.Imm(RegSize, replySize, e.No), asm.JGT.Imm(RegSize, maxSize, e.No))
	e.CopyRequest(e.No)
	e.NeedPeer(nil, e.No)
	e.NeedLocal(nil, e.No)
	e.NeedIPChecksum(e.No)
	e.NeedChecksum(maxSize, e.No)

	e.Emit(asm.Mov.Imm(RegSize, replySize))
	e.Resize(e.No)
	e.SwapEnds()
	e.WriteIP()
	e.Emit(Word(SegmentAt+packet.UDPLengthAt).Set(RegScratch, Bytes(0, replySize, 0, 0)))
	for at := int16(replySize); at < 16; at++ {
		e.Emit(asm.StoreImm(RegScratch, SegmentAt+at, 0, asm.Byte))
	}
	e.WriteChecksum(16)
	e.Send(e.No)
	e.Return(1)
	return e.Finish()
}

func TestKernelRepliesOverUDP(t *testing.T) {
	udp := UDP
	const network, payload = packet.EtherSize + packet.VLANSize, "hello, with an odd length"
	const size = packet.UDPSize + uint32(len(payload))
	for _, family := range []Family{IPv4, IPv6} {
		b := bpfasm.New()
		b.Main().Emit(asm.Mov.Imm(asm.R2, network), asm.Mov.Imm(asm.R3, int32(size)), echo(b, family, udp).Call(), asm.Return())
		program := load(t, b)
		answer := func(request []byte) []byte {
			run := ebpf.RunOptions{Data: request, DataOut: make([]byte, 512)}
			sent, err := program.Run(&run)
			if _, answerable := udp.Request(family, request, network, size); err != nil || answerable != (sent == 1) {
				t.Fatalf("to %x the kernel answers %d (%v), and the model %t", request, sent, err, answerable)
			}
			if sent == 0 {
				return nil
			}
			return run.DataOut
		}

		request := testbed.Layers{IPv6: family == IPv6, Tags: make([]testbed.Tag, 1)}.UDP(53, []byte(payload))
		got, segmentAt := answer(request), network+int(family.HeaderSize())
		segment, intact := udp.Request(family, got, network, packet.UDPSize+5)
		if !intact || string(segment[packet.UDPSize:]) != "hello" || len(got) != max(segmentAt+len(segment), minFrame) {
			t.Fatalf("the reply to %x is %x", request, got)
		}
		addressSize := int(family.AddressSize())
		for at, n := range map[int]int{0: packet.MACSize, segmentAt - 2*addressSize: addressSize, segmentAt: 2} {
			if !bytes.Equal(got[at:at+2*n], slices.Concat(request[at+n:at+2*n], request[at:at+n])) {
				t.Errorf("the ends at %d of %x are not swapped in %x", at, request, got)
			}
		}
		for name, at := range map[string]int{"a group address": packet.EtherSourceAt, "a wrong checksum": len(request) - 1} {
			bad := slices.Clone(request)
			bad[at] ^= 1
			if answer(bad) != nil {
				t.Errorf("a request with %s was answered", name)
			}
		}
	}
}
