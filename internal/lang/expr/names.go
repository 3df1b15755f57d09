package expr

import (
	"net/netip"

	"github.com/baleen-xdp/baleen/internal/packet"
)

// These tables stand in for /etc/services, /etc/protocols and /etc/networks, so that an expression means the same on every machine.

// A service is a named port. As in libpcap, a name that belongs to one protocol matches only that protocol.
type service struct {
	port  uint16
	proto Proto // TCP, UDP, or Unspecified for both
}

var services = func() map[string]service {
	byName := map[string]service{}
	for proto, ports := range map[Proto]map[string]uint16{
		Unspecified: {
			"echo": 7, "discard": 9, "null": 9, "sink": 9, "daytime": 13, "chargen": 19, "source": 19, "ttytst": 19,
			"time": 37, "timserver": 37, "tacacs": 49, "domain": 53, "kerberos": 88, "kerberos-sec": 88, "kerberos5": 88,
			"krb5": 88, "portmapper": 111, "sunrpc": 111, "snmp": 161, "snmp-trap": 162, "snmptrap": 162, "cmip-man": 163,
			"cmip-agent": 164, "rpc2portmap": 369, "codaauth2": 370, "ldap": 389, "svrloc": 427, "https": 443,
			"kpasswd": 464, "syslog": 514, "gdomap": 538, "rtsp": 554, "ldaps": 636, "ldp": 646, "tinc": 655, "kdc": 750,
			"kerberos-iv": 750, "kerberos4": 750, "kerberos-master": 751, "domain-s": 853, "openvpn": 1194,
			"datametrics": 1645, "old-radius": 1645, "old-radacct": 1646, "sa-msg-port": 1646, "radius": 1812,
			"radacct": 1813, "radius-acct": 1813, "nfs": 2049, "gnunet": 2086, "rtcm-sc104": 2101, "venus": 2430,
			"venus-se": 2431, "codasrv": 2432, "codasrv-se": 2433, "mon": 2583, "isns": 3205, "nut": 3493, "sip": 5060,
			"sip-tls": 5061, "gnutella-svc": 6346, "gnutella-rtr": 6347, "asp": 27374,
		},
		TCP: {
			"tcpmux": 1, "systat": 11, "users": 11, "netstat": 15, "qotd": 17, "quote": 17, "ftp-data": 20, "ftp": 21,
			"ssh": 22, "telnet": 23, "mail": 25, "smtp": 25, "nicname": 43, "whois": 43, "gopher": 70, "finger": 79,
			"http": 80, "www": 80, "iso-tsap": 102, "tsap": 102, "acr-nema": 104, "dicom": 104, "poppassd": 106,
			"pop-3": 110, "pop3": 110, "auth": 113, "authentication": 113, "ident": 113, "tap": 113, "nntp": 119,
			"readnews": 119, "untp": 119, "epmap": 135, "loc-srv": 135, "netbios-ssn": 139, "imap": 143, "imap2": 143,
			"mailq": 174, "bgp": 179, "smux": 199, "qmtp": 209, "wais": 210, "z3950": 210, "pawserv": 345, "zserv": 346,
			"snpp": 444, "microsoft-ds": 445, "smtps": 465, "ssmtp": 465, "submissions": 465, "urd": 465, "saft": 487,
			"exec": 512, "login": 513, "cmd": 514, "shell": 514, "printer": 515, "spooler": 515, "uucp": 540, "uucpd": 540,
			"klogin": 543, "krcmd": 544, "kshell": 544, "afpovertcp": 548, "nntps": 563, "snntp": 563, "submission": 587,
			"nqs": 607, "qmqp": 628, "ipp": 631, "silc": 706, "kerberos-adm": 749, "hprop": 754, "krb-prop": 754,
			"krb5_prop": 754, "krb_prop": 754, "moira-db": 775, "moira_db": 775, "moira-update": 777, "moira_update": 777,
			"spamd": 783, "supfilesrv": 871, "rsync": 873, "ftps-data": 989, "ftps": 990, "telnets": 992, "imaps": 993,
			"pop3s": 995, "socks": 1080, "proofd": 1093, "rootd": 1094, "rmiregistry": 1099, "supfiledbg": 1127,
			"skkserv": 1178, "rmtcfg": 1236, "xtel": 1313, "xtelw": 1314, "lotusnote": 1352, "lotusnotes": 1352,
			"ms-sql-s": 1433, "ingreslock": 1524, "kermit": 1649, "groupwise": 1677, "cisco-sccp": 2000,
			"gsigatekeeper": 2119, "iprop": 2121, "gris": 2135, "cvspserver": 2401, "zebrasrv": 2600, "zebra": 2601,
			"ripd": 2602, "ripngd": 2603, "ospfd": 2604, "bgpd": 2605, "ospf6d": 2606, "ospfapi": 2607, "isisd": 2608,
			"dict": 2628, "f5-globalsite": 2792, "gsiftp": 2811, "gpsd": 2947, "gds-db": 3050, "gds_db": 3050,
			"iscsi-target": 3260, "mysql": 3306, "ms-wbt-server": 3389, "distcc": 3632, "daap": 3689, "subversion": 3690,
			"svn": 3690, "suucp": 4031, "sysrqd": 4094, "sieve": 4190, "f5-iquery": 4353, "epmd": 4369, "remctl": 4373,
			"ntske": 4460, "fax": 4557, "hylafax": 4559, "mtn": 4691, "radmin-port": 4899, "lrrd": 4949, "munin": 4949,
			"jabber-client": 5222, "xmpp-client": 5222, "jabber-server": 5269, "xmpp-server": 5269, "cfengine": 5308,
			"postgres": 5432, "postgresql": 5432, "freeciv": 5556, "rptp": 5556, "nrpe": 5666, "nsca": 5667, "amqps": 5671,
			"amqp": 5672, "canna": 5680, "x11": 6000, "x11-0": 6000, "x11-1": 6001, "x11-2": 6002, "x11-3": 6003,
			"x11-4": 6004, "x11-5": 6005, "x11-6": 6006, "x11-7": 6007, "redis": 6379, "sge-qmaster": 6444,
			"sge_qmaster": 6444, "sge-execd": 6445, "sge_execd": 6445, "mysql-proxy": 6446, "syslog-tls": 6514,
			"sane": 6566, "sane-port": 6566, "saned": 6566, "ircd": 6667, "ircs-u": 6697, "bbs": 7000,
			"font-service": 7100, "xfs": 7100, "zope-ftp": 8021, "http-alt": 8080, "webcache": 8080, "tproxy": 8081,
			"omniorb": 8088, "puppet": 8140, "clc-build-daemon": 8990, "xinetd": 9098, "bacula-dir": 9101,
			"bacula-fd": 9102, "bacula-sd": 9103, "git": 9418, "xmms2": 9667, "zope": 9673, "webmin": 10000,
			"zabbix-agent": 10050, "zabbix-trapper": 10051, "amanda": 10080, "kamanda": 10081, "amandaidx": 10082,
			"amidxtape": 10083, "nbd": 10809, "hkp": 11371, "sgi-cad": 17004, "db-lsp": 17500, "dcap": 22125,
			"gsidcap": 22128, "wnn6": 22273, "binkp": 24554, "csync2": 30865, "dircproxy": 57000, "tfido": 60177,
			"fido": 60179,
		},
		UDP: {
			"fsp": 21, "fspd": 21, "bootps": 67, "bootpc": 68, "tftp": 69, "ntp": 123, "netbios-ns": 137,
			"netbios-dgm": 138, "xdmcp": 177, "ipx": 213, "ptp-event": 319, "ptp-general": 320, "clearcase": 371,
			"isakmp": 500, "biff": 512, "comsat": 512, "who": 513, "whod": 513, "talk": 517, "ntalk": 518, "route": 520,
			"routed": 520, "router": 520, "dhcpv6-client": 546, "dhcpv6-server": 547, "asf-rmcp": 623,
			"kerberos_master": 751, "passwd-server": 752, "passwd_server": 752, "moira-ureg": 779, "moira_ureg": 779,
			"predict": 1210, "ms-sql-m": 1434, "l2f": 1701, "l2tp": 1701, "zephyr-srv": 2102, "zephyr-clt": 2103,
			"zephyr-hm": 2104, "icp": 3130, "icpv2": 3130, "ipsec-nat-t": 4500, "iax": 4569, "mdns": 5353, "rplay": 5555,
			"babel": 6696, "afs3-fileserver": 7000, "afs3-callback": 7001, "afs3-prserver": 7002, "afs3-vlserver": 7003,
			"afs3-kaserver": 7004, "afs3-volser": 7005, "afs3-bos": 7007, "afs3-update": 7008, "afs3-rmtsys": 7009,
			"sgi-cmsd": 17001, "sgi-crsd": 17002, "sgi-gcd": 17003,
		},
	} {
		for name, port := range ports {
			byName[name] = service{port, proto}
		}
	}
	return byName
}()

var ipProtocols = map[string]uint32{
	"hopopt": packet.ProtoHopByHop, "icmp": packet.ProtoICMP, "igmp": packet.ProtoIGMP, "ipencap": packet.ProtoIPv4,
	"tcp": packet.ProtoTCP, "igp": packet.ProtoIGRP, "igrp": packet.ProtoIGRP, "udp": packet.ProtoUDP, "ipv6": packet.ProtoIPv6,
	"ipv6-route": packet.ProtoRouting, "ipv6-frag": packet.ProtoFragment, "gre": packet.ProtoGRE, "esp": packet.ProtoESP,
	"ah": packet.ProtoAH, "icmp6": packet.ProtoICMP6, "ipv6-icmp": packet.ProtoICMP6, "ipv6-opts": packet.ProtoDestOptions,
	"pim": packet.ProtoPIM, "carp": packet.ProtoVRRP, "vrrp": packet.ProtoVRRP, "sctp": packet.ProtoSCTP,
	// The rest are only names: no other code treats them specially.
	"ip": 0, "ggp": 3, "st": 5, "egp": 8, "pup": 12, "hmp": 20, "xns-idp": 22, "rdp": 27, "iso-tp4": 29, "dccp": 33, "xtp": 36,
	"ddp": 37, "idpr-cmtp": 38, "idrp": 45, "rsvp": 46, "skip": 57, "ipv6-nonxt": 59, "rspf": 73, "vmtp": 81, "eigrp": 88,
	"ospf": 89, "ax.25": 93, "ipip": 94, "etherip": 97, "encap": 98, "ipcomp": 108, "l2tp": 115, "isis": 124, "fc": 133,
	"mobility-header": 135, "udplite": 136, "mpls-in-ip": 137, "manet": 138, "hip": 139, "shim6": 140, "wesp": 141,
	"rohc": 142, "ethernet": 143,
}

var etherTypes = map[string]uint32{
	"ip": packet.EtherIPv4, "ip6": packet.EtherIPv6, "arp": packet.EtherARP, "rarp": packet.EtherRARP,
	"decnet": packet.EtherDECnet, "atalk": packet.EtherAppleTalk, "aarp": packet.EtherAARP,
	"mopdl": 0x6001, "moprc": 0x6002, "lat": 0x6004, "sca": 0x6007, "loopback": 0x9000, "slow": 0x8809, "lldp": 0x88cc,
	// These are LLC service access points.
	"stp": 0x42, "ipx": 0xe0, "netbeui": 0xf0, "iso": 0xfe,
}

var isoProtocols = map[string]uint32{"clnp": 0x81, "esis": 0x82, "isis": 0x83}

// networks have no masks, so libpcap reads each as one address. A policy would be misled by that, and lacks them.
var networks = map[string]netip.Addr{
	"default": addr4(0), "loopback": addr4(127 << 24), "link-local": addr4(169<<24 | 254<<16),
}
