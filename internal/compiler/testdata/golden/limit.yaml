version: 1
rules:
  - {name: flood, match: udp, action: drop, limit: {rate: 100/s, per: src}, ban: {for: 1m}}
