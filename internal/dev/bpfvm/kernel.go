package bpfvm

import (
	"fmt"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
)

// This file stands in for a kernel with one CPU. Only its arrays hold anything, a TCP socket listens on every port,
// and no ACK has a valid cookie.

func isArray(spec *ebpf.MapSpec) bool {
	return spec.Type == ebpf.Array || spec.Type == ebpf.PerCPUArray
}

func (m *Machine) addMap(name string, spec *ebpf.MapSpec) {
	var values []byte
	if isArray(spec) {
		values = make([]byte, spec.MaxEntries*spec.ValueSize)
		for _, entry := range spec.Contents {
			copy(values[entry.Key.(uint32)*spec.ValueSize:], entry.Value.([]byte))
		}
	}
	region := uint64(len(m.regions))
	m.regions, m.maps[region], m.named[name] = append(m.regions, values), spec, region
}

// Array returns the memory of an array, or nil if the program has none of that name.
func (m *Machine) Array(name string) []byte { return m.regions[m.named[name]] }

// listener returns a struct bpf_sock.
func listener() []byte {
	const size, stateAt, listening = 80, 72, 10
	socket := make([]byte, size)
	socket[stateAt] = listening
	return socket
}

const (
	failed = ^uint64(0)
	// tick is the nanoseconds that pass between two readings of the clock.
	tick = 1000
	mtu  = 1500
)

func (m *Machine) helper(helper asm.BuiltinFunc, r *[16]uint64) uint64 {
	var in ebpf.MapType
	spec, packet := m.maps[r[asm.R1]>>regionShift], m.regions[packetRegion]
	if spec != nil {
		in = spec.Type
	}
	m.cost += bpfasm.Charge(helper, in, int(uint32(r[asm.R4])))
	switch helper {
	case asm.FnMapLookupElem:
		if key := m.load(r[asm.R2], 4); isArray(spec) && key < uint64(spec.MaxEntries) {
			return r[asm.R1] + key*uint64(spec.ValueSize)
		}
	case asm.FnXdpLoadBytes, asm.FnXdpStoreBytes:
		at, size := int(uint32(r[asm.R2])), int(uint32(r[asm.R4]))
		if at+size > len(packet) {
			return failed
		}
		if buffer := m.from(r[asm.R3])[:size]; helper == asm.FnXdpLoadBytes {
			copy(buffer, packet[at:])
		} else {
			copy(packet[at:], buffer)
		}
	case asm.FnXdpGetBuffLen:
		return uint64(len(packet))
	case asm.FnXdpAdjustTail:
		growth := int(int32(r[asm.R2]))
		m.regions[packetRegion] = append(packet, make([]byte, max(growth, 0))...)[:len(packet)+growth]
	case asm.FnKtimeGetNs, asm.FnKtimeGetBootNs, asm.FnKtimeGetCoarseNs, asm.FnJiffies64:
		m.now += tick
		return m.now
	case asm.FnSkcLookupTcp:
		return socketRegion << regionShift
	case asm.FnTcpGenSyncookie:
		const mss, cookie = 1460, 1
		return mss<<32 | cookie
	case asm.FnTcpCheckSyncookie:
		return failed
	case asm.FnCheckMtu:
		m.store(r[asm.R3], 4, mtu)
	case asm.FnGetSmpProcessorId, asm.FnSkLookupUdp, asm.FnSkcToTcpSock, asm.FnSkRelease:
	default:
		panic(fmt.Sprint("bpfvm: no helper ", helper))
	}
	return 0
}
