package examples

import (
	"strings"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

// A message is a packet that an example meets, and the rule that should decide it.
type message struct {
	name  string
	frame func(testbed.Layers) []byte
	rule  string
}

func udp(from, to uint16, payload string) func(testbed.Layers) []byte {
	return func(l testbed.Layers) []byte {
		l.SrcPort = from
		return l.UDP(to, []byte(payload))
	}
}

func tcp(from, to uint16, flags uint8, payload string) func(testbed.Layers) []byte {
	return func(l testbed.Layers) []byte {
		l.SrcPort = from
		return l.TCP(to, flags, []byte(payload))
	}
}

func laterFragment(l testbed.Layers) []byte {
	l.Fragment = &testbed.Fragment{Offset: 1480}
	return l.IP(testbed.ProtoUDP, make([]byte, 200))
}

func zeros(n int) string { return strings.Repeat("\x00", n) }

const (
	high          = 50000 // a client's port
	outOfBand     = "\xff\xff\xff\xff"
	raknetMagic   = "\x00\xff\xff\x00\xfe\xfe\xfe\xfe\xfd\xfd\xfd\xfd\x12\x34\x56\x78"
	dnsAnswer     = "\x12\x34\x81\x80\x00\x01\x00\x00\x00\x00\x00\x00\x07example\x03com\x00\x00\x01\x00\x01"
	ssdpAnswer    = "HTTP/1.1 200 OK\r\nCACHE-CONTROL: max-age=120\r\nST: upnp:rootdevice\r\nUSN: uuid:0::upnp:rootdevice\r\n\r\n"
	memcachedPart = "\x00\x01\x00\x07\x02\xee\x00\x00 the middle of a long value"
	cldapAnswer   = "\x30\x84\x00\x00\x0b\x5a\x02\x01\x01\x64\x84\x00\x00\x0b\x51\x04\x00"
)

var (
	ntpTime    = "\x24\x02\x06\xe7" + zeros(44)
	ntpMonlist = "\xd7\x00\x03\x2a\x00\x06\x00\x48" + zeros(432)
)

// hostTraffic is what every example must pass.
var hostTraffic = []message{
	{name: "SSH", frame: tcp(high, 22, testbed.SYN, "")},
	{name: "SSH data", frame: tcp(high, 22, testbed.ACK|testbed.PSH, "SSH-2.0-OpenSSH_9.2\r\n")},
	{name: "DNS answer", frame: udp(53, high, dnsAnswer)},
	{name: "NTP answer", frame: udp(123, high, ntpTime)},
	{name: "NTP answer to ntpd", frame: udp(123, 123, ntpTime)},
	{name: "DHCP answer", frame: func(l testbed.Layers) []byte {
		if l.IPv6 {
			return udp(547, 546, "\x07abc")(l)
		}
		return udp(67, 68, "\x02\x01\x06"+zeros(237))(l)
	}},
	{name: "outgoing connection", frame: tcp(443, high, testbed.SYN|testbed.ACK, "")},
	{name: "outgoing connection refused", frame: tcp(443, high, testbed.RST, "")},
	{name: "too big", frame: func(l testbed.Layers) []byte {
		if l.IPv6 {
			return l.ICMP(2, 0, make([]byte, 48))
		}
		return l.ICMP(3, 4, make([]byte, 28))
	}},
	{name: "ARP", frame: func(testbed.Layers) []byte { return testbed.Layers{}.ARP() }},
}

var gameSessions = []message{
	{"A2S_INFO", udp(high, 27015, outOfBand+"TSource Engine Query\x00"), "std/source/opening"},
	{"A2S_INFO with a challenge", udp(high, 27015, outOfBand+"TSource Engine Query\x00\x0a\x08\x5e\xea"), "std/source/opening"},
	{"A2S_PLAYER", udp(high, 27015, outOfBand+"U\xff\xff\xff\xff"), "std/source/opening"},
	{"A2S_RULES", udp(high, 27015, outOfBand+"V\x0a\x08\x5e\xea"), "std/source/opening"},
	{"Source challenge", udp(high, 27015, outOfBand+"q\x11\x22\x33\x440000000000\x00"), "std/source/opening"},
	{"Source connect", udp(high, 27015, outOfBand+"k\x18\x00\x00\x00\x03\x00\x00\x00"+zeros(200)), "std/source/opening"},
	{"Source game", udp(high, 27015, "\x0a\x10\x00\x00\x0d\x10\x00\x00\x20\x9c\x41\x00"+zeros(40)), "std/source/default"},
	{"Source split", udp(high, 27015, "\xfe\xff\xff\xff\x01\x00\x00\x00\x02\x00\xe0\x04"+zeros(100)), "std/source/default"},

	{"RakNet ping", udp(high, 19132, "\x01\x00\x00\x00\x00\x00\x0a\x0b\x0c"+raknetMagic+zeros(8)), "std/raknet/opening"},
	{"RakNet open 1", udp(high, 19132, "\x05"+raknetMagic+"\x0b"+zeros(1154)), "std/raknet/opening"},
	{"RakNet open 2", udp(high, 19133, "\x07"+raknetMagic+"\x04\x34\xff\x8e\xfd\x4a\xbc\x04\xb0"+zeros(8)), "std/raknet/opening"},
	{"RakNet data", udp(high, 19132, "\x84\x00\x00\x00\x40\x00\x90\x00\x00\x00\x09"+zeros(17)), "std/raknet/opening"},
	{"RakNet ACK", udp(high, 19132, "\xc0\x00\x01\x01\x0a\x00\x00"), "std/raknet/default"},
	{"RakNet NAK", udp(high, 19132, "\xa0\x00\x01\x01\x0b\x00\x00"), "std/raknet/default"},

	{"getinfo", udp(high, 27960, outOfBand+"getinfo xxx"), "std/quake3/opening"},
	{"getstatus", udp(high, 27960, outOfBand+"getstatus"), "std/quake3/opening"},
	{"getchallenge", udp(high, 27960, outOfBand+"getchallenge 1234 Quake3Arena\n"), "std/quake3/opening"},
	{"connect", udp(high, 27960, outOfBand+"connect \x01\x0b\x44\x74\x30\x8e\x05"), "std/quake3/opening"},
	{"Quake 3 game", udp(high, 27960, "\x2a\x01\x00\x00\x39\x30"+zeros(24)), "std/quake3/default"},
	{"Quake 3 long message", udp(high, 27960, "\x2b\x01\x00\x80\x39\x30\x00\x00\x14\x05"+zeros(100)), "std/quake3/default"},
}

var gameFloods = []message{{"fragment", laterFragment, "fragments"}}

var reflectionBystanders = []message{
	{"a client that NAT put on port 11211", udp(11211, 27015, outOfBand+"TSource Engine Query\x00"), "reflection/default"},
	{"HTTP over TCP", tcp(80, high, testbed.ACK, ssdpAnswer), "default"},
	{"fragment", laterFragment, "reflection/default"},
}

var reflectionFloods = []message{
	{"SSDP", udp(1900, 80, ssdpAnswer), "reflection/ssdp"},
	{"SSDP from another port", udp(high, 80, strings.ToLower(ssdpAnswer)), "reflection/ssdp"},
	{"memcached", udp(11211, 80, memcachedPart), "reflection/memcached"},
	{"NTP monlist", udp(123, 80, ntpMonlist), "reflection/ntp"},
	{"NTP readvar", udp(123, 80, "\x16\x82\x00\x01"+zeros(8)+`version="ntpd"`), "reflection/ntp"},
	{"CLDAP", udp(389, 80, cldapAnswer), "reflection/cldap"},
}

var webSessions = []message{
	{"SYN", tcp(high, 80, testbed.SYN, ""), "std/tcp/opening"},
	{"SYN with ECN", tcp(high, 443, testbed.SYN|0xc0, ""), "std/tcp/opening"},
	{"request", tcp(high, 80, testbed.ACK|testbed.PSH, "GET / HTTP/1.1\r\nHost: a\r\nRange: bytes=0-1, 5-9\r\n\r\n"), "std/tcp/default"},
	{"close", tcp(high, 443, testbed.ACK|testbed.FIN, ""), "std/tcp/default"},
	{"reset", tcp(high, 443, testbed.RST, ""), "std/tcp/default"},
	{"QUIC Initial", udp(high, 443, "\xc3\x00\x00\x00\x01"+zeros(1195)), "std/quic/opening"},
	{"QUIC with a greased bit", udp(high, 443, "\x1f"+zeros(28)), "std/quic/default"},
}

var webFloods = []message{
	{"SYN and FIN", tcp(high, 80, testbed.SYN|testbed.FIN, ""), "bad-flags"},
	{"no flags", tcp(high, 443, 0, ""), "bad-flags"},
	{"closed port", tcp(high, 3306, testbed.SYN, ""), "replies/default"},
	{"pingback", tcp(high, 80, testbed.ACK,
		"GET / HTTP/1.0\r\nUser-Agent: WordPress/4.0; http://a.example; verifying pingback from 192.0.2.1\r\n\r\n"), "http-floods"},
	{"ranges", tcp(high, 80, testbed.ACK, "GET / HTTP/1.1\r\nRange: bytes="+strings.Repeat("0-5,", 100)), "http-floods"},
	{"NTP monlist", udp(123, high, ntpMonlist), "replies/default"},
	{"fragment", laterFragment, "fragments"},
}
