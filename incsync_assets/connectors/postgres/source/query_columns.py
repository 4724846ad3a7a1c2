"""The columns that a user's own SQL returns."""

from contextlib import suppress

from psycopg import sql

from incsync_assets.connectors.postgres import catalog
from incsync_assets.connectors.postgres.batch import ResultColumn
from incsync_assets.connectors.postgres.casts import cast
from incsync_assets.connectors.postgres.fragments import compose
from incsync_assets.connectors.postgres.session import Session
from incsync_assets.contract.schema import Column
from incsync_assets.errors import Refused
from incsync_assets.kit.cursor.own_sql import LAST_TIE, UserSql

# A result names a domain's base type; the column that it came from names the domain.
_DECLARED = """
SELECT atttypid, atttypmod
FROM unnest(%(tables)s::oid[], %(numbers)s::int[]) WITH ORDINALITY AS c (oid, number, place)
LEFT JOIN pg_attribute ON attrelid = c.oid AND attnum = number ORDER BY place
"""


def describe_query(
    session: Session, query: UserSql[sql.Composable]
) -> tuple[sql.Composable, dict[str, Column]]:
    """The query, with values for its parameters with which it runs, and its columns."""
    query.refuse_row_limits()
    runnable, found = _first_to_run(session, query)
    names = [column.name for column in found]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise Refused(f"source.query returns '{repeated[0]}' twice. Rename one with AS.")
    declared = session.rows(
        _DECLARED, tables=[c.table for c in found], numbers=[c.number for c in found]
    )
    wanted = [
        (oid, modifier) if oid else column.type
        for (oid, modifier), column in zip(declared, found, strict=True)
    ]
    types = catalog.read_types(session, wanted)
    return runnable, {name: Column(name, own) for name, own in zip(names, types, strict=True)}


def _first_to_run(
    session: Session, query: UserSql[sql.Composable]
) -> tuple[sql.Composable, list[ResultColumn]]:
    """The cursor's type is not known yet, so arithmetic on a parameter may need a guess."""

    def describe(null: sql.Composable) -> tuple[sql.Composable, list[ResultColumn]]:
        values = {n: sql.NULL if n.startswith(LAST_TIE) else null for n in query.parameters}
        runnable = compose("{} AS query", query.bound(values))
        with session.savepoint():
            return runnable, session.execute(compose("SELECT * FROM {} LIMIT 0", runnable)).columns

    try:
        return describe(sql.NULL)
    except Refused as error:
        for guess in ("timestamp", "date", "bigint") if query.parameters else ():
            with suppress(Refused):
                return describe(cast(None, guess))
        fix = "GRANT SELECT on it to the role." if "denied" in str(error) else "Mend the SQL."
        raise Refused(f"source.query does not run on {error} {fix}") from None
