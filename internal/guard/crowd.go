package guard

import "github.com/baleen-xdp/baleen/internal/packet"

// amplifiers are the UDP services that are known to be used for reflection, by their ports.
var amplifiers = map[uint16]string{
	17: "QOTD", 19: "CharGen", 53: "DNS", 69: "TFTP", 111: "Portmap", 123: "NTP", 137: "NetBIOS", 161: "SNMP", 389: "CLDAP", 520: "RIP", 1194: "OpenVPN",
	1900: "SSDP", 3283: "ARMS", 3702: "WS-Discovery", 5353: "mDNS", 11211: "memcached", 37810: "DVR discovery",
}

func isReflected(s *sample) bool {
	return s.service().Protocol == packet.ProtoUDP && amplifiers[s.from.Port()] != ""
}

// isCrowd reports whether samples could be from real clients, which keep sending. Reflectors do so too, but are no clients.
func (p *planner) isCrowd(some samples) bool {
	hasNoPort := func(s *sample) bool { return s.service().Port == noPort }
	if some.share(isReflected) > 0.5 || some.share(hasNoPort) > 0.5 && p.usual.Sources < manyClients {
		return false
	}
	return p.repeats(some)
}

// slowestClient is in packets a second.
const slowestClient = 1

// repeats reports whether most samples are from clients that send more than once. Few packets are sampled, so even such a client
// may be seen only once. How many are follows from those that are seen twice and three times, as in Chao's estimate of unseen species.
func (p *planner) repeats(some samples) bool {
	const enoughTriples = 5
	var seen [4]float64
	for _, sent := range groupBy(some, (*sample).client) {
		if len(sent) < len(seen) {
			seen[len(sent)]++
		}
	}
	// samplesEach is what a client gives on average.
	samplesEach := slowestClient * p.length.Seconds() * float64(len(some)) / some.packets()
	if seen[3] >= enoughTriples {
		samplesEach = max(samplesEach, 3*seen[3]/max(seen[2], 1))
	}
	return seen[1]-2*seen[2]/samplesEach < float64(len(some))/2
}
