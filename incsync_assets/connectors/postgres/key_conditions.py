"""Picks rows by their keys, in a way that lets an index serve."""

from collections.abc import Collection

from psycopg import sql

from incsync_assets.connectors.postgres.casts import cast
from incsync_assets.connectors.postgres.comparable_values import Side, column_on, key_text
from incsync_assets.connectors.postgres.fragments import all_of, any_of, compose, listed
from incsync_assets.connectors.postgres.session import Session
from incsync_assets.contract.layout import Field, Layout
from incsync_assets.contract.schema import Column, Key
from incsync_assets.contract.types import Family


def has_key_among(
    session: Session,
    layout: Layout,
    side: Side,
    keys: Collection[Key],
    *,
    own_keys: bool = False,
    as_text: bool = False,
) -> sql.Composable:
    column = integer_key(session, layout, side)
    if column and _may_cast(layout.key[0], side, own_keys, as_text) and (None,) not in keys:
        numbers = "{" + ",".join([str(text) for (text,) in keys]) + "}"
        array = cast(numbers, f"{column.type.base.bare}[]")
        return compose("{} = ANY ({})", sql.Identifier(column.name), array)
    by_nulls: dict[tuple[bool, ...], list[Key]] = {}
    for key in keys:
        by_nulls.setdefault(tuple(text is None for text in key), []).append(key)
    return any_of(
        *(_among_alike(layout, side, alike, own_keys, as_text) for alike in by_nulls.values())
    )


def integer_key(session: Session, layout: Layout, side: Side) -> Column | None:
    """Where the server can look for many keys in one scan, as it can since version 14."""
    if len(layout.key) != 1 or session.connection.info.server_version < 140_000:
        return None
    [field] = layout.key
    is_integer = {field.source.type.family, field.target.type.family} == {Family.INTEGER}
    return column_on(side, field) if is_integer else None


def _may_cast(field: Field, side: Side, own_keys: bool, as_text: bool) -> bool:
    """Casting the keys lets an index serve, but only a type that holds them all is safe."""
    holds = field.target.type.holds(field.source.type) and not as_text
    return own_keys or side == "source" or holds


def _among_alike(
    layout: Layout, side: Side, keys: list[Key], own_keys: bool, as_text: bool
) -> sql.Composable:
    """The keys all have NULLs in the same columns, usually in none."""
    held: list[sql.Composable] = []
    wanted: list[sql.Composable] = []
    nulls, arrays, aliases = [], [], []
    for n, (field, texts) in enumerate(zip(layout.key, zip(*keys, strict=True), strict=True)):
        column, alias = sql.Identifier(column_on(side, field).name), sql.Identifier(f"k{n}")
        if texts[0] is None:
            nulls.append(compose("{} IS NULL", column))
            continue
        arrays.append(cast(list(texts), "text[]"))
        aliases.append(alias)
        if _may_cast(field, side, own_keys, as_text):
            held.append(column)
            wanted.append(cast(alias, column_on(side, field).type.base.bare))
        else:
            held.append(key_text(column, field))
            wanted.append(alias)
    if not held:
        return all_of(*nulls)
    membership = compose(
        "({}) IN (SELECT {} FROM unnest({}) AS _incsync_keys ({}))",
        listed(held),
        listed(wanted),
        listed(arrays),
        listed(aliases),
    )
    return all_of(membership, *nulls)
