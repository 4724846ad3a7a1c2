"""One connection: transactions, timeouts, cancelling, and errors in our words.

Nothing is set beyond a transaction and nothing is prepared, so a pooler in transaction mode works.
"""

import itertools
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any, TypeVar

import psycopg
from psycopg import pq, sql

from incsync_assets.config.models import Connection, Timeouts
from incsync_assets.connectors.postgres.address import parameters_of
from incsync_assets.connectors.postgres.batch import Answer, Batch
from incsync_assets.connectors.postgres.failures import query_failure
from incsync_assets.connectors.postgres.login import (
    START_TIME,
    STARTED,
    Purpose,
    Server,
    greet,
    local_settings,
    log_in,
)
from incsync_assets.errors import Failed, Refused

T = TypeVar("T")
Query = str | sql.Composable

_FETCH_ROWS = 10_000
_GRACE = timedelta(seconds=5)


class Session:
    def __init__(self, connection: Connection, timeouts: Timeouts, purpose: Purpose) -> None:
        self.name = connection.name
        self.patience = (timeouts.statement + _GRACE).total_seconds()
        self._parameters = parameters_of(connection)
        self._timeouts = timeouts
        self._purpose = purpose
        self._connection: psycopg.Connection[Any] | None = None
        self._server: Server | None = None
        self._settings = ""
        self._remembered: dict[object, Any] = {}
        self._depth = 0
        self._writes = purpose not in ("reader", "lock")
        self._batch, self._begin = Batch(), ""
        self._ahead: Sequence[Query] = ()
        self._aborted = False
        self._cursor_numbers = itertools.count()

    @property
    def connection(self) -> psycopg.Connection[Any]:
        return self._connected()

    def _connected(self, passengers: Sequence[Query] = ()) -> psycopg.Connection[Any]:
        if self._aborted:
            raise Failed("the run was cancelled.")
        # Inside a transaction, a closed connection must fail rather than be replaced.
        if self._connection is None or (self._connection.closed and not self._depth):
            return self._connect(passengers)
        return self._connection

    @property
    def is_connected(self) -> bool:
        return self._connection is not None and not self._connection.closed

    @property
    def server(self) -> Server:
        _ = self.connection
        if self._server is None:
            raise AssertionError("a session for locks asks nothing of its server")
        return self._server

    @property
    def role(self) -> str:
        """The current role, quoted for a GRANT."""
        return str(self.value("SELECT quote_ident(current_user)"))

    def started(self) -> str:
        """Asked anew, since a connection to a pooler outlives the server."""
        return str(self.value(STARTED if self.server.tells_crashes else START_TIME))

    def remembered(self, question: object, ask: Callable[[], T]) -> T:
        """For what stays the same for as long as the connection lasts."""
        _ = self.connection
        if question not in self._remembered:
            self._remembered[question] = ask()
        answer: T = self._remembered[question]
        return answer

    def _connect(self, passengers: Sequence[Query]) -> psycopg.Connection[Any]:
        timeouts, purpose = self._timeouts, self._purpose
        self._connection = connection = log_in(self.name, self._parameters, timeouts, purpose)
        version, self._remembered = connection.info.server_version, {}
        self._settings = local_settings(timeouts, purpose, version, None)
        if purpose == "lock":
            return connection
        try:
            texts = [self._text(query, {}) for query in passengers]
            reads = purpose in ("reader", "log")
            self._server = greet(self.name, self._ask, texts, reads=reads)
        except BaseException:
            self.close()
            raise
        connection.patience = self.patience
        self._settings = local_settings(timeouts, purpose, version, self._server)
        return connection

    def _ask(self, query: str, *ahead: str) -> Any:
        """Statements that travel together are a transaction, which an error ends by itself."""
        begin = f"SET TRANSACTION ISOLATION LEVEL READ COMMITTED{self._settings}"
        answer = self._batch.answers.pop(query, None) or self._send(f"{begin}; {query}", ahead)
        return answer.rows[0]

    @contextmanager
    def greeting_with(self, *queries: Query) -> Iterator[None]:
        """Quick reads that the block may ask for. They go with a new connection's first trip."""
        try:
            self._connected(queries)
            yield
        finally:
            self._batch.answers = {}

    @contextmanager
    def asking_ahead(self, *queries: Query) -> Iterator[None]:
        """They run right after the block's first statement, and in its transaction.

        The block is given those answers when it asks for them, so it must be right without.
        """
        self._ahead = queries
        try:
            yield
        finally:
            self._ahead, self._batch.answers = (), {}

    def together(self, *queries: Query) -> list[Answer]:
        """In this order, in one transaction, and in one trip."""
        texts = [self._text(query, {}) for query in queries]
        with self.asking_ahead(*texts):
            answers = {texts[0]: self.execute(texts[0])} | self._batch.answers
        return [answers[text] for text in texts]

    def command(self, statement: Query) -> None:
        """Outside a transaction, and with settings that last. Not for use through a pooler."""
        _ = self.connection
        self._send(self._settings.replace("SET LOCAL", "SET"))
        self._send(self._text(statement, {}))

    @contextmanager
    def translating(self, *, streams: bool = False) -> Iterator[None]:
        """Unless it `streams`, a query that the block leaves running ends the connection."""
        try:
            yield
        except psycopg.Error as error:
            raise query_failure(self.name, error, writes=self._purpose == "writer") from None
        finally:
            if not streams and self._is_busy():
                self.close()

    def _is_busy(self) -> bool:
        status = self._connection and self._connection.pgconn.transaction_status
        return status == pq.TransactionStatus.ACTIVE

    @contextmanager
    def transaction(self, *, frozen: bool = False) -> Iterator[None]:
        """Joins the open transaction, if there is one."""
        if self._depth:
            yield
            return
        level = "REPEATABLE READ" if frozen else "READ COMMITTED"
        access = " READ ONLY" if frozen or not self._writes else ""
        # The server parses statements that come together before it runs the first.
        may_wait = self.connection.info.parameter_status("standard_conforming_strings") == "on"
        self._begin = f"BEGIN ISOLATION LEVEL {level}{access}{self._settings}"
        with self._block(self._begin, None if access else "COMMIT", "ROLLBACK", waits=may_wait):
            yield

    @contextmanager
    def savepoint(self, *, is_fixed_sql: bool = False) -> Iterator[None]:
        """`is_fixed_sql` if nothing in the block can have a syntax error, as users' SQL can."""
        with self.transaction():
            name = f"s{self._depth}"
            undo = f"ROLLBACK TO {name}; RELEASE {name}"
            with self._block(f"SAVEPOINT {name}", f"RELEASE {name}", undo, waits=is_fixed_sql):
                yield

    @contextmanager
    def aside(self) -> Iterator[None]:
        """For reading. The locks and settings that the block takes end with it."""
        is_inside = bool(self._depth)
        undone = self._block("SAVEPOINT aside", None, "ROLLBACK TO aside; RELEASE aside")
        with undone if is_inside else self.transaction(frozen=True):
            yield

    @contextmanager
    def _block(
        self, begin: str, finish: str | None, undo: str, *, waits: bool = False
    ) -> Iterator[None]:
        """Without `finish` there is nothing to commit, so a lost connection is harmless."""
        self._depth += 1
        finished = False
        try:
            if waits:
                self._batch.before.append(begin)
            else:
                self._send(begin)
            yield
            if finish and self._depth > 1:
                self._batch.before.append(finish)
            elif finish and self._has_begun():
                self._send(finish)
            finished = bool(finish)
        finally:
            try:
                if not (finished and self._depth > 1):
                    is_unsent = self._batch.drop_from(begin)
                    if not (finished or is_unsent):
                        self._undo(undo)
            finally:
                self._depth -= 1

    def _has_begun(self) -> bool:
        is_idle = self.connection.pgconn.transaction_status == pq.TransactionStatus.IDLE
        return not is_idle or self._batch.before not in ([], [self._begin])

    def _undo(self, statement: str) -> None:
        if self._is_busy():
            self.close()
        with suppress(Failed, Refused):
            if self._has_begun():
                self._send(statement)

    def _text(self, query: Query, values: Mapping[str, object]) -> str:
        """The driver binds the values here, as statements that travel together cannot have any."""
        with self.translating():
            text = query if isinstance(query, str) else query.as_string(self.connection)
            return psycopg.ClientCursor(self.connection).mogrify(text, values) if values else text

    def _send(self, text: str, ahead: Sequence[str] = (), after: str | None = None) -> Answer:
        begins = self._begin in self._batch.before
        with self.translating():
            try:
                return self._batch.answer(self.connection, text, ahead, after)
            except psycopg.errors.SyntaxError:
                # Nothing of it has run. What follows must still be inside a transaction.
                if begins and not self._has_begun():
                    self._batch.before.append(self._begin)
                raise

    def defer(self, statement: Query, **values: object) -> None:
        """Inside a transaction, it goes with the next statement. Any error comes with that, too."""
        with self.transaction():
            self._batch.before.append(self._text(statement, values))

    def flush(self) -> None:
        """Before the connection is used directly."""
        if self._batch.before:
            self._send("SELECT")

    def with_deferred(self, statement: sql.Composable) -> bytes:
        """A syntax error in it would keep the deferred ones from running, so `flush` if need be."""
        return self._batch.leading(self._text(statement, {})).encode()

    def execute(self, query: Query, **values: object) -> Answer:
        """`values` fill %(name)s. A composed query takes none: its names may hold a '%'."""
        text = self._text(query, values)
        if answer := self._batch.answers.pop(text, None):
            return answer
        ahead, self._ahead = [self._text(each, {}) for each in self._ahead], ()
        ending = None if self._depth else "COMMIT"
        with self.transaction():
            return self._send(text, ahead, ending)

    def rows(self, query: Query, **values: object) -> list[Any]:
        return self.execute(query, **values).rows

    def row(self, query: Query, **values: object) -> Any:
        return next(iter(self.rows(query, **values)), None)

    def value(self, query: Query, **values: object) -> Any:
        row = self.row(query, **values)
        return None if row is None else row[0]

    def stream(self, query: sql.Composable) -> Generator[Any, None, None]:
        """Rows through a server-side cursor, which ends with the open transaction."""
        name = sql.Identifier(f"incsync_{next(self._cursor_numbers)}")
        self.defer("SET LOCAL cursor_tuple_fraction = 1")
        self.defer(sql.SQL("DECLARE {} NO SCROLL CURSOR FOR {}").format(name, query))
        fetch = sql.SQL("FETCH {} FROM {}").format(_FETCH_ROWS, name)
        while len(rows := self.rows(fetch)) == _FETCH_ROWS:
            yield from rows
        self.defer(sql.SQL("CLOSE {}").format(name))
        yield from rows

    def queue_for(self, resource: str) -> None:
        """Takes a lock until the transaction ends. Its holder is at work, so this waits it out."""
        patience = self.value("SHOW lock_timeout")
        self.defer("SET LOCAL lock_timeout = 0")
        self.execute(
            "SELECT set_config('lock_timeout', %(patience)s, true) "
            "FROM pg_advisory_xact_lock(hashtext('incsync'), hashtext(%(resource)s))",
            resource=resource,
            patience=patience,
        )

    def cancel(self) -> None:
        if self._connection and self.is_connected:
            with suppress(psycopg.Error):
                self._connection.cancel_safe(timeout=_GRACE.total_seconds())

    def abort(self) -> None:
        self._aborted = True
        self.cancel()

    def close(self) -> None:
        if self._connection:
            if self._is_busy():
                self.cancel()
            self._connection.close()
