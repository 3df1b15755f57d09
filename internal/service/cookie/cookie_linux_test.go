package cookie

import (
	"encoding/binary"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"go4.org/netipx"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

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

func TestRangesOfTheLargestHost(t *testing.T) {
	random := testbed.Rand(t)
	host := Host{Own: randomPrefixes(random, MaxAddresses), Broadcasts: randomPrefixes(random, MaxAddresses)}
	set, b := host.notPeers(), bpfasm.New()
	e := emitter{Func: b.Main()}
	e.Emit(bpfasm.LoadData(asm.R3, asm.R1), bpfasm.LoadDataEnd(asm.R2, asm.R1))
	e.point(asm.R0, asm.R3, 16)
	e.unless(asm.JLE.Reg(asm.R0, asm.R2, ""), func() { e.answer(2) })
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

// A frame that fills its buffer cannot grow for the MSS.
func TestReplyWithNoRoomToGrow(t *testing.T) {
	testbed.NeedRoot(t)
	const sent, unsent = 3, 2
	const largest = 4096
	replyAt := func(network int) (answer uint32, reply []byte, err error) {
		b := bpfasm.New()
		b.Hook = bpfasm.XDPFrags
		b.Main().Emit(
			asm.Mov.Reg(asm.R6, asm.R1), asm.Mov.Imm(asm.R2, int32(network)), asm.Mov.Imm(asm.R3, tcpSize), Offer{IPv4}.Generate(b, nil).Call(),
			asm.Mov.Reg(asm.R1, asm.R6), asm.Mov.Imm(asm.R2, int32(network)), asm.Mov.Imm(asm.R3, sent), asm.Mov.Imm(asm.R4, unsent),
			Reply{IPv4}.Generate(b, nil).Call(), asm.Return(),
		)
		syn := testbed.Layers{}.TCP(80, testbed.SYN, nil)
		options := ebpf.RunOptions{Data: append(append(syn[:14:14], make([]byte, network-14)...), syn[14:]...), DataOut: make([]byte, 2*largest)}
		answer, err = load(t, b).Run(&options)
		return answer, options.DataOut, err
	}
	b := bpfasm.New()
	b.Main().Emit(bpfasm.LoadDataEnd(asm.R0, asm.R1), bpfasm.LoadData(asm.R1, asm.R1), asm.Sub.Reg(asm.R0, asm.R1), asm.Return())
	buffer, err := load(t, b).Run(&ebpf.RunOptions{Data: make([]byte, largest)})
	if err != nil {
		t.Fatal(err)
	}
	// The last has its headers in two buffers.
	for room, size := range map[int]int{4: tcpSize + mssSize, 0: tcpSize, -30: tcpSize + mssSize} {
		network := int(buffer) - ip4Size - tcpSize - room
		answer, reply, err := replyAt(network)
		if err != nil || answer != sent || len(reply) != network+ip4Size+size {
			t.Fatalf("with room for %d bytes, the answer is %d (%v), with %d bytes after the link header", room, answer, err, len(reply)-network)
		}
		ip, tcp := reply[network:network+ip4Size], reply[network+ip4Size:]
		if sum(0, ip) != 0xffff || sum(sum(uint32(protocolTCP+size), ip[12:]), tcp) != 0xffff || int(tcp[dataOffsetAt]>>2) != size || tcp[flagsAt] != flagSYN|flagACK {
			t.Errorf("with room for %d bytes, the reply is %x", room, reply[network:])
		}
	}
}

// A test run finds the sockets of its caller.
func TestHostWithoutTypesOrVisibleTags(t *testing.T) {
	testbed.NewHost(t).Do(func() {
		if err := os.WriteFile("/proc/sys/net/ipv4/tcp_syncookies", []byte("2"), 0); err != nil {
			t.Fatal(err)
		}
		listener, err := net.Listen("tcp", ":80")
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = listener.Close() }()
		host := &Host{Own: []netip.Prefix{netip.PrefixFrom(testbed.Server4, 32)}, MACs: [][macSize]byte{testbed.ServerMAC}, HidesTags: true}
		options := []byte{2, 4, 5, 0xb4, 4, 2, 8, 10, 0, 0, 0, 9, 0, 0, 0, 0, 1, 3, 3, 7}
		for tags, wantSize := range []int{tcpSize + len(options), tcpSize + mssSize} {
			b, network := bpfasm.New(), int32(14+4*tags)
			e := emitter{Func: b.Main()}
			e.Emit(asm.Mov.Reg(asm.R6, asm.R1), asm.Mov.Imm(asm.R2, network), asm.Mov.Imm(asm.R3, maxReplySize), Offer{IPv4}.Generate(b, host).Call())
			e.unless(asm.JEq.Imm32(asm.R0, 0, ""), func() {
				e.Emit(asm.Mov.Reg(asm.R1, asm.R6), asm.Mov.Imm(asm.R2, network), asm.Mov.Imm(asm.R3, 1), asm.Mov.Imm(asm.R4, 2), Reply{IPv4}.Generate(b, host).Call())
			})
			e.Emit(asm.Return())
			syn := testbed.Layers{Tags: make([]testbed.Tag, tags), TCPOptions: options}.TCP(80, testbed.SYN, nil)
			run := ebpf.RunOptions{Data: syn, DataOut: make([]byte, 512)}
			answer, err := load(t, b).Run(&run)
			if err != nil || int(answer) != tags || len(run.DataOut) != int(network)+ip4Size+wantSize {
				t.Errorf("with %d tags the answer is %d (%v), and the frame %x", tags, answer, err, run.DataOut)
			}
		}
	})
}
