# A blocklist for any server: it drops the answers that an attacker has open SSDP, memcached, NTP and CLDAP
# servers send to you. Everything else passes, the host's own DNS and NTP included.
version: 1

sets:
  # Reflected packets bear the reflector's true address, so they do not come from here.
  # Add any public address of your own domain controllers or caches.
  inside: [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, "fc00::/7", "fe80::/10"]

patterns:
  ssdp:
    - '1:/^HTTP\/1\.[01] 200 OK.*\n(ST|USN):/is'
  cldap:
    # A BER sequence, a message id, and a search result or its end.
    - '2:/^\x30([\x00-\x7f]|\x81.|\x82..|\x84....)\x02(\x01.|\x02..|\x03...|\x04....)[\x64\x65]/s'

routes:
  - {name: outside, match: udp and not src net @inside, profile: reflection}

profiles:
  reflection:
    rules:
      # Many devices answer from a random port, not from 1900.
      - name: ssdp
        match: payload ~ @ssdp
        action: drop

      # Every datagram of an answer starts with a header of 8 bytes, whose last two are zero.
      - name: memcached
        match: src port 11211 and payload[6:2] == 0
        action: drop

      # Modes 6 (readvar) and 7 (monlist) amplify. Time itself comes in mode 4.
      - name: ntp
        match: src port 123 and payload[0] & 7 >= 6
        action: drop

      - name: cldap
        match: src port 389 and payload ~ @cldap
        action: drop

      # A long answer comes in fragments, and only the first has a port. This rule counts the others.
      # If it stays at 0 in quiet times, nothing of yours needs them: remove `monitor`.
      - name: fragments
        match: fragment
        action: drop
        monitor: true

default: pass
