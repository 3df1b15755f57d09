# An allowlist for three kinds of game server: on their ports, only what a client would send gets through.
# Change the ports to yours, and delete the routes of games that you do not run.
# Other traffic passes, but for fragments of UDP.
version: 1

patterns:
  source:
    # Server queries. A2S_INFO is sent again with the server's challenge after it.
    - '101:/^\xff\xff\xff\xffTSource Engine Query\x00/'
    - '102:/^\xff\xff\xff\xff[UV].{4}/s' # A2S_PLAYER, A2S_RULES
    - '103:/^\xff\xff\xff\xff[Wi]/' # the old challenge and ping
    # Joining: get a challenge, connect.
    - '104:/^\xff\xff\xff\xff[qk].{4}/s'
    # In the game: two little-endian sequence numbers, which stay below 2^28 for weeks, and flags.
    - '105:/^...[\x00-\x0f]...[\x00-\x0f]./s'
    - '106:/^[\xfd\xfe]\xff\xff\xff.{4}/s' # compressed, or split into parts

  raknet:
    # Before a connection, every message holds RakNet's magic bytes: a ping, and the two requests to open one.
    - '201:/^[\x01\x02].{8}\x00\xff\xff\x00\xfe{4}\xfd{4}\x12\x34\x56\x78/s'
    - '202:/^[\x05\x07]\x00\xff\xff\x00\xfe{4}\xfd{4}\x12\x34\x56\x78/'
    # In the game: data with a sequence number and at least one frame, then NAK and ACK.
    - '203:/^[\x80-\x9f].{6}/s'
    - '204:/^[\xa0-\xaf\xc0-\xcf\xe0-\xef]../s'

  quake3:
    - '301:/^\xff\xff\xff\xff(getstatus|getinfo|getchallenge|connect|disconnect|rcon|ipAuthorize)([\x00-\x20]|\z)/i'
    # In the game: a little-endian sequence number, whose top bit marks a part of a long message, and the qport.
    - '302:/^...[\x00-\x0f\x80-\x8f]../s'

rules:
  # Only the first fragment has a port, so the rest would miss the routes. These games do not fragment,
  # nor does DNS with the usual limit of 1,232 bytes. A VPN or NFS over UDP may: pass its peers above this rule.
  - name: fragments
    match: udp and fragment
    action: drop

  # Answers that an attacker had chargen, DNS, NTP, CLDAP, SSDP or memcached send to a game port.
  - name: reflected
    match: udp and src port (19 or 53 or 123 or 389 or 1900 or 11211) and dst port (27015 or 19132 or 19133 or 27960)
    action: drop

routes:
  - {name: source, match: udp dst port 27015, profile: source}
  - {name: bedrock, match: udp dst portrange 19132-19133, profile: raknet}
  - {name: quake3, match: udp dst port 27960, profile: quake3}

profiles:
  # The Source engine, and the query port of other Steam games. A game that shares this port with
  # another protocol, as Counter-Strike 2 and GoldSrc games do, needs patterns for that too.
  source:
    rules:
      - {name: client, match: payload ~ @source, action: pass}
    default: drop

  # Minecraft Bedrock, and other games on RakNet without its encryption.
  raknet:
    rules:
      - {name: client, match: payload ~ @raknet, action: pass}
    default: drop

  # Quake III Arena and ioquake3.
  quake3:
    rules:
      - {name: client, match: payload ~ @quake3, action: pass}
    default: drop

default: pass
