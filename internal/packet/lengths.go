package packet

import "encoding/binary"

// Untagged returns the EtherType that follows a frame's VLAN tags, and the bytes after it.
// The type is 0 if the frame ends inside its Ethernet header.
func Untagged(frame []byte) (etherType uint16, rest []byte) {
	if len(frame) < EtherSize {
		return 0, nil
	}
	etherType, rest = binary.BigEndian.Uint16(frame[EtherTypeAt:]), frame[EtherSize:]
	for IsVLANTag(etherType) && len(rest) >= VLANSize {
		etherType, rest = binary.BigEndian.Uint16(rest[VLANTypeAt:]), rest[VLANSize:]
	}
	return etherType, rest
}

// IPLength returns the length that an IP header claims for its packet, with the header.
// It is 0 if there is no such header, or if segmentation offload has left the field empty.
func IPLength(etherType uint16, ip []byte) int {
	switch {
	case etherType == EtherIPv4 && len(ip) >= IPv4Size && ip[0]>>4 == 4:
		return int(binary.BigEndian.Uint16(ip[IPv4LengthAt:]))
	case etherType == EtherIPv6 && len(ip) >= IPv6Size && ip[0]>>4 == 6:
		if payload := binary.BigEndian.Uint16(ip[IPv6LengthAt:]); payload != 0 {
			return IPv6Size + int(payload)
		}
	}
	return 0
}

// Unpadded cuts an IP packet to the length that it claims, and returns anything else as it is.
func Unpadded(etherType uint16, ip []byte) []byte {
	if length := IPLength(etherType, ip); length >= IPv4Size && length < len(ip) {
		return ip[:length]
	}
	return ip
}
