"""Hands out a PostgreSQL connection's source, target and state store."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from incsync_assets.config.models import Connection, Rollup, Sync, Timeouts
from incsync_assets.config.schemes import Role
from incsync_assets.config.values import TableName
from incsync_assets.connectors.postgres.fingerprints import fingerprints_of
from incsync_assets.connectors.postgres.fragments import compose
from incsync_assets.connectors.postgres.log.tables import loggable_tables
from incsync_assets.connectors.postgres.login import Purpose
from incsync_assets.connectors.postgres.session import Session
from incsync_assets.connectors.postgres.source import discovery
from incsync_assets.connectors.postgres.source.source import PostgresSource
from incsync_assets.connectors.postgres.source.survey import Survey, snapshots_of
from incsync_assets.connectors.postgres.source.table_list import list_tables
from incsync_assets.connectors.postgres.state_store import RESET, PostgresStateStore
from incsync_assets.connectors.postgres.state_tables import StateTables
from incsync_assets.connectors.postgres.target.foreign_keys import (
    cascades_confined,
    foreign_keys_among,
    keys_deferred,
)
from incsync_assets.connectors.postgres.target.rollup_table import PostgresRollupTable
from incsync_assets.connectors.postgres.target.target import PostgresTarget
from incsync_assets.contract.connector import Connector, FoundTable
from incsync_assets.contract.log import HasLog, SourceLog
from incsync_assets.contract.many_tables import (
    Fingerprints,
    ForeignKey,
    HasForeignKeys,
    KeepsManyStates,
    LendsSnapshot,
    ListedTable,
    ListsTables,
    SharesSnapshot,
)
from incsync_assets.contract.reports import RunReport, Written
from incsync_assets.contract.schema import TargetTable
from incsync_assets.contract.source import Read, Snapshot
from incsync_assets.contract.state import State

if TYPE_CHECKING:
    from pandas import DataFrame


class PostgresConnector(
    Connector,
    ListsTables,
    SharesSnapshot,
    LendsSnapshot,
    Fingerprints,
    HasForeignKeys,
    KeepsManyStates,
    HasLog,
):
    def __init__(self, connection: Connection, timeouts: Timeouts) -> None:
        super().__init__(connection, timeouts)
        self._surveys: dict[str, Survey] = {}
        self._sources: dict[str, PostgresSource] = {}
        self._sessions: dict[Purpose, Session] = {}

    def _session(self, purpose: Purpose) -> Session:
        """The target and the store share the writer, which is what makes their commit atomic."""
        if purpose not in self._sessions:
            self._sessions[purpose] = Session(self.connection, self.timeouts, purpose)
        return self._sessions[purpose]

    def source(self, sync: Sync) -> PostgresSource:
        self._sources[sync.name] = PostgresSource(self._session("reader"), sync)
        return self._sources[sync.name]

    def list_tables(self, *, in_all_schemas: bool) -> list[ListedTable]:
        return list_tables(self._session("reader"))

    def survey(self, name: str, read: Read) -> None:
        self._surveys[name] = self._sources[name].survey(read)

    @contextmanager
    def instant(self) -> Iterator[None]:
        with self._session("reader").transaction(frozen=True):
            # The snapshot begins with the first query.
            self._session("reader").execute("SELECT")
            yield

    def lend(self) -> str:
        return str(self._session("reader").value("SELECT pg_export_snapshot()"))

    @contextmanager
    def borrowed(self, token: str) -> Iterator[None]:
        with self._session("reader").transaction(frozen=True):
            self._session("reader").execute(compose("SET TRANSACTION SNAPSHOT {}", token))
            yield

    @contextmanager
    def snapshots(self, names: Sequence[str]) -> Iterator[Mapping[str, Snapshot]]:
        session = self._session("reader")
        # The tables' locks go with the block. Those of thousands would not fit in the server.
        with session.aside():
            found = snapshots_of(session, [self._surveys[name] for name in names])
            yield dict(zip(names, found, strict=True))

    def log(self, name: str) -> SourceLog:
        from incsync_assets.connectors.postgres.log.reader import WalReader

        return WalReader(self.connection, self.timeouts, name)

    def log_obstacles(self, keys: dict[TableName, Sequence[str]]) -> dict[TableName, str]:
        tables = loggable_tables(self._session("reader"), list(map(str, keys)))
        found = {n: t.obstacle(keys[n]) for n, t in zip(keys, tables, strict=True) if t}
        return {name: obstacle for name, obstacle in found.items() if obstacle}

    def fingerprints(self, role: Role, tables: Collection[TableName]) -> dict[TableName, str]:
        return fingerprints_of(self._session("reader" if role == "source" else "writer"), tables)

    def foreign_keys(self, tables: Collection[TableName]) -> list[ForeignKey]:
        return foreign_keys_among(self._session("writer"), tables)

    def deferring_keys(self) -> AbstractContextManager[None]:
        return keys_deferred(self._session("writer"))

    def confining_cascades(
        self, written: Collection[TableName], *, keeping: Collection[TableName]
    ) -> AbstractContextManager[None]:
        return cascades_confined(self._session("writer"), written, keeping)

    def states(self, prefix: str) -> dict[str, State]:
        found = self._state_tables.states(prefix).items()
        return {key: state for key, state in found if not key.endswith(RESET)}

    def record_runs(self, reports: Sequence[RunReport]) -> None:
        self._state_tables.record([(report.sync, report) for report in reports])

    @cached_property
    def _state_tables(self) -> StateTables:
        return StateTables(self._session("writer"))

    def target(self, sync: Sync) -> PostgresTarget:
        session = self._session("writer")
        keeps_rows = sync.deletes == "soft" or sync.write == "scd2"
        deletes_rows = bool(sync.owns_its_table or sync.row_kind) and not keeps_rows
        return PostgresTarget(
            session, sync.target_table, deletes_rows=deletes_rows, is_alone=not sync.mirror
        )

    def rollup_table(self, rollup: Rollup) -> PostgresRollupTable:
        return PostgresRollupTable(self._session("writer"), rollup.table)

    def state_store(self, sync: Sync) -> PostgresStateStore:
        return PostgresStateStore(self._state_tables, self._session("lock"), sync)

    def read_frame(self, table: TableName, columns: Sequence[str] | None) -> "DataFrame":
        # Imported late, so that a sync never loads pandas.
        from incsync_assets.connectors.postgres.target.frames import read_frame

        return read_frame(self._session("reader"), table, columns)

    def upsert_frame(
        self, table: TableName, frame: "DataFrame", key: Sequence[str]
    ) -> tuple[Written, TargetTable]:
        from incsync_assets.connectors.postgres.target.frames import upsert_frame

        return upsert_frame(self._session("writer"), table, frame, key)

    def readable_tables(self, globs: list[str]) -> list[FoundTable]:
        return discovery.readable_tables(self.connection, globs)

    def without_secrets(self) -> tuple[str, dict[str, bool]]:
        url, secrets = discovery.without_secrets(self.connection)
        return url, {"password": False} | dict.fromkeys(secrets, True)

    def abort(self) -> None:
        for session in self._sessions.values():
            session.abort()

    def rest(self) -> bool:
        self._surveys, self._sources = {}, {}
        self._state_tables.forget_states()
        return True

    def close(self) -> None:
        for session in self._sessions.values():
            session.close()
