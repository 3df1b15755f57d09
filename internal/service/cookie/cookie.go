// Package cookie provides the services behind `action: syncookie` and `unsolicited`.
//
// The hook keeps nothing of a connection. It asks the listener for the cookie that the kernel would have sent, and
// the kernel takes the final ACK as one of its own. So a reply may offer only what the kernel will assume on that ACK.
//
// Models and test runs have no sockets. There every address is the host's, every port listens, and nothing is unsolicited.
package cookie

import (
	"fmt"

	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/service"
	"github.com/baleen-xdp/baleen/internal/service/reply"
)

// Offer takes the offset of the IP header and the size of the TCP header of a SYN with no data and no IP options.
// It answers 1 if the SYN deserves a reply and the kernel has a cookie for it, and else 0.
type Offer struct{ reply.Family }

func (o Offer) String() string { return fmt.Sprint("cookie_offer", o.Family) }

// Effects is that Offer fills the scratch for Reply, and that the listener notes the time of its latest cookie.
func (Offer) Effects() ir.Effects { return ir.WritesState }

// Maps implements service.Service.
func (Offer) Maps() []*service.Map { return []*service.Map{scratchMap} }

// Reply turns the SYN that Offer has just accepted into its SYN-ACK. It takes the offset of the IP header and two
// answers: the first for success, and the second for a SYN that is still as it came.
type Reply struct{ reply.Family }

func (r Reply) String() string { return fmt.Sprint("cookie_reply", r.Family) }

// Effects implements service.Service.
func (Reply) Effects() ir.Effects { return ir.RewritesPacket }

// Maps implements service.Service.
func (Reply) Maps() []*service.Map { return []*service.Map{scratchMap} }

// Lookup takes the offsets of the IP header and of a whole transport header, and the size from that header on.
// It answers with a SocketMatch.
type Lookup struct {
	reply.Family
	UDP bool // or else TCP
}

func (l Lookup) String() string {
	if l.UDP {
		return fmt.Sprint("udp_socket", l.Family)
	}
	return fmt.Sprint("tcp_socket", l.Family)
}

// Effects implements service.Service.
func (Lookup) Effects() ir.Effects { return ir.Pure }

// Maps implements service.Service.
func (l Lookup) Maps() []*service.Map {
	if l.UDP {
		return nil
	}
	return []*service.Map{acceptedMap}
}

// A SocketMatch says whether a socket of the host expects a packet. None is 0.
type SocketMatch uint32

// The matches. Those above Unproven are unsolicited.
const (
	Solicited SocketMatch = iota + 1
	// Unproven is a TCP segment that may be real, but that someone who cannot see the connection could have made.
	Unproven
	Stray
	// BadCookie is an ACK that finds only a listener, and carries no valid cookie.
	BadCookie
)

// kernelOptions are the TCP options that only the kernel can answer.
var kernelOptions = []uint8{packet.TCPOptionMD5, packet.TCPOptionAO, packet.TCPOptionMPTCP}
