"""Writes rows to a target table, and finds the ones that it rejects."""

from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import chain

from psycopg import sql

from incsync_assets.connectors.postgres.casts import cast
from incsync_assets.connectors.postgres.comparable_values import comparable, key_text
from incsync_assets.connectors.postgres.conversions import converted, loses
from incsync_assets.connectors.postgres.copy_stream import copy_in
from incsync_assets.connectors.postgres.failures import ValuesRejected
from incsync_assets.connectors.postgres.fragments import (
    TRUE,
    all_of,
    any_of,
    compose,
    listed,
    names,
    unless,
)
from incsync_assets.connectors.postgres.target.events import mark_losers
from incsync_assets.connectors.postgres.target.merge import Merge
from incsync_assets.connectors.postgres.target.staging_table import STAGE, Stage, has_kind
from incsync_assets.connectors.postgres.target.table import WrittenTable
from incsync_assets.contract.bad_rows import KEPT_CHARACTERS, reject
from incsync_assets.contract.layout import Field, Layout
from incsync_assets.contract.reports import Written
from incsync_assets.contract.schema import RETRACTING_KINDS, UNKNOWN_KIND, WRITING_KINDS
from incsync_assets.contract.target import OnRows, Writing
from incsync_assets.kit.copy_data import CopyData, HasBinaryForm, NotEncodable

_ROWS_THAT_MAY_WAIT = 500
_SWAP_HINT = " (for rows to swap such values, the target's constraint must be DEFERRABLE)"
# SQLSTATEs: of a foreign key, and of a unique or an exclusion constraint.
_FOREIGN_KEY, _CLASHES = "23503", ("23505", "23P01")


def can_copy_directly(layout: Layout) -> bool:
    return (
        layout.only_writes_rows
        and (layout.synced_at is None or layout.synced_at.has_default)
        and all(
            field.target.writes != "never"
            and not field.is_strict
            and field.target.type.reads_wire_of(field.source.type)
            for field in layout.fields
        )
        and not any(field.source.nullable and field.target.nullable for field in layout.key)
    )


class Upsert:
    """One write, inside the session's open transaction."""

    def __init__(self, into: WrittenTable, how: Writing, *, checks_casts: bool = True) -> None:
        self._into = into
        self._session, self._layout = into.session, into.layout
        self._quarantine_limit = how.quarantine_limit
        self._stage = Stage(into.session, into.layout)
        self._merge = Merge(into, self._stage, overrules=how.overrules)
        self._written = Written()
        self._losses = {
            field: lost
            for field, value in self._stage.columns.items()
            if checks_casts and field.target.writes != "never" and (lost := _is_bad(value, field))
        }

    def write(self, rows: CopyData, on_rows: OnRows, *, try_copy: bool) -> Written:
        if try_copy:
            # Twice as fast as staging. A key that exists after all, or a bad row, sends us there.
            with suppress(ValuesRejected, NotEncodable), self._session.savepoint(is_fixed_sql=True):
                return self._copy_directly(rows, on_rows)
            on_rows(-self._written.extracted)
            self._written = Written()
        with closing(rows.copy_data()) as buffers:
            first = next(buffers)
            if not first.rows:
                return self._written
            with self._session.savepoint(is_fixed_sql=True):
                self._written.extracted = self._stage.fill(
                    chain([first], buffers), rows.copy_format, on_rows
                )
                self._apply_stage()
                self._stage.drop()
        return self._written

    def _copy_directly(self, rows: CopyData, on_rows: OnRows) -> Written:
        def count(passed: int) -> None:
            self._written.extracted += passed
            on_rows(passed)

        columns = names(field.target.name for field in self._layout.fields)
        binary = rows.binary_data() if isinstance(rows, HasBinaryForm) else None
        statement = compose(
            "COPY {} ({}) FROM STDIN (FORMAT {})",
            self._into.table,
            columns,
            sql.SQL("binary" if binary else rows.copy_format),
        )
        with closing(binary or rows.copy_data()) as buffers:
            self._written.inserted = copy_in(self._session, statement, buffers, count)
        return self._written

    def _apply_stage(self) -> None:
        layout = self._layout
        if nullable := [
            self._stage.columns[field] for field in layout.key if field.source.nullable
        ]:
            # No unique index would stop these from being inserted again by every run.
            self._set_aside(
                any_of(*(compose("{} IS NULL", c) for c in nullable)), "its key is NULL"
            )
        if layout.row_kind:
            self._set_aside(unless(has_kind(WRITING_KINDS + RETRACTING_KINDS)), UNKNOWN_KIND)
        if layout.reads_events:
            mark_losers(self._session, self._stage, layout)
        if self._try_to_apply(TRUE) is None:
            return
        self._stage.index_by_number()
        failing, tried_all = self._failing_rows()
        while tried_all and failing:
            retried = {n: self._try_to_apply(_numbered(n, n)) for n in reversed(failing)}
            failing = {n: rejection for n, rejection in retried.items() if rejection}
            if len(failing) == len(retried):
                break
        may_be_a_swap = sum(each.code in _CLASHES for each in failing.values()) > 1
        for number, rejection in sorted(failing.items()):
            hint = _SWAP_HINT if may_be_a_swap and rejection.code in _CLASHES else ""
            self._reject(_numbered(number, number), rejection.cause + hint)

    def _failing_rows(self) -> tuple[dict[int, ValuesRejected], bool]:
        """Also whether they are all. It stops once the write is sure to fail."""
        failing: dict[int, ValuesRejected] = {}
        lasting: dict[int, ValuesRejected] = {}
        for number, rejection in self._bisect(1, self._written.extracted):
            failing[number] = rejection
            if not self._may_be_waiting(rejection):
                lasting[number] = rejection
            if len(lasting) > self._quarantine_limit:
                return lasting, False
            if len(failing) >= self._quarantine_limit + _ROWS_THAT_MAY_WAIT:
                return failing, False
        return failing, True

    def _may_be_waiting(self, rejection: ValuesRejected) -> bool:
        """For another row to give up a unique value, or to be inserted."""
        table = self._into.described
        if rejection.code == _FOREIGN_KEY:
            return table is None or table.refers_to_itself
        return rejection.code in _CLASHES

    def _bisect(self, first: int, last: int) -> Iterator[tuple[int, ValuesRejected]]:
        """An error does not say which row caused it, so halve the rows until one is left."""
        rejection = self._try_to_apply(_numbered(first, last))
        if rejection and first == last:
            yield first, rejection
        elif rejection:
            middle = (first + last) // 2
            yield from self._bisect(first, middle)
            yield from self._bisect(middle + 1, last)

    def _try_to_apply(self, part: sql.Composable) -> ValuesRejected | None:
        try:
            with self._session.savepoint():
                self._refuse_losses(part)
                written = self._merge.apply(part)
        except ValuesRejected as rejection:
            return rejection
        self._written += written
        return None

    def _refuse_losses(self, part: sql.Composable) -> None:
        if self._losses and self._layout.reads_events:
            part = all_of(part, sql.SQL("NOT s.loses"))
        if self._losses and self._layout.row_kind:
            part = all_of(part, has_kind(WRITING_KINDS))
        for field, lost in self._losses.items():
            query = "SELECT left({}::text, 50) FROM {} s WHERE CASE WHEN {} THEN {} END LIMIT 1"
            column = self._stage.columns[field]
            if row := self._session.row(compose(query, column, STAGE, part, lost)):
                held = field.target.type.name
                cause = f"'{field.source.name}' is {row[0]!r}, which would not stay so as {held}"
                raise ValuesRejected(self._session.name, cause)

    def _set_aside(self, part: sql.Composable, cause: str) -> None:
        self._reject(part, cause)
        self._stage.discard(part)

    def _reject(self, part: sql.Composable, cause: str) -> None:
        layout = self._layout
        key = [
            key_text(self._stage.columns[f], f)
            if self._quarantine_limit
            else cast(self._stage.columns[f], "text")
            for f in layout.key
        ]
        values = [
            compose("left({}::text, {})", c, KEPT_CHARACTERS) for c in self._stage.columns.values()
        ]
        query = compose("SELECT {} FROM {} s WHERE {}", listed(key + values), STAGE, part)
        for row in self._session.rows(compose("{} LIMIT {}", query, self._quarantine_limit + 1)):
            held = dict(zip((f.source.name for f in layout.fields), row[len(key) :], strict=True))
            reject(self._written, layout, row[: len(key)], held, cause, self._quarantine_limit)


def _is_bad(value: sql.Composable, field: Field) -> sql.Composable | None:
    if field.is_strict:
        landed = comparable(converted(value, field), field)
        return loses(value, field) or compose("{} <> {}", comparable(value, field), landed)
    # Rounding to a column that someone made narrower is warned of, and shows as a difference.
    return None if field.may_round else loses(value, field)


def _numbered(first: int, last: int) -> sql.Composable:
    return compose("s.n BETWEEN {} AND {}", first, last)
