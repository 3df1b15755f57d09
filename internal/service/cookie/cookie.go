// Package cookie provides the services behind `action: syncookie` and `unsolicited`, in eBPF and as a model for replay.
//
// The hook keeps nothing of a connection. It asks the listener for the cookie that the kernel would have sent, and
// the kernel takes the final ACK as one of its own. So a reply may offer only what the kernel will assume on that ACK.
package cookie

import (
	"fmt"

	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/ir"
)

// A Service is one of this package's.
type Service interface {
	ir.Service
	// Generate adds the service's function. With a nil host it uses no socket and no clock, and answers as Model does.
	Generate(b *bpfasm.Builder, host *Host) *bpfasm.Func
	// Model answers in user space, where every address is the host's, every port listens, and nothing is unsolicited.
	Model(args []uint32, packet []byte) uint32
}

// A Family is a version of IP.
type Family uint8

// The families.
const (
	IPv4 Family = 4
	IPv6 Family = 6
)

// Offer takes the offset of the IP header and the size of the TCP header of a bare SYN that has nothing else.
// It answers 1 if the SYN deserves a reply and the kernel has a cookie for it, and else 0.
type Offer struct{ Family }

// Reply turns the SYN that Offer has just accepted into its SYN-ACK. It takes the offset of the IP header and two
// answers: the first for success, and the second for a SYN that is still as it came.
type Reply struct{ Family }

// Lookup takes the offsets of the IP header and of a whole transport header, and answers with a Standing.
type Lookup struct {
	Family
	UDP bool // or else TCP
}

// A Standing is what the host's sockets know of a packet. None is 0.
type Standing uint32

// The standings. Those above Solicited are unsolicited.
const (
	Solicited Standing = iota + 1
	Stray
	// BadCookie is an ACK that finds only a listener, and carries no valid cookie.
	BadCookie
)

func (o Offer) String() string { return fmt.Sprint("cookie_offer", o.Family) }
func (r Reply) String() string { return fmt.Sprint("cookie_reply", r.Family) }

func (l Lookup) String() string {
	if l.UDP {
		return fmt.Sprint("udp_socket", l.Family)
	}
	return fmt.Sprint("tcp_socket", l.Family)
}

func (f Family) headerSize() int16 {
	if f == IPv6 {
		return ip6Size
	}
	return ip4Size
}

func (f Family) addressSize() int16 {
	if f == IPv6 {
		return 16
	}
	return 4
}

// tupleSize is that of both addresses and both ports, which lie in a packet just as a socket lookup wants them.
func (f Family) tupleSize() int32 { return int32(2*f.addressSize() + portsSize) }

const (
	macSize     = 6
	ip4Size     = 20
	ip6Size     = 40
	portsSize   = 4
	tcpSize     = 20
	maxTCPSize  = 60
	protocolTCP = 6
)

// Offsets in a TCP header, and its flags.
const (
	sequenceAt    = 4
	ackAt         = 8
	dataOffsetAt  = 12
	flagsAt       = 13
	tcpChecksumAt = 16

	flagSYN = 0x02
	flagRST = 0x04
	flagACK = 0x10
	flagECE = 0x40
	flagCWR = 0x80
)

// Kinds of TCP options, and the sizes of those that a reply can hold.
const (
	optionEnd        = 0
	optionNOP        = 1
	optionMSS        = 2
	optionScale      = 3
	optionSACK       = 4
	optionTimestamps = 8
	optionMD5        = 19
	optionAO         = 29
	optionMPTCP      = 30

	mssSize        = 4
	scaleSize      = 3
	sackSize       = 2
	timestampsSize = 10
)

// kernelOptions are those that only the kernel can answer.
var kernelOptions = []uint8{optionMD5, optionAO, optionMPTCP}

// The registers that keep their jobs through a function.
const (
	regContext = asm.R6
	regScratch = asm.R7
)
