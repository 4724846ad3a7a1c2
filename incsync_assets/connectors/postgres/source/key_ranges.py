"""Cuts a source into key ranges, in the source's own order."""

from functools import partial

from psycopg import sql

from incsync_assets.connectors.postgres.casts import cast, value_for
from incsync_assets.connectors.postgres.fragments import (
    TRUE,
    all_of,
    any_of,
    compose,
    listed,
    unless,
)
from incsync_assets.connectors.postgres.row_set import SqlRows
from incsync_assets.contract.schema import Key
from incsync_assets.contract.state import KeyRange
from incsync_assets.kit.cursor.key_ranges import MOST_RANGES, counted_ranges, key_ranges

# Without an index, each costs a scan.
_MOST_RANGES_UNINDEXED = 8


def estimate_rows(rows: SqlRows) -> int:
    [plan] = rows.session.value(compose("EXPLAIN (FORMAT JSON) {}", rows.select()))
    return int(plan["Plan"]["Plan Rows"])


def split(rows: SqlRows, size: int, *, indexed: bool) -> list[KeyRange]:
    key = [sql.Identifier("r", field.source.name) for field in rows.layout.key]

    def bound_after(last: Key | None, size: int) -> Key | None:
        rest = rows_in(rows, KeyRange(last, None)).where(unless(_has_null_key(rows)))
        edge = compose("{} ORDER BY {} OFFSET {} LIMIT 2", rest.select(*key), listed(key), size - 1)
        texts = listed(cast(column, "text") for column in key)
        found = rows.session.rows(compose("SELECT {} FROM ({}) AS r", texts, edge))
        return tuple(found[0]) if len(found) == 2 else None

    estimate, columns = estimate_rows(rows), [field.source for field in rows.layout.key]
    extremes = partial(rows.session.row, rows.select(compose("min({0}), max({0})", key[0])))
    if indexed and (counted := counted_ranges(columns, extremes, estimate, size)):
        return counted
    most = MOST_RANGES if indexed else _MOST_RANGES_UNINDEXED
    return key_ranges(bound_after, max(size, estimate // most), most)


def rows_in(rows: SqlRows, keys: KeyRange) -> SqlRows:
    """Rows with a NULL in their key belong to the first range."""
    columns = [field.source for field in rows.layout.key]

    def compared(operator: str, bound: Key | None) -> sql.Composable:
        if bound is None:
            return TRUE
        values = listed(value_for(c, text) for c, text in zip(columns, bound, strict=True))
        names = listed(sql.Identifier(column.name) for column in columns)
        return compose("({}) {} ({})", names, sql.SQL(operator), values)

    inside = all_of(compared(">", keys.after), compared("<=", keys.through))
    if keys.after is None:
        return rows.where(any_of(inside, _has_null_key(rows)))
    return rows.where(all_of(inside, unless(_has_null_key(rows))))


def _has_null_key(rows: SqlRows) -> sql.Composable:
    nullable = (field.source.name for field in rows.layout.key if field.source.nullable)
    return any_of(*(compose("{} IS NULL", sql.Identifier(name)) for name in nullable))
