# QUIC, as in HTTP/3 (UDP).
#
# A client is known once it uses the server's connection id, or the server sends it a large packet after the handshake.
# A blind forger must guess 32 bits, unless the server takes its id from the client's first packet, as Google's QUICHE can.
# The server's ids must have four bytes or more. Otherwise a flood of junk shuts newcomers out.
params:
  newcomers: 5000/s
  strays: 50000/s
  each: 500000/s
  trust: 10m
outbound:
  # For connections that are older than the policy, or have moved. A stateless reset is nearly always shorter.
  - {name: data, match: 'udp and payload[0] < 0x80 and payload len >= 1200', action: trust, for: $trust}
  # The last four bytes of the id, since the first may name the server. Version 0 only repeats the client's id.
  - name: connection-id
    match: udp and payload[0] >= 0x80 and payload[1:4] != 0 and payload[6 + payload[5]] >= 4
    action: trust
    for: $trust
    echo:
      sent: payload[3 + payload[5] + payload[6 + payload[5]]:4]
      back: payload[2 + payload[5]:4]
      match: payload[0] >= 0x80 and payload[5] >= 4
rules:
  - {name: each, match: known, limit: {rate: $each, per: src}, action: drop}
  - {name: renew, match: known, action: trust, for: $trust}
  - {name: known, match: known, action: pass}
  # A client's first packet: of version 1 or 2, a draft, one of Meta's, or one that asks for the server's versions.
  - name: retry
    match: &opening >-
      udp and payload[0] >= 0x80 and payload len >= 1200 and payload[5] <= 20 and (payload[1:4] = 1 or payload[1:4] = 0x6b3343cf
      or payload[1:4] >> 8 = 0xff0000 or payload[1:4] >> 8 = 0xfaceb0 or payload[1:4] & 0x0f0f0f0f = 0x0a0a0a0a)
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
