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
