// Package capture reads and writes pcap and pcapng files as streams.
//
// The reader hands out packets from its own buffer, with no copy and no allocation, so its memory
// does not depend on the size of the file.
package capture

import (
	"fmt"
	"strings"
	"time"
)

// MaxPacket is the length of the longest packet, which is also tcpdump's.
const MaxPacket = 262144

// A Packet is one record of a capture.
type Packet struct {
	Data []byte
	// WireLength is more than len(Data) if the snapshot length cut the packet.
	WireLength int
	Time       time.Time
	Link       LinkType
	// FCSLength is how many bytes at the end of the packet on the wire are a frame check sequence.
	FCSLength uint8
	// Format is that of the file that the packet came from.
	Format Format
	// Outbound is set if pcapng's flags say so. A link header may say so too: see Frame.
	Outbound bool
	// Comment is a pcapng comment. Of several, it is the first, or the one that is a Record.
	Comment []byte
}

// A Format is a kind of capture file.
type Format uint8

// The formats.
const (
	PcapMicroseconds Format = iota
	PcapNanoseconds
	Pcapng
)

// A LinkType says which header a packet starts with. The numbers are those of tcpdump.org's registry.
type LinkType uint16

// The link types that a Framer converts.
const (
	Null      LinkType = 0
	Ethernet  LinkType = 1
	Raw       LinkType = 101
	Loop      LinkType = 108
	LinuxSLL  LinkType = 113
	IPv4      LinkType = 228
	IPv6      LinkType = 229
	NFLOG     LinkType = 239
	LinuxSLL2 LinkType = 276

	// Some programs write their system's number for Raw instead of the registry's.
	rawOnMostSystems LinkType = 12
	rawOnOpenBSD     LinkType = 14
)

var linkNames = map[LinkType]string{
	Null: "NULL", Ethernet: "EN10MB", Raw: "RAW", rawOnMostSystems: "RAW", rawOnOpenBSD: "RAW", Loop: "LOOP",
	LinuxSLL: "LINUX_SLL", LinuxSLL2: "LINUX_SLL2", IPv4: "IPV4", IPv6: "IPV6", NFLOG: "NFLOG",
	6: "IEEE802_5", 8: "SLIP", 9: "PPP", 10: "FDDI", 50: "PPP_HDLC", 51: "PPP_ETHER", 104: "C_HDLC",
	105: "IEEE802_11", 107: "FRELAY", 117: "PFLOG", 119: "IEEE802_11_PRISM", 127: "IEEE802_11_RADIOTAP",
	178: "JUNIPER_ETHER", 187: "BLUETOOTH_HCI_H4", 189: "USB_LINUX", 192: "PPI", 197: "ERF", 220: "USB_LINUX_MMAPPED",
	227: "CAN_SOCKETCAN", 249: "USBPCAP", 252: "WIRESHARK_UPPER_PDU", 253: "NETLINK", 258: "PKTAP",
}

func (l LinkType) String() string {
	if name, known := linkNames[l]; known {
		return name
	}
	return fmt.Sprintf("number %d", uint16(l))
}

// Usual returns the registry's number for a link type that has several.
func (l LinkType) Usual() LinkType {
	if l == rawOnMostSystems || l == rawOnOpenBSD {
		return Raw
	}
	return l
}

// LinkNamed returns the link type that tcpdump's -y calls by a name, in any letter case.
func LinkNamed(name string) (LinkType, bool) {
	for link, known := range linkNames {
		if strings.EqualFold(name, known) {
			return link.Usual(), true
		}
	}
	return 0, false
}
