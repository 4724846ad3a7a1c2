"""Passes COPY's bytes through in large buffers.

This goes to libpq directly: psycopg's own COPY objects cost several Python calls for each row.
"""

import select
from collections.abc import Generator, Iterable
from itertools import repeat

import psycopg
from psycopg import pq, sql

from incsync_assets.connectors.postgres.session import Session
from incsync_assets.contract.rows import Rows
from incsync_assets.contract.target import OnRows
from incsync_assets.kit.copy_data import Buffer, CopyData, NotEncodable

BUFFER_BYTES = 128 * 1024
_READ, _WRITE = select.POLLIN, select.POLLOUT
_DONE = (pq.ExecStatus.COMMAND_OK, pq.ExecStatus.TUPLES_OK)
_COPYING = (pq.ExecStatus.COPY_IN, pq.ExecStatus.COPY_OUT, pq.ExecStatus.COPY_BOTH)


class Wire:
    def __init__(
        self, session: Session, statement: sql.Composable, *, is_fixed_sql: bool = False
    ) -> None:
        self._patience = session.patience
        # A selector would cost as much as the rows that each wait brings.
        self._poll = select.poll()
        if not is_fixed_sql:
            session.flush()
        self.pgconn = session.connection.pgconn
        self.pgconn.send_query(session.with_deferred(statement))
        self.flush()
        while (result := self._next_result()) and result.status in _DONE:
            pass
        if result and result.status not in _COPYING:
            self.finish(result)

    def wait(self, events: int = _READ) -> None:
        if not self.has_input(min(self._patience, 2_000_000), events):
            raise psycopg.OperationalError("the server stopped answering")

    def has_input(self, seconds: float, events: int = _READ) -> bool:
        self._poll.register(self.pgconn.socket, events)
        ready = self._poll.poll(max(0, seconds) * 1000)
        # Reading is also what tells of a closed socket.
        if ready and ready[0][1] != _WRITE:
            self.pgconn.consume_input()
        return bool(ready)

    def flush(self) -> None:
        # Waiting here is what keeps a slow target from filling our memory.
        while self.pgconn.flush():
            self.wait(_READ | _WRITE)

    def _next_result(self) -> pq.abc.PGresult | None:
        while self.pgconn.is_busy():
            self.wait()
        return self.pgconn.get_result()

    def finish(self, result: pq.abc.PGresult | None = None) -> int:
        """Raises the server's error, or returns the number of rows copied."""
        result = result or self._next_result()
        if result is None:
            raise psycopg.OperationalError("the server gave no answer")
        succeeded = result.status == pq.ExecStatus.COMMAND_OK
        try:
            while self._next_result():
                pass
        except psycopg.Error:
            if succeeded:
                raise
        if not succeeded:
            raise psycopg.errors.error_from_result(result)
        return result.command_tuples or 0


def copy_data_of(rows: Rows) -> CopyData:
    if isinstance(rows, CopyData):
        return rows
    # Imported late: a sync between two PostgreSQL servers needs no Arrow.
    from incsync_assets.kit.arrow.copy_csv import CsvData

    return CsvData(rows.tables)


def copy_out(
    session: Session, query: sql.Composable, copy_format: str = "binary"
) -> Generator[Buffer, None, None]:
    with session.translating():
        statement = sql.SQL("COPY ({}) TO STDOUT (FORMAT {})").format(query, sql.SQL(copy_format))
        wire = Wire(session, statement)
        next_row = wire.pgconn.get_copy_data
        data, rows = bytearray(), 0
        while True:
            # Ends with what libpq has read from the socket, which bounds the buffer.
            for taken, (size, row) in enumerate(map(next_row, repeat(1))):  # noqa: B007
                if size <= 0:
                    break
                data += row
            rows += taken
            if size < 0:
                break
            if len(data) >= BUFFER_BYTES:
                yield Buffer(data, rows)
                data, rows = bytearray(), 0
            wire.wait()
        wire.finish()
        # The binary format's last message is its trailer, not a row.
        yield Buffer(data, max(0, rows - (copy_format == "binary")))


def copy_in(
    session: Session, statement: sql.Composable, buffers: Iterable[Buffer], on_rows: OnRows
) -> int:
    with session.translating():
        wire = Wire(session, statement, is_fixed_sql=True)
        try:
            for buffer in buffers:
                while not wire.pgconn.put_copy_data(buffer.data):
                    wire.wait(_READ | _WRITE)
                wire.flush()
                on_rows(buffer.rows)
        except NotEncodable:
            # The connection lives on, and the caller undoes the rows so far.
            _end_copy(wire)
            raise
        return _end_copy(wire)


def _end_copy(wire: Wire) -> int:
    while not wire.pgconn.put_copy_end():
        wire.wait(_READ | _WRITE)
    wire.flush()
    return wire.finish()
