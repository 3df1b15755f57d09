package cookie

import (
	"errors"
	"fmt"
	"math"

	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
)

// A Layout says where the running kernel keeps what a reply or a lookup depends on.
type Layout struct {
	// In struct tcp_sock.
	namespace, buffer, userLocks, windowClamp, scalingRatio field
	// Also there: snd_una, write_seq, bytes_acked and max_window for what it sends; rcv_nxt and rcv_wnd for what it receives.
	unacknowledged, queued, bytesAcked, peerWindow, expected, window field
	// In struct tcp_request_sock: snt_isn and rcv_nxt.
	requestSent, requestExpected field
	// In struct net.
	timestamps, sack, windowScaling, ecn, maxBuffer, overheadShift field
	// bufferLock is the bit of userLocks that says that SO_RCVBUF was set.
	bufferLock int32
	// hasScalingRatio is set from Linux 6.6, where the ratio replaces tcp_adv_win_scale.
	hasScalingRatio bool
}

// A field is a number or a pointer in a kernel structure. A bit field is given by its first byte.
type field struct {
	bpfasm.Field
	bit int
}

// NewLayout reads a kernel's types.
func NewLayout(types *btf.Spec) (*Layout, error) {
	var socket, request, namespace *btf.Struct
	err := errors.Join(types.TypeByName("tcp_sock", &socket), types.TypeByName("tcp_request_sock", &request), types.TypeByName("net", &namespace))
	if err != nil {
		return nil, err
	}
	need := func(in btf.Type, path ...string) field {
		f, found := findField(in, path)
		if !found && err == nil {
			err = fmt.Errorf("struct %s has no %s", in.TypeName(), path[len(path)-1])
		}
		return f
	}
	inSock := func(path ...string) field {
		return need(socket, append([]string{"inet_conn", "icsk_inet", "sk"}, path...)...)
	}
	sysctl := func(name string) field { return need(namespace, "ipv4", "sysctl_"+name) }
	l := &Layout{
		namespace: inSock("__sk_common", "skc_net", "net"), buffer: inSock("sk_rcvbuf"), userLocks: inSock("sk_userlocks"),
		windowClamp: need(socket, "window_clamp"), timestamps: sysctl("tcp_timestamps"), sack: sysctl("tcp_sack"),
		windowScaling: sysctl("tcp_window_scaling"), ecn: sysctl("tcp_ecn"), maxBuffer: sysctl("tcp_rmem"),
		unacknowledged: need(socket, "snd_una"), queued: need(socket, "write_seq"), bytesAcked: need(socket, "bytes_acked"),
		peerWindow: need(socket, "max_window"), expected: need(socket, "rcv_nxt"), window: need(socket, "rcv_wnd"),
		requestSent: need(request, "snt_isn"), requestExpected: need(request, "rcv_nxt"),
	}
	const rcvbufLock = 2 // SOCK_RCVBUF_LOCK
	l.bufferLock = rcvbufLock << l.userLocks.bit
	l.maxBuffer.At += int16(2 * l.maxBuffer.Size.Sizeof()) // the last of three
	if l.scalingRatio, l.hasScalingRatio = findField(socket, []string{"scaling_ratio"}); !l.hasScalingRatio {
		l.overheadShift = sysctl("tcp_adv_win_scale")
	}
	if err != nil {
		return nil, err
	}
	return l, nil
}

var loadSizes = map[int]asm.Size{1: asm.Byte, 2: asm.Half, 4: asm.Word, 8: asm.DWord}

// findField follows a path of members. Of an array it gives the first element.
func findField(in btf.Type, path []string) (field, bool) {
	var member btf.Member
	var offset btf.Bits
	for _, name := range path {
		var found bool
		if member, found = findMember(in, name); !found {
			return field{}, false
		}
		in, offset = member.Type, offset+member.Offset
	}
	if array, is := btf.UnderlyingType(in).(*btf.Array); is {
		in = array.Type
	}
	bytes, err := btf.Sizeof(in)
	if member.BitfieldSize > 0 {
		bytes = 1
	}
	size, loadable := loadSizes[bytes]
	return field{bpfasm.Field{At: int16(offset.Bytes()), Size: size}, int(offset % 8)}, err == nil && loadable && offset.Bytes() < math.MaxInt16
}

// findMember looks into nameless members too.
func findMember(in btf.Type, name string) (btf.Member, bool) {
	var members []btf.Member
	switch in := btf.UnderlyingType(in).(type) {
	case *btf.Struct:
		members = in.Members
	case *btf.Union:
		members = in.Members
	}
	for _, member := range members {
		if member.Name == name {
			return member, true
		}
		if member.Name == "" {
			if inner, found := findMember(member.Type, name); found {
				inner.Offset += member.Offset
				return inner, true
			}
		}
	}
	return btf.Member{}, false
}
