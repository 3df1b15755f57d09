package packet

// A name that ends in At is an offset from the start of its header. A header's Size is that of its fixed part.

// Ethernet.
const (
	EtherDestinationAt = 0
	EtherSourceAt      = 6
	EtherTypeAt        = 12
	EtherSize          = 14
	MACSize            = 6
)

// A VLAN tag, taken to start after the EtherType that announces it.
const (
	VLANTypeAt = 2
	VLANSize   = 4
	VLANIDMask = 0x0fff
)

// ARP, for IPv4 over Ethernet.
const (
	ARPSenderAt = 14
	ARPTargetAt = 24
	ARPSize     = 28
)

// IPv4.
const (
	IPv4TOSAt         = 1
	IPv4LengthAt      = 2
	IPv4IDAt          = 4
	IPv4FragmentAt    = 6
	IPv4TTLAt         = 8
	IPv4ProtocolAt    = 9
	IPv4ChecksumAt    = 10
	IPv4SourceAt      = 12
	IPv4DestinationAt = 16
	IPv4Size          = 20
	IPv4AddressSize   = 4
)

// The 16 bits at IPv4FragmentAt.
const (
	IPv4DontFragment   = 0x4000
	IPv4MoreFragments  = 0x2000
	IPv4FragmentOffset = 0x1fff
)

// IPv6.
const (
	IPv6LengthAt      = 4
	IPv6NextAt        = 6
	IPv6HopLimitAt    = 7
	IPv6SourceAt      = 8
	IPv6DestinationAt = 24
	IPv6Size          = 40
	IPv6AddressSize   = 16
	// IPv6ExtensionSize is the least size of an extension header.
	IPv6ExtensionSize = 8
)

// The third and fourth bytes of IPv6's fragment header.
const (
	IPv6MoreFragments  = 0x0001
	IPv6FragmentOffset = 0xfff8
)

// The ports of TCP, UDP and SCTP.
const (
	SourcePortAt      = 0
	DestinationPortAt = 2
	PortsSize         = 4
)

// TCP.
const (
	TCPSequenceAt   = 4
	TCPAckAt        = 8
	TCPDataOffsetAt = 12
	TCPFlagsAt      = 13
	TCPWindowAt     = 14
	TCPChecksumAt   = 16
	TCPUrgentAt     = 18
	TCPSize         = 20
	TCPMaxSize      = 60
)

// TCP's flags.
const (
	FIN = 1 << iota
	SYN
	RST
	PSH
	ACK
	URG
	ECE
	CWR
)

// Kinds of TCP options.
const (
	TCPOptionEnd        = 0
	TCPOptionNOP        = 1
	TCPOptionMSS        = 2
	TCPOptionScale      = 3
	TCPOptionSACK       = 4 // that SACK is permitted
	TCPOptionTimestamps = 8
	TCPOptionMD5        = 19
	TCPOptionAO         = 29
	TCPOptionMPTCP      = 30
)

// Sizes of TCP options, with the bytes of their kind and length.
const (
	TCPOptionMSSSize        = 4
	TCPOptionScaleSize      = 3
	TCPOptionSACKSize       = 2
	TCPOptionTimestampsSize = 10
)

// UDP.
const (
	UDPLengthAt   = 4
	UDPChecksumAt = 6
	UDPSize       = 8
)

// ICMP, for either version of IP.
const (
	ICMPTypeAt = 0
	ICMPCodeAt = 1
	ICMPSize   = 8
)

// SCTPSize is that of SCTP's common header.
const SCTPSize = 12
