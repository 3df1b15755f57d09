# TeamSpeak 3's voice port (UDP).
#
# A client is known once it returns the server's 16 bytes, or the server sends it anything but a step of the handshake.
# A blind forger must guess 32 bits.
params:
  newcomers: 1000/s
  strays: 5000/s
  each: 5000/s
  trust: 5m
outbound:
  - {name: connected, match: 'udp and payload[0:4] != 0x54533349', action: trust, for: $trust}
  - name: handshake
    match: udp and payload[0:4] = 0x54533349 and payload len = 32
    action: trust
    for: $trust
    echo: {sent: 'payload[12:4]', back: 'payload[18:4]', match: 'payload[0:4] = 0x54533349'}
rules:
  - {name: each, match: known, limit: {rate: $each, per: src}, action: drop}
  - {name: known, match: known, action: pass}
  # TS3INIT1.
  - name: retry
    match: &opening 'udp and payload[0:4] = 0x54533349 and payload[4:4] = 0x4e495431 and payload[8:2] = 101'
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
