"""One table's steps inside the group's snapshot and transaction: write, delete, check, save."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime

from incsync_assets.contract.log import LoggedSnapshot
from incsync_assets.contract.reports import Check, RunReport, status_of
from incsync_assets.contract.schema import Key
from incsync_assets.contract.source import Scans, Snapshot, TellsLag
from incsync_assets.contract.state import State, Unchanged
from incsync_assets.contract.store import StateStore
from incsync_assets.contract.target import changelog_of
from incsync_assets.engine.comparison import require_known_order
from incsync_assets.engine.key_spool import BATCH_KEYS
from incsync_assets.engine.keyless import comparison_for
from incsync_assets.engine.prepared_table import PreparedTable
from incsync_assets.engine.progress import Progress
from incsync_assets.engine.reconciliation import Reconciliation
from incsync_assets.engine.restarts import (
    doubt_after_restart,
    servers_started,
    warnings_after_restart,
)
from incsync_assets.engine.row_writer import RowWriter
from incsync_assets.engine.shared_tables import shared_keys
from incsync_assets.errors import Failed


class TablePass:
    def __init__(
        self, table: PreparedTable, snapshot: Snapshot, *, with_others: bool, is_brief: bool
    ) -> None:
        """Comes before the transaction."""
        self.name = table.name
        self._with_others, self._is_brief = with_others, is_brief
        self._table, self._snapshot = table, snapshot
        self._run, self._ends, self._layout = table.run, table.ends, table.layout
        require_known_order(table.layout, snapshot, among_changes=True)
        if not table.ends.atomic and not snapshot.replays_safely() and snapshot.has_changes():
            table.state = _put_in_doubt(table.ends.store, table.state)
        self._state = self._saved = table.state
        self._earlier = {row.key: row for row in table.ends.store.quarantined()}
        self._started = servers_started(table.ends, table.target)
        self._run.warn(*warnings_after_restart(self._run.sync, self._state, self._started))
        self._work = self._reconciliation()
        self._checks: tuple[Check, ...] = ()
        self._report = table.run.report

    def _reconciliation(self) -> Reconciliation:
        plan, state, options = self._table.plan, self._state, self._run.options
        comparison = comparison_for(self._layout)(
            self._run.sync,
            self._layout,
            self._snapshot,
            self._ends.target,
            quarantined=dict(self._earlier) if state.position else {},
            kept=state.kept,
            guard=plan.provenance.guard(options),
            held=check.held if (check := state.table_check) and not self._layout.key else None,
        )
        doubt = self._table.target.doubt or doubt_after_restart(state, self._started)
        overrules = plan.provenance.replaces_versions(options)
        return Reconciliation(
            comparison,
            RowWriter(comparison, overrules=overrules, inserted_by_chunks=state.newly_inserted),
            last=state.table_check,
            keys_may_repeat=not self._layout.is_unique_in(plan.source),
            has_synced=state.position is not None and state.load is None,
            # The hint comes late, which would tear tables that commit together. And while deletes
            # were not followed, it was used up.
            trusts_hint_of_deletes=(self._run.sync.logs or not self._with_others)
            and state.follows_deletes is not False,
            is_brief=self._is_brief,
            targets_doubt=doubt if state.position else None,
        )

    def write(self, progress: Progress, before_early_delete: Callable[[], None]) -> None:
        into_empty_table = self._table.target.is_empty and self._state.load is None
        writer = self._work.writer
        writer.before_early_delete = before_early_delete
        if not self._layout.key:
            writer.replace_rows(progress.advance, into_empty_table=into_empty_table)
        elif (logged := self._work.comparison.logged) and not self._needs_one_write(logged):
            writer.write_logged(logged, progress.advance)
        elif self._must_compare_for_changes():
            writer.write_changed_rows()
        else:
            writer.write_changes(progress.advance, into_empty_table=into_empty_table)
        if self._run.repair:
            self._run.repair(self._work)
        self._work.catch_up_and_choose_scope()

    def _needs_one_write(self, logged: LoggedSnapshot) -> bool:
        """A row may refer to one in a later batch."""
        return self._table.target.refers_to_itself and logged.told.keys > BATCH_KEYS

    def _must_compare_for_changes(self) -> bool:
        snapshot = self._snapshot
        scans = self._run.sync.scans or self._state.scanned
        return (
            scans
            and not self._layout.reads_events
            and isinstance(snapshot, Scans)
            and snapshot.changes_are_all_rows()
        )

    def delete_early(self) -> None:
        self._work.writer.delete_early()

    def delete(self) -> None:
        self._work.writer.before_early_delete = None
        self._work.follow_deletes()

    @property
    def has_deleted(self) -> bool:
        return self._work.writer.has_deleted

    def check(self, *, after_cascade: bool) -> None:
        if after_cascade:
            self._work.restore_cascaded_rows()
        work, after_chunks = self._work, self._state.load is not None
        self._checks = work.check()
        if (
            self._run.sync.mirror
            and work.writer.repaired
            and not self._run.repair
            and status_of(self._checks) == "ok"
        ):
            self._run.warn(
                f"Rows that differed from the source, and were repaired: {work.writer.repaired:,}. "
                "Someone has written to the target, or to the source without setting the cursor."
            )
        self._run.warn(
            *self._snapshot.warnings(), *work.warnings, *work.comparison.notes_on_scope()
        )
        if self._layout.key and (work.writer.written.changed or after_chunks):
            keys = _written_keys(self._snapshot, after_chunks=after_chunks)
            self._run.warn(*shared_keys(self._run.sync, self._ends, self._table.plan, keys))
        self._run.warn(
            *(c.message for c in self._checks if c.severity == "warning" and not c.passed)
        )

    def require_agreement(self) -> None:
        if failed := [c.message for c in self._checks if c.severity != "warning" and not c.passed]:
            raise Failed(
                f"nothing was committed, as the table would differ from its source. {failed[0]} "
                "Run `incsync verify --repair`."
            )

    def save(self, of_source: str | None, of_target: str | None) -> None:
        """With the fingerprints of both tables, if the next run may go by those."""
        store, quarantined = self._ends.store, self._work.comparison.quarantined
        state = replace(self._advanced(), unchanged=self._unchanged(of_source, of_target))
        self._report = self._success(state)
        if self._layout.changelog:
            log = changelog_of(self._ends.target, self._layout)
            self._report = replace(self._report, commit=log.seal())
            state = replace(state, commit=log.extent().last)
        store.quarantine(quarantined.values(), self._earlier.keys() - quarantined)
        self._saved = store.save(state)
        store.record(self._report)

    def has_committed(self) -> State:
        self._run.finish(self._report)
        return self._saved

    def _unchanged(self, of_source: str | None, of_target: str | None) -> Unchanged | None:
        is_clean = all(check.passed for check in self._checks) and not self._work.writer.repaired
        if not (of_source and of_target and is_clean):
            return None
        return Unchanged(
            config_version=self._run.sync.version,
            source=of_source,
            target=of_target,
            target_table=self._table.target.name,
            checks={check.name: (check.source, check.target) for check in self._checks},
        )

    def _advanced(self) -> State:
        state, comparison, written = self._state, self._work.comparison, self._work.writer.written
        # Only a count can tell whether deletes have left any row.
        has_rows = (state.has_rows or written.changed > 0) and not self.has_deleted
        if whole := comparison.measured and comparison.measured.whole_target:
            has_rows = whole.rows > 0
        return replace(
            self._table.at_position_of(self._snapshot),
            checkpoint=self._snapshot.checkpoint() or state.checkpoint,
            started=self._started,
            load=None,
            in_doubt=False,
            has_rows=has_rows,
            newly_inserted=0,
            kept=comparison.kept,
            table_check=self._work.table_check(passed=status_of(self._checks) == "ok"),
            committed_at=datetime.now(UTC),
            commit=None,
            soft_deletes=self._layout.soft_deletes,
            follows_deletes=self._run.sync.follows_deletes,
            scanned=self._run.sync.scans or self._run.sync.logs,
        )

    def _success(self, state: State) -> RunReport:
        writer = self._work.writer
        report = self._run.counted(
            writer.written.only_changes() if self._state.load else writer.written
        )
        return replace(
            report,
            status=status_of(self._checks),
            mode="repair" if self._run.repair else report.mode,
            deleted=report.deleted + writer.deleted,
            repaired=writer.repaired,
            quarantined=len(self._work.comparison.quarantined),
            checkpoint=state.checkpoint,
            checks=self._checks,
            target_rows=state.table_check.rows if state.table_check else None,
            lag_seconds=self._lag_seconds(),
        )

    def _lag_seconds(self) -> float | None:
        writer, snapshot, since = self._work.writer, self._snapshot, self._state.committed_at
        if since is None:
            return None
        if not (writer.written.changed or writer.deleted):
            return 0.0
        lag = datetime.now(UTC) - since
        if self._state.position and not self._run.sync.scans and isinstance(snapshot, TellsLag):
            lag = min(lag, snapshot.waiting_for() or lag)
        return round(max(0.0, lag.total_seconds()), 3)


def _written_keys(snapshot: Snapshot, *, after_chunks: bool) -> Iterator[Key]:
    yield from (snapshot.all_rows(caught_up=True) if after_chunks else snapshot.changes()).keys()


def _put_in_doubt(store: StateStore, state: State) -> State:
    """The rows will commit before the state does, and a crash may come between the two."""
    stored = store.load()
    if stored is None or stored.version != state.version:
        return state
    return replace(
        state, version=store.save(replace(stored, in_doubt=True, unchanged=None)).version
    )
