# Games on Valve's Source engines, with their A2S queries (UDP).
#
# A client is known once it returns a challenge, or the server sends it game traffic.
# A blind forger must guess 31 bits or more, unless the server answers strangers with packets that look like game traffic.
params:
  newcomers: 1000/s
  strays: 5000/s
  each: 5000/s
  replies: 1000000/s
  trust: 5m
outbound:
  # The server's other answers begin with three bytes of 0xff, or in GameNetworkingSockets with 32 to 39.
  - name: in-game
    match: udp and payload[0:4] & 0xffffff != 0xffffff and payload[0] & 0xf8 != 0x20
    action: trust
    for: $trust
  # Source and GoldSrc, and then GameNetworkingSockets, accept a client that has returned their challenge.
  - name: accepted
    match: udp and ((payload[0:4] = 0xffffffff and payload[4] = 0x42) or payload[0:2] = 0x230d)
    action: trust
    for: $trust
  - name: query
    match: udp and payload len = 9 and payload[0:4] = 0xffffffff and payload[4] = 0x41
    action: trust
    for: $trust
    echo: {sent: 'payload[5:4]', back: 'payload[payload len - 4:4]', match: 'payload[0:4] = 0xffffffff and payload len <= 29'}
  # Source 2013 puts a constant before its challenge. GoldSrc has only zeros there, and its challenge is text.
  - name: connect
    match: udp and payload len > 9 and payload[0:4] = 0xffffffff and payload[4] = 0x41 and payload[5:4] != 0x33494f5a and payload[5:4] != 0x30303030
    action: trust
    for: $trust
    echo: {sent: 'payload[5:4]', back: 'payload[13:4]', match: &connect 'payload[0:4] = 0xffffffff and payload[4] = 0x6b'}
  - name: connect-2013
    match: udp and payload[0:4] = 0xffffffff and payload[4] = 0x41 and payload[5:4] = 0x33494f5a
    action: trust
    for: $trust
    echo: {sent: 'payload[9:4]', back: 'payload[13:4]', match: *connect}
rules:
  - {name: each, match: known, limit: {rate: $each, per: src}, action: drop}
  - {name: known, match: known, action: pass}
  - {name: a2s, action: challenge, challenge: a2s, above: $newcomers, limit: {rate: $replies}, for: $trust}
  # A2S_INFO; PLAYER, RULES and their challenge; Source's two steps to connect; GoldSrc's two; and those of GameNetworkingSockets.
  - name: retry
    match: &opening >-
      udp and (
      (payload[0:4] = 0xffffffff and (
      (payload[4] = 0x54 and payload[5:4] = 0x536f7572)
      or (payload[4] >= 0x55 and payload[4] <= 0x57 and payload len <= 9)
      or (payload[4] = 0x71 and (payload[5:4] = 0x636f6e6e or payload[9:4] = 0x30303030))
      or (payload[4] = 0x6b and payload[7:2] = 0)
      or payload[4:4] = 0x67657463 or payload[4:4] = 0x636f6e6e))
      or (payload[0:4] & 0xff00ffff = 0x2000000d and payload len >= 512)
      or (payload[0:2] = 0x220d and payload[6] = 0x11))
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
