import socket
import subprocess
import sys
from pathlib import Path

import pytest

from incsync_assets.errors import Failed
from incsync_assets.sandbox.ports import HOST, PORTS, free_port


@pytest.mark.skipif(sys.platform != "linux", reason="Reads Linux's setting")
def test_no_outgoing_connection_can_take_the_port():
    lowest, highest = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
    assert not set(PORTS) & set(range(lowest, highest + 1))


def test_a_port_is_given_once_although_its_server_has_not_started():
    port = free_port()
    asks = f"from {free_port.__module__} import free_port; free_port(range({port}, {port + 1}))"
    other = subprocess.run([sys.executable, "-c", asks], capture_output=True, text=True)
    assert f"No port from {port} to {port} is free" in other.stderr
    socket.create_server((HOST, port)).close()


def test_a_port_that_another_program_holds_is_not_given():
    with socket.create_server((HOST, 0)) as other:
        port = other.getsockname()[1]
        with pytest.raises(Failed, match="Stop a server"):
            free_port(range(port, port + 1))
