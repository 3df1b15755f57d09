package lint

import (
	"cmp"
	"net/netip"

	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A Connection is a TCP connection that this host depends on.
type Connection struct {
	Remote netip.AddrPort `json:"remote"`
	Local  netip.AddrPort `json:"local"`
}

// A Judge runs a frame through a compiled policy, and returns the label of the rule that decides it.
type Judge func(frame []byte) verdict.Label

// CutBy returns the rule that drops the remote end's data or acknowledgements, or "".
func (c Connection) CutBy(judge Judge) string {
	const keystroke = "\x9c\x41\xe7\x0b\x5d\xf2\x86\x3a\xc9\x17\x6e\xb4\x28\xdb\x73\x05\xaf\x52" // as if encrypted
	return cmp.Or(c.dropper(judge, packet.PSH|packet.ACK, keystroke+keystroke), c.dropper(judge, packet.ACK, ""))
}

// RefusedBy returns the rule that keeps the remote end from connecting again, or "".
func (c Connection) RefusedBy(judge Judge) string { return c.dropper(judge, packet.SYN, "") }

// UnansweredBy returns the rule that keeps the local end from connecting again, or "".
func (c Connection) UnansweredBy(judge Judge) string {
	return c.dropper(judge, packet.SYN|packet.ACK, "")
}

func (c Connection) dropper(judge Judge, flags byte, payload string) string {
	if label := judge(packet.TCPFrame(c.Remote, c.Local, flags, payload)); label.Verdict == verdict.Drop {
		return label.Decider()
	}
	return ""
}
