"""A MySQL table at one instant, with what its catalog adds to the cursor read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from incsync_assets.connectors.mysql.dialect import compared
from incsync_assets.connectors.mysql.logged import BinlogSnapshot
from incsync_assets.connectors.mysql.position import Position
from incsync_assets.connectors.mysql.row_set import MysqlRows
from incsync_assets.connectors.mysql.selection import Selection
from incsync_assets.connectors.mysql.settled import settled_at
from incsync_assets.connectors.mysql.types import decoded, quoted, sorts_as_it_compares, spelled
from incsync_assets.contract.log import ReadsByLog, Told
from incsync_assets.contract.schema import Key
from incsync_assets.contract.state import KeyRange
from incsync_assets.kit.cursor.key_ranges import MOST_RANGES, counted_ranges, key_ranges
from incsync_assets.kit.cursor.snapshot import CursorSnapshot


@dataclass
class MysqlSnapshot(CursorSnapshot[str, MysqlRows, Position], ReadsByLog):
    selection: Selection
    # Why the source may no longer be the one that `last` was taken from.
    reason_to_doubt: str | None
    # For the log: it sees all before this place, and was taken at this time. One for each instant.
    binlog_moment: str

    def may_have_lost_rows(self) -> bool:
        return self.last is None or (self.now.rows or 0) < (self.last.rows or 0)

    def doubt(self) -> str | None:
        return self.reason_to_doubt

    def estimate_rows(self) -> int:
        return self.selection.origin.estimated_rows

    def moment(self) -> str:
        return self.binlog_moment

    def through_log(self, told: Told, *, is_first: bool) -> BinlogSnapshot:
        return BinlogSnapshot(self, told, is_first=is_first)

    def split(self, rows: int) -> list[KeyRange]:
        # Without a floor, what changed during the load could only be found by reading it all again.
        return [KeyRange(None, None)] if self.selection.lookback == "all" else self.ranges(rows)

    def ranges(self, rows: int) -> list[KeyRange]:
        selection, key = self.selection, [field.source for field in self.selection.layout.key]
        names = ", ".join(quoted(column.name) for column in key)

        def bound_after(last: Key | None, size: int) -> Key | None:
            rest = self.rows_in(KeyRange(last, None))
            edge = f"{rest.select(names)} ORDER BY {names} LIMIT {size - 1}, 2"
            texts = ", ".join(spelled(quoted(column.name), column) for column in key)
            found = selection.session.rows(f"SELECT {texts} FROM ({edge}) AS edge ORDER BY {names}")
            if len(found) < 2 or any(decoded(text).encode() != text for text in found[0]):
                return None
            return tuple(text.decode() for text in found[0])

        def extremes() -> Sequence[int | None]:
            query = selection.rows(high=self.high).select(f"MIN({names})", f"MAX({names})")
            return list(selection.session.rows(query)[0])

        if not (selection.has_unique_keys and all(map(sorts_as_it_compares, key))):
            return [KeyRange(None, None)]
        estimate = self.estimate_rows()
        counted = counted_ranges(key, extremes, estimate, rows)
        return counted or key_ranges(bound_after, max(rows, estimate // MOST_RANGES))

    def rows_in(self, keys: KeyRange) -> MysqlRows:
        rows, key = (
            self.selection.rows(high=self.high),
            [f.source for f in self.selection.layout.key],
        )
        for operator, bound in ((">", keys.after), ("<=", keys.through)):
            rows = rows.where(compared(key, bound, operator)) if bound else rows
        return rows

    def _completed(self, position: Position) -> Position:
        settled = settled_at(self.selection, position.floor)
        return replace(super()._completed(position), settled=settled)
