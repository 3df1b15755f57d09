# Minecraft: Java Edition (TCP).
#
# A client is known once its first bytes acknowledge the server's sequence number and begin a handshake, or the server sends it data.
# A blind forger must guess 32 bits.
params:
  newcomers: 1000/s
  strays: 5000/s
  each: 5000/s
  replies: 1000000/s
  trust: 5m
outbound:
  # Data goes only to a peer that has completed a handshake.
  - {name: data, match: 'tcp[tcpflags] & (tcp-syn|tcp-rst) = 0 and payload len > 0', action: trust, for: $trust}
  # A length and the packet id 0, the ping of old clients, or the header of a proxy.
  - name: handshake
    match: tcp[tcpflags] & (tcp-syn|tcp-ack) = (tcp-syn|tcp-ack)
    action: trust
    for: $trust
    echo:
      sent: tcp[4:4] + 1
      back: tcp[8:4]
      match: not known and payload ~ /^([\x06-\x7f]\x00|[\x80-\xff][\x01-\x7f]\x00|\xfe|PROXY |\r\n\r\n\x00)/
rules:
  - {name: each, match: known, limit: {rate: $each, per: src}, action: drop}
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
