# DTLS 1.0 to 1.3 (UDP).
#
# A client is known once it returns the server's cookie, or the server ends a handshake with it, or sends it data.
# A blind forger must guess 32 bits if the server asks for a cookie. If not, it may get by with a ClientHello that claims to be the second.
params:
  newcomers: 5000/s
  strays: 50000/s
  each: 500000/s
  trust: 10m
outbound:
  # The last is the short header of 1.3, in the first epoch of application data.
  - name: data
    match: udp and (payload[0] = 23 or payload[0] = 25 or payload[0] & 0xe3 = 0x23)
    action: trust
    for: $trust
  # ChangeCipherSpec, an encrypted record, a session ticket, or a ServerHello that follows a cookie, as in 1.3.
  - name: handshake
    match: udp and (payload[0] = 20 or (payload[0] = 22 and (payload[3:2] > 0 or payload[13] = 4 or (payload[13] = 2 and payload[17:2] > 0))))
    action: trust
    for: $trust
  # A cookie may begin with the time, so this takes its last four bytes. In a ClientHello it follows the session id.
  - name: cookie
    match: udp and payload[0] = 22 and payload[3:2] = 0 and payload[13] = 3 and payload[27] >= 4
    action: trust
    for: $trust
    echo:
      sent: payload[24 + payload[27]:4]
      back: payload[57 + payload[59] + payload[60 + payload[59]]:4]
      match: payload[0] = 22 and payload[13] = 1
rules:
  - {name: each, match: known, limit: {rate: $each, per: src}, action: drop}
  - {name: renew, match: known, action: trust, for: $trust}
  - {name: known, match: known, action: pass}
  # A record of the handshake, with a low epoch and sequence number.
  - name: retry
    match: &opening >-
      udp and (payload[0] = 22 or payload[0] = 20) and (payload[1] = 0xfe or payload[1:2] = 0x0100)
      and payload[3:2] <= 1 and payload[5:4] = 0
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
