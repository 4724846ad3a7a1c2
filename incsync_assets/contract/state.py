"""What a sync remembers between runs. Changing these records changes the stored format."""

from dataclasses import field
from datetime import datetime
from typing import Any, NamedTuple

from incsync_assets.contract.records import Record
from incsync_assets.contract.schema import Checkpoint, Key, Value
from incsync_assets.contract.totals import Totals
from incsync_assets.contract.types import Family

# 2 added fields to `State`, to `TableCheck` and to the sources' positions.
FORMAT_VERSION = 2
# Stands for `Snapshot.repeats` where it was not taken, and so equals none that is.
NOT_TAKEN = "unknown"

# A source's own record of how far it has been read. The engine stores it and hands it back.
Position = dict[str, Any]


class KeyRange(NamedTuple):
    """The keys above `after`, up to and including `through`. None leaves an end open."""

    after: Key | None
    through: Key | None


class LogPosition(Record):
    """The target has every change that the source's log holds before `at`."""

    # Of what the source keeps for this reader, such as a slot.
    name: str
    # `at` means something only while this stays the same.
    lineage: str
    at: int
    # Changes with the table's definition, about which a log may be silent.
    shape: str = ""


class Load(Record):
    """A read of the whole source that commits in chunks."""

    id: str
    # The chunks that are not committed yet, by their numbers.
    pending: dict[int, KeyRange]
    into_empty_table: bool
    # A unique value may be held by a row that only the last pass updates or deletes.
    defers_rejected_rows: bool
    rows_per_chunk: int
    last_chunk_at: datetime | None = None


class KnownColumn(Record):
    target: str
    type: str
    family: Family
    labels: tuple[str, ...] = ()
    # Of the source's column and the target's, to notice one that was dropped and added again.
    numbers: tuple[int | None, int | None] = (None, None)
    is_strict: bool = False
    mask: str | None = None


class KnownSource(Record):
    """Where the target's rows came from. None stands for what format 1 did not record."""

    database: str | None = None
    table: str | None = None
    reach: str | None = None
    visibility: str | None = None
    sync: str | None = None


class HeldKeys(Record):
    """The keys that the runs have left in the target, to tell them from anyone else's."""

    rows: int
    # The sum of their hashes. None once a run has changed them without a look at the whole table.
    digest: int | None
    # The sum of the rows' hashes, if the last run that wrote has compared every value.
    content: int | None = None


class TableCheck(Record):
    """The last time that the checks covered the whole table."""

    at: datetime
    # The target's rows then, plus those inserted since.
    rows: int
    passed: bool
    covered_content: bool = False
    followed_deletes: bool | None = None
    repeats: str | None = NOT_TAKEN
    held: HeldKeys | None = None


class Unchanged(Record):
    """Both tables as they were when all checks last passed. While they stay so, no run is due."""

    config_version: str
    source: str
    target: str
    target_table: str
    # By a check's name, what it found in the source and in the target.
    checks: dict[str, tuple[str, str]]


class State(Record):
    # Replaced at each commit, so that a run that lost its lock cannot overwrite another's work.
    version: str | None = None
    # The settings that give the checkpoint its meaning.
    definition: dict[str, Any]
    columns: dict[str, KnownColumn]
    target_identity: str
    # When the servers had started, of those whose crash or restore can part the rows from this.
    started: str | None = None
    source: KnownSource = field(default_factory=KnownSource)
    row_security: bool = False
    start: Checkpoint | None = None
    checkpoint: Checkpoint | None = None
    position: Position | None = None
    # It stays after a change of `capture`, until the source has been released.
    log: LogPosition | None = None
    load: Load | None = None
    # The target may hold rows that were read later than `position`.
    in_doubt: bool = False
    has_rows: bool = False
    # What chunks have added to a filled table. The guard against mass deletes leaves these out.
    newly_inserted: int = 0
    # Rows that `deletes: keep` left in the target, which the checks set aside.
    kept: Totals | None = None
    table_check: TableCheck | None = None
    committed_at: datetime | None = None
    # The changelog's last commit when the checkpoint was written. None without a changelog.
    commit: int | None = None
    # Whether marked rows counted as deleted for that commit.
    soft_deletes: bool = False
    follows_deletes: bool | None = None
    # Whether the changes were found without a cursor: by a scan, or in the log.
    scanned: bool = False
    # The source's columns that are masked or excluded, with their numbers, to notice a new name.
    withheld: dict[str, int | None] = field(default_factory=dict)
    unchanged: Unchanged | None = None

    def __post_init__(self) -> None:
        # In format 1, only PostgreSQL's position named its database.
        if self.source == KnownSource() and self.position and "cluster" in self.position:
            object.__setattr__(self, "source", KnownSource(database=self.position["cluster"]))


class Writer(NamedTuple):
    """A checkpoint that was committed with some target table."""

    checkpoint_key: str
    state: State
    # It then counts only as a memory of where the table's rows came from.
    was_reset: bool = False

    @property
    def wrote_at(self) -> datetime | None:
        load = self.state.load
        return (load and load.last_chunk_at) or self.state.committed_at


class RollupState(Record):
    """Kept beside the rollup's table, and committed with its rows."""

    # What the rows were computed from, and how. When it changes, they are computed again.
    definition: dict[str, Any]
    # The last commit that the rows include.
    commit: int
    stamp: str | None = None
    # The last time that they were found equal to a full recomputation.
    checked_at: datetime | None = None


class RejectedRow(Record):
    key: Key
    described_key: dict[str, Value]
    row: dict[str, str | None]
    error: str
    since: datetime | None = None
