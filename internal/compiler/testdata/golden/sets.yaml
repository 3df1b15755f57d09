version: 1
sets:
  blocked: [192.0.2.0/26, 192.0.2.128/26, 198.51.100.0/26, 198.51.100.128/26, 203.0.113.0/24, "2001:db8::/32"]
rules:
  - {name: blocked, match: src net @blocked, action: drop}
