"""What the engine needs from a target: `Target`, and whichever of the other protocols it can."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from decimal import Decimal
from typing import ClassVar, NamedTuple, Protocol, runtime_checkable

from incsync_assets.contract.alterations import Alteration
from incsync_assets.contract.changelog import Changelog
from incsync_assets.contract.layout import Layout
from incsync_assets.contract.reports import Check, Written
from incsync_assets.contract.rows import Rows, RowSet
from incsync_assets.contract.schema import Key, TargetTable
from incsync_assets.contract.types import ColumnType
from incsync_assets.errors import Failed, Refused

OnRows = Callable[[int], None]


class Writing(NamedTuple):
    # To be called with the number of rows that were just read.
    on_rows: OnRows = lambda _: None
    # A hint that none of the keys exist yet.
    all_new: bool = False
    # How many rejected rows may be set aside.
    quarantine_limit: int = 0
    # For a repair: what the target holds gives way, even a higher version or an appended row.
    overrules: bool = False


class Target(Protocol):
    """One table. `write`, `delete` and `rows` are called inside a `transaction`."""

    def describe(self) -> TargetTable | None:
        """None if there is no such table."""

    def alter(self, layout: Layout, alterations: Sequence[Alteration]) -> None: ...

    def transaction(
        self, layout: Layout, *, frozen: bool = False
    ) -> AbstractContextManager[object]:
        """Joins the connection's open one, if any. `frozen` is a read-only view of one instant."""

    def write(self, layout: Layout, rows: Rows, how: Writing) -> Written:
        """Upserts all or nothing, but for the rows that `how` lets it set aside."""

    def delete(self, layout: Layout, keys: Collection[Key]) -> int: ...

    def rows(self, layout: Layout) -> RowSet:
        """The current rows, with what the transaction has written."""


@runtime_checkable
class MapsTypes(Protocol):
    def stored_as(self, sent: ColumnType) -> ColumnType:
        """The type of a new column for values of this type."""


@runtime_checkable
class ReviewsWrites(Protocol):
    def review(self, layout: Layout, alterations: Sequence[Alteration]) -> list[str]:
        """Refuses, before anything is written, what it could not carry out. Returns warnings."""


@runtime_checkable
class KeepsCompanions(Protocol):
    def lacks(self, layout: Layout, *, afresh: bool = False) -> list[Alteration]:
        """What it must keep beside its rows, and does not yet. `afresh` if it has lost its rows."""


@runtime_checkable
class DefersKey(Protocol):
    def defer_key(self, layout: Layout) -> None:
        """For a first load. The table has `key_is_deferred` until it is altered by BUILD_KEY."""


@runtime_checkable
class ChangesKey(Protocol):
    """A target that carries out `DropKey` and INDEX_KEY, and so can follow a mirror's new key."""

    changes_key: ClassVar[bool]


@runtime_checkable
class KeepsVersions(Protocol):
    """For the feature `sequence`."""

    def winning_versions(self, layout: Layout, keys: Collection[Key]) -> dict[Key, Decimal]:
        """The versions that these keys still have, of those that stale rows were rejected for."""


@runtime_checkable
class Clears(Protocol):
    """For the feature `write: replace`."""

    def clear(self, layout: Layout) -> None:
        """Removes all of `rows`. A `write` follows in the same transaction, and has no key."""


@runtime_checkable
class KeepsPeriods(Protocol):
    """For the feature `write: scd2`."""

    def overlapping_periods(self, layout: Layout) -> list[Key]:
        """Some of the keys whose periods overlap, or end before they begin."""


@runtime_checkable
class KeepsChangelog(Protocol):
    """For the feature `changelog: true`."""

    def changelog(self, layout: Layout) -> Changelog: ...


@runtime_checkable
class HasChecks(Protocol):
    def own_checks(self) -> tuple[Check, ...]:
        """The warning checks that its scheme lists. A source's snapshot may have some too."""


def changelog_of(target: Target, layout: Layout) -> Changelog:
    if not isinstance(target, KeepsChangelog):
        raise Refused("the target's connector keeps no changelog. Set 'changelog: false'.")
    return target.changelog(layout)


def described(target: Target) -> TargetTable:
    """For a table that was there a moment ago."""
    if (table := target.describe()) is None:
        raise Failed("the target table was dropped during the run. Run again.")
    return table
