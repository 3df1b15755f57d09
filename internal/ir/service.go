package ir

// MaxCallArgs is the most arguments of a Call.
const MaxCallArgs = 4

// Flags is the number of words that Flag can read. One that is 0 saves a Call to a service that has nothing to do.
const Flags = 64

// A Service is something that a function asks of its surroundings, such as a token bucket or a socket.
// The IR knows only its name: each engine is told how to provide it.
type Service interface{ String() string }

// A Host provides the services in user space. It must check any offset among the arguments, and keep neither slice.
type Host func(service Service, args []uint32, packet []byte) uint32
