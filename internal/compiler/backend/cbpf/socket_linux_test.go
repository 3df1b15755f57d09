package cbpf_test

import (
	"errors"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/compiler/backend/cbpf"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/interp"
	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/dev/testbed/gen"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/ir/irtest"
)

// A socketPair's second socket has the filter, which sees just what the first one sends.
type socketPair [2]int

func (s socketPair) attach(program []bpf.RawInstruction) error {
	filter := make([]unix.SockFilter, len(program))
	for i, in := range program {
		filter[i] = unix.SockFilter{Code: in.Op, Jt: in.Jt, Jf: in.Jf, K: in.K}
	}
	return unix.SetsockoptSockFprog(s[1], unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]})
}

// kept returns how many bytes of a packet the filter lets through.
func (s socketPair) kept(packet []byte) (int, error) {
	if _, err := unix.Write(s[0], packet); err != nil {
		return 0, err
	}
	n, err := unix.Read(s[1], make([]byte, len(packet)))
	if errors.Is(err, unix.EAGAIN) {
		return 0, nil
	}
	return n, err
}

func TestLinuxRunsWhatIsGenerated(t *testing.T) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = unix.Close(fds[0]), unix.Close(fds[1]) })
	sockets, rng := socketPair(fds), testbed.Rand(t)
	agrees := func(f *ir.Func, nextPacket func() []byte) {
		machine := interp.New(f)
		for _, program := range generated(t, f) {
			if err := sockets.attach(program); err != nil {
				t.Fatalf("%v\n%s", err, cbpf.Format(program, cbpf.Assembly))
			}
			for range 25 {
				packet := nextPacket()
				want := min(machine.Run(packet, uint32(len(packet))), uint32(len(packet)))
				if got, err := sockets.kept(packet); err != nil || got != int(want) {
					t.Fatalf("%d bytes of %x are kept, want %d; %v\n%s", got, packet, want, err, cbpf.Format(program, cbpf.Assembly))
				}
			}
		}
	}
	short := func() []byte { return irtest.Packet(rng) }
	for _, text := range []string{longFilter(300), "1 << (ether[0] + 31) = 0", "ether[ether[0] - 0x100000] >= 0"} {
		agrees(mustLower(t, text), short)
	}
	for range 150 {
		_, f := randomFilter(t, rng)
		agrees(f, func() []byte { return gen.Frame(rng) })
		if f, err = cbpf.Lift(randomProgram(rng, 1+rng.IntN(20))); err != nil {
			t.Fatal(err)
		}
		agrees(f, short)
	}
}
