package netdev

// A Reset says when a driver restarts its card for XDP, which loses packets and can take the link down for seconds.
type Reset uint8

// The resets. Baleen changes a card's program only to attach and to detach, so the last two cost it the same.
const (
	NoReset Reset = iota
	AtAttach
	AtEveryChange
)

// A Driver is what the source of Linux 6.1 and 6.12 says about one. docs/drivers.md has the same table.
type Driver struct {
	Resets Reset
	// MaxMTU is the largest for a program without frags, with pages of 4 KiB. It is 0 if the driver checks none.
	MaxMTU int
	// EarlyFrags is set if it has frags in Linux 6.1, which cannot be asked.
	EarlyFrags bool
	// Refuses are the offloads with which it takes no program.
	Refuses []Feature
	// HalfQueues is set if it needs half of its queues free for XDP.
	HalfQueues bool
}

var knownDrivers = map[string]Driver{
	"bnxt_en":    {Resets: AtEveryChange, MaxMTU: 3502, EarlyFrags: true},
	"ena":        {Resets: AtAttach, MaxMTU: 3498, HalfQueues: true},
	"gve":        {Resets: AtEveryChange, MaxMTU: 2032, Refuses: []Feature{LRO}, HalfQueues: true},
	"hv_netvsc":  {MaxMTU: 3506, Refuses: []Feature{LRO}},
	"i40e":       {Resets: AtAttach, MaxMTU: 3046},
	"ice":        {Resets: AtAttach, MaxMTU: 3046},
	"igb":        {Resets: AtAttach, MaxMTU: 3046},
	"igc":        {Resets: AtEveryChange, MaxMTU: 1500},
	"ixgbe":      {Resets: AtAttach, MaxMTU: 3046, Refuses: []Feature{LRO}},
	"mana":       {MaxMTU: 3506},
	"mlx4_en":    {Resets: AtAttach, MaxMTU: 3498},
	"mlx5_core":  {Resets: AtAttach, MaxMTU: 3498, Refuses: []Feature{LRO, HardwareGRO}},
	"nfp":        {Resets: AtAttach, MaxMTU: 3498},
	"qede":       {Resets: AtEveryChange},
	"sfc":        {MaxMTU: 3498},
	"tun":        {EarlyFrags: true},
	"veth":       {EarlyFrags: true},
	"virtio_net": {MaxMTU: 3506},
	"vmxnet3":    {Resets: AtAttach, MaxMTU: 3494},
}

// Known returns what is known of the card's driver.
func (c Card) Known() (Driver, bool) {
	driver, known := knownDrivers[c.Driver]
	return driver, known
}

// TakesFrags reports whether the driver is known to run XDP on frames of several buffers.
func (c Card) TakesFrags() bool {
	driver, _ := c.Known()
	return c.Frags == Supported || c.Frags == Unknown && driver.EarlyFrags
}
