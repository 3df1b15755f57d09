package cookie

import (
	"slices"

	"github.com/baleen-xdp/baleen/internal/packet"
	"github.com/baleen-xdp/baleen/internal/service"
	"github.com/baleen-xdp/baleen/internal/service/reply"
)

// Model implements service.Service.
func (o Offer) Model(_ *service.State, args []uint32, frame []byte) uint32 {
	network, size := args[0], args[1]
	if size < packet.TCPSize || size > packet.TCPMaxSize {
		return 0
	}
	header, ok := reply.TCP.Request(o.Family, frame, network, size)
	if !ok || !answerable(header[packet.TCPSize:]) {
		return 0
	}
	return 1
}

// Model implements service.Service.
func (Reply) Model(_ *service.State, args []uint32, _ []byte) uint32 { return args[1] }

// Model implements service.Service.
func (Lookup) Model(*service.State, []uint32, []byte) uint32 { return uint32(Solicited) }

// answerable reports whether TCP options are well formed, and none needs the kernel.
func answerable(options []byte) bool {
	for len(options) > 0 && options[0] != packet.TCPOptionEnd {
		size := 1
		if options[0] != packet.TCPOptionNOP {
			if len(options) < 2 || options[1] < 2 || int(options[1]) > len(options) || slices.Contains(kernelOptions, options[0]) {
				return false
			}
			size = int(options[1])
		}
		options = options[size:]
	}
	return true
}
