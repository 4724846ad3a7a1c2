"""A PostgreSQL table at one instant, with what xmin and the catalog add to the cursor read."""

from dataclasses import dataclass
from datetime import timedelta

from psycopg import sql

from incsync_assets.connectors.postgres.casts import cast
from incsync_assets.connectors.postgres.cursor_values import clock
from incsync_assets.connectors.postgres.fragments import (
    FALSE,
    TRUE,
    all_of,
    any_of,
    compose,
)
from incsync_assets.connectors.postgres.row_set import SqlRows
from incsync_assets.connectors.postgres.source import key_ranges, window
from incsync_assets.connectors.postgres.source.logged import WalSnapshot
from incsync_assets.connectors.postgres.source.position import Position, restructured
from incsync_assets.connectors.postgres.source.selection import TABLE_OID, Selection
from incsync_assets.connectors.postgres.source.shape import columns_came_or_went
from incsync_assets.contract import state
from incsync_assets.contract.log import ReadsByLog, Told
from incsync_assets.contract.schema import Mask
from incsync_assets.contract.source import TellsLag
from incsync_assets.contract.types import Family
from incsync_assets.kit.cursor.snapshot import CursorSnapshot
from incsync_assets.kit.cursor.window import Window


@dataclass
class PostgresSnapshot(CursorSnapshot[sql.Composable, SqlRows, Position], TellsLag, ReadsByLog):
    selection: Selection
    # Why everything must be read, if that is news.
    restart_reason: str | None
    is_set_back: bool

    def _window(self, position: Position) -> Window[sql.Composable, SqlRows]:
        return window.window_after(self.selection, position, self.high, self.now.xmax)

    def _changes_since(self, last: Position) -> SqlRows:
        selection, read = self.selection, self._window(last)
        by_ddl = self._in_restructured_tables(last)
        if by_ddl is FALSE:
            return read.changes(last.overlap)
        in_window = all_of(read.rows.condition, self._above(selection.lower_edge(last.floor)))
        return selection.with_xmin.rows().where(any_of(in_window, by_ddl))

    def _above(self, edge: sql.Composable | None) -> sql.Composable:
        if edge is None or self.selection.cursor is None:
            return TRUE
        return compose("({} < {}) IS NOT TRUE", sql.Identifier(self.selection.cursor.name), edge)

    def _in_restructured_tables(self, last: Position) -> sql.Composable:
        """Rows that DDL may have brought in or changed, whatever their cursor says."""
        new, rewritten = restructured(self.selection.session, last, self.now)

        def among(oids: list[int]) -> sql.Composable:
            return compose("{} = ANY ({})", TABLE_OID, cast(oids, "oid[]"))

        written = window.written_since(last.xmin, self.now.xmax)
        return any_of(
            among(new) if new else FALSE, all_of(among(rewritten), written) if rewritten else FALSE
        )

    def may_have_lost_rows(self) -> bool:
        last = self.last
        return last is None or (last.deletions, last.storage) != (
            self.now.deletions,
            self.now.storage,
        )

    def doubt(self) -> str | None:
        last, now, reading = self.last, self.now, self.selection.origin.reading
        if last is None:
            return None
        if last.started not in (None, now.started):
            return "the source's server has crashed or restarted, perhaps from a copy of its files"
        if self.is_set_back:
            return "the numbers in the source's cursor may have started again"
        if not now.uses_xmin and columns_came_or_went(last.facts, now.facts):
            return "a table behind the source has other columns"
        if reading and reading.combines_rows and last.deletions != now.deletions:
            return "rows that the source's were made from may be gone"
        return None

    def changes_are_all_rows(self) -> bool:
        return not (self.last and self.last.uses_xmin) and super().changes_are_all_rows()

    def replays_safely(self) -> bool:
        return self.now.uses_xmin

    def estimate_rows(self) -> int:
        return key_ranges.estimate_rows(self.selection.rows())

    def split(self, rows: int) -> list[state.KeyRange]:
        # With neither, what changed during the load could only be found by reading it all again.
        if not self.now.uses_xmin and self.selection.lookback == "all":
            return [state.KeyRange(None, None)]
        return self.ranges(rows)

    def ranges(self, rows: int) -> list[state.KeyRange]:
        is_masked = any(isinstance(f.source.derivation, Mask) for f in self.selection.layout.key)
        is_indexed = self.selection.has_unique_keys and not is_masked
        return key_ranges.split(self.selection.rows(), rows, indexed=is_indexed)

    def rows_in(self, keys: state.KeyRange) -> SqlRows:
        return key_ranges.rows_in(self.selection.rows(high=self.high), keys)

    def _completed(self, position: Position) -> Position:
        return position if position.uses_xmin else super()._completed(position)

    def waiting_for(self) -> timedelta | None:
        cursor = self.selection.cursor
        if cursor is None or cursor.type.family not in (Family.TIMESTAMP, Family.TIMESTAMPTZ):
            return None
        name = sql.Identifier(cursor.name)
        age = compose(
            "CASE WHEN bool_and({name} IS NOT NULL AND isfinite({name})) "
            "THEN {now} - min({name}) END",
            name=name,
            now=clock(cursor),
        )
        # Rows that were read before say nothing of how long the new ones have waited.
        last = self.last
        rows = self.changes()
        if last and not last.uses_xmin:
            rows = rows.where(self._window(last).is_fresh)
        waited: timedelta | None = self.selection.session.value(rows.select(age))
        return waited if waited is None or waited >= timedelta(0) else None

    def moment(self) -> str:
        return str(self.selection.session.value("SELECT pg_current_snapshot()::text"))

    def through_log(self, told: Told, *, is_first: bool) -> WalSnapshot:
        return WalSnapshot(self, told, is_first=is_first)

    def warnings(self) -> list[str]:
        restart = [f"Every row is read again: {self.restart_reason}."] * bool(self.restart_reason)
        with self.selection.session.asking_ahead(*filter(None, [self._future_query()])):
            # The run is about to ask for it, and so it shares a trip.
            self.checkpoint()
            return restart + super().warnings()
