package syntax

// These tables stand in for /etc/services and /etc/protocols, so that an expression means the same on every machine.

// A service is a named port. As in libpcap, a name that belongs to one protocol matches only that protocol.
type service struct {
	port  uint16
	proto Proto // TCP, UDP, or Unspecified for both
}

var services = func() map[string]service {
	byName := map[string]service{}
	for proto, ports := range map[Proto]map[string]uint16{
		Unspecified: {
			"echo": 7, "discard": 9, "daytime": 13, "chargen": 19, "time": 37, "tacacs": 49, "domain": 53,
			"kerberos": 88, "sunrpc": 111, "portmapper": 111, "snmp": 161, "snmp-trap": 162, "snmptrap": 162,
			"ldap": 389, "svrloc": 427, "https": 443, "kpasswd": 464, "syslog": 514, "rtsp": 554, "ldaps": 636, "ldp": 646,
			"domain-s": 853, "openvpn": 1194, "radius": 1812, "radius-acct": 1813, "nfs": 2049,
			"sip": 5060, "sip-tls": 5061,
		},
		TCP: {
			"qotd": 17, "ftp-data": 20, "ftp": 21, "ssh": 22, "telnet": 23, "smtp": 25, "whois": 43, "gopher": 70,
			"finger": 79, "http": 80, "www": 80, "pop3": 110, "auth": 113, "ident": 113, "nntp": 119, "epmap": 135,
			"netbios-ssn": 139, "imap": 143, "imap2": 143, "bgp": 179, "microsoft-ds": 445, "submissions": 465,
			"smtps": 465, "exec": 512, "login": 513, "shell": 514, "printer": 515, "nntps": 563, "submission": 587,
			"ipp": 631, "rsync": 873, "ftps-data": 989, "ftps": 990, "telnets": 992, "imaps": 993, "pop3s": 995,
			"socks": 1080, "ms-sql-s": 1433, "iscsi-target": 3260, "mysql": 3306, "ms-wbt-server": 3389, "svn": 3690,
			"xmpp-client": 5222, "xmpp-server": 5269, "postgresql": 5432, "amqps": 5671, "x11": 6000, "redis": 6379,
			"ircd": 6667, "ircs-u": 6697, "http-alt": 8080, "git": 9418,
		},
		UDP: {
			"bootps": 67, "bootpc": 68, "tftp": 69, "ntp": 123, "netbios-ns": 137, "netbios-dgm": 138, "xdmcp": 177,
			"ptp-event": 319, "ptp-general": 320, "isakmp": 500, "route": 520, "dhcpv6-client": 546,
			"dhcpv6-server": 547, "asf-rmcp": 623, "ms-sql-m": 1434, "l2tp": 1701, "ipsec-nat-t": 4500, "mdns": 5353,
		},
	} {
		for name, port := range ports {
			byName[name] = service{port, proto}
		}
	}
	return byName
}()

var ipProtocols = map[string]uint32{
	"ip": 0, "hopopt": 0, "icmp": 1, "igmp": 2, "ggp": 3, "ipencap": 4, "tcp": 6, "egp": 8, "igp": 9, "igrp": 9,
	"udp": 17, "dccp": 33, "ipv6": 41, "ipv6-route": 43, "ipv6-frag": 44, "rsvp": 46, "gre": 47, "esp": 50, "ah": 51,
	"ipv6-icmp": 58, "icmp6": 58, "ipv6-nonxt": 59, "ipv6-opts": 60, "eigrp": 88, "ospf": 89, "ipip": 94,
	"etherip": 97, "encap": 98, "pim": 103, "ipcomp": 108, "vrrp": 112, "carp": 112, "l2tp": 115, "isis": 124,
	"sctp": 132, "mobility-header": 135, "udplite": 136, "mpls-in-ip": 137, "hip": 139, "shim6": 140,
}

var etherTypes = map[string]uint32{
	"ip": 0x0800, "arp": 0x0806, "mopdl": 0x6001, "moprc": 0x6002, "decnet": 0x6003, "lat": 0x6004, "sca": 0x6007,
	"rarp": 0x8035, "atalk": 0x809b, "aarp": 0x80f3, "ip6": 0x86dd, "loopback": 0x9000,
	// These are LLC service access points.
	"stp": 0x42, "ipx": 0xe0, "netbeui": 0xf0, "iso": 0xfe,
}
