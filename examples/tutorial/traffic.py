#!/usr/bin/env python3
"""Sends the traffic of docs/tutorial.md for 20 minutes at most: traffic.py players|flood|bots

It binds addresses that only the tutorial's namespace holds, and so sends nothing anywhere else.
"""
import random
import socket
import struct
import sys
import time

SERVER = ("203.0.113.2", 27015)
SECONDS = 20 * 60
BURSTS_A_SECOND = 100
PLAYERS, BOTS = range(1, 201), range(201, 255)


def player_message():
    if random.random() < 0.1:
        return b"\xff\xff\xff\xffgetinfo %d" % random.randrange(10**6)
    return b"\x17\x01" + struct.pack("<I", random.randrange(10**6)) + random.randbytes(random.randint(20, 90))


def flood_message():
    """Starts as a player's message does, and is as long, but has the tool's mark somewhere inside."""
    filler = random.randbytes(random.randint(12, 82))
    cut = random.randint(0, len(filler))
    return b"\x17\x01" + struct.pack("<I", random.randrange(10**6)) + filler[:cut] + b"KRILL/v2" + filler[cut:]


def send(message, rate, hosts):
    senders = [socket.socket(socket.AF_INET, socket.SOCK_DGRAM) for _ in hosts]
    for host, sender in zip(hosts, senders):
        sender.bind((f"198.51.100.{host}", 0))
    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        for _ in range(rate // BURSTS_A_SECOND):
            random.choice(senders).sendto(message(), SERVER)
        time.sleep(1 / BURSTS_A_SECOND)


if __name__ == "__main__":
    kinds = {"players": (player_message, 2000, PLAYERS), "flood": (flood_message, 6000, PLAYERS), "bots": (flood_message, 6000, BOTS)}
    if len(sys.argv) != 2 or sys.argv[1] not in kinds:
        sys.exit(__doc__)
    send(*kinds[sys.argv[1]])
