"""Ports on loopback, for servers that are about to start."""

import random
import socket

from incsync_assets.errors import Failed

HOST = "127.0.0.1"
# Below those that Linux and macOS give to outgoing connections. One of these could take the port
# before its server listens, or while it restarts.
PORTS = range(20_000, 32_768)
_claims: list[socket.socket] = []


def free_port(among: range = PORTS) -> int:
    """No other call returns it, in any process, until this process ends."""
    for port in random.SystemRandom().sample(among, len(among)):
        # UDP's port of the same number is the lock, which leaves TCP's to the server.
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind((HOST, port))
            with socket.socket() as probe:
                probe.bind((HOST, port))
        except OSError:
            claim.close()
        else:
            _claims.append(claim)
            return port
    raise Failed(
        f"No port from {among[0]} to {among[-1]} is free on {HOST}. Stop a server that holds one."
    )
