package expr

import (
	"maps"
	"slices"
	"strings"

	"github.com/baleen-xdp/baleen/internal/packet"
)

var synonyms = map[string]string{
	"&&": "and", "||": "or", "!": "not", "==": "=",
	"source": "src", "destination": "dst", "dest": "dst", "length": "len", "osi": "iso", "es-is": "esis", "is-is": "isis",
	// libpcap reads each of these as "the link layer", whichever it is.
	"link": "ether", "fddi": "ether", "tr": "ether", "wlan": "ether", "ppp": "ether", "slip": "ether",
}

func usualSpelling(word string) string {
	if usual, ok := synonyms[word]; ok {
		return usual
	}
	return word
}

var grammarWords = strings.Fields(`and or not src dst host net mask port portrange proto
	broadcast multicast less greater len vlan fragment unsolicited payload
	protochain mpls pppoes geneve vxlan llc byte inbound outbound ifindex`)

var protoNames = [...]string{
	Ether: "ether", IP: "ip", IP6: "ip6", ARP: "arp", RARP: "rarp", TCP: "tcp", UDP: "udp", SCTP: "sctp",
	ICMP: "icmp", ICMP6: "icmp6", IGMP: "igmp", IGRP: "igrp", PIM: "pim", VRRP: "vrrp", CARP: "carp",
	AH: "ah", ESP: "esp", AppleTalk: "atalk", AARP: "aarp", DECnet: "decnet", LAT: "lat", SCA: "sca",
	MOPDL: "mopdl", MOPRC: "moprc", ISO: "iso", ISIS: "isis", Payload: "payload",
}

// String returns the keyword, which is empty for Unspecified.
func (p Proto) String() string { return protoNames[p] }

// protoOf returns the protocol that t names, or Unspecified.
func protoOf(t token) Proto {
	if t.kind != keywordToken {
		return Unspecified
	}
	return Proto(max(0, slices.Index(protoNames[:], t.text)))
}

var constants = map[string]uint32{
	"tcpflags": packet.TCPFlagsAt,
	"tcp-fin":  packet.FIN, "tcp-syn": packet.SYN, "tcp-rst": packet.RST, "tcp-push": packet.PSH,
	"tcp-ack": packet.ACK, "tcp-urg": packet.URG, "tcp-ece": packet.ECE, "tcp-cwr": packet.CWR,

	"icmptype": packet.ICMPTypeAt, "icmpcode": packet.ICMPCodeAt,
	"icmp-echoreply": 0, "icmp-unreach": 3, "icmp-sourcequench": 4, "icmp-redirect": 5, "icmp-echo": 8,
	"icmp-routeradvert": 9, "icmp-routersolicit": 10, "icmp-timxceed": 11, "icmp-paramprob": 12,
	"icmp-tstamp": 13, "icmp-tstampreply": 14, "icmp-ireq": 15, "icmp-ireqreply": 16,
	"icmp-maskreq": 17, "icmp-maskreply": 18,

	"icmp6type": packet.ICMPTypeAt, "icmp6code": packet.ICMPCodeAt,
	"icmp6-destinationunreach": 1, "icmp6-packettoobig": 2, "icmp6-timeexceeded": 3, "icmp6-parameterproblem": 4,
	"icmp6-echo": 128, "icmp6-echoreply": 129,
	"icmp6-multicastlistenerquery": 130, "icmp6-multicastlistenerreportv1": 131, "icmp6-multicastlistenerdone": 132,
	"icmp6-routersolicit": 133, "icmp6-routeradvert": 134, "icmp6-neighborsolicit": 135, "icmp6-neighboradvert": 136,
	"icmp6-redirect": 137, "icmp6-routerrenum": 138,
	"icmp6-nodeinformationquery": 139, "icmp6-nodeinformationresponse": 140,
	"icmp6-ineighbordiscoverysolicit": 141, "icmp6-ineighbordiscoveryadvert": 142,
	"icmp6-multicastlistenerreportv2": 143,
	"icmp6-homeagentdiscoveryrequest": 144, "icmp6-homeagentdiscoveryreply": 145,
	"icmp6-mobileprefixsolicit": 146, "icmp6-mobileprefixadvert": 147,
	"icmp6-certpathsolicit": 148, "icmp6-certpathadvert": 149,
	"icmp6-multicastrouteradvert": 151, "icmp6-multicastroutersolicit": 152, "icmp6-multicastrouterterm": 153,
}

// A refusal is why a word of pcap-filter is not accepted.
type refusal struct{ reason, hint string }

var refusedWords = func() map[string]refusal {
	byWord := map[string]refusal{}
	for words, why := range map[string]refusal{
		"gateway": {reason: "needs the Ethernet address of a host name, which no resolver gives", hint: "write `ether host MAC and not host ADDRESS`"},

		"type subtype dir direction ra ta addr1 addr2 addr3 addr4 address1 address2 address3 address4 radio": {reason: "is for 802.11 links"},
		"on ifname rnr rulenum srnr subrulenum rset ruleset reason action":                                   {reason: "is for pf logs"},
		"lane metac bcc oam oamf4 oamf4ec oamf4sc sc ilmic vpi vci connectmsg metaconnect":                   {reason: "is for ATM links"},
		"fisu lssu lsu msu hfisu hlssu hmsu sio opc dpc sls hsio hopc hdpc hsls":                             {reason: "is for SS7 links"},
	} {
		for word := range strings.FieldsSeq(words) {
			byWord[word] = why
		}
	}
	return byWord
}()

// vocabulary is the words that a mistyped one may have been meant for, the likelier first.
var vocabulary = slices.Concat(
	grammarWords, protoNames[Ether:Payload], []string{"source", "destination", "length"}, slices.Sorted(maps.Keys(constants)),
)

var acceptedWords = func() map[string]bool {
	words := map[string]bool{}
	for _, word := range vocabulary {
		words[word] = true
	}
	return words
}()

func isKeyword(word string) bool {
	_, refused := refusedWords[word]
	_, isShorthand := shorthands[word]
	return refused || isShorthand || acceptedWords[word]
}

// foreignWords are other filter languages' words for ours.
var foreignWords = map[string]string{
	"ipv4": "ip", "ip4": "ip", "ipv6": "ip6", "icmpv6": "icmp6", "eth": "ether", "protocol": "proto",
	"sport": "src port", "dport": "dst port", "saddr": "src host", "daddr": "dst host", "frag": "fragment",
	"gre": "proto gre", "tcp-psh": "tcp-push",
	"syn": "tcp[tcpflags] & tcp-syn != 0", "ack": "tcp[tcpflags] & tcp-ack != 0",
}
