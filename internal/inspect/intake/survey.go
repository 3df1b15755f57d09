package intake

import (
	"fmt"
	"strings"

	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/packet"
)

// A survey counts what is unusual among the packets to be judged.
type survey struct {
	packets, snapped, loopback, sflow int64
	closed                            [wrappers]int64
	crops                             crops
}

func (s *survey) add(frame *capture.Frame, policy *view) {
	s.packets++
	if frame.Missing > 0 {
		s.snapped++
	}
	if frame.Loopback {
		s.loopback++
	}
	seen, closed := policy.open(frame.Data, networkOf(frame.Data))
	s.closed[closed]++
	if isSFlow(seen) {
		s.sflow++
	}
	s.crops.add(int(seen.frameLength), packet.IPLength(seen.etherType, seen.data) > len(seen.data))
}

func (s *survey) notes() (notes []string) {
	note := func(count int64, format string, args ...any) {
		notes = append(notes, fmt.Sprintf("%d of %d packets ", count, s.packets)+fmt.Sprintf(format, args...))
	}
	if wrapped := s.packets - s.closed[bare]; 2*wrapped > s.packets {
		var names, values []string
		for w := bare + 1; w < wrappers; w++ {
			if 10*s.closed[w] >= wrapped {
				names, values = append(names, wrapperNames[w].inProse), append(values, wrapperNames[w].inPolicy)
			}
		}
		note(wrapped, "are wrapped in %s, and rules see only the outer headers: to judge what is inside, the policy needs `unwrap: [%s]`",
			strings.Join(names, " or "), strings.Join(values, ", "))
	}
	if 2*s.sflow > s.packets {
		note(s.sflow, "are sFlow datagrams, and rules see these reports, not the traffic that they describe: "+
			"`sflowtool -r CAPTURE -t` writes the sampled frames as pcap")
	}
	if length, count := s.crops.found(s.packets); count > 0 {
		note(count, "end at %d bytes though their IP headers claim more, as from a mirror port that crops (truncates) frames: "+
			"they count as malformed, unless the policy has `malformed: continue`", length)
	}
	if s.loopback > 0 && s.loopback < s.packets {
		note(s.loopback, "were on the loopback device, where a filter on a card never meets them: `--local 127.0.0.0/8 --local ::1` leaves out the usual ones")
	}
	return notes
}

// isSFlow goes by the datagram's first words, since collectors listen on any port.
func isSFlow(n network) bool {
	const (
		usualPort = 6343
		// A datagram starts with its version, and the type of the agent's address. In version 5 the address is followed by
		// a sub-agent, a sequence number, an uptime, a count of samples, and the format of the first.
		addressAt, countAfter, formatAfter = 8, 12, 16
		// A datagram has room for only so many samples, and the standard ones have the formats from 1 to 5.
		maxSamples, lastFormat = 1 << 10, 5
	)
	protocol, udp := n.transport()
	if protocol != packet.ProtoUDP || len(udp) < packet.UDPSize+addressAt {
		return false
	}
	datagram := udp[packet.UDPSize:]
	version, addressType := be.Uint32(datagram), be.Uint32(datagram[4:])
	if version != 2 && version != 4 && version != 5 || addressType != 1 && addressType != 2 {
		return false
	}
	if be.Uint16(udp[packet.DestinationPortAt:]) == usualPort {
		return true
	}
	after := addressAt + [...]int{1: packet.IPv4AddressSize, 2: packet.IPv6AddressSize}[addressType]
	if version != 5 || len(datagram) < after+formatAfter+4 {
		return false
	}
	count, format := be.Uint32(datagram[after+countAfter:]), be.Uint32(datagram[after+formatAfter:])
	return count >= 1 && count <= maxSamples && format >= 1 && format <= lastFormat
}

// The lengths to which a switch may crop frames.
const (
	minCrop = 60
	maxCrop = 2047
)

// crops counts frames by length. Unlike a snapshot length, a mirror port leaves no mark on a frame that it crops.
// What shows it is that frames which end too early have one length, and that hardly any frame is longer.
type crops struct {
	// The last counts all the longer ones.
	whole, short [maxCrop + 2]int64
}

func (c *crops) add(length int, endsEarly bool) {
	if length = min(length, maxCrop+1); endsEarly {
		c.short[length]++
	} else {
		c.whole[length]++
	}
}

// found returns a count of 0 if the frames do not look cropped.
func (c *crops) found(packets int64) (length int, count int64) {
	var short, longer int64
	for l, n := range c.short {
		if short += n; n > count {
			length, count = l, n
		}
	}
	for _, n := range c.whole[length+1:] {
		longer += n
	}
	if length < minCrop || length > maxCrop || count < min(2, packets) || 100*count < packets || 2*count < short || longer > count {
		return 0, 0
	}
	return length, count
}
