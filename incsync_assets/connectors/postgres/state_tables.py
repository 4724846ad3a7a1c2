"""The tables in the schema `incsync`, which all the syncs of a connection share."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from psycopg import sql

from incsync_assets.connectors.postgres import catalog
from incsync_assets.connectors.postgres.session import Session
from incsync_assets.connectors.postgres.target.ddl import lock_out_other_ddl
from incsync_assets.contract.reports import RunReport
from incsync_assets.contract.state import FORMAT_VERSION, State
from incsync_assets.errors import Refused

# json, not jsonb, where the order of a checkpoint's or a row's columns is to be kept.
_TABLES = f"""
CREATE TABLE incsync.format (version integer PRIMARY KEY);
INSERT INTO incsync.format VALUES ({FORMAT_VERSION});
CREATE TABLE incsync.checkpoints (
    checkpoint_key text PRIMARY KEY, version text NOT NULL, state json NOT NULL
);
CREATE TABLE incsync.runs (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, sync text NOT NULL,
    checkpoint_key text NOT NULL, started_at timestamptz NOT NULL, status text NOT NULL,
    report json NOT NULL
);
CREATE INDEX ON incsync.runs (sync, id);
CREATE TABLE incsync.quarantine (
    checkpoint_key text, key jsonb, since timestamptz NOT NULL DEFAULT now(), details json NOT NULL,
    PRIMARY KEY (checkpoint_key, key)
);
"""


_ACCESS = """
SELECT n.oid IS NOT NULL AS has_schema, c.oid IS NOT NULL AS has_tables,
       has_database_privilege(current_database(), 'CREATE') AS may_create_schema,
       has_schema_privilege(n.oid, 'USAGE') AS may_use,
       has_schema_privilege(n.oid, 'CREATE') AS may_create,
       has_table_privilege(c.oid, 'SELECT') AS may_read,
       has_table_privilege(c.oid, 'UPDATE') AS may_write, pg_is_in_recovery() AS is_standby
FROM (SELECT) one LEFT JOIN pg_namespace n ON nspname = 'incsync'
LEFT JOIN pg_class c ON relnamespace = n.oid AND relname = 'checkpoints'
"""
_FORMAT = "SELECT max(version) FROM incsync.format"

_OR_ELSEWHERE = " Grant the privilege, or name another connection under 'state:'."

# After this many searches, reading every state once is cheaper than searching on.
_MOST_SEARCHES = 3


class StateTables:
    def __init__(self, session: Session) -> None:
        self.session = session
        self._format: int | None = None
        self._is_reviewed = False
        self._access: Any = None
        self._searches = 0

    def exists(self) -> bool:
        """Whether the tables exist. Refuses those that it may not read or cannot understand."""
        if self._format:
            return True
        session = self.session
        self._access = access = session.row(_ACCESS)
        if not access.has_tables:
            return False
        if not (access.may_use and access.may_read):
            raise self._lacking_on_tables()
        version = session.value(_FORMAT)
        if version not in range(1, FORMAT_VERSION + 1):
            raise Refused(
                f"the state in '{session.name}' has format version {version}, and this incsync "
                f"reads up to {FORMAT_VERSION}. Upgrade incsync."
            )
        self._format = version
        return True

    def row(self, query: sql.Composable) -> Any:
        """None if the tables do not exist."""
        with self.session.greeting_with(_ACCESS, _FORMAT, query):
            return self.session.row(query) if self.exists() else None

    def _lacking_on_tables(self) -> Refused:
        return catalog.lacking(
            self.session,
            "use the state in the schema incsync",
            f"USAGE ON SCHEMA incsync TO {self.session.role}; "
            "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA incsync",
            _OR_ELSEWHERE,
        )

    def review(self) -> None:
        if not self._is_reviewed:
            self._require_access()
        self._is_reviewed = True

    def _require_access(self) -> None:
        session = self.session
        exists, access = self.exists(), self._access
        if access.is_standby:
            raise Refused(
                f"'{session.name}' is a standby, which cannot be written. Use its primary."
            )
        if exists and not access.may_write:
            raise self._lacking_on_tables()
        may_create = (
            access.may_use and access.may_create if access.has_schema else access.may_create_schema
        )
        if not exists and not may_create:
            create = "" if access.has_schema else "CREATE SCHEMA incsync; "
            raise Refused(
                f"the role {session.role} may not keep state in the schema incsync."
                f"{_OR_ELSEWHERE}\n"
                f"Run on {session.name}:  {create}"
                f"GRANT USAGE, CREATE ON SCHEMA incsync TO {session.role};"
            )

    def prepare(self) -> None:
        if self.exists():
            self._upgrade()
            return
        with self.session.transaction():
            lock_out_other_ddl(self.session)
            access = self.session.row(_ACCESS)
            if not access.has_schema:
                self.session.execute("CREATE SCHEMA incsync")
            if not access.has_tables:
                self.session.execute(_TABLES)

    def _upgrade(self) -> None:
        """Older documents read as they are. This keeps older releases away from the newer ones."""
        if self._format != FORMAT_VERSION:
            statement = "UPDATE incsync.format SET version = %(new)s WHERE version < %(new)s"
            try:
                self.session.execute(statement, new=FORMAT_VERSION)
            except Refused:
                raise self._lacking_on_tables() from None
            self._format = FORMAT_VERSION

    def states(self, prefix: str) -> dict[str, State]:
        return dict(self._documents("starts_with(checkpoint_key, %(prefix)s)", prefix=prefix))

    def states_of(self, target_identity: str) -> list[tuple[str, State]]:
        """With their keys: those that were committed with this table."""
        self._searches += 1
        if self._searches > _MOST_SEARCHES:
            return self._states_by_table.get(target_identity, [])
        # A search of the text spares the server from parsing every sync's state.
        is_named = "strpos(state::text, to_json(%(table)s::text)::text) > 0"
        found = self._documents(is_named, table=target_identity)
        return [(key, state) for key, state in found if state.target_identity == target_identity]

    def forget_states(self) -> None:
        self._searches = 0
        vars(self).pop("_states_by_table", None)

    @cached_property
    def _states_by_table(self) -> dict[str, list[tuple[str, State]]]:
        by_table = defaultdict(list)
        for key, state in self._documents("true"):
            by_table[state.target_identity].append((key, state))
        return by_table

    def _documents(self, condition: str, **values: object) -> list[tuple[str, State]]:
        query = f"SELECT checkpoint_key, state::text FROM incsync.checkpoints WHERE {condition}"
        rows = self.session.rows(query, **values) if self.exists() else []
        return [(key, State.from_json(text)) for key, text in rows]

    def record(self, runs: Sequence[tuple[str, RunReport]]) -> None:
        """Each with its checkpoint key."""
        if self.exists():
            self.session.defer(
                "INSERT INTO incsync.runs (sync, checkpoint_key, started_at, status, report) "
                "SELECT * FROM unnest(%(syncs)s::text[], %(keys)s::text[], "
                "%(times)s::timestamptz[], %(statuses)s::text[], %(reports)s::json[])",
                syncs=[report.sync for _, report in runs],
                keys=[key for key, _ in runs],
                times=[report.started_at for _, report in runs],
                statuses=[report.status for _, report in runs],
                reports=[report.to_json() for _, report in runs],
            )
