"""Takes one snapshot of any number of tables, after a survey of each."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from typing import Any

from psycopg import sql

from incsync_assets.connectors.postgres.catalog import FIRST_USER_OID
from incsync_assets.connectors.postgres.fragments import names
from incsync_assets.connectors.postgres.login import TIMELINE
from incsync_assets.connectors.postgres.session import Query, Session
from incsync_assets.connectors.postgres.source import floor, position, shape, window
from incsync_assets.connectors.postgres.source.position import Position, Storage
from incsync_assets.connectors.postgres.source.selection import Selection
from incsync_assets.connectors.postgres.source.snapshot import PostgresSnapshot
from incsync_assets.contract.schema import Column, Value
from incsync_assets.contract.source import Read
from incsync_assets.contract.types import Family
from incsync_assets.errors import Refused, SourceRestructured
from incsync_assets.kit.cursor.floor import advance

# A transaction takes its start time a moment before it shows in pg_locks.
_STAMP_TO_LOCK = timedelta(seconds=1)
# 32-bit ids compare correctly only within half their range.
_XID_HORIZON = 2**30


def snapshots_of(session: Session, surveys: Sequence["Survey"]) -> list[PostgresSnapshot]:
    """Inside a frozen transaction that began after every one of the surveys.

    A survey made inside it would miss the writers that had ended by then, and so its floor would
    pass their rows, which the snapshot does not see.
    """
    storage, [(xmin, xmax)] = _locking(session, surveys, floor.XID_RANGE)
    # A table that is rewritten between the snapshot and the lock would look empty. Own SQL and
    # some relations cannot be locked ahead, so the files are compared instead.
    if set(storage.items()) != {each for survey in surveys for each in survey.storage.items()}:
        raise SourceRestructured("the source was altered as the run began. Run again.")
    return [survey.snapshot(xmin, xmax) for survey in surveys]


def _locking(
    session: Session, surveys: Sequence["Survey"], *then: Query
) -> tuple[dict[int, Storage], list[Any]]:
    """Locks all that the sources read, and makes sure that their columns are as described.

    Gives their storage, and the row of each query that is asked `then`, under those locks.
    """
    changed = SourceRestructured("the source's columns changed during the run. Run again.")
    try:
        answers = session.together(
            *(each.locking_query for each in surveys), position.STORAGE, *then
        )
    except Refused as error:
        raise changed if "does not exist" in str(error) else error from None
    for survey, answer in zip(surveys, answers, strict=False):
        if [column.type for column in answer.columns] != survey.column_types:
            raise changed
    storage, *others = answers[len(surveys) :]
    return position.storage_in(storage.rows), [answer.rows[0] for answer in others]


class Survey:
    def __init__(self, selection: Selection, read: Read, *, follows_deletes: bool) -> None:
        session, origin = selection.session, selection.origin
        self._selection, self._in_doubt = selection, read.in_doubt
        self._last = last = Position.from_dict(read.position) if read.position else None
        self._value: Value = None
        self._writers = floor.Transactions()
        # Only an update can take a row out of a filter or a view.
        can_hide_rows = bool(origin.why_no_xmin or origin.filter)
        deleted = position.deletions_query(updates_too=can_hide_rows and follows_deletes)
        timeline = TIMELINE if origin.server.tells_timeline else "SELECT NULL"
        storage, [(deletions,), (self._timeline,)] = _locking(session, [self], deleted, timeline)
        self.storage, self._deletions = storage, int(deletions)
        self._facts = _facts(selection, storage)
        self._counts_anew = bool(last and _may_count_anew(selection, last, storage))
        if read.advance and selection.cursor:
            known = last.floor if last and not self._counts_anew else None
            is_standby = origin.server.is_standby
            # The writers are listed after the block's first statement, which must be the value's.
            with session.asking_ahead(*floor.queries_for_transactions(is_standby=is_standby)):
                self._value = selection.highest_past_value(known, _STAMP_TO_LOCK)
                self._writers = floor.list_transactions(session, is_standby=is_standby)

    @cached_property
    def locking_query(self) -> str:
        query = self._selection.rows().select(names(column.name for column in self._columns))
        return f"{query.as_string(self._selection.session.connection)} LIMIT 0"

    @property
    def _columns(self) -> list[Column]:
        return [c for c in self._selection.layout.source_columns if not c.derivation]

    @property
    def column_types(self) -> list[tuple[int, int]]:
        return [(column.type.base.oid, column.type.base.modifier) for column in self._columns]

    def snapshot(self, xmin: int, xmax: int) -> PostgresSnapshot:
        selection, last, server = self._selection, self._last, self._selection.origin.server
        now = Position(
            cluster=server.identity,
            timeline=self._timeline,
            storage=self.storage,
            facts=self._facts,
            started=server.started,
            lookback=str(selection.lookback),
            xmin=xmin,
            xmax=xmax,
            uses_xmin=not selection.why_no_xmin
            and all(s.kind != "f" for s in self.storage.values()),
            deletions=self._deletions,
        )
        reason = _reason_to_restart(selection.session, last, now) if last else None
        last = None if reason or last is None else _usable_part(last, now, self._in_doubt)
        is_set_back = bool(last and window.has_lost_its_floor_row(selection, last, xmax))
        if last and not (self._counts_anew or is_set_back):
            now = replace(
                now, floor=last.floor, candidate=last.candidate, checkpoint=last.checkpoint
            )
        if (high := selection.upper_bound()) != sql.NULL:
            reached, waiting = advance(now.floor, now.candidate, self._value, self._writers)
            now = replace(now, floor=reached, candidate=waiting)
        return PostgresSnapshot(selection, last, now, high, reason, is_set_back)


def _facts(selection: Selection, storage: dict[int, Storage]) -> shape.Facts:
    origin = selection.origin
    has_own_types = any(c.type.oid >= FIRST_USER_OID for c in origin.table.columns.values())
    if origin.is_bare_table and not has_own_types and len(storage) == 1:
        return {}  # Nothing but a write can change its values.
    return shape.read_facts(
        selection.session, storage, origin.words, by_name=not origin.is_bare_table
    )


def _reason_to_restart(session: Session, last: Position, now: Position) -> str | None:
    if last.cluster != now.cluster:
        return "the source is another database than before"
    if now.xmax < last.xmax or len({last.timeline, now.timeline} - {None}) > 1:
        return "the source was restored or has failed over"
    by_xmin = last.uses_xmin and now.uses_xmin and now.xmax - last.xmin < _XID_HORIZON
    # With xmin, just the rows of the affected tables are read.
    if not (by_xmin and last.lookback == now.lookback) and any(
        position.restructured(session, last, now)
    ):
        return "a table or view of the source was rewritten, replaced or attached"
    changed = shape.changed_fact(last.facts, now.facts)
    return changed and f"{changed} is no longer what it was"


def _may_count_anew(selection: Selection, last: Position, storage: dict[int, Storage]) -> bool:
    """A restore or a TRUNCATE can set an integer cursor back, below the floor. Time goes on."""
    if selection.cursor is None or selection.cursor.type.family is not Family.INTEGER:
        return False
    is_kept = all(storage.get(oid, was) == was for oid, was in last.storage.items())
    is_same_source = not storage.keys().isdisjoint(last.storage)
    is_same_start = last.started in (None, selection.origin.server.started)
    return not (is_kept and is_same_source and is_same_start)


def _usable_part(last: Position, now: Position, in_doubt: bool) -> Position:
    same_rules = (last.uses_xmin, last.lookback) == (now.uses_xmin, now.lookback)
    if not same_rules or (last.uses_xmin and now.xmax - last.xmin >= _XID_HORIZON):
        return replace(last, uses_xmin=False, overlap=None)
    return replace(last, overlap=None) if in_doubt and not last.uses_xmin else last
