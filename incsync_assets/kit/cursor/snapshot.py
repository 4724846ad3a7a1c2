"""The source at one instant: what changed since the last position, and the next position."""

from abc import abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Generic, Self, TypeVar

from incsync_assets.contract.schema import Checkpoint, Column, Key, spell
from incsync_assets.contract.source import HasStart, PicksWinners, Scans, Snapshot, Splits
from incsync_assets.contract.state import KeyRange, Position
from incsync_assets.contract.types import TIMES
from incsync_assets.kit.cursor.dialect import Dialect, R, S
from incsync_assets.kit.cursor.position import CursorPosition, stored
from incsync_assets.kit.cursor.selection import CursorSelection
from incsync_assets.kit.cursor.window import Window, window_past_checkpoint

P = TypeVar("P", bound=CursorPosition)

# Clocks differ a little; a row must be this far ahead to be worth a warning.
_FUTURE_TOLERANCE = timedelta(minutes=1)


@dataclass
class CursorSnapshot(Snapshot, Splits, PicksWinners, HasStart, Scans, Generic[S, R, P]):
    selection: CursorSelection[S, R]
    # None where everything must be read.
    last: P | None
    # This snapshot's own position, but for the parts that take queries to find.
    now: P
    high: S | None
    # Not cached_property, which before Python 3.12 makes all threads wait for one query.
    _changes: R | None = field(default=None, init=False)
    _has_changes: bool | None = field(default=None, init=False)
    _checkpoint: Checkpoint | None = field(default=None, init=False)

    @property
    def _sql(self) -> Dialect[S]:
        return self.selection.dialect

    def _window(self, position: P) -> Window[S, R]:
        return window_past_checkpoint(self.selection, position, self.high)

    def _changes_since(self, last: P) -> R:
        return self._window(last).changes(last.overlap)

    def changes(self) -> R:
        if self._changes is None:
            last = self.last
            self._changes = (
                self._changes_since(last) if last else self.selection.rows(high=self.high)
            )
        # A copy, since a set of rows remembers the faults that reading it has met.
        return self._changes.where(self._sql.true)

    def with_changes(self, rows: R) -> Self:
        """Where something else than the cursor has found them."""
        narrowed = replace(self, last=self.last or self.now)
        narrowed._changes = rows
        return narrowed

    @abstractmethod
    def ranges(self, rows: int) -> list[KeyRange]:
        """As `split`, whether or not the cursor could find what changes during the load."""

    def has_changes(self) -> bool:
        if self._has_changes is None:
            self._has_changes = self.changes().exists()
        return self._has_changes

    def changes_are_all_rows(self) -> bool:
        last = self.last
        is_unbounded = last and self.selection.lower_edge(last.floor) is None and not self.high
        return bool(is_unbounded) and self.has_changes()

    def replays_safely(self) -> bool:
        # A fingerprint cannot tell a row that never changed from one that changed back.
        return False

    def repeats(self) -> str | None:
        rows = self.selection.candidates()
        return rows.fingerprint() if rows.has_repeated_keys() else None

    def unordered_keys(self, *, among_changes: bool) -> list[Key]:
        selection = self.selection
        if selection.layout.orders_every_row(selection.origin.table) or (
            among_changes and not self.has_changes()
        ):
            return []
        floor = self.last.floor if self.last and among_changes else None
        return selection.unordered_keys(selection.lower_edge(floor), self.high)

    def before_start(self, keys: Collection[Key]) -> set[Key]:
        selection = self.selection
        unbounded = replace(selection, layout=replace(selection.layout, start=None))
        return set(unbounded.candidates().only(keys).keys()) - set(self.rows_of(keys).keys())

    def all_rows(self, *, caught_up: bool) -> R:
        return self.selection.implied_rows().marking_unread(self._is_unread(caught_up))

    def unread_rows(self, *, caught_up: bool) -> R | None:
        is_unread = self._is_unread(caught_up)
        return None if is_unread == self._sql.false else self.selection.rows().where(is_unread)

    def _is_unread(self, caught_up: bool) -> S:
        sql, cursor, conditions = self._sql, self.selection.cursor, []
        if cursor and self.high:
            above = "{0} IS NOT NULL" if self.high == sql.null else "{0} > {1}"
            conditions.append(sql.compose(above, sql.name(cursor), self.high))
        if not caught_up and self.last and self.has_changes():
            conditions.append(self.changes().has_key())
        return sql.any_of(*conditions)

    def rows_of(self, keys: Collection[Key]) -> R:
        return self.selection.rows().only(keys)

    def checkpoint(self) -> Checkpoint | None:
        if (cursor := self.selection.cursor) and self._checkpoint is None:
            sql, before = self._sql, self.now.checkpoint
            past = self._after(cursor, before).where(sql.is_at_most(cursor, sql.clock(cursor)))
            self._checkpoint = self.selection.last_in(past) or before
        return self._checkpoint

    def _after(self, cursor: Column, point: Checkpoint | None) -> R:
        low = self._sql.value(cursor, point[cursor.name]) if point else None
        is_after = self._sql.after(self.selection.layout.order, point)
        return self.selection.rows(low, self.high).where(is_after)

    def next_position(self) -> Position:
        sql, cursor = self._sql, self.selection.cursor
        floor = self.now.floor if cursor else None
        position = replace(self.now, checkpoint=self.checkpoint(), floor=floor)
        if cursor and self.high and self.high != sql.null and position.floor is not None:
            # Rows above the upper bound are unread, also if the bound has moved down.
            least = sql.compose("LEAST({}, {})", sql.value(cursor, position.floor), self.high)
            [(text,)] = sql.texts(sql.compose("SELECT {}", sql.text(least, cursor)))
            position = replace(position, floor=stored(cursor, text))
        position = self._completed(position)
        return replace(position, overlap=self._window(position).overlap_fingerprint()).to_dict()

    def _completed(self, position: P) -> P:
        """With all that the next window goes by."""
        if not ((cursor := self.selection.cursor) and position.checkpoint):
            return position
        beyond = self._after(cursor, position.checkpoint)
        return replace(position, future=self.selection.extreme(cursor, beyond, "MIN"))

    def warnings(self) -> list[str]:
        is_held_back = self.high == self._sql.null and self.selection.candidates().exists()
        held_back = ["source.upper_bound_query returned NULL, so the rows wait for a later run."]
        return held_back * is_held_back + self._future_rows()

    def _future_query(self) -> S | None:
        sql, cursor = self._sql, self.selection.cursor
        if cursor is None or cursor.type.family not in TIMES:
            return None
        name, soon = sql.name(cursor), sql.clock(cursor, _FUTURE_TOLERANCE)
        rows = self.selection.rows(soon).where(sql.compose("{} > {}", name, soon))
        columns = [cursor, *(field.source for field in self.selection.layout.key)]
        texts = rows.select(*(sql.text(sql.name(column), column) for column in columns))
        return sql.compose("{} ORDER BY r.{} DESC LIMIT 3", texts, name)

    def _future_rows(self) -> list[str]:
        layout, query = self.selection.layout, self._future_query()
        return [
            f"The row {spell(layout.describe_key(tuple(key)))} has {layout.order[0].name} {stamp}, "
            "ahead of the source's clock. It is synced, and the checkpoint stays behind it."
            for stamp, *key in (() if query is None else self._sql.texts(query))
        ]
