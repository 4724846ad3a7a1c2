"""One connection: its snapshot, its timeouts, and errors in our words.

The driver is asynchronous, and is used because it reads rows several times as fast as the others.
"""

import asyncio
import re
import ssl
from collections.abc import Awaitable, Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import timedelta
from functools import cached_property
from typing import Any, TypeVar

import asyncmy
from asyncmy.cursors import SSCursor
from asyncmy.errors import MySQLError

from incsync_assets.config.models import Connection, Timeouts
from incsync_assets.connectors.mysql.address import parameters_of, unchecked_tls
from incsync_assets.connectors.mysql.failures import (
    ACCESS_DENIED,
    NEEDS_TLS,
    failure_of,
    tls_failure,
)
from incsync_assets.connectors.mysql.internals import (
    ask_for_binlog,
    fetch_rows,
    fields_of_last_result,
    read_freely,
)
from incsync_assets.errors import Disconnected, Failed, IncsyncError

T = TypeVar("T")

_GRACE = timedelta(seconds=5)
_FETCH_BYTES, _MOST_FETCHED_ROWS = 2**20, 10_000
# Begins each of our statements, so that none is taken for a writer's.
OWN_MARK = "/* incsync */"
_SORTED_BYTES = 2**16


class Session:
    _mark = OWN_MARK

    def __init__(self, connection: Connection, timeouts: Timeouts) -> None:
        self.name = connection.name
        self._parameters = parameters_of(connection)
        self.database: str = self._parameters["database"]
        self._timeouts = timeouts
        self._connection: Any = None
        self._in_snapshot = self._aborted = False
        # From UTC to the server's own time, in which a DATETIME is taken to be.
        self.offset_seconds = 0
        self._is_mariadb = False
        self.version: tuple[int, ...] = ()
        self._is_dumping = False

    @property
    def is_mariadb(self) -> bool:
        if not self.version:
            self._open()
        return self._is_mariadb

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        return asyncio.new_event_loop()

    def _wait(self, work: Awaitable[T], patience: timedelta) -> T:
        try:
            return self._loop.run_until_complete(asyncio.wait_for(work, patience.total_seconds()))
        except MySQLError as error:
            failure = self._failure(error)
            if isinstance(failure, Disconnected):
                self._drop()
            raise failure from None
        except (OSError, EOFError) as error:
            self._drop()
            cause = "the server stopped answering" if isinstance(error, TimeoutError) else error
            raise Disconnected(
                f"cannot reach '{self.name}': {cause}. Check that it is up."
            ) from None
        except BaseException:
            self.cancel()
            self._drop()
            raise

    def _failure(self, error: MySQLError) -> IncsyncError:
        return failure_of(self.name, error)

    def _open(self) -> Any:
        if self._aborted:
            raise Failed("the run was cancelled.")
        if self._connection is None:
            if self._in_snapshot:
                raise Disconnected(
                    f"lost the connection to '{self.name}'. The next run carries on."
                )
            self._connection = self._wait(self._log_in(), self._timeouts.connect)
            self._set_up()
        read_freely(self._connection)
        return self._connection

    async def _log_in(self) -> Any:
        try:
            return await self._connect()
        except MySQLError as error:
            if isinstance(error.__cause__, ssl.SSLError):
                raise tls_failure(self.name, error.__cause__) from None
            is_denied = error.args[:1] == (ACCESS_DENIED,)
            if is_denied and "ssl" not in self._parameters and await self._may_log_in_with_tls():
                raise MySQLError(NEEDS_TLS) from None
            raise

    async def _may_log_in_with_tls(self) -> bool:
        """A login that lacks the TLS that it needs is often denied just like a wrong password."""
        with suppress(MySQLError), closing(await self._connect(ssl=unchecked_tls())):
            return True
        return False

    async def _connect(self, **more: object) -> Any:
        # Without TLS, MySQL's default login needs the server's key to encrypt the password.
        return await asyncmy.connect(
            charset="utf8mb4",
            autocommit=True,
            program_name="incsync",
            allow_public_key_retrieval=True,
            **self._parameters | more,
        )

    def _set_up(self) -> None:
        [(version, self.offset_seconds)] = self.rows(
            "SELECT VERSION(), TIMESTAMPDIFF(SECOND, UTC_TIMESTAMP(), NOW())"
        )
        self._is_mariadb = "MariaDB" in version
        self.version = tuple(map(int, re.findall(r"\d+", version)[:2]))
        seconds = round(self._timeouts.statement.total_seconds())
        limit = (
            f"max_statement_time = {seconds}"
            if self.is_mariadb
            # Past its usual memory for ranges, MySQL answers a long list of keys with a scan.
            else f"max_execution_time = {min(seconds * 1000, 2**32 - 1)}, "
            f"range_optimizer_max_mem_size = {2**26}"
        )
        self.rows(
            f"SET time_zone = '+00:00', sql_mode = '', {limit}, net_write_timeout = {seconds}, "
            f"lock_wait_timeout = {max(1, round(self._timeouts.lock.total_seconds()))}, "
            "sql_auto_is_null = 0, sql_select_limit = 18446744073709551615, "
            "sql_quote_show_create = 1"
        )
        self.rows("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")

    def sort_by_long_values(self, columns: int) -> None:
        """By default, a sort sees just the first 1,024 bytes of a value. It is faster that way."""
        # The buffer must hold 15 rows of sort keys, which a collation can make longer than a text.
        buffer = max(self.value("SELECT @@sort_buffer_size"), 64 * columns * _SORTED_BYTES)
        self.rows(f"SET max_sort_length = {_SORTED_BYTES}, sort_buffer_size = {buffer}")

    def _run(self, work: Awaitable[T]) -> T:
        return self._wait(work, self._timeouts.statement + _GRACE)

    def rows(self, query: str) -> list[Any]:
        cursor = self._open().cursor()
        self._run(cursor.execute(f"{self._mark} {query}"))
        return list(self._run(cursor.fetchall()))

    def undecoded_rows(self, query: str) -> list[Any]:
        """For text that need not be valid, such as the statements of others."""
        self.rows("SET character_set_results = binary")
        try:
            return self.rows(query)
        finally:
            with suppress(IncsyncError):
                self.rows("SET character_set_results = utf8mb4")

    def value(self, query: str) -> Any:
        rows = self.rows(query)
        return rows[0][0] if rows else None

    def result_columns(self, query: str) -> list[Any]:
        """The server's own description, as the cursor's leaves out signs and character sets."""
        connection = self._open()
        self._run(connection.query(f"{self._mark} {query}"))
        return fields_of_last_result(connection)

    def stream(self, query: str) -> Generator[list[Any], None, None]:
        """The values of a query's one column, a few at a time."""
        connection = self._open()
        cursor, size = connection.cursor(SSCursor), 1
        self._run(cursor.execute(f"{self._mark} {query}"))
        try:
            while rows := self._run(fetch_rows(connection, cursor, size)):
                values = [value for (value,) in rows]
                fitting = _FETCH_BYTES * len(values) // (sum(map(len, filter(None, values))) + 1)
                size = max(1, min(fitting, 4 * size, _MOST_FETCHED_ROWS))
                yield values
        except GeneratorExit:
            self._drop()  # The only way to stop the rest from coming.
            raise

    def begin_dump(self, request: bytes) -> None:
        """From here on, the connection is good for nothing but `receive`."""
        self._run(ask_for_binlog(self._open(), request))
        self._is_dumping = True

    def receive(self, take: Callable[[bytes], bool]) -> None:
        """Hands over the events of the binary log, for as long as `take` returns True."""

        async def pump(connection: Any) -> None:
            while (data := (await connection.read_packet()).get_all_data())[0] == 0:
                if not take(data[1:]):
                    return
            raise EOFError("it has stopped sending its log")

        if self._connection is None:
            raise Disconnected(f"lost the connection to '{self.name}'. The next run carries on.")
        self._run(pump(self._connection))

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        self.rows("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")
        self._in_snapshot = True
        try:
            yield
        finally:
            with suppress(IncsyncError):
                self.rows("ROLLBACK")
            self._in_snapshot = False

    def cancel(self) -> None:
        """Safe to call from another thread."""

        async def kill(thread: int) -> None:
            with closing(await self._connect()) as other:
                await other.cursor().execute(f"KILL QUERY {thread}")

        if connection := self._connection:
            with suppress(Exception):
                asyncio.run(asyncio.wait_for(kill(connection.thread_id()), _GRACE.total_seconds()))

    def abort(self) -> None:
        self._aborted = True
        self.cancel()

    def _drop(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def close(self) -> None:
        if "_loop" in vars(self):
            with suppress(IncsyncError):
                if self._connection and not self._is_dumping:
                    self._wait(self._connection.ensure_closed(), _GRACE)
            self._drop()
            for task in asyncio.all_tasks(self._loop):
                task.cancel()
            # One turn of the loop is what closes the socket.
            self._loop.run_until_complete(asyncio.sleep(0))
            self._loop.close()
