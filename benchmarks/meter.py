"""A loopback relay that counts what passes between a tool and the server, and can delay it."""

import selectors
import socket
import socketserver
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from incsync_assets.sandbox.ports import HOST

# Of a round trip between two regions that are near each other.
FAR_SECONDS = 0.02


@dataclass
class Traffic:
    bytes: int = 0
    # Each time that the server sends after the client has. Those of a login count too.
    round_trips: int = 0
    connections: int = 0
    peak_connections: int = 0


@contextmanager
def metered(port: int, delay: float = 0) -> Iterator[tuple[int, Traffic]]:
    """Yields the relay's port, and the counts of what it has passed on.

    All that the server sends arrives `delay` seconds late, and at the same rate.
    """
    traffic, lock = Traffic(), threading.Lock()

    def count(size: int = 0, *, round_trips: int = 0, connections: int = 0) -> None:
        with lock:
            traffic.bytes += size
            traffic.round_trips += round_trips
            traffic.connections += connections
            traffic.peak_connections = max(traffic.peak_connections, traffic.connections)

    def pass_on(client: socket.socket, server: socket.socket) -> None:
        with selectors.DefaultSelector() as selector:
            for one, other in ((client, server), (server, client)):
                one.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                selector.register(one, selectors.EVENT_READ, other)
            last_sender, late = None, deque[tuple[float, bytes]]()
            while True:
                while late and late[0][0] <= time.monotonic():
                    client.sendall(late.popleft()[1])
                for ready, _ in selector.select(late[0][0] - time.monotonic() if late else None):
                    if not (data := ready.fileobj.recv(2**16)):
                        client.sendall(b"".join(data for _, data in late))
                        return
                    count(len(data), round_trips=(last_sender, ready.fileobj) == (client, server))
                    last_sender = ready.fileobj
                    if delay and last_sender is server:
                        late.append((time.monotonic() + delay, data))
                    else:
                        ready.data.sendall(data)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection((HOST, port)) as server:
                count(connections=1)
                with suppress(ConnectionError):
                    pass_on(self.request, server)
                count(connections=-1)

    with socketserver.ThreadingTCPServer((HOST, 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield relay.server_address[1], traffic
        finally:
            relay.shutdown()
