"""A fingerprint of the whole of each of many tables, in a few statements."""

from collections.abc import Collection

from psycopg import sql

from incsync_assets.config.values import TableName
from incsync_assets.connectors.postgres.catalog import FIRST_USER_OID
from incsync_assets.connectors.postgres.fragments import compose, table_identifier
from incsync_assets.connectors.postgres.login import STARTED
from incsync_assets.connectors.postgres.session import Session
from incsync_assets.contract.many_tables import fingerprint
from incsync_assets.errors import Disconnected, IncsyncError

# Each takes a lock on its table and its indexes, and a server has room for a few thousand.
_TABLES_AT_ONCE = 100
# The OID of the ordinary way to store a table.
_HEAP = 2
# The file is the table's as it is now: one that was rewritten after the snapshot looks empty in it.
# After a restore or a crash, places and ids are given out again.
# In a plain table nothing but a write changes a value, as renaming an enum's label would.
_SHAPES = f"""
SELECT n, c.oid::regclass::text AS name, concat(
    current_database(), current_user, c.oid, ' ', row_security_active(c.oid),
    (SELECT string_agg(pg_relation_filenode(relid)::text, ' ' ORDER BY relid)
     FROM pg_partition_tree(c.oid)),
    pg_relation_filenode(c.oid), ' ', ({STARTED}),
    (SELECT string_agg(concat(attnum, attname, ' ', atttypid, ' ', atttypmod), ',' ORDER BY attnum)
     FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)) AS shape,
    relkind = 'r' AND NOT relhassubclass AND relam = {_HEAP} AND NOT EXISTS (
        SELECT FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
        WHERE attrelid = c.oid AND attnum > 0 AND (
            t.oid >= {FIRST_USER_OID} OR attgenerated = 'v' OR typname ~ '^_?(reg|aclitem|money)')
    ) AS is_plain
FROM unnest(%(names)s::text[]) WITH ORDINALITY AS wanted (name, n)
JOIN pg_class c ON c.oid = to_regclass(wanted.name)
WHERE relkind IN ('r', 'p') AND has_table_privilege(c.oid, 'SELECT')
"""
_ROWS = "SELECT {n}, count(*) || ':' || coalesce(sum({hash}), 0) FROM {table} t\n"
_BY_VALUES = sql.SQL("""hashtextextended(ROW(t.*)::text COLLATE "C", 0)""")
# Six times as fast. Each write gives a row another place, and the id of its transaction.
_BY_VERSION = sql.SQL("hashtidextended(t.ctid, t.xmin::text::bigint)")


def fingerprints_of(session: Session, tables: Collection[TableName]) -> dict[TableName, str]:
    found: dict[TableName, str] = {}
    wanted = list(tables)
    for start in range(0, len(wanted), _TABLES_AT_ONCE):
        try:
            with session.aside():
                found |= _of_some(session, wanted[start : start + _TABLES_AT_ONCE])
        except Disconnected:
            raise
        except IncsyncError:
            pass  # These tables then get a run each, which names the one at fault.
    return found


def _of_some(session: Session, tables: list[TableName]) -> dict[TableName, str]:
    server = session.server
    names = [table_identifier(table).as_string() for table in tables]
    shapes = {row.n: row for row in session.rows(_SHAPES, names=names)}
    if not shapes:
        return {}
    # A run may have set another zone, and no worker should start for a small table.
    session.defer("SET LOCAL TimeZone = 'UTC'; SET LOCAL enable_parallel_append = off")
    queries = (
        compose(
            _ROWS, n=n, table=sql.SQL(row.name), hash=_BY_VERSION if row.is_plain else _BY_VALUES
        )
        for n, row in shapes.items()
    )
    return {
        tables[n - 1]: fingerprint(server.identity, server.time_zone, shapes[n].shape, rows)
        for n, rows in session.rows(sql.SQL("UNION ALL ").join(queries))
    }
