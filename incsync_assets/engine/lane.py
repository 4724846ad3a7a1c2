"""One set of connections, and the tables of a group that are worked on through it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Protocol, TypeVar

from incsync_assets.config.models import Sync
from incsync_assets.contract.connector import Connector
from incsync_assets.contract.many_tables import HasForeignKeys, SharesSnapshot
from incsync_assets.contract.source import Snapshot
from incsync_assets.engine.connections import Connections
from incsync_assets.engine.endpoints import Connect, Endpoints
from incsync_assets.engine.log_follower import LogFollower, through_log
from incsync_assets.engine.prepared_table import PreparedTable, prepare
from incsync_assets.engine.progress import Progress
from incsync_assets.engine.table_run import TableRun
from incsync_assets.errors import Disconnected, IncsyncError, Refused, Restructured, Transient


class _Named(Protocol):
    @property
    def name(self) -> str: ...


T = TypeVar("T", bound=_Named)


class Lane:
    def __init__(
        self, connect: Connect, connections: Connections, follower: LogFollower | None
    ) -> None:
        self.connections = connections
        self._follower = follower
        self._connect = connect
        self.prepared: dict[str, PreparedTable] = {}
        # The table that is being worked on, and so the one that an error comes from.
        self.at_work: str | None = None
        self._ends: dict[str, Endpoints] = {}
        # A table that is alone goes on with the snapshot in which it was found to need no chunks.
        self._kept: Snapshot | None = None
        self._until_closed = ExitStack()

    @property
    def source(self) -> Connector:
        return self.connections.shared(self._connect.source)

    @property
    def target(self) -> Connector:
        return self.connections.shared(self._connect.target)

    @property
    def store(self) -> Connector:
        return self.connections.shared(self._connect.state)

    def ends(self, run: TableRun) -> Endpoints:
        if run.name not in self._ends:
            self._ends[run.name] = run.connect.through(self.connections)
        return self._ends[run.name]

    def each(self, tables: Iterable[T]) -> Iterator[T]:
        for table in tables:
            self.at_work = table.name
            yield table
        self.at_work = None

    @contextmanager
    def failing_together(self, runs: Sequence[TableRun]) -> Iterator[None]:
        """An error stops these tables and no others, unless a connection is gone."""
        self.at_work = None
        try:
            yield
        except Disconnected:
            raise
        except IncsyncError as error:
            self.fail(runs, error)

    def commit_batch(
        self, batch: Sequence[list[TableRun]], commit: Callable[[list[TableRun]], None]
    ) -> None:
        """As one, which is cheaper. If that fails, each set that was not at fault goes alone."""
        if len(batch) > 1:
            try:
                commit([run for runs in batch for run in runs])
                return
            except Disconnected:
                raise
            except IncsyncError as error:
                for runs in batch:
                    if any(run.name == self.at_work for run in runs):
                        self.fail(runs, error)
        for runs in (runs for runs in batch if not runs[0].error):
            with self.failing_together(runs):
                commit(runs)

    def fail(self, runs: Iterable[TableRun], error: IncsyncError) -> None:
        is_reachable = True
        for run in (run for run in runs if not (run.is_finished or run.error)):
            is_own = self.at_work in (None, run.name) or isinstance(error, Disconnected)
            told = f"stopped together with {self.at_work}: {error}"
            run.error = error if is_own else _like(error, told)
            self.prepared.pop(run.name, None)
            try:
                if is_reachable:
                    self.ends(run).store.record(run.failure(run.error))
            except IncsyncError:
                is_reachable = False

    def prepare(self, run: TableRun) -> PreparedTable | None:
        table = self._altered(run)
        # Not before, or a sync that is refused would leave the source holding its log.
        if table and self._follower and run.sync.logs:
            self._follower.join(run.sync, table.layout, table.state)
        return table

    def _altered(self, run: TableRun) -> PreparedTable | None:
        ends = self.ends(run)
        if not (
            run.sync.mirror and ends.atomic and self._connect.target.traits.commits_tables_together
        ):
            return prepare(run, ends)
        # One transaction for all that is asked and altered, in place of one for each question.
        ends.store.review()
        ends.store.prepare()
        with ends.store.transaction():
            return prepare(run, ends)

    def load_in_chunks(self, table: PreparedTable, progress: Progress, *, keep: bool) -> None:
        """Where the table is large. With `keep`, a snapshot that began no load serves the pass."""
        if table.state.position is None:
            with ExitStack() as stack:
                snapshot = stack.enter_context(table.ends.source.snapshot(table.read))
                table.begin_load(self.as_captured(table, snapshot), progress)
                if self._follower and table.is_loading:
                    self._follower.passed(table.name, table.state)
                if keep and not table.is_loading:
                    self._kept = snapshot
                    self._until_closed.push(stack.pop_all())
        table.load_chunks(progress)

    def as_captured(self, table: PreparedTable, snapshot: Snapshot) -> Snapshot:
        if self._follower and table.run.sync.logs:
            return through_log(self._follower.log, table.name, snapshot, table.read)
        return snapshot

    @contextmanager
    def snapshots(
        self, tables: Sequence[PreparedTable], *, shared: bool
    ) -> Iterator[Mapping[str, Snapshot]]:
        if shared and isinstance(self.source, SharesSnapshot):
            with self.source.snapshots([table.name for table in tables]) as seen:
                yield seen
            return
        with self._until_closed as stack:
            yield {
                table.name: self._kept
                or stack.enter_context(table.ends.source.snapshot(table.read))
                for table in self.each(tables)
            }

    @contextmanager
    def transaction(self, tables: Sequence[PreparedTable]) -> Iterator[None]:
        """One, if the state is in the target's database. Otherwise the rows commit first."""
        with ExitStack() as stack:
            for table in tables:
                stack.enter_context(table.ends.store.transaction())
            for table in self.each(tables):
                stack.enter_context(table.ends.target.transaction(table.layout))
            yield

    def deferring_keys(self, defers: bool) -> AbstractContextManager[object]:
        target = self.target
        return (
            target.deferring_keys()
            if defers and isinstance(target, HasForeignKeys)
            else nullcontext()
        )

    def confining_cascades(self, syncs: Sequence[Sync]) -> AbstractContextManager[object]:
        """A released sync leaves that to whoever made the keys."""
        target = self.target
        if not (syncs[0].mirror and isinstance(target, HasForeignKeys)):
            return nullcontext()
        keeping = {
            sync.target_table
            for sync in syncs
            if sync.deletes != "hard" and sync.write != "replace"
        }
        return target.confining_cascades({sync.target_table for sync in syncs}, keeping=keeping)

    def close(self, *, keeps_connections: bool) -> None:
        try:
            self._until_closed.close()
        finally:
            (self.connections.rest if keeps_connections else self.connections.close)()


def _like(error: IncsyncError, message: str) -> IncsyncError:
    """An error with another message, that is reported and retried in the same way."""
    kinds = (Restructured, Transient, Refused, IncsyncError)
    return next(kind for kind in kinds if isinstance(error, kind))(message)
