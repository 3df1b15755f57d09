package netdev

// A Feature is an offload, by the kernel's name for it.
type Feature string

// The offloads that matter to XDP.
const (
	LRO         Feature = "rx-lro"
	HardwareGRO Feature = "rx-gro-hw"
	GRO         Feature = "rx-gro"
	StripsTags  Feature = "rx-vlan-hw-parse"
	StripsSTags Feature = "rx-vlan-stag-hw-parse"
)

// Flag is the name that `ethtool -K` takes.
func (f Feature) Flag() string {
	switch f {
	case LRO:
		return "lro"
	case StripsTags:
		return "rxvlan"
	}
	return string(f)
}

// An Offload is the state of a feature.
type Offload struct{ On, Fixed bool }

// Offloads are those of a device.
type Offloads map[Feature]Offload

// A Support says whether a driver can do something.
type Support uint8

// Before Linux 6.3, drivers do not tell.
const (
	Unknown Support = iota
	Unsupported
	Supported
)

// A Card is what a driver tells about a device.
type Card struct {
	Driver string
	// Native is its support for XDP, and Frags for XDP on frames of several buffers.
	Native, Frags Support
	// Queues is the number of receive queues in use, and QueueKind the word by which `ethtool -L` sets it.
	Queues, MaxQueues int
	QueueKind         string
	HeaderSplit       bool
	// PeerMTU is set for a veth.
	PeerMTU int
}
