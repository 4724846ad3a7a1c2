"""Follows the WAL of a sync's or a mirror's tables through one slot."""

import time
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from struct import Struct
from typing import Any, NamedTuple

from pydantic import ByteSize

from incsync_assets.config.models import Connection, Sync, Timeouts
from incsync_assets.connectors.postgres.log.pgoutput import KeyNotLogged, Relation
from incsync_assets.connectors.postgres.log.setup import Setup
from incsync_assets.connectors.postgres.log.stream import Stream, spelled_lsn
from incsync_assets.connectors.postgres.log.tables import LoggableTable, loggable_tables
from incsync_assets.connectors.postgres.login import TIMELINE
from incsync_assets.connectors.postgres.scheme import WAL_HELD
from incsync_assets.connectors.postgres.session import Session
from incsync_assets.contract.log import Doubt, LoggedTable
from incsync_assets.contract.many_tables import fingerprint
from incsync_assets.contract.reports import Check, Finding
from incsync_assets.contract.schema import Checkpoint
from incsync_assets.errors import Refused, SourceRestructured, Transient
from incsync_assets.kit.log.backlog import Backlog
from incsync_assets.kit.log.reader import Found, LogReader

# An asynchronous commit is visible before it is flushed, and only what is flushed is sent.
_END = """
SELECT (inserted - '0/0')::bigint, CASE WHEN pg_current_wal_flush_lsn() < inserted THEN concat(
    set_config('synchronous_commit', 'local', true), pg_logical_emit_message(true, 'incsync', ''))
END FROM pg_current_wal_insert_lsn() inserted
"""
_KEEPALIVE, _BEGIN, _COMMIT, _RELATION, _TRUNCATE, _DELETE = b"kBCRTD"
_CHANGES = frozenset(b"IUD")
# In a message, after the header that the stream gives each.
_KIND, _BODY = 25, 26
_LSN, _BEGIN_FIELDS = Struct(">Q").unpack_from, Struct(">QqI").unpack_from
_EPOCH_SECONDS = 946_684_800
_MESSAGES_BETWEEN_LOOKS = 2_000
# A table that has fallen this far behind the others no longer holds the slot.
_STALLED_BYTES = 2**30
_LOST = "the slot is gone, was made again, or was moved on"
_TRUNCATED = Doubt("it was truncated", is_routine=True)
_KEYLESS = Doubt("a change came without its key")


class Decoding(NamedTuple):
    oid: int
    key: tuple[str, ...]


class WalReader(LogReader[Decoding]):
    def __init__(self, connection: Connection, timeouts: Timeouts, name: str) -> None:
        super().__init__(name)
        self._connection, self._timeouts = connection, timeouts
        self._session = Session(connection, timeouts, "log")
        self._setup = Setup(self._session, name)
        self._stream: Stream | None = None
        self._state: Any = None
        # No transaction below this id can be hidden from a snapshot that is taken from now on.
        self._ended_below: int | None = None
        # Of the other transactions that were read: their places, and their ids.
        self._commits = array("Q")
        self._xids = array("Q")
        self._cut: tuple[str, int] | None = None
        self._relations: dict[bytes, tuple[Relation, Backlog]] = {}
        self._has_joined = False
        # Of the transaction that is being read, or else zero.
        self._at = self._committed = 0

    def _tables(self, syncs: Sequence[Sync]) -> list[LoggableTable | None]:
        return loggable_tables(self._session, [str(s.source.table) for s in syncs], self.name)

    def _look_up(self, tables: Sequence[LoggedTable]) -> list[Found[Decoding]]:
        return [found for found, _ in self._described(tables)]

    def _described(
        self, tables: Sequence[LoggedTable]
    ) -> list[tuple[Found[Decoding], LoggableTable | None]]:
        with self._session.transaction():
            server, state = self._session.server, self._setup.state()
            timeline = self._session.value(TIMELINE) if server.tells_timeline else None
            history = server.identity, server.started, timeline
            described = self._tables([table.sync for table in tables])
        self._state, self._ended_below = state, self._ended_below or state.xmin
        is_readable = state.is_slot_sound and state.publishes_all

        def found(table: LoggedTable, held: LoggableTable | None) -> Found[Decoding]:
            return Found(
                fingerprint(history, state.publication, held and held.membership),
                held.shape if held else "",
                Decoding(held.oid if held else 0, table.key),
                state.confirmed if is_readable and held and held.membership else None,
                _LOST,
            )

        return [(found(*pair), pair[1]) for pair in zip(tables, described, strict=True)]

    def _reviewed(self, table: LoggedTable) -> tuple[Found[Decoding], LoggableTable]:
        [(found, held)] = self._described([table])
        if held is None:
            raise SourceRestructured("the source was altered as the run began. Run again.")
        if obstacle := held.obstacle(table.key):
            message = f"the log of {held.qualified} cannot be followed: {obstacle}."
            if held.would_log_whole_rows(table.key):
                raise Refused(
                    f"{message} Set 'capture: scan', or have its whole rows logged.\nRun on "
                    f"{self._session.name}:  ALTER TABLE {held.qualified} REPLICA IDENTITY FULL;"
                )
            raise Refused(f"{message} Set 'capture: scan'.")
        self._setup.require_ready(self._state, held)
        return found, held

    def _set_up(self, table: LoggedTable) -> Found[Decoding]:
        found, held = self._reviewed(table)
        if self._state.has_slot and self._state.confirmed is None:
            self._setup.wait_while_slot_is_made(self._timeouts.lock)
            found, held = self._reviewed(table)
        if found.earliest is None:
            if not (self._state.is_slot_sound and self._state.publication):
                self._rewind()
            self._setup.complete(self._state, held)
            found, held = self._reviewed(table)
        if table.position is None or table.position.lineage != found.lineage:
            self._setup.wait_for_writers(held, self._timeouts.lock)
            self._has_joined = True
        return found

    def _fresh_start(self, table: LoggedTable) -> int:
        return int(self._state.confirmed)

    def leave_all_but(self, syncs: Sequence[Sync]) -> list[str]:
        with self._lock:
            tables = list(filter(None, self._tables(syncs)))
            wanted = {table.oid for table in tables if not table.harm}
            return self._setup.unpublish_all_but(wanted)

    def _end(self, moment: str | None) -> int:
        if moment and self._cut and self._cut[0] == moment:
            return self._cut[1]
        end = int(self._session.value(_END))
        self._cut = (moment, end) if moment else self._cut
        return end

    def _first_unseen(self, moment: str) -> int | None:
        _, xmax, running = moment.split(":")
        hidden, first_unknown = set(map(int, filter(None, running.split(",")))), int(xmax)
        commits = zip(self._commits, self._xids, strict=True)
        return next((at for at, xid in commits if xid >= first_unknown or xid in hidden), None)

    @contextmanager
    def _streaming(self) -> Iterator[Stream]:
        while not (self._stream and self._stream.take()):
            self._open()
        stream = self._stream
        try:
            yield stream
        finally:
            stream.put_down()

    def _open(self) -> None:
        start = max(self.read_to, min(backlog.start for backlog in self.backlogs))
        self._stream = self._connected(start)
        query = "SELECT (confirmed_flush_lsn - '0/0')::bigint FROM pg_replication_slots"
        confirmed = self._session.value(f"{query} WHERE slot_name = %(s)s", s=self._stream.slot)
        # The server begins there, and says nothing of it.
        for backlog in (each for each in self.backlogs if max(start, each.start) < confirmed):
            backlog.doubts[Doubt(_LOST)] = confirmed - 1
        self.read_to = max(confirmed, start)

    def _connected(self, start: int) -> Stream:
        began = time.monotonic()
        while True:
            session, state = (
                Session(self._connection, self._timeouts, "stream"),
                self._setup.state(),
            )
            waited = time.monotonic() - began
            # A sensor's look is soon over. `--watch` is not.
            may_copy = waited > 0.3 and state.free_slots > 0
            try:
                if may_copy or not state.active_pid:
                    return Stream(session, self.name, start, of_a_copy=bool(state.active_pid))
            except BaseException as error:
                session.close()
                if "is active" not in str(error):
                    raise
            if waited > self._timeouts.lock.total_seconds():
                raise Transient(
                    f"server pid {state.active_pid} is reading the slot {self.name}, and no slot "
                    "is free for a copy of it. Run again, or raise max_replication_slots."
                )
            time.sleep(0.05)

    def _read(self, end: int, has_enough: Callable[[], bool]) -> None:
        with self._streaming() as stream:
            if self.read_to < end:
                stream.report(asks_back=True)
                self._take(stream, end, has_enough, None)

    def wait(self, seconds: float) -> None:
        with self._lock:
            if not self.backlogs:
                time.sleep(seconds)
                return
            with self._streaming() as stream:
                self._take(stream, None, self.has_filled_memory, seconds)

    def _take(
        self,
        stream: Stream,
        end: int | None,
        has_enough: Callable[[], bool],
        patience: float | None,
    ) -> None:
        """Ends between two transactions."""
        try:
            while self._take_messages(stream, end, has_enough, patience):
                patience, end = None, 0
        except Refused as error:
            self._rewind()
            if "publication" not in str(error):
                raise
            # It is younger than the slot, which then cannot be read past that point.
            self._setup.drop_slot()
            raise SourceRestructured(f"{error} Run again.") from None
        except BaseException:
            self._rewind()
            raise
        stream.received = self.read_to

    def _take_messages(
        self,
        stream: Stream,
        end: int | None,
        has_enough: Callable[[], bool],
        patience: float | None,
    ) -> bool:
        """True if `patience` has run out inside a transaction."""
        relations, until_look, is_enough = self._relations, _MESSAGES_BETWEEN_LOOKS, False
        with closing(stream.messages(patience)) as messages:
            for data in messages:
                if data[0] == _KEEPALIVE:
                    if data[-1]:
                        stream.received = _LSN(data, 1)[0]
                        stream.report()
                    if self._at:
                        continue
                    self.read_to = max(self.read_to, _LSN(data, 1)[0])
                elif (kind := data[_KIND]) in _CHANGES:
                    known = relations.get(data[_BODY : _BODY + 4])
                    if known and self._at >= known[1].start:
                        self._note(known[0], known[1], data)
                    if not (until_look := until_look - 1):
                        until_look, is_enough = _MESSAGES_BETWEEN_LOOKS, has_enough()
                    continue
                elif kind == _COMMIT:
                    self._at, self.read_to = 0, max(self.read_to, _LSN(data, _BODY + 9)[0])
                else:
                    self._take_other(kind, data)
                    continue
                if is_enough or (end is not None and self.read_to >= end):
                    break
        return bool(self._at)

    def _note(self, relation: Relation, backlog: Backlog, data: bytes) -> None:
        try:
            keys = relation.keys(data, _BODY + 4)
            backlog.add(keys, self._at, may_be_gone=data[_KIND] == _DELETE or keys[0] != keys[-1])
        except KeyNotLogged:
            backlog.doubts[_KEYLESS] = self._at
        backlog.oldest = backlog.oldest or self._committed / 1e6 + _EPOCH_SECONDS

    def _take_other(self, kind: int, data: bytes) -> None:
        if kind == _BEGIN:
            self._at, self._committed, xid = _BEGIN_FIELDS(data, _BODY)
            ended_below = self._ended_below or 0
            # The log has just the lower half of an id.
            if (ahead := (xid - ended_below) % 2**32) < 2**31:
                self._commits.append(self._at)
                self._xids.append(ended_below + ahead)
        elif kind == _RELATION:
            oid = data[_BODY : _BODY + 4]
            for each in self.followed.values():
                if each.found.decoding.oid == int.from_bytes(oid) and each.backlog is not None:
                    self._relations[oid] = Relation(data[_BODY + 4 :], each.table.key), each.backlog
        elif kind == _TRUNCATE:
            for start in range(_BODY + 5, len(data), 4):
                known = self._relations.get(data[start : start + 4])
                if known and self._at >= known[1].start:
                    known[1].doubts[_TRUNCATED] = self._at

    def _rewind(self) -> None:
        stream, self._stream = self._stream, None
        self._commits, self._xids, self._relations, self._at = array("Q"), array("Q"), {}, 0
        self.read_to = 0
        if stream:
            stream.close()

    def confirm(self) -> None:
        with self._lock:
            if not (positions := self.positions):
                # Every table will be compared, so none has a use for what the slot holds.
                self._rewind()
                self._setup.skip_to_the_end()
                return
            lowest = min(at for at in positions if max(positions) - at < _STALLED_BYTES)
            state = self._setup.state()
            if lowest > (state.confirmed or lowest):
                with self._streaming() as stream:
                    stream.report(lowest)
                    stream.report()
            self._forget_ended(state.xmin)
            # Before 13.21, 14.18, 15.13, 16.9 and 17.5, a stream may go on taking a table that has
            # just joined for unpublished.
            if self._has_joined or (self._stream and self._stream.of_a_copy):
                self._has_joined = False
                self._rewind()

    def _forget_ended(self, xmin: int) -> None:
        """Between snapshots. It also keeps the ids of the log near enough to be told apart."""
        self._ended_below = xmin
        running = [n for n, xid in enumerate(self._xids) if xid >= xmin]
        self._commits = array("Q", (self._commits[n] for n in running))
        self._xids = array("Q", (self._xids[n] for n in running))

    def unread_bytes(self) -> int:
        return int(self._state.written - min(self.positions)) if self.positions else 0

    def held_bytes(self) -> int | None:
        return _held(self._setup.state())

    def _spelled(self, at: int) -> Checkpoint:
        return {"lsn": spelled_lsn(at)}

    def _checks(self, sync: Sync) -> tuple[Check, ...]:
        held, cap = _held(self._state) or 0, self._state.cap
        limit = min(sync.checks.wal_held, cap // 2) if cap > 0 else sync.checks.wal_held
        message = f"The source keeps {_size(held)} of WAL for the slot {self.name}."
        if held > limit:
            message += (
                f" That is over {_size(limit)}. It shrinks in the next runs, unless one of the "
                "tables keeps failing or a transaction stays open on the server."
            )
        check = Check(
            name=WAL_HELD,
            passed=held <= limit,
            source=str(held),
            target=str(int(limit)),
            severity="warning",
            message=message,
        )
        return (check,)

    def advise(self, table: LoggedTable) -> list[Finding]:
        _, held = self._reviewed(table)
        state, on = self._state, f"Run on {self._session.name}:  "
        if not (state.is_slot_sound and held.membership):
            findings = [
                Finding.note(f"A run will publish it in {self.name}, with a slot so named.")
            ]
        else:
            findings = [Finding.note(self._checks(table.sync)[0].message)]
        if state.cap < 0:
            findings.append(
                Finding.warning(
                    "Nothing caps the WAL that a slot holds, so a sync that has stopped can fill "
                    "the source's disk. Past a cap, the slot is lost, and the next run heals that.",
                    f"{on}ALTER SYSTEM SET max_slot_wal_keep_size = '10GB'; "
                    "SELECT pg_reload_conf();",
                )
            )
        for other, size in self._setup.other_slots():
            findings.append(
                Finding.note(
                    f"incsync has also made the slot {other}, which holds {_size(size)} of WAL. If "
                    "its sync was renamed or removed, drop it and the publication of that name."
                )
            )
        return findings

    def release(self) -> list[str]:
        with self._lock:
            self._rewind()
            return self._setup.remove()

    def close(self) -> None:
        with closing(self._session), suppress(Transient):
            self._rewind()


def _held(state: Any) -> int | None:
    return max(0, state.written - state.restart) if state.restart and state.written else None


def _size(size: int) -> str:
    return ByteSize(size).human_readable(decimal=True, separator=" ")
