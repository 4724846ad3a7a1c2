"""Plans the DDL for schemas, types and companion tables, and tells whether the role may run it."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from psycopg import sql

from incsync_assets.config.values import TableName
from incsync_assets.connectors.postgres import catalog
from incsync_assets.connectors.postgres.casts import cast
from incsync_assets.connectors.postgres.fragments import compose
from incsync_assets.connectors.postgres.session import Session
from incsync_assets.connectors.postgres.target.companions import Companion
from incsync_assets.contract.schema import Column
from incsync_assets.contract.types import ColumnType, Family
from incsync_assets.errors import Refused

STATE_SCHEMA = "incsync"
ROOM_TO_SORT = """
SELECT set_config(name, '256MB', true) FROM pg_settings
WHERE name = 'maintenance_work_mem' AND source = 'default'
"""
_SYSTEM_COLUMNS = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")


class Step(NamedTuple):
    statement: sql.Composable
    allowed: bool
    # The privilege that would allow it. None where only an owner may take the step.
    privilege: str | None = None


def lock_out_other_ddl(session: Session) -> None:
    """Two syncs that start together may both want to create the same schema or type."""
    # Locking a table is what makes the session drop what it has cached of the catalog.
    session.defer(
        "SELECT pg_advisory_xact_lock(hashtext('incsync'), hashtext('ddl')); "
        "SELECT FROM pg_seclabel LIMIT 0"
    )


def qualified(session: Session, name: TableName) -> TableName:
    """Where the table is, or else where it would be created."""
    if name.schema:
        return name
    if relation := catalog.find_relation(session, name):
        return TableName(relation.schema, relation.name)
    # For a role named incsync, "$user" would put tables among our state.
    path = session.value("SELECT current_schemas(false)::text[]")
    return TableName(next((s for s in path if s != STATE_SCHEMA), "public"), name.name)


class Ddl:
    def __init__(self, session: Session, name: TableName) -> None:
        """`name` is the table that it all serves."""
        self._session = session
        self._name = name
        self._planned: set[str] = set()

    def allowed(self, planned: Sequence[tuple[str, Step]]) -> list[Step]:
        """Refuses, with the SQL that would mend it, unless the role may take every step.

        Each comes with what it is for.
        """
        session = self._session
        if denied := [(change, step) for change, step in planned if not step.allowed]:
            fixes = dict.fromkeys(
                f"GRANT {step.privilege} TO {session.role};"
                if step.privilege
                else f"{step.statement.as_string(session.connection)};"
                for _, step in denied
            )
            raise Refused(
                f"the role {session.role} may not {denied[0][0]} ({self._name}).\n"
                f"Run on {session.name}:  {' '.join(fixes)}"
            )
        return [step for _, step in planned]

    def keep(self, companion: Companion) -> Iterator[Step]:
        """Creates the table, or gives it the columns and types that it should have."""
        held = companion.held_columns(self._session)
        if held is None:
            yield from self.create(companion.name, companion.creation())
            return
        for name, own in companion.mirrored.items():
            column, wanted = sql.Identifier(name), sql.SQL(own.name)
            if name not in held:
                action = compose("ADD COLUMN {} {}", column, wanted)
            elif held[name] != own.name:
                values = cast(column, own.unlimited)
                action = compose("ALTER COLUMN {} TYPE {} USING {}", column, wanted, values)
            else:
                continue
            yield self.as_owner(
                companion.name, compose("ALTER TABLE {} {}", companion.table, action)
            )

    def as_owner(self, name: TableName, statement: sql.Composable) -> Step:
        relation = catalog.find_relation(self._session, name)
        return Step(statement, bool(relation and relation.owned))

    def create(self, name: TableName, statement: sql.Composable) -> Iterator[Step]:
        for part in filter(None, name):
            _check_length(part, "Choose a shorter one.")
        quote = partial(self._session.value, "SELECT quote_ident(%(s)s)", s=name.schema)
        schema = self._session.remembered(("quoted", name.schema), quote)
        yield from self._in_schema(schema, statement)

    def _in_schema(self, schema: str, statement: sql.Composable) -> Iterator[Step]:
        session = self._session
        allowed = session.value(
            "SELECT has_schema_privilege(s, 'CREATE') AND has_schema_privilege(s, 'USAGE') "
            "FROM to_regnamespace(%(schema)s) s",
            schema=schema,
        )
        if allowed is None and schema not in self._planned:
            self._planned.add(schema)
            database = session.server.database
            yield Step(
                compose("CREATE SCHEMA {}", sql.SQL(schema)),
                session.value("SELECT has_database_privilege(current_database(), 'CREATE')"),
                f"CREATE ON DATABASE {database}",
            )
        yield Step(statement, allowed is not False, f"USAGE, CREATE ON SCHEMA {schema}")

    def create_type(self, wanted: ColumnType) -> Iterator[Step]:
        if wanted.array_of:
            yield from self.create_type(wanted.array_of)
            return
        if wanted.bare in self._planned:
            return
        self._planned.add(wanted.bare)
        if wanted.portable and wanted.family is not Family.OTHER:
            return
        if self._session.value("SELECT to_regtype(%(name)s) IS NOT NULL", name=wanted.bare):
            if wanted.labels and not wanted.domain_of:
                yield from self.add_labels(Column("", wanted))
        elif wanted.extension:
            raise Refused(
                f"the target lacks the extension {wanted.extension}, which has the type "
                f"{wanted.bare}.\nRun on {self._session.name}:  "
                f"CREATE EXTENSION {wanted.extension} SCHEMA {wanted.schema};"
            )
        elif wanted.definition and wanted.schema:
            for part in wanted.parts:
                yield from self.create_type(part)
            yield from self._in_schema(wanted.schema, sql.SQL(wanted.definition))
        else:
            raise Refused(
                f"'{self._session.name}' has no type {wanted.bare}. Create it there, or create "
                "the target table yourself with a text column in its place."
            )

    def add_labels(self, column: Column) -> Iterator[Step]:
        enum = column.type.innermost
        held = self._session.row(
            "SELECT pg_has_role(typowner, 'USAGE') AS owned, ARRAY(SELECT enumlabel::text FROM "
            "pg_enum WHERE enumtypid = t.oid) AS labels FROM pg_type t "
            "WHERE oid = to_regtype(%(name)s) AND typtype = 'e'",
            name=enum.bare,
        )
        # From the last, so that each can be placed before its successor.
        for label, successor in reversed(list(zip_longest(enum.labels, enum.labels[1:]))):
            if held and label not in held.labels:
                place = sql.SQL("") if successor is None else compose(" BEFORE {}", successor)
                template = "ALTER TYPE {} ADD VALUE IF NOT EXISTS {}{}"
                yield Step(compose(template, sql.SQL(enum.bare), label, place), held.owned)


def checked_name(name: str) -> sql.Identifier:
    """Of a column that is to be created."""
    fix = "Under 'columns', list the columns to sync, and give this one another name."
    if name in _SYSTEM_COLUMNS:
        raise Refused(f"PostgreSQL keeps the name '{name}' for a system column. {fix}")
    if "\0" in name:
        raise Refused(f"the name {name!r} holds a NUL character. {fix}")
    _check_length(name, fix)
    return sql.Identifier(name)


def _check_length(name: str, fix: str) -> None:
    if len(name.encode()) > catalog.MAX_NAME_BYTES:
        raise Refused(
            f"the name '{name}' is longer than PostgreSQL's {catalog.MAX_NAME_BYTES} bytes. {fix}"
        )
