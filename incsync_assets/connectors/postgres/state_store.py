"""Checkpoints, history and quarantine, in the schema `incsync`."""

import uuid
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from datetime import timedelta

from psycopg import sql
from psycopg.types.json import Jsonb

from incsync_assets.config.models import Sync
from incsync_assets.config.values import Keep
from incsync_assets.connectors.postgres.fragments import compose
from incsync_assets.connectors.postgres.session import Session
from incsync_assets.connectors.postgres.state_tables import StateTables
from incsync_assets.contract.reports import RunReport
from incsync_assets.contract.restarts import Restarts
from incsync_assets.contract.schema import Key
from incsync_assets.contract.state import RejectedRow, State, Writer
from incsync_assets.errors import Refused, Transient

_LOCK_ID = "hashtextextended('incsync ' || %(key)s, 0)"
_HOLDER = f"""
SELECT format('%%s (server pid %%s)', nullif(a.application_name, ''), l.pid)
FROM pg_locks l LEFT JOIN pg_stat_activity a USING (pid)
WHERE locktype = 'advisory' AND granted AND objsubid = 1
  AND (classid::bigint << 32 | objid::bigint) = {_LOCK_ID}
  AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""
_STATE = """
SELECT version, state::text,
       EXISTS (SELECT FROM incsync.quarantine WHERE checkpoint_key = {key}) AS has_quarantine
FROM (SELECT) one
LEFT JOIN (SELECT * FROM incsync.checkpoints WHERE checkpoint_key = {key} {lock}) own ON true
"""
# Ends the key of a checkpoint that was reset.
RESET = " (reset)"


class PostgresStateStore(Restarts):
    def __init__(self, tables: StateTables, lock_session: Session, sync: Sync) -> None:
        self._tables = tables
        self._session = tables.session
        self._lock_session = lock_session
        self._sync = sync.name
        self._key, self._lock_key = sync.checkpoint_key, sync.lock_key
        # As of the last `load`. Whoever sets a row aside also gives the state a new version.
        self._quarantine_is_empty = False

    @contextmanager
    def lock(self) -> Iterator[None]:
        # Held by a transaction on a connection of its own: that outlives the run's commits,
        # works through a pooler, and ends with the process.
        with self._lock_session.transaction():
            self._acquire()
            yield

    def _acquire(self) -> None:
        try:
            self._lock_session.execute(
                f"SELECT pg_advisory_xact_lock({_LOCK_ID})", key=self._lock_key
            )
        except Transient:
            if holder := self.lock_holder():
                raise Refused(
                    f"another run holds the lock: {holder}. Let it finish, or raise timeouts.lock."
                ) from None
            raise

    def lock_holder(self) -> str | None:
        holder: str | None = self._session.value(_HOLDER, key=self._lock_key)
        return holder

    def started(self) -> str:
        return self._session.started()

    def review(self) -> None:
        self._tables.review()

    def prepare(self) -> None:
        self._tables.prepare()

    def transaction(self) -> AbstractContextManager[None]:
        return self._session.transaction()

    def load(self, *, for_update: bool = False) -> State | None:
        lock = sql.SQL("FOR UPDATE" if for_update else "")
        row = self._tables.row(compose(_STATE, key=self._key, lock=lock))
        self._quarantine_is_empty = bool(row) and not (for_update or row.has_quarantine)
        return (
            replace(State.from_json(row.state), version=row.version) if row and row.state else None
        )

    def save(self, state: State) -> State:
        saved = replace(state, version=uuid.uuid4().hex)
        statement = (
            "UPDATE incsync.checkpoints SET version = %(new)s, state = %(state)s "
            "WHERE checkpoint_key = %(key)s AND version = %(old)s"
            if state.version
            else "INSERT INTO incsync.checkpoints VALUES (%(key)s, %(new)s, %(state)s) "
            "ON CONFLICT DO NOTHING"
        )
        document = state.to_json(exclude={"version"})
        written = self._session.execute(
            statement, key=self._key, old=state.version, new=saved.version, state=document
        )
        if written.rowcount != 1:
            raise Transient("another run committed first, so this one was rolled back. Run again.")
        return saved

    def forget(self) -> None:
        self._session.execute(
            "WITH gone AS (DELETE FROM incsync.quarantine WHERE checkpoint_key = %(key)s) "
            "DELETE FROM incsync.checkpoints WHERE checkpoint_key = %(reset)s",
            key=self._key,
            reset=self._key + RESET,
        )
        self._session.execute(
            "UPDATE incsync.checkpoints SET checkpoint_key = %(reset)s "
            "WHERE checkpoint_key = %(key)s",
            key=self._key,
            reset=self._key + RESET,
        )

    def writers(self, target_identity: str) -> list[Writer]:
        return [
            Writer(key.removesuffix(RESET), state, was_reset=key.endswith(RESET))
            for key, state in self._tables.states_of(target_identity)
            if key != self._key
        ]

    def record(self, report: RunReport) -> None:
        self._tables.record([(self._key, report)])

    def history(self, limit: int, *, committed: bool = False) -> list[RunReport]:
        if not self._tables.exists():
            return []
        rows = self._session.rows(
            "SELECT report::text FROM incsync.runs WHERE sync = %(sync)s AND (NOT %(committed)s "
            "OR checkpoint_key = %(key)s AND status IN ('ok', 'mismatch')) "
            "ORDER BY id DESC LIMIT %(limit)s",
            sync=self._sync,
            key=self._key,
            committed=committed,
            limit=limit,
        )
        return [RunReport.from_json(report) for (report,) in rows]

    def prune_history(self, keep: Keep) -> None:
        first_kept = (
            "AND started_at > now() - %(keep)s ORDER BY id"
            if isinstance(keep, timedelta)
            else "ORDER BY id DESC OFFSET %(keep)s - 1"
        )
        # The last run stays, however short the time: `status` and `audit` read it.
        otherwise = "(SELECT max(id) FROM own)" if isinstance(keep, timedelta) else "0"
        self._session.execute(
            "WITH own AS NOT MATERIALIZED (SELECT * FROM incsync.runs WHERE sync = %(sync)s) "
            "DELETE FROM incsync.runs WHERE sync = %(sync)s "
            f"AND id < coalesce((SELECT id FROM own WHERE true {first_kept} LIMIT 1), {otherwise})",
            sync=self._sync,
            keep=keep,
        )

    def quarantined(self) -> list[RejectedRow]:
        was_empty, self._quarantine_is_empty = self._quarantine_is_empty, False
        if was_empty:
            return []
        query = (
            "SELECT since, details::text FROM incsync.quarantine WHERE checkpoint_key = %(key)s "
            "ORDER BY since, key"
        )
        rows = self._session.rows(query, key=self._key) if self._tables.exists() else []
        return [replace(RejectedRow.from_json(details), since=since) for since, details in rows]

    def quarantine(self, rows: Collection[RejectedRow], released: Collection[Key] = ()) -> None:
        self._quarantine_is_empty = False
        if released:
            self._session.execute(
                "DELETE FROM incsync.quarantine WHERE checkpoint_key = %(key)s "
                "AND key IN (SELECT jsonb_array_elements(%(keys)s))",
                key=self._key,
                keys=Jsonb(list(released)),
            )
        if rows:
            self._session.execute(
                "INSERT INTO incsync.quarantine AS held (checkpoint_key, key, details) "
                "SELECT %(key)s, (r -> 'key')::jsonb, r FROM unnest(%(rows)s::json[]) r "
                "ON CONFLICT (checkpoint_key, key) DO UPDATE SET details = excluded.details "
                "WHERE held.details::text <> excluded.details::text",
                key=self._key,
                rows=[row.to_json(exclude={"since"}) for row in rows],
            )
