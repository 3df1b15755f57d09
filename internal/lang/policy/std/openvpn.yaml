# OpenVPN over UDP, also with tls-auth or tls-crypt. For OpenVPN over TCP, use std/tcp.
#
# A client is known once it acknowledges the server's session id, or the server sends it TLS or data, which comes only after that.
# A blind forger must guess 32 bits.
params:
  newcomers: 5000/s
  strays: 50000/s
  each: 500000/s
  trust: 10m
outbound:
  # The opcode is the top five bits. 4 is TLS, 6 and 9 are data, and 8 is the server's reset.
  - name: session
    match: udp and (payload[0] >> 3 = 4 or payload[0] >> 3 = 6 or payload[0] >> 3 = 9)
    action: trust
    for: $trust
  - name: reset
    match: udp and payload[0] = 0x40
    action: trust
    for: $trust
    echo: {sent: 'payload[5:4]', back: 'payload[payload len - 4:4]', match: 'payload[0] = 0x28'}
rules:
  - {name: each, match: known, limit: {rate: $each, per: src}, action: drop}
  - {name: known, match: known, action: pass}
  # A client's reset, and the packet that follows it. These have a low packet number: at the end of a reset, after the
  # session id, or after an HMAC of 20, 32 or 64 bytes.
  - name: retry
    match: &opening >-
      udp and (
      (payload[0] = 0x38 and payload len <= 86 and payload[payload len - 4:4] = 0)
      or ((payload[0] = 0x38 or payload[0] = 0x50 or payload[0] = 0x58) and payload[9:4] & 0xf0feff00 = 0)
      or ((payload[0] = 0x20 or payload[0] = 0x28) and (payload[9:4] & 0xf0feff00 = 0
      or payload[29:4] < 8 or payload[41:4] < 8 or payload[73:4] < 8)))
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
