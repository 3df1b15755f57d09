# A policy with no rules. The guard learns what is normal, and writes a rule when a flood comes.
# These numbers suit the small capture surprise.pcap. On a server, `guard: {}` is a good start.
version: 1
guard:
  above: 500/s
  hold: 2s
