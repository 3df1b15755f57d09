version: 1
rules:
  - {name: query, match: 'udp dst port 53 and payload ~ /example\x03com/', action: drop}
