# A web server: HTTP, HTTPS, HTTP/3 and SSH are open, and the host's own TCP connections, DNS and NTP work.
# The rest is dropped. Before you apply it, add a rule for any other service, or for SSH on another port.
version: 1

patterns:
  # These see plain HTTP only, a packet at a time.
  http-floods:
    - '1:/\r\nUser-Agent: WordPress\/[^\r\n]*verifying pingback from/i'
    - '2:/\r\nRange: *bytes=([0-9]*-[0-9]*, *){20}/i'

rules:
  # Only the first fragment has a port. TCP and QUIC do not fragment, nor does DNS with the usual limit of 1,232 bytes.
  - name: fragments
    match: fragment
    action: drop

  # No TCP sends SYN with FIN or RST, or a segment that has none of SYN, ACK and RST.
  - name: bad-flags
    match: >-
      tcp[tcpflags] & (tcp-syn|tcp-fin) == (tcp-syn|tcp-fin) or
      tcp[tcpflags] & (tcp-syn|tcp-rst) == (tcp-syn|tcp-rst) or
      tcp[tcpflags] & (tcp-syn|tcp-ack|tcp-rst) == 0
    action: drop

  - {name: ssh, match: tcp dst port 22, action: pass}
  - {name: icmp, match: icmp or icmp6, action: pass}
  - {name: http-floods, match: tcp dst port 80 and payload ~ @http-floods, action: drop}

routes:
  - {name: web, match: tcp dst port (80 or 443), profile: std/tcp}
  - {name: http3, match: udp dst port 443, profile: std/quic}
  - {name: other, match: tcp or udp, profile: replies}

profiles:
  # Answers to what the host itself asks. A new connection starts with a bare SYN, which is not among them.
  replies:
    rules:
      - {name: tcp, match: 'tcp[tcpflags] & (tcp-ack|tcp-rst) != 0', action: pass}
      - {name: dns, match: 'udp src port 53 and dst portrange 1024-65535 and payload[2] & 0x80 != 0', action: pass}
      - {name: ntp, match: 'udp src port 123 and payload[0] & 7 == 4', action: pass}
    default: drop

default: drop
