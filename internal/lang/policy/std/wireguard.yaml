# WireGuard (UDP).
#
# A peer is known once it uses the index from the server's response, or the server sends it data or begins a handshake.
# A blind forger must guess 32 bits, or get a peer's own packet to the server before the peer does.
params:
  newcomers: 5000/s
  strays: 50000/s
  each: 500000/s
  trust: 10m
outbound:
  - {name: peer, match: 'udp and (payload[0] = 4 or payload[0] = 1)', action: trust, for: $trust}
  - name: response
    match: udp and payload[0] = 2
    action: trust
    for: $trust
    echo: {sent: 'payload[4:4]', back: 'payload[4:4]', match: 'payload[0] = 4 and not known'}
rules:
  - {name: each, match: known, limit: {rate: $each, per: src}, action: drop}
  - {name: known, match: known, action: pass}
  # There is no challenge, since a peer repeats its initiation too late for `retry`.
  - name: newcomers
    match: &opening 'udp and payload[0:4] = 0x01000000 and payload len = 148'
    limit: {rate: $newcomers}
    action: drop
  - {name: opening, match: *opening, action: pass}
  # All else, but for what a host needs to stay on its network.
  - name: strays
    match: not (arp or icmp[0:2] = 0x0304 or icmp6[0] = 2 or (icmp6[0] >= 133 and icmp6[0] <= 137))
    limit: {rate: $strays}
    action: drop
