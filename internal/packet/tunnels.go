package packet

// VXLAN.
const (
	VXLANPort  = 4789
	VXLANHasID = 0x08 // a flag in the first byte
	VXLANSize  = 8
)

// Geneve.
const (
	GenevePort = 6081
	GeneveSize = 8
)

// A PPPoE session. Its length counts what follows this header, starting with PPP's protocol number.
const (
	PPPoESessionAt = 2
	PPPoELengthAt  = 4
	PPPoESize      = 6
)

// PPP's protocol numbers.
const (
	PPPIPv4 = 0x0021
	PPPIPv6 = 0x0057
	// PPPControl is set in the numbers of the protocols that run the link, such as LCP, IPCP and CHAP.
	PPPControl = 0x8000
)
