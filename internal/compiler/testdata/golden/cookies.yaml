version: 1
rules:
  - {name: web, match: tcp dst port 443, action: syncookie}
