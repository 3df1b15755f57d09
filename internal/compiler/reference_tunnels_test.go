package compiler_test

// This file is the reference's statement of `unwrap`.

import "github.com/baleen-xdp/baleen/internal/lang/expr"

func (k *refPacket) pppoe(b []byte) bool {
	if len(b) < 6 {
		return false
	}
	ppp := k.cut(b[6:], refWord(b, 4))
	if len(ppp) < 2 {
		return false
	}
	protocol, inner := refWord(ppp, 0), ppp[2:]
	if ppp[0]&1 != 0 {
		protocol, inner = int(ppp[0]), ppp[1:]
	}
	etherType, isIP := map[int]int{0x21: 0x0800, 0x57: 0x86dd}[protocol]
	if !isIP {
		k.pppControl = protocol >= 0x8000
		return true
	}
	k.etherType, k.length = etherType, 14+4*len(k.tags)+len(inner)
	return k.networkLayer(inner)
}

func (k *refPacket) unwrap() bool {
	_, port, _ := k.ports()
	switch {
	case k.transport == nil || k.fragment:
	case k.tunnels.IPIP && k.protocol == 4:
		return k.innerPacket(0x0800, k.transport)
	case k.tunnels.IPIP && k.protocol == 41:
		return k.innerPacket(0x86dd, k.transport)
	case (k.tunnels.GRE || k.tunnels.ERSPAN) && k.protocol == 47:
		return k.gre(k.transport)
	case k.tunnels.VXLAN && k.is(expr.UDP) && port == 4789:
		return len(k.payload) >= 8 && (k.payload[0]&8 == 0 || k.innerFrame(k.payload[8:]))
	}
	return true
}

func (k *refPacket) innerPacket(etherType int, b []byte) bool {
	*k = refPacket{
		tunnels: k.tunnels, size: k.size, malformed: k.malformed, frame: k.frame, tags: k.tags,
		length: 14 + len(b), etherType: etherType, protocol: refUnknown,
	}
	return k.networkLayer(b)
}

func (k *refPacket) innerFrame(b []byte) bool {
	*k = refPacket{tunnels: k.tunnels, size: k.size, malformed: k.malformed, frame: b, length: len(b), etherType: refUnknown, protocol: refUnknown}
	return k.ethernet()
}

func (k *refPacket) gre(b []byte) bool {
	if len(b) < 4 {
		return false
	}
	kind, size := refWord(b, 2), 4
	for _, flag := range []byte{0x80, 0x20, 0x10} {
		if b[0]&flag != 0 {
			size += 4
		}
	}
	plain, mirror := kind == 0x0800 || kind == 0x86dd || kind == 0x6558, kind == 0x88be || kind == 0x22eb
	opened := plain && k.tunnels.GRE || mirror && k.tunnels.ERSPAN
	switch {
	case !opened || b[0]&0x40 != 0 || b[1]&7 != 0:
		return true
	case len(b) < size:
		return false
	case kind == 0x6558, kind == 0x88be && b[0]&0x10 == 0:
		return k.innerFrame(b[size:])
	case mirror:
		return k.erspan(b[size:])
	}
	return k.innerPacket(kind, b[size:])
}

func (k *refPacket) erspan(b []byte) bool {
	switch {
	case len(b) < 8:
		return false
	case b[0]>>4 == 1:
		return k.innerFrame(b[8:])
	case b[0]>>4 != 2:
		return true
	case len(b) < 12 || b[11]&1 != 0 && len(b) < 20:
		return false
	}
	inner := b[12+8*int(b[11]&1):]
	switch frameType := b[10] >> 2 & 0x1f; {
	case frameType == 0:
		return k.innerFrame(inner)
	case frameType != 2:
		return true
	case len(inner) == 0:
		return false
	case inner[0]>>4 == 6:
		return k.innerPacket(0x86dd, inner)
	}
	return k.innerPacket(0x0800, inner)
}
