"""A target table. The kit weighs the rows, and this looks up and writes just their keys."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache, partial

import pyarrow as pa
import pyarrow.compute as pc

from incsync_assets.config.models import Sync
from incsync_assets.connectors.mysql.identity import start_time
from incsync_assets.connectors.mysql.target import review, types, values
from incsync_assets.connectors.mysql.target.catalog import is_empty
from incsync_assets.connectors.mysql.target.changes import Changes
from incsync_assets.connectors.mysql.target.foreign_keys import (
    Cascades,
    has_orphans,
    keys_unchecked,
)
from incsync_assets.connectors.mysql.target.rows import TargetRows, among_keys, scan
from incsync_assets.connectors.mysql.target.state import StateTable
from incsync_assets.connectors.mysql.target.table import MysqlTable
from incsync_assets.connectors.mysql.target.writer import ValuesRejected, Writer
from incsync_assets.contract.alterations import CREATE_TABLE, MARK_DELETES, Alteration, ColumnChange
from incsync_assets.contract.layout import Field, Layout
from incsync_assets.contract.reports import Advises, Finding, Written
from incsync_assets.contract.restarts import Restarts
from incsync_assets.contract.rows import Rows
from incsync_assets.contract.schema import DELETED, DELETED_AT, Column, Key
from incsync_assets.contract.target import Writing
from incsync_assets.contract.types import ColumnType, built_in
from incsync_assets.errors import Failed
from incsync_assets.kit.arrow.constants import constants_of
from incsync_assets.kit.arrow.merge import DELETE, INSERT, UPDATE, Merge
from incsync_assets.kit.arrow.screening import Screen, require_convertible
from incsync_assets.kit.arrow.stamps import stamped, written_columns
from incsync_assets.kit.arrow.target import VERSIONS_PREFIX, ArrowTarget
from incsync_assets.kit.arrow.types import arrow_type_of

_MARK = Column(DELETED_AT, built_in("timestamp with time zone"))


class _Orphans(Exception):
    """Rows were written that a foreign key would have rejected."""


class MysqlTarget(ArrowTarget, Restarts, Advises):
    def __init__(self, writer: Writer, sync: Sync, cascades: Cascades, state: StateTable) -> None:
        name = sync.target_table
        tables = cache(partial(MysqlTable, writer))
        super().__init__(tables, name)
        self._own, self._notes = (
            tables(name),
            tables(name._replace(name=VERSIONS_PREFIX + name.name)),
        )
        self._writer, self._cascades = writer, cascades
        self._state = state if sync.state_connection == sync.target.connection else None
        self._deletes_rows = bool(sync.owns_its_table or sync.row_kind) and sync.deletes != "soft"

    def started(self) -> str | None:
        return start_time(self._writer)

    def stored_as(self, sent: ColumnType) -> ColumnType:
        return types.stored_as(sent)

    def objections(
        self, column: Column, found: pa.ChunkedArray
    ) -> Iterable[tuple[pa.ChunkedArray, str]]:
        storage = self._own.held.storage[column.name]
        return values.objections(column, storage, found, is_mariadb=self._writer.is_mariadb)

    def review(self, layout: Layout, alterations: Sequence[Alteration]) -> list[str]:
        held = None if CREATE_TABLE in alterations else self._own.held
        review.review_names(self._own.name, layout, held)
        for field in layout.fields:
            require_convertible(field, layout, "the target")
        if held:
            review.review_table(self._writer, held, layout, alterations)
        review.review_privileges(
            self._writer, self._own.name, held, deletes_rows=self._deletes_rows
        )
        if self._state:
            # The store's own review is also for those who only read.
            self._state.review()
        return []

    def advise(self, layout: Layout) -> list[Finding]:
        found = (
            list(review.folding_keys(self._writer, self._own.held, layout))
            if self.describe()
            else []
        )
        if not self._writer.takes_local_files:
            found.append(Finding.note("Large loads are faster with the server's local_infile on."))
        return found

    def alter(self, layout: Layout, alterations: Sequence[Alteration]) -> None:
        guessed = {field.target.name for field in layout.fields if field.source.is_guessed}

        def noted(column: Column) -> Column:
            return replace(column, is_guessed=column.name in guessed)

        for change in alterations:
            if change == CREATE_TABLE:
                columns = [*map(noted, written_columns(layout)), *[_MARK] * layout.soft_deletes]
                self._own.create(columns, _names(layout.key))
            elif change == MARK_DELETES:
                self._own.alter(_MARK)
            elif isinstance(change, ColumnChange) and change.action == "add":
                self._own.alter(noted(change.column))
            else:
                super().alter(layout, [change])

    def write(self, layout: Layout, rows: Rows, how: Writing) -> Written:
        held = self._own.held
        was_empty = is_empty(self._writer, held.qualified)
        if was_empty and held.table.refers_to_itself:
            # InnoDB checks each row as it comes, and a row may refer to a later one.
            with suppress(_Orphans), self._writer.savepoint():
                with keys_unchecked(self._writer):
                    written = self._write(layout, rows, how, was_empty=True)
                if not has_orphans(self._writer, self._own.name):
                    return written
                how.on_rows(-written.extracted)
                raise _Orphans
        with self._writer.savepoint():
            return self._write(layout, rows, how, was_empty=was_empty)

    def _write(self, layout: Layout, rows: Rows, how: Writing, *, was_empty: bool) -> Written:
        screen = Screen(layout, how, self.objections)
        # Where the hint is wrong, an appended row would be replaced.
        is_new = was_empty or not layout.key or (how.all_new and layout.write != "append")
        with (
            self._changes(layout, screen.written, how.quarantine_limit) as changes,
            closing(screen.fitting(rows)) as pieces,
        ):
            if is_new and not layout.reads_events:
                for piece in filter(len, pieces):
                    changes.apply(_as_written(layout, piece.columns[:-1]), INSERT)
            elif (merge := Merge(layout, how, pieces, _names(layout.key))).rows:
                screen.written.stale += self._decide(merge, layout, overrules=how.overrules).stale
                self._carry_out(merge, layout, changes)
        return screen.written

    def _changes(self, layout: Layout, written: Written, quarantine_limit: int) -> Changes:
        return Changes(self._writer, self._own, self._cascades, layout, written, quarantine_limit)

    def _decide(self, merge: Merge, layout: Layout, *, overrules: bool) -> Written:
        key, among = ", ".join(merge.key), None
        if merge.is_small:
            found = pa.concat_tables(merge.scratch.tables(f"SELECT DISTINCT {key} FROM incoming"))
            among = among_keys(layout, found)
        types = [arrow_type_of(field.target) for field in layout.fields]
        merge.look_up(types, scan(self._own, layout, layout.fields, among))
        if layout.sequence:
            # A repair replaces a row whatever its version.
            held = f"SELECT {key}, {merge.version} FROM held WHERE {not overrules}"
            records = merge.scratch.tables(held)
            self._load_versions(merge.scratch, layout, records, among, merge.wanted_versions)
        return merge.decide()

    def _carry_out(self, merge: Merge, layout: Layout, changes: Changes) -> None:
        for after, _, fates in merge.changes():
            rows = _as_written(layout, after)
            # In the order in which they free unique values.
            for fate in (DELETE, UPDATE, INSERT):
                changes.apply(rows.filter(pc.equal(fates, fate)), fate)
        if layout.sequence:
            names = [*_names([*layout.key, layout.sequence]), DELETED]
            for notes in merge.notes():
                self._notes.upsert(notes.rename_columns(names))

    def delete(self, layout: Layout, keys: Collection[Key]) -> int:
        found, written = list(self.rows(layout).only(keys).read(layout.key)), Written()
        with self._writer.savepoint(), self._changes(layout, written, 0) as changes:
            for piece in found:
                changes.apply(piece.rename_columns(_names(layout.key)), DELETE)
        return written.deleted

    def clear(self, layout: Layout) -> None:
        constants = {name: [value] for name, value in constants_of(layout).items()}
        is_ours = next(self._own.conditions(pa.table(constants)), "TRUE")
        try:
            with self._cascades.deleting(self._own.name):
                self._writer.change(f"DELETE FROM {self._own.held.qualified} WHERE {is_ours}")
        except ValuesRejected as error:
            raise Failed(
                f"the target will not have its rows replaced: {error.cause}. Name a 'key'."
            ) from None

    def rows(self, layout: Layout) -> TargetRows:
        return TargetRows.of(self._own, layout)


def _names(fields: Iterable[Field]) -> list[str]:
    return [field.target.name for field in fields]


def _as_written(layout: Layout, fields: Sequence[pa.ChunkedArray]) -> pa.Table:
    pairs = zip(written_columns(layout), stamped(layout, fields), strict=True)
    return pa.table({column.name: own.cast(arrow_type_of(column)) for column, own in pairs})
