# Four kinds of game server. Players go on through any flood, and strangers share a budget.
# Change the ports to yours, and delete the routes of games that you do not run. `baleen profile show NAME` prints a profile.
# Other traffic passes, but for fragments of UDP.
version: 1

rules:
  # Only the first fragment has a port, so the rest would miss the routes. These games do not fragment,
  # nor does DNS with the usual limit of 1,232 bytes. A VPN or NFS over UDP may: pass its peers above this rule.
  - name: fragments
    match: udp and fragment
    action: drop

routes:
  # A small server, with lower budgets than the profile's own.
  - {name: source, match: udp dst port 27015, profile: std/source, params: {newcomers: 100/s, strays: 100/s}}
  - {name: bedrock, match: udp dst portrange 19132-19133, profile: std/raknet}
  - {name: java, match: tcp dst port 25565, profile: std/minecraft}
  - {name: quake3, match: udp dst port 27960, profile: std/quake3}
