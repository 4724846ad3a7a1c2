"""The private parts of asyncmy that are used. pyproject.toml bounds its version for them."""

import asyncio
from typing import Any

from asyncmy.protocol import OKPacketWrapper

_COM_BINLOG_DUMP = 0x12
_COM_QUERY, _PACKET_BYTES = 0x03, 2**16


def fields_of_last_result(connection: Any) -> list[Any]:
    return list(connection._result.fields)


async def ask_for_binlog(connection: Any, request: bytes) -> None:
    await connection._execute_command(_COM_BINLOG_DUMP, request)


def rows_of_last_result(connection: Any) -> list[Any]:
    return list(connection._result.rows or ())


async def fetch_rows(connection: Any, cursor: Any, size: int) -> list[Any]:
    """The driver would take in all that arrives, however far behind its reader is.

    So the socket is read only when a fetch has to wait, until the last row or `read_freely`.
    """
    reading = asyncio.get_running_loop().call_soon(read_freely, connection)
    try:
        rows: list[Any] = await cursor.fetchmany(size)
    finally:
        reading.cancel()
    if not rows:
        read_freely(connection)
    elif connection._transport:
        connection._transport.pause_reading()
    return rows


def read_freely(connection: Any) -> None:
    if connection._transport:
        connection._transport.resume_reading()


async def send_change(connection: Any, statement: bytes, data: bytes) -> tuple[int, int]:
    """Returns the numbers of changed rows and of warnings.

    Whatever file the server asks for, it gets `data`. The driver, which would open one, is never
    given `local_infile`, and so hangs up on such a request.
    """
    await connection._execute_command(_COM_QUERY, statement)
    answer = await connection.read_packet()
    if answer.is_load_local_packet():
        for start in range(0, len(data), _PACKET_BYTES):
            connection.write_packet(data[start : start + _PACKET_BYTES])
        connection.write_packet(b"")
        answer = await connection.read_packet()
    done = OKPacketWrapper(answer)
    return done.affected_rows, done.warning_count
