# Quake 3 and the games built on it (UDP).
#
# A client is known once the server has accepted its `connect`, which must hold the server's challenge.
# A blind forger must guess that challenge.
params:
  newcomers: 1000/s
  strays: 5000/s
  each: 5000/s
  trust: 5m
outbound:
  - name: accepted
    match: udp and (payload[0:4] != 0xffffffff or (payload[4:4] = 0x636f6e6e and payload[11:4] = 0x52657370))
    action: trust
    for: $trust
rules:
  - {name: each, match: known, limit: {rate: $each, per: src}, action: drop}
  - {name: known, match: known, action: pass}
  # getchallenge, getinfo, getstatus, connect and rcon.
  - name: retry
    match: &opening >-
      udp and payload[0:4] = 0xffffffff and (payload[4:4] = 0x67657463 or payload[4:4] = 0x67657469
      or payload[4:4] = 0x67657473 or payload[4:4] = 0x636f6e6e or payload[4:4] = 0x72636f6e)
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
