package ir

// MaxCallArgs is the most arguments of a Call.
const MaxCallArgs = 4

// Flags is the number of words that Flag can read. One that is 0 saves a Call to a service that has nothing to do.
const Flags = 64

// AheadFlag is one more word, which is up while added rules run ahead of the program.
const AheadFlag = Flags

// A Service is something that a function asks of its surroundings, such as a token bucket or a socket.
// The IR knows only its name and its effects. Package service has the rest.
type Service interface {
	String() string
	Effects() Effects
}

// Effects are what a call does besides answering.
type Effects uint8

// Pure is for a call that only answers, though it may read state to do so. It can be a test in any expression,
// and the optimizer drops it if its answer is not used.
const Pure Effects = 0

// The effects.
const (
	// Reports is for a call that tells user space something, and changes no later answer.
	Reports Effects = 1 << iota
	// WritesState is for a call that may change the answer of a later one, for this packet or another.
	WritesState
	// RewritesPacket is for a call that may change, resize or send the packet. What the function has learned of the
	// packet is then stale, so it must return the call's answer at once.
	RewritesPacket
)

// Ordered reports whether a call must be made exactly when a packet reaches its rule: after the tests of all
// earlier rules, and before those of any later one.
func (e Effects) Ordered() bool { return e&(WritesState|RewritesPacket) != 0 }

// HasEffect reports whether a value must run even though nothing uses it.
func (d *Data) HasEffect(v *Value) bool {
	return v.Op == Count || v.Op == Call && d.Services[v.Imm].Effects() != Pure
}

// RewritesPacket reports whether a value is a call with that effect.
func (d *Data) RewritesPacket(v *Value) bool {
	return v.Op == Call && d.Services[v.Imm].Effects()&RewritesPacket != 0
}

// A Host provides the services in user space. It must check any offset among the arguments, and keep neither slice.
type Host func(service Service, args []uint32, packet []byte) uint32
