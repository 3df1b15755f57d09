// Package service is the interface between the compiler and what a policy asks of its surroundings:
// token buckets, sockets, replies, and the like.
//
// A service is a value in a package below this one. Lowering puts a call to it in the IR, and nothing else needs to
// know of it: the engines in user space run its model, the code generator links its eBPF, and the dataplane pins its maps.
package service

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/ir"
)

// A Service is a function of the packet and of up to ir.MaxCallArgs numbers. Its type must be comparable:
// equal services share one function in a program.
type Service interface {
	// Service gives the name and the effects.
	ir.Service
	// Maps lists the maps that the eBPF and the model use. Services may share a map.
	Maps() []*Map
	// Generate adds the service's eBPF. The function gets the context and then the call's arguments, whose upper
	// 32 bits are undefined. It may use 288 bytes of stack, in calls six deep. It must check any offset that it is given.
	Generate(t *Target) *bpfasm.Func
	// Model answers in user space, as the eBPF does in a test run. It must check any offset that it is given,
	// and keep neither slice.
	Model(s *State, args []uint32, packet []byte) uint32
}

// MapsOf lists the maps of a function's services, each once.
func MapsOf(f *ir.Func) (maps []*Map) {
	for _, s := range f.Services {
		for _, m := range s.(Service).Maps() {
			if !slices.Contains(maps, m) {
				maps = append(maps, m)
			}
		}
	}
	return maps
}
