# Any TCP service.
#
# A client is known once it acknowledges a sequence number of the server's, or the server sends it data.
# A blind forger must guess 32 bits, or hold a cookie of TCP Fast Open for the address.
params:
  newcomers: 5000/s
  strays: 50000/s
  each: 1000000/s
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
  # For a connection that is older than the policy, on which only the client sends.
  - name: upload
    match: tcp[tcpflags] & (tcp-syn|tcp-rst) = 0 and payload len = 0
    action: trust
    for: $trust
    echo: {sent: 'tcp[4:4]', back: 'tcp[8:4]', match: not known}
  # For a connection that the server opens, if the route takes it.
  - {name: call, match: 'tcp[tcpflags] & (tcp-syn|tcp-ack) = tcp-syn', action: trust, for: $trust}
rules:
  - {name: each, match: known, limit: {rate: $each, per: src}, action: drop}
  - {name: renew, match: known, action: trust, for: $trust}
  - {name: known, match: known, action: pass}
  - {name: tcp, action: challenge, challenge: tcp, above: $newcomers, limit: {rate: $replies}}
  # A SYN that is past the first challenge. This one is for those that could not be answered.
  - name: retry
    match: &opening 'tcp[tcpflags] & (tcp-syn|tcp-ack|tcp-rst|tcp-fin) = tcp-syn'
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
