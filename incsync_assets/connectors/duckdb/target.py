"""A table in a DuckDB file, as a sync's target."""

from collections.abc import Collection, Generator, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import islice

import pyarrow as pa

from incsync_assets.config.values import TableName
from incsync_assets.connectors.duckdb.changelog import DuckDbChangelog
from incsync_assets.connectors.duckdb.current_rows import CurrentRows
from incsync_assets.connectors.duckdb.review import all_columns, review
from incsync_assets.connectors.duckdb.rows import query_rows
from incsync_assets.connectors.duckdb.session import Session
from incsync_assets.connectors.duckdb.sql import listed
from incsync_assets.connectors.duckdb.table import Table
from incsync_assets.connectors.duckdb.writer import Writer
from incsync_assets.contract.alterations import (
    CREATE_TABLE,
    FORGET_VERSIONS,
    INDEX_KEY,
    KEEP_CHANGELOG,
    KEEP_VERSIONS,
    MARK_DELETES,
    Alteration,
    ColumnChange,
    DropKey,
    TableChange,
)
from incsync_assets.contract.layout import Layout
from incsync_assets.contract.reports import SAMPLE_KEYS, Written
from incsync_assets.contract.rows import Rows
from incsync_assets.contract.schema import DELETED_AT, VALID_FROM, VALID_TO, Key, TargetTable
from incsync_assets.contract.target import (
    ChangesKey,
    Clears,
    KeepsChangelog,
    KeepsCompanions,
    KeepsPeriods,
    KeepsVersions,
    MapsTypes,
    ReviewsWrites,
    Target,
    Writing,
)
from incsync_assets.contract.types import ColumnType
from incsync_assets.kit.arrow.conversions import conformed
from incsync_assets.kit.arrow.pieces import numbered
from incsync_assets.kit.arrow.row_set import ArrowRows
from incsync_assets.kit.arrow.target import ArrowTarget
from incsync_assets.kit.arrow.types import stored_type
from incsync_assets.kit.read_ahead import read_ahead

MARK_TABLE = TableChange("note the table's identity and key in its comment")
_FEW_KEYS = 10_000


class DuckDbTarget(
    Target,
    MapsTypes,
    ReviewsWrites,
    KeepsCompanions,
    ChangesKey,
    Clears,
    KeepsVersions,
    KeepsPeriods,
    KeepsChangelog,
):
    changes_key = True

    def __init__(self, session: Session, name: TableName) -> None:
        self._session = session
        self._table = Table(session, name, "target")

    def _kit(self, table: Table) -> ArrowTarget:
        """It merges, and keeps the table of versions."""

        def open_table(name: TableName) -> Table:
            return table if name == table.name else Table(self._session, name, "versions")

        return ArrowTarget(open_table, table.name)

    def _writer(self, layout: Layout) -> Writer:
        return Writer(CurrentRows(self._table, layout))

    def stored_as(self, sent: ColumnType) -> ColumnType:
        return stored_type(sent)

    def describe(self) -> TargetTable | None:
        return self._table.describe()

    def lacks(self, layout: Layout, *, afresh: bool = False) -> list[Alteration]:
        found = self._table.find()
        lacking: list[Alteration] = [MARK_TABLE] if found and not found.mark else []
        lacking += [ColumnChange("note guess", column) for column in layout.unnoted_guesses]
        if layout.changelog and not self.changelog(layout).is_kept():
            lacking.append(KEEP_CHANGELOG)
        return lacking + self._kit(self._table).lacks(layout, afresh=afresh)

    def review(self, layout: Layout, alterations: Sequence[Alteration]) -> list[str]:
        review(self._table, layout, alterations)
        return []

    def alter(self, layout: Layout, alterations: Sequence[Alteration]) -> None:
        with self._session.transaction():
            for change in alterations:
                if isinstance(change, ColumnChange):
                    self._change_column(change)
                else:
                    self._change_table(layout, change)

    def _change_column(self, change: ColumnChange) -> None:
        if change.action == "allow null":
            self._table.allow_null(change.column.name)
        else:
            self._table.alter(replace(change.column, is_guessed=change.action == "note guess"))

    def _change_table(self, layout: Layout, change: TableChange) -> None:
        table, columns = self._table, all_columns(layout)
        key = [field.target.name for field in layout.key] + [VALID_FROM] * (layout.write == "scd2")
        if change == CREATE_TABLE:
            table.create(columns, key)
        elif change in (MARK_TABLE, INDEX_KEY):
            table.mark(key)
        elif isinstance(change, DropKey):
            table.mark(())
            for name in table.found.columns.keys() & change.columns:
                table.allow_null(name)
        elif change == MARK_DELETES:
            table.alter(next(column for column in columns if column.name == DELETED_AT))
        elif change == KEEP_CHANGELOG:
            self.changelog(layout).keep()
        elif change in (KEEP_VERSIONS, FORGET_VERSIONS):
            self._kit(table).alter(layout, [change])

    def transaction(self, layout: Layout, *, frozen: bool = False) -> AbstractContextManager[None]:
        return self._session.transaction(frozen=frozen)

    def write(self, layout: Layout, rows: Rows, how: Writing) -> Written:
        writer = self._writer(layout)
        rows = _ReadAhead(rows) if how.all_new else rows
        watched = _NotingKeys(rows, layout, writer) if len(layout.key) > 1 else rows
        return self._kit(writer).write(_without_marks(layout), watched, how)

    def delete(self, layout: Layout, keys: Collection[Key]) -> int:
        # Only this sync's rows, and only those whose key is spelled exactly so.
        own = list(filter(len, self.rows(layout).only(keys).read(layout.key)))
        names = [field.target.name for field in layout.key]
        return (
            self._writer(layout).remove(pa.concat_tables(own).rename_columns(names)) if own else 0
        )

    def clear(self, layout: Layout) -> None:
        self._kit(self._table).clear(layout)

    def rows(self, layout: Layout) -> ArrowRows:
        return query_rows(self._session, layout, CurrentRows(self._table, layout).query)

    def winning_versions(self, layout: Layout, keys: Collection[Key]) -> dict[Key, Decimal]:
        return self._kit(self._writer(layout)).winning_versions(_without_marks(layout), keys)

    def overlapping_periods(self, layout: Layout) -> list[Key]:
        key = listed(field.target.name for field in layout.key)
        query = f"""
            SELECT DISTINCT {key} FROM {self._table.sql}
            QUALIFY {VALID_TO} <= {VALID_FROM} OR coalesce({VALID_TO}, 'infinity') >
                lead({VALID_FROM}) OVER (PARTITION BY {key} ORDER BY {VALID_FROM})
            LIMIT {SAMPLE_KEYS}"""
        return list(
            query_rows(self._session, Layout(layout.key, layout.key), lambda _: query).keys()
        )

    def changelog(self, layout: Layout) -> DuckDbChangelog:
        return DuckDbChangelog(CurrentRows(self._table, layout))


def _without_marks(layout: Layout) -> Layout:
    """For the kit. The writer hides the marked rows from it, and turns its deletes into marks."""
    return replace(layout, soft_deletes=False)


@dataclass(frozen=True)
class _ReadAhead:
    """The file has one writer, so a load's second core goes to reading."""

    rows: Rows

    def tables(self) -> Generator[pa.Table, None, None]:
        with closing(self.rows.tables()) as tables:
            # The first may be long in coming, and an interrupt reaches only this thread.
            yield from islice(tables, 1)
            yield from read_ahead(tables)


@dataclass(frozen=True)
class _NotingKeys:
    """Tells the writer the whole of a few keys, of which the kit passes on the first column."""

    rows: Rows
    layout: Layout
    writer: Writer

    def tables(self) -> Generator[pa.Table, None, None]:
        layout, keys, count = self.layout, [], 0
        with closing(self.rows.tables()) as tables:
            for table in tables:
                count += len(table)
                if count <= _FEW_KEYS:
                    sent = numbered(table[layout.fields.index(field)] for field in layout.key)
                    typed, _ = conformed(Layout(layout.key, layout.key), sent)
                    keys.append(typed.rename_columns([f.target.name for f in layout.key]))
                yield table
        self.writer.keys = keys if count <= _FEW_KEYS else None
