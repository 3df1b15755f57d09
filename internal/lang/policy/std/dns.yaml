# A name server. Its route must take both UDP and TCP, as `dst port 53` does.
#
# A resolver is known once it completes a TCP handshake. Past `newcomers`, a truncated answer sends it there.
# A blind forger must guess 32 bits. It need not, though, to forge a resolver that is known, and so use up that one's `each`.
params:
  newcomers: 20000/s
  strays: 5000/s
  each: 100000/s
  replies: 1000000/s
  trust: 30m
outbound:
  # Data goes only to a peer that has completed a handshake.
  - {name: data, match: 'tcp[tcpflags] & (tcp-syn|tcp-rst) = 0 and payload len > 0', action: trust, for: $trust}
  - name: handshake
    match: tcp[tcpflags] & (tcp-syn|tcp-ack) = (tcp-syn|tcp-ack)
    action: trust
    for: $trust
    echo: {sent: 'tcp[4:4] + 1', back: 'tcp[8:4]', match: not known}
rules:
  - {name: each, match: known, limit: {rate: $each, per: src}, action: drop}
  - {name: known, match: known, action: pass}
  - {name: dns, action: challenge, challenge: dns, above: $newcomers, limit: {rate: $replies}}
  - {name: tcp, action: challenge, challenge: tcp, above: $newcomers, limit: {rate: $replies}}
  # A query or a SYN that is past those challenges. This one is for NOTIFY, UPDATE, and what could not be answered.
  - name: retry
    match: &opening >-
      (udp and payload len >= 17 and payload[2] < 0x80 and payload[4:2] = 1 and payload[6:2] <= 1)
      or tcp[tcpflags] & (tcp-syn|tcp-ack|tcp-rst|tcp-fin) = tcp-syn
    action: challenge
    challenge: retry
    above: $newcomers
  - {name: newcomers, match: *opening, limit: {rate: $newcomers}, action: drop}
  - {name: opening, match: *opening, action: pass}
  # All else, but for what a host needs to stay on its network.
  - name: strays
    match: not (arp or icmp[0:2] = 0x0304 or icmp6[0] = 2 or (icmp6[0] >= 133 and icmp6[0] <= 137))
    limit: {rate: $strays}
    action: drop
