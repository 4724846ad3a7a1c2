"""The publication and the slot: what they need, making them, and taking them away."""

import time
from collections.abc import Collection, Iterator
from datetime import timedelta
from typing import Any

from psycopg import sql

from incsync_assets.connectors.postgres.log.tables import LoggableTable, loggable_tables
from incsync_assets.connectors.postgres.session import Session
from incsync_assets.errors import Disconnected, Refused, Transient

_STATE = """
SELECT current_setting('wal_level') = 'logical' AS is_logical, pg_is_in_recovery() AS is_standby,
       current_setting('max_wal_senders')::int AS senders,
       current_setting('max_replication_slots')::int
           - (SELECT count(*) FROM pg_replication_slots) AS free_slots,
       pg_size_bytes(current_setting('max_slot_wal_keep_size')) AS cap,
       (SELECT rolsuper OR rolreplication OR EXISTS (
            SELECT FROM pg_roles g
            WHERE rolname = 'rds_replication' AND pg_has_role(g.oid, 'USAGE'))
        FROM pg_roles WHERE rolname = current_user) AS may_replicate,
       has_database_privilege(current_database(), 'CREATE') AS may_publish,
       p.oid || '.' || p.xmin AS publication, pg_has_role(pubowner, 'USAGE') AS owns_publication,
       pubinsert AND pubupdate AND pubdelete AND pubtruncate AND pubviaroot AS publishes_all,
       puballtables AS is_for_all_tables,
       slot_name IS NOT NULL AS has_slot, active_pid,
       coalesce(wal_status <> 'lost' AND restart_lsn IS NOT NULL AND plugin = 'pgoutput'
                AND database = current_database(), false) AS is_slot_sound,
       (confirmed_flush_lsn - '0/0')::bigint AS confirmed, (restart_lsn - '0/0')::bigint AS restart,
       CASE WHEN NOT pg_is_in_recovery() THEN (pg_current_wal_lsn() - '0/0')::bigint END AS written,
       pg_snapshot_xmin(pg_current_snapshot())::text::bigint AS xmin
FROM (SELECT) one LEFT JOIN pg_publication p ON pubname = %(name)s
LEFT JOIN pg_replication_slots ON slot_name = %(name)s
"""
_PUBLISHED = """
SELECT c.oid, format('%%s.%%I', relnamespace::regnamespace, relname)
FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid JOIN pg_class c ON c.oid = prrelid
WHERE pubname = %(name)s
"""
# A prepared transaction keeps its locks, and has no process.
_WRITERS = """
SELECT DISTINCT virtualtransaction, coalesce('pid ' || pid, 'a prepared transaction') FROM pg_locks
WHERE locktype = 'relation' AND mode = 'RowExclusiveLock' AND relation = ANY (%(oids)s::oid[])
  AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""
_OPTIONS = "(publish = 'insert, update, delete, truncate', publish_via_partition_root = true)"


class Setup:
    """The two share their name."""

    def __init__(self, session: Session, name: str) -> None:
        self._session, self.name = session, name
        self._publication = f"PUBLICATION {sql.Identifier(name).as_string()}"

    def state(self) -> Any:
        return self._session.row(_STATE, name=self.name)

    def require_ready(self, state: Any, table: LoggableTable) -> None:
        if state.is_standby:
            raise Refused(
                f"'{self._session.name}' is a standby. Read the log of its primary, or set "
                "'capture: scan'."
            )
        if state.is_for_all_tables:
            raise Refused(
                f"the publication {self.name} is for all tables, which breaks the UPDATEs of any "
                f"that has no key.\nRun on {self._session.name}:  DROP {self._publication};"
            )
        if lacking := dict(self._lacking(state, table)):
            raise Refused(
                f"the log of {table.qualified} cannot be followed yet: {'; '.join(lacking)}.\n"
                f"Run on {self._session.name}:  {' '.join(lacking.values())}"
            )

    def _lacking(self, state: Any, table: LoggableTable) -> Iterator[tuple[str, str]]:
        """Each cause, with the SQL that mends it."""
        restart = "which takes a restart of the server"
        if not state.is_logical:
            yield f"wal_level must be logical, {restart}", "ALTER SYSTEM SET wal_level = logical;"
        if not state.senders:
            yield f"max_wal_senders is 0, {restart}", "ALTER SYSTEM SET max_wal_senders = 10;"
        if not state.has_slot and state.free_slots < 1:
            more = self._session.value("SELECT current_setting('max_replication_slots')::int + 10")
            yield f"no slot is free, {restart}", f"ALTER SYSTEM SET max_replication_slots = {more};"
        if not state.may_replicate:
            yield "the role lacks REPLICATION", f"ALTER ROLE {self._session.role} REPLICATION;"
        may_alter = state.owns_publication if state.publication else state.may_publish
        statements = self._statements(state, table)
        if statements and not (may_alter and (table.is_owned or table.membership)):
            advised = statements if state.publication else self._beginning_with(table)
            yield "its owner must publish it", " ".join(f"{each};" for each in advised)

    def _beginning_with(self, table: LoggableTable) -> list[str]:
        """Each of a mirror's tables advises this, and all of it may be run, in any order."""
        create = f"CREATE {self._publication} WITH {_OPTIONS}"
        return [
            f"DO $$BEGIN {create}; EXCEPTION WHEN duplicate_object THEN NULL; END$$",
            f"ALTER {self._publication} ADD TABLE ONLY {table.qualified}",
        ]

    def _statements(self, state: Any, table: LoggableTable) -> list[str]:
        if not state.publication:
            return [f"CREATE {self._publication} FOR TABLE ONLY {table.qualified} WITH {_OPTIONS}"]
        changes = [] if state.publishes_all else [f"SET {_OPTIONS}"]
        if not table.membership:
            # It may be there with a row filter or a list of columns.
            is_there = table.oid in dict(self._session.rows(_PUBLISHED, name=self.name))
            changes += [f"DROP TABLE ONLY {table.qualified}"] * is_there
            changes += [f"ADD TABLE ONLY {table.qualified}"]
        return [f"ALTER {self._publication} {change}" for change in changes]

    def wait_while_slot_is_made(self, patience: timedelta) -> None:
        """The server may go on making it for a run that was killed."""
        deadline = time.monotonic() + patience.total_seconds()
        while (state := self.state()).active_pid and state.confirmed is None:
            if time.monotonic() > deadline:
                raise Transient(
                    f"server pid {state.active_pid} is still making the slot {self.name}, and "
                    "waits for an open transaction. Run again when it has ended."
                )
            time.sleep(0.02)

    def complete(self, state: Any, table: LoggableTable) -> None:
        """The publication comes first: a slot cannot decode what is older than that."""
        if state.has_slot and not (state.is_slot_sound and state.publication):
            self.drop_slot()
        for statement in self._statements(state, table):
            self._session.execute(statement)
        if not self.state().has_slot:
            self._create_slot()

    def _create_slot(self) -> None:
        create = "SELECT FROM pg_create_logical_replication_slot(%(name)s, 'pgoutput')"
        try:
            self._session.execute(create, name=self.name)
        except Disconnected:
            raise
        except Transient:
            raise Transient(
                "a new slot must wait for the transactions that are writing on the server, and one "
                "stays open. Run again when it has ended, or raise timeouts.lock."
            ) from None

    def wait_for_writers(self, table: LoggableTable, patience: timedelta) -> None:
        """What they wrote before the table was published never reaches the log."""
        oids = [member.oid for member in table.members]
        waiting = dict(self._session.rows(_WRITERS, oids=oids))
        deadline = time.monotonic() + patience.total_seconds()
        while waiting:
            if time.monotonic() > deadline:
                raise Transient(
                    f"{table.qualified} joins the log once its open writers have ended: "
                    f"{', '.join(waiting.values())}. Run again, or raise timeouts.lock."
                )
            time.sleep(0.02)
            now = self._session.rows(_WRITERS, oids=oids)
            waiting = {name: who for name, who in now if name in waiting}

    def unpublish_all_but(self, oids: Collection[int]) -> list[str]:
        """Returns warnings of the tables that suffer from staying."""
        warnings = []
        for oid, table in self._session.rows(_PUBLISHED, name=self.name):
            statement = f"ALTER {self._publication} DROP TABLE ONLY {table}"
            try:
                if oid not in oids:
                    self._session.execute(statement)
            except Refused:
                [held] = loggable_tables(self._session, [table])
                if held and held.harm:
                    warnings.append(
                        f"The UPDATEs of {table} fail for as long as it is published: {held.harm}. "
                        f"Run on {self._session.name}:  {statement};"
                    )
        return warnings

    def skip_to_the_end(self) -> None:
        if (state := self.state()).is_slot_sound and not state.active_pid:
            advance = "SELECT FROM pg_replication_slot_advance(%(name)s, pg_current_wal_lsn())"
            self._session.execute(advance, name=self.name)

    def other_slots(self) -> list[tuple[str, int]]:
        """Of this database, with the WAL that each holds."""
        return self._session.rows(
            "SELECT slot_name, coalesce(pg_current_wal_lsn() - restart_lsn, 0)::bigint "
            "FROM pg_replication_slots WHERE database = current_database() AND NOT active "
            "AND starts_with(slot_name, 'incsync_') AND slot_name <> %(name)s",
            name=self.name,
        )

    def drop_slot(self) -> None:
        self._session.execute("SELECT FROM pg_drop_replication_slot(%(name)s)", name=self.name)

    def remove(self) -> list[str]:
        state, removed = self.state(), []
        if state.active_pid:
            raise Refused(
                f"the slot {self.name} is being read, by server pid {state.active_pid}. Stop "
                "`incsync run --watch` or the sensor first."
            )
        if state.has_slot:
            self.drop_slot()
            removed.append(f"the slot {self.name}")
        if state.publication and not state.owns_publication:
            raise Refused(
                "the slot is gone, and holds no WAL. The publication is another role's to drop.\n"
                f"Run on {self._session.name}:  DROP {self._publication};"
            )
        if state.publication:
            self._session.execute(f"DROP {self._publication}")
            removed.append(f"the publication {self.name}")
        return removed
