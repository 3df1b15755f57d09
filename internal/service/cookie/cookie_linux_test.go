package cookie

import (
	"net"
	"net/netip"
	"os"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/service"
	"github.com/baleen-xdp/baleen/internal/service/reply"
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

// A frame that fills its buffer cannot grow for the MSS.
func TestReplyWithNoRoomToGrow(t *testing.T) {
	testbed.NeedRoot(t)
	const sent, unsent = 3, 2
	const largest = 4096
	replyAt := func(network int) (answer uint32, frame []byte, err error) {
		b, target := bpfasm.New(), service.NewTestRunTarget(nil)
		b.Hook = bpfasm.XDPFrags
		b.Main().Emit(
			asm.Mov.Reg(asm.R6, asm.R1), asm.Mov.Imm(asm.R2, int32(network)), asm.Mov.Imm(asm.R3, packet.TCPSize), target.Provide(b, Offer{reply.IPv4}).Call(),
			asm.Mov.Reg(asm.R1, asm.R6), asm.Mov.Imm(asm.R2, int32(network)), asm.Mov.Imm(asm.R3, sent), asm.Mov.Imm(asm.R4, unsent),
			target.Provide(b, Reply{reply.IPv4}).Call(), asm.Return(),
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
	for room, size := range map[int]int{4: packet.TCPSize + packet.TCPOptionMSSSize, 0: packet.TCPSize, -30: packet.TCPSize + packet.TCPOptionMSSSize} {
		network := int(buffer) - packet.IPv4Size - packet.TCPSize - room
		answer, frame, err := replyAt(network)
		if err != nil || answer != sent || len(frame) != network+packet.IPv4Size+size {
			t.Fatalf("with room for %d bytes, the answer is %d (%v), with %d bytes after the link header", room, answer, err, len(frame)-network)
		}
		ip, tcp := frame[network:network+packet.IPv4Size], frame[network+packet.IPv4Size:]
		if reply.Sum(0, ip) != 0xffff || reply.Sum(reply.Sum(uint32(packet.ProtoTCP+size), ip[12:]), tcp) != 0xffff || int(tcp[packet.TCPDataOffsetAt]>>2) != size || tcp[packet.TCPFlagsAt] != packet.SYN|packet.ACK {
			t.Errorf("with room for %d bytes, the reply is %x", room, frame[network:])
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
		host := &Host{Host: reply.Host{Own: []netip.Prefix{netip.PrefixFrom(testbed.Server4, 32)}, MACs: [][packet.MACSize]byte{testbed.ServerMAC}, HidesTags: true}}
		options := []byte{2, 4, 5, 0xb4, 4, 2, 8, 10, 0, 0, 0, 9, 0, 0, 0, 0, 1, 3, 3, 7}
		for tags, wantSize := range []int{packet.TCPSize + len(options), packet.TCPSize + packet.TCPOptionMSSSize} {
			b, network := bpfasm.New(), int32(14+4*tags)
			e, target := bpfasm.Emitter{Func: b.Main()}, service.NewTarget(nil, service.Secret{}, host, &host.Host)
			e.Emit(asm.Mov.Reg(asm.R6, asm.R1), asm.Mov.Imm(asm.R2, network), asm.Mov.Imm(asm.R3, maxReplySize), target.Provide(b, Offer{reply.IPv4}).Call())
			e.Unless(asm.JEq.Imm32(asm.R0, 0, ""), func() {
				e.Emit(asm.Mov.Reg(asm.R1, asm.R6), asm.Mov.Imm(asm.R2, network), asm.Mov.Imm(asm.R3, 1), asm.Mov.Imm(asm.R4, 2), target.Provide(b, Reply{reply.IPv4}).Call())
			})
			e.Emit(asm.Return())
			syn := testbed.Layers{Tags: make([]testbed.Tag, tags), TCPOptions: options}.TCP(80, testbed.SYN, nil)
			run := ebpf.RunOptions{Data: syn, DataOut: make([]byte, 512)}
			answer, err := load(t, b).Run(&run)
			if err != nil || int(answer) != tags || len(run.DataOut) != int(network)+packet.IPv4Size+wantSize {
				t.Errorf("with %d tags the answer is %d (%v), and the frame %x", tags, answer, err, run.DataOut)
			}
		}
	})
}
