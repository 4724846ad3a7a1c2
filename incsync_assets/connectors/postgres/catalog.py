"""Reads tables and types from PostgreSQL's catalog."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from psycopg import sql

from incsync_assets.config.values import TableName
from incsync_assets.connectors.postgres.fragments import compose, table_identifier
from incsync_assets.connectors.postgres.session import Query, Session
from incsync_assets.contract.schema import Column
from incsync_assets.contract.types import FAMILIES, ColumnType, Family
from incsync_assets.errors import Failed, Refused

MAX_NAME_BYTES = 63
FIRST_USER_OID = 16384

# In the queries that go with a description, the table's OID.
_DESCRIBED = "current_setting('incsync.table')::oid"
DESCRIBED = sql.SQL(_DESCRIBED)

# In a schema that the role may not use, to_regclass would be an error.
_NAMED = """(
SELECT to_regclass({name})::oid WHERE NOT EXISTS (
    SELECT FROM pg_namespace WHERE nspname = {schema} AND NOT has_schema_privilege(oid, 'USAGE')))
"""
# The name is looked up once, as another table may take it between two statements.
_DESCRIBE = "SELECT set_config('incsync.table', coalesce({}, 0)::text, true)"
_RELATION = """
SELECT c.oid, c.relkind AS kind, n.nspname AS schema, c.relname AS name,
       format('%I.%I', n.nspname, c.relname) AS qualified,
       pg_has_role(c.relowner, 'USAGE') AS owned, row_security_active(c.oid) AS row_security,
       c.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid) AS inherited,
       has_any_column_privilege(c.oid, 'SELECT') AS may_read_some,
       has_table_privilege(c.oid, 'SELECT') AS may_read_all,
       ARRAY(SELECT DISTINCT tgname::text FROM pg_trigger WHERE NOT tgisinternal
             AND tgrelid = ANY (c.oid || ARRAY(SELECT relid::oid FROM pg_partition_tree(c.oid)))
       ) AS triggers
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.oid = {oid} AND c.relkind IN ('r', 'p', 'v', 'm', 'f')
"""
_COLUMNS = """
SELECT attname AS name, attnum AS number,
       atttypid AS type, atttypmod AS modifier, NOT attnotnull AS nullable,
       atthasdef OR attidentity <> '' AS has_default,
       CASE WHEN attgenerated <> '' THEN 'never' WHEN attidentity = 'a' THEN 'on insert'
            ELSE 'always' END AS writes,
       col_description(attrelid, attnum) AS remark
FROM pg_attribute WHERE attrelid = {oid} AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_UNIQUE_KEYS = """
SELECT indisprimary AS is_primary,
       ARRAY(SELECT attname::text FROM unnest(indkey) WITH ORDINALITY AS k (number, place)
             JOIN pg_attribute ON attrelid = indrelid AND attnum = number
             WHERE place <= indnkeyatts ORDER BY place) AS columns
FROM pg_index
WHERE indrelid = {oid} AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL
"""
_TYPES = """
SELECT t.oid, wanted.modifier, format_type(t.oid, wanted.modifier) AS name,
       format_type(t.oid, -1) AS bare, t.typtype AS kind, t.typbasetype AS base,
       t.typtypmod AS base_modifier, t.typrelid AS relation,
       CASE WHEN t.typlen = -1 AND t.typtype = 'b' THEN nullif(t.typelem, 0) END AS element,
       t.typsend::oid <> 0 AND t.typname !~ '^reg' AS sends,
       nullif(t.typnamespace::regnamespace::text, 'pg_catalog') AS schema
FROM {} AS wanted (oid, modifier)
JOIN pg_type t ON t.oid = wanted.oid
"""
# Those whose names do not depend on the search path.
_BUILT_IN_TYPES = f"""(
SELECT DISTINCT atttypid, atttypmod FROM pg_attribute
WHERE attrelid = {{oid}} AND attnum > 0 AND atttypid < {FIRST_USER_OID}
  AND pg_type_is_visible(atttypid))
"""
_USER_TYPE = """
SELECT (SELECT quote_ident(extname) FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
        WHERE classid = 'pg_type'::regclass AND objid = %(oid)s AND deptype = 'e') AS extension,
       ARRAY(SELECT enumlabel::text FROM pg_enum
             WHERE enumtypid = %(oid)s ORDER BY enumsortorder) AS labels,
       (SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder)
        FROM pg_enum WHERE enumtypid = %(oid)s) AS quoted_labels,
       -- A check that calls the source's own functions could not be created in the target.
       ARRAY(SELECT pg_get_constraintdef(c.oid) FROM pg_constraint c
             WHERE contypid = %(oid)s AND contype = 'c' AND convalidated AND NOT EXISTS (
                 SELECT FROM pg_depend WHERE classid = 'pg_constraint'::regclass AND objid = c.oid
                    AND refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass))) AS checks
"""
_COPY_SETTING = "SELECT set_config(%(target)s, current_setting(%(source)s), true)"


@dataclass(frozen=True)
class Relation:
    oid: int
    kind: str
    schema: str
    name: str
    # Quoted where needed, for SQL and for people alike.
    qualified: str
    owned: bool
    row_security: bool
    # Whether it has children by inheritance, to which its unique indexes do not reach.
    inherited: bool
    # Of its columns.
    may_read_some: bool
    may_read_all: bool
    # The names of its own, and of its partitions'.
    triggers: list[str]


class Description(NamedTuple):
    relation: Relation
    columns: dict[str, Column]
    primary_key: tuple[str, ...]
    unique_keys: tuple[frozenset[str], ...]
    # The first row of each further query.
    more: list[Any]


def describe(
    session: Session, name: TableName, *more: sql.Composable, with_guesses: bool = False
) -> Description | None:
    """In one trip, unless the table has arrays or types of its own."""
    queries: list[Query] = [
        compose(_DESCRIBE, _named(name)),
        *(query.format(oid=_DESCRIBED) for query in (_RELATION, _COLUMNS, _UNIQUE_KEYS)),
        *more,
    ]
    # Later tables mostly have the first one's types.
    is_first = not (session.is_connected and _built_in_types(session))
    queries += [_TYPES.format(_BUILT_IN_TYPES.format(oid=_DESCRIBED))] * is_first
    with session.greeting_with(*queries):
        _, found, columns, keys, *others = (each.rows for each in session.together(*queries))
    types = others.pop() if is_first else []
    if (relation := _found(session, name, found)) is None:
        return None
    _built_in_types(session).update(
        ((row.oid, row.modifier), _type(session, row))
        for row in types
        if not (row.element or row.schema)
    )
    described = _columns(session, columns, with_guesses=with_guesses)
    return Description(relation, described, *_keys(keys), [rows[0] for rows in others])


def is_missing(session: Session, name: TableName) -> bool:
    """One small query, where a description is four or more."""
    is_there = session.value(compose("SELECT {} IS NOT NULL", _named(name)))
    return not (is_there or _found(session, name, ()))


def find_relation(session: Session, name: TableName) -> Relation | None:
    return _found(session, name, session.rows(compose(_RELATION, oid=_named(name))))


def _named(name: TableName) -> sql.Composed:
    return compose(_NAMED, name=table_identifier(name).as_string(), schema=name.schema)


def _found(session: Session, name: TableName, rows: Sequence[Any]) -> Relation | None:
    if name.schema is not None and not rows:
        session.remembered(("schema", name.schema), partial(_require_usage, session, name.schema))
    return Relation(*rows[0]) if rows else None


def _require_usage(session: Session, schema: str) -> None:
    found = session.row(
        "SELECT quote_ident(nspname) AS name, has_schema_privilege(oid, 'USAGE') AS usable "
        "FROM pg_namespace WHERE nspname = %(schema)s",
        schema=schema,
    )
    if found and not found.usable:
        raise lacking(session, f"use the schema {found.name}", f"USAGE ON SCHEMA {found.name}")


def written_relation(session: Session, name: TableName) -> Relation:
    if (relation := find_relation(session, name)) is None:
        raise Failed(f"the target table {name} was dropped during the run. Run again.")
    return relation


def lacking(session: Session, ability: str, privilege: str, otherwise: str = "") -> Refused:
    return Refused(
        f"the role {session.role} may not {ability}.{otherwise}\n"
        f"Run on {session.name}:  GRANT {privilege} TO {session.role};"
    )


def read_columns(session: Session, oid: int) -> dict[str, Column]:
    return _columns(session, session.rows(compose(_COLUMNS, oid=oid)), with_guesses=False)


def _columns(session: Session, rows: Sequence[Any], *, with_guesses: bool) -> dict[str, Column]:
    types = read_types(session, [(row.type, row.modifier) for row in rows])
    return {
        row.name: Column(
            row.name,
            column_type,
            row.nullable,
            row.has_default,
            row.writes,
            row.number,
            is_guessed=with_guesses and guess_remark(column_type.name) in (row.remark or ""),
        )
        for row, column_type in zip(rows, types, strict=True)
    }


def guess_remark(type_name: str) -> str:
    """A column's comment. It names the type, so that it lapses when someone chooses another."""
    return f"incsync guessed the type {type_name}."


def read_keys(session: Session, oid: int) -> tuple[tuple[str, ...], tuple[frozenset[str], ...]]:
    """The primary key, and all sets of columns that are unique."""
    return _keys(session.rows(compose(_UNIQUE_KEYS, oid=oid)))


def _keys(rows: Sequence[Any]) -> tuple[tuple[str, ...], tuple[frozenset[str], ...]]:
    primary = next((tuple(row.columns) for row in rows if row.is_primary), ())
    return primary, tuple(frozenset(row.columns) for row in rows)


def read_types(session: Session, wanted: list[tuple[int, int]]) -> list[ColumnType]:
    """Describes each pair of a type's OID and its modifier."""
    built_in = _built_in_types(session)
    described = dict(built_in)
    if unknown := [pair for pair in wanted if pair not in built_in]:
        with _qualifying_names(session):
            described |= zip(unknown, _types(session, unknown), strict=True)
        built_in |= {pair: described[pair] for pair in unknown if pair[0] < FIRST_USER_OID}
    return [described[pair] for pair in wanted]


def _built_in_types(session: Session) -> dict[tuple[int, int], ColumnType]:
    return session.remembered("built-in types", dict)


@contextmanager
def _qualifying_names(session: Session) -> Iterator[None]:
    """A type's name must not depend on a search path, which the other side does not share."""
    with session.transaction():
        session.defer(_COPY_SETTING, source="search_path", target="incsync.search_path")
        session.defer("SET LOCAL search_path = pg_catalog")
        yield
        session.defer(_COPY_SETTING, source="incsync.search_path", target="search_path")


def _types(session: Session, wanted: Iterable[tuple[int, int]]) -> list[ColumnType]:
    wanted = list(wanted)
    oids, modifiers = map(list, zip(*set(wanted), strict=True)) if wanted else ([], [])
    rows = session.rows(compose(_TYPES, compose("unnest({}::oid[], {}::int[])", oids, modifiers)))
    described = {(row.oid, row.modifier): _type(session, row) for row in rows}
    return [described[pair] for pair in wanted]


def _type(session: Session, row: Any) -> ColumnType:
    common = {"name": row.name, "bare": row.bare, "oid": row.oid, "modifier": row.modifier}
    if row.element:
        [element] = _types(session, [(row.element, row.modifier)])
        return ColumnType(
            **common,
            family=Family.OTHER,
            labels=element.labels,
            portable=element.portable,
            array_of=element,
            parts=(element,),
        )
    if row.schema is None:
        family = FAMILIES.get(row.bare, Family.OTHER)
        return ColumnType(**common, family=family, portable=row.sends and row.kind != "c")

    extras = session.row(_USER_TYPE, oid=row.oid)
    common |= {"portable": False, "schema": row.schema, "extension": extras.extension}
    if row.kind == "d":
        [base] = _types(session, [(row.base, row.base_modifier)])
        definition = " ".join([f"CREATE DOMAIN {row.bare} AS {base.name}", *extras.checks])
        return ColumnType(
            **common,
            family=base.family,
            labels=base.labels,
            domain_of=base,
            definition=definition,
            parts=(base,),
        )
    if row.kind == "e":
        definition = f"CREATE TYPE {row.bare} AS ENUM ({extras.quoted_labels or ''})"
        labels = tuple(extras.labels)
        return ColumnType(**common, family=Family.OTHER, labels=labels, definition=definition)
    if row.kind == "c":
        members = session.rows(compose(_COLUMNS, oid=row.relation))
        parts = tuple(_types(session, [(member.type, member.modifier) for member in members]))
        body = ", ".join(
            f"{table_identifier(TableName(None, member.name)).as_string()} {part.name}"
            for member, part in zip(members, parts, strict=True)
        )
        definition = f"CREATE TYPE {row.bare} AS ({body})"
        return ColumnType(
            **common,
            family=Family.OTHER,
            definition=definition,
            parts=parts,
            members=tuple(member.name for member in members),
        )
    subtype = session.value("SELECT rngsubtype FROM pg_range WHERE rngtypid = %(oid)s", oid=row.oid)
    parts = tuple(_types(session, [(subtype, -1)] if subtype else []))
    return ColumnType(**common, family=Family.OTHER, parts=parts)
