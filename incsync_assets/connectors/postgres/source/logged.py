"""A PostgreSQL table at one instant, with the keys that its WAL has named."""

from functools import cached_property
from typing import TYPE_CHECKING

from psycopg import sql

from incsync_assets.connectors.postgres.casts import cast
from incsync_assets.connectors.postgres.comparable_values import key_text
from incsync_assets.connectors.postgres.fragments import compose, listed
from incsync_assets.connectors.postgres.key_conditions import has_key_among, integer_key
from incsync_assets.connectors.postgres.row_set import SqlRows
from incsync_assets.connectors.postgres.source.position import restructured
from incsync_assets.contract.layout import Field, Layout
from incsync_assets.contract.schema import Key
from incsync_assets.kit.log.backlog import BATCH_KEYS
from incsync_assets.kit.log.snapshot import LogSnapshot

if TYPE_CHECKING:
    from incsync_assets.connectors.postgres.source.snapshot import PostgresSnapshot

# The log spells these as a key does.
_PLAIN_TYPES = ("smallint", "integer", "bigint", "text", "character varying", "uuid")
_INTEGERS_IN_A_BATCH = 120_000


class WalSnapshot(LogSnapshot[sql.Composable, SqlRows]):
    plain: "PostgresSnapshot"

    def _unlogged_change(self) -> str | None:
        plain = self.plain
        if (last := plain.last) is None:
            return plain.restart_reason
        came, rewritten = restructured(plain.selection.session, last, plain.now)
        if came or rewritten or last.storage.keys() - plain.now.storage.keys():
            return "it or a partition was rewritten, truncated, attached or detached"
        return None

    @cached_property
    def _stored_key(self) -> Layout:
        """The log names a row by its columns as they are stored."""
        stored = (field.source.underlying for field in self.plain.selection.layout.key)
        return Layout((), tuple(Field(column, column) for column in stored if column))

    @property
    def _keys_in_a_batch(self) -> int:
        # Either side may scan its table for each batch.
        selection = self.plain.selection
        is_quick = integer_key(selection.session, selection.layout, "source")
        return _INTEGERS_IN_A_BATCH if is_quick else BATCH_KEYS

    def _rows_with(self, logged: list[Key]) -> SqlRows:
        selection = self.plain.selection
        has_key = has_key_among(selection.session, self._stored_key, "source", logged)
        return selection.rows_where(has_key)

    def _keys_for(self, logged: list[Key]) -> list[Key]:
        selection, key = self.plain.selection, self.plain.selection.layout.key
        if all(map(_is_plain, key)):
            return logged
        texts, arrays, aliases, columns = [], [], [], zip(*logged, strict=True)
        for n, field in enumerate(key):
            value: sql.Composable = sql.Identifier(f"k{n}")
            if column := field.source.underlying:
                arrays.append(cast(list(next(columns)), "text[]"))
                aliases.append(value)
                value = cast(value, column.type.base.name)
            texts.append(key_text(selection.read(field.source, value), field))
        query = compose(
            "SELECT DISTINCT {} FROM unnest({}) AS logged ({})",
            listed(texts),
            listed(arrays),
            listed(aliases),
        )
        return list(map(tuple, selection.session.rows(query)))


def _is_plain(field: Field) -> bool:
    types = field.source.type, field.target.type
    return not field.source.derivation and all(own.bare in _PLAIN_TYPES for own in types)
