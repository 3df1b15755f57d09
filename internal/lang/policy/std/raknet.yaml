# RakNet, as in Minecraft Bedrock (UDP).
#
# A client is known once it returns a cookie, or the server acknowledges one of its datagrams.
# A server with no cookie of its own does that for a blind forger too, who must get two packets from one address and port
# past `newcomers`: a second request to connect, and a first datagram.
params:
  newcomers: 1000/s
  strays: 5000/s
  each: 5000/s
  replies: 1000000/s
  trust: 5m
outbound:
  - {name: connected, match: 'udp and payload[0] & 0xc0 = 0xc0', action: trust, for: $trust}
  - name: cookie
    match: udp and payload[0] = 6 and payload[25] = 1 and payload len >= 32
    action: trust
    for: $trust
    echo: {sent: 'payload[26:4]', back: 'payload[17:4]', match: 'payload[0:4] = 0x0700ffff'}
rules:
  # This comes first, since it also takes its cookie out of a known client's request.
  - {name: raknet, action: challenge, challenge: raknet, above: $newcomers, limit: {rate: $replies}, for: $trust}
  - {name: each, match: known, limit: {rate: $each, per: src}, action: drop}
  - {name: known, match: known, action: pass}
  # Both requests to connect and pings, by the end of their magic bytes; and a connection's first datagram.
  - name: retry
    match: &opening >-
      udp and (((payload[0:4] = 0x0500ffff or payload[0:4] = 0x0700ffff) and payload[13:4] = 0x12345678)
      or (payload[0] >= 1 and payload[0] <= 2 and payload[21:4] = 0x12345678)
      or (payload[0:4] & 0xe000ffff = 0x80000000 and ((payload[4] = 0x40 and payload[10] = 9) or (payload[4] = 0x60 and payload[14] = 9))))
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
