"""A set of rows on either side, and the totals and digests that the database computes of it."""

import dataclasses
from collections.abc import Collection, Generator, Iterator
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Literal, Self

from psycopg import sql

from incsync_assets.connectors.postgres.casts import cast
from incsync_assets.connectors.postgres.comparable_values import Side, column_on, key_text
from incsync_assets.connectors.postgres.copy_stream import copy_out
from incsync_assets.connectors.postgres.fragments import (
    FALSE,
    TRUE,
    all_of,
    compose,
    listed,
    names,
    unless,
)
from incsync_assets.connectors.postgres.hashes import key_hash, native_hash, row_hash
from incsync_assets.connectors.postgres.key_conditions import has_key_among
from incsync_assets.connectors.postgres.session import Session
from incsync_assets.connectors.postgres.sums import SummedColumn
from incsync_assets.contract.layout import Field, Layout
from incsync_assets.contract.rows import Digest, Entry, HashRanges
from incsync_assets.contract.schema import Column, Key
from incsync_assets.contract.totals import Totals
from incsync_assets.contract.types import TIMES, Family
from incsync_assets.kit.copy_data import Buffer

if TYPE_CHECKING:
    import pyarrow as pa

    from incsync_assets.kit.arrow.hashes import Hashes


@dataclasses.dataclass(frozen=True)
class SqlRows:
    session: Session
    layout: Layout
    side: Side
    # What follows FROM.
    relation: sql.Composable
    condition: sql.Composable = dataclasses.field(default_factory=lambda: TRUE)
    # True of the rows that a later run will bring.
    unread: sql.Composable = dataclasses.field(default_factory=lambda: FALSE)
    # For events, of which a key may have several: the order in which they travel.
    arrival: sql.Composable | None = None

    def where(self, condition: sql.Composable) -> Self:
        return dataclasses.replace(self, condition=all_of(self.condition, condition))

    def select(self, *expressions: sql.Composable) -> sql.Composed:
        return compose(
            "SELECT {} FROM {} WHERE {}", listed(expressions), self.relation, self.condition
        )

    def marking_unread(self, condition: sql.Composable) -> Self:
        return dataclasses.replace(self, unread=condition)

    def has_key(self) -> sql.Composable:
        key = listed(map(self._column, self.layout.key))
        return compose("({}) IN ({})", key, self.select(key))

    def has_repeated_keys(self) -> bool:
        key = listed(map(self._column, self.layout.key))
        repeated = compose("SELECT EXISTS ({} GROUP BY {} HAVING count(*) > 1)", self.select(), key)
        return bool(self.session.value(repeated))

    def exists(self) -> bool:
        return bool(self.session.value(compose("SELECT EXISTS ({})", self.select())))

    def only(self, keys: Collection[Key]) -> Self:
        return self.where(has_key_among(self.session, self.layout, self.side, keys))

    def only_own(self, keys: Collection[Key]) -> Self:
        """For keys that were read from these very rows, and so are known to fit their columns."""
        return self.where(has_key_among(self.session, self.layout, self.side, keys, own_keys=True))

    def without(self, keys: Collection[Key]) -> Self:
        # The key of a row that another kind of source could not give may be any text.
        as_text = self.side == "target" and self.layout.pulls_rows
        return (
            self.where(
                unless(has_key_among(self.session, self.layout, self.side, keys, as_text=as_text))
            )
            if keys
            else self
        )

    @property
    def copy_format(self) -> Literal["binary"]:
        return "binary"

    def copy_data(self) -> Generator[Buffer, None, None]:
        values = [cast(self._column(f), f.source.type.wire) for f in self.layout.fields]
        return copy_out(self.session, self._in_arrival_order(values + self._kind()))

    def tables(self) -> Generator["pa.Table", None, None]:
        return self._text_tables(self._kind())

    def _kind(self) -> list[sql.Composable]:
        return [kind_of(self.layout.row_kind)] if self.layout.row_kind else []

    def _in_arrival_order(self, values: list[sql.Composable]) -> sql.Composable:
        query = self.select(*values)
        return compose("{} ORDER BY {}", query, self.arrival) if self.arrival else query

    def _text_tables(self, more: list[sql.Composable]) -> Generator["pa.Table", None, None]:
        # Imported late: a sync between two PostgreSQL servers needs no Arrow.
        from incsync_assets.connectors.postgres.text_tables import spelled_for, text_tables

        values = [spelled_for(column_on(self.side, f), f.target) for f in self.layout.fields] + more
        return text_tables(self.session, self._in_arrival_order(values), len(values))

    @cached_property
    def _pulled(self) -> "Hashes":
        from incsync_assets.kit.arrow.hashes import Hashes

        unread = compose("(({}) IS TRUE)::text", self.unread)
        return Hashes.of_sent(self.layout, self._text_tables([unread]))

    def keys(self) -> Iterator[Key]:
        texts = listed(self._key_texts())
        query = self.select(compose("DISTINCT {}", texts) if self.arrival else texts)
        return map(tuple, self.session.stream(query))

    def values(self, *, as_text: bool) -> Iterator[tuple[object, ...]]:
        columns = [column_on(self.side, field) for field in self.layout.fields]
        rows = self.select(*(sql.Identifier(column.name) for column in columns))
        # Qualified, or ORDER BY would take the text in the select list.
        key = listed(compose("r.{}", self._column(field)) for field in self.layout.key)
        order = key if self.layout.key else sql.SQL("r::text")
        shown = listed(readable(column, as_text=as_text) for column in columns)
        return self.session.stream(compose("SELECT {} FROM ({}) r ORDER BY {}", shown, rows, order))

    def versions(self) -> dict[Key, Decimal]:
        if (sequence := self.layout.sequence) is None:
            return {}
        texts = self._key_texts()
        highest = compose("max({})", self._column(sequence))
        if sequence.source.type.family in TIMES:
            highest = compose("extract(epoch FROM {})", highest)
        # NaN sorts last in PostgreSQL, and not at all in Python.
        number = compose("coalesce(replace({}::text, 'NaN', 'Infinity'), '-Infinity')", highest)
        query = compose("{} GROUP BY {}", self.select(number, *texts), listed(texts))
        return {row[1:]: Decimal(row[0]) for row in self.session.rows(query)}

    def totals(self) -> Totals:
        digest = self._key_hash() if self.layout.digests_keys else sql.SQL("0")
        summed = [SummedColumn(field, self.side) for field in self.layout.sums]
        parts = [sql.SQL("count(*)"), compose("coalesce(sum({}), 0)", digest)]
        parts += [part for column in summed for part in column.parts]
        rows, key_digest, *found = self.session.row(self.select(*parts))
        sums = {}
        for column, total, magnitude in zip(summed, found[::2], found[1::2], strict=True):
            specials = (0, 0, 0)
            if not Decimal(total).is_finite():
                finite = self.where(column.is_finite)
                total, magnitude = self.session.row(finite.select(*column.parts))
                specials = self.session.row(self.select(*column.special_counts))
            sums[column.field.source.name] = column.sum(total, magnitude, specials)
        return Totals(rows=rows, key_digest=int(key_digest), sums=sums)

    def fingerprint(self) -> str:
        row = compose("ROW({})", names(column.name for column in self.layout.source_columns))
        digest = compose("count(*) || ':' || coalesce(sum({}), 0)", native_hash(row))
        return str(self.session.value(self.select(digest)))

    def digests(self, within: HashRanges, bits: int, *, values: bool) -> dict[int, Digest]:
        if values and self.layout.pulls_rows:
            return self._pulled.digests(within, bits)
        query = self._within(within).select(
            compose("{} >> {}", self._key_hash(), 64 - bits),
            sql.SQL("count(*)"),
            compose("sum({})", self._row_hash() if values else self._key_hash()),
        )
        # The planner expects a group for each row, and would sort the whole table.
        with self.session.transaction():
            self.session.defer("SET LOCAL enable_sort = off")
            rows = self.session.rows(compose("{} GROUP BY 1", query))
            self.session.defer("SET LOCAL enable_sort TO DEFAULT")
        return {prefix: Digest(count, int(digest)) for prefix, count, digest in rows}

    def entries(self, within: HashRanges, *, values: bool) -> Generator[Entry, None, None]:
        if values and self.layout.pulls_rows:
            yield from self._pulled.entries(within)
            return
        query = self._within(within).select(
            self._key_hash(),
            self._row_hash() if values else sql.SQL("0"),
            compose("({}) IS TRUE", self.unread),
            *self._key_texts(),
        )
        for row in self.session.stream(compose("{} ORDER BY 1", query)):
            yield Entry(row[0], row[3:], row[1], row[2])

    def cancel(self) -> None:
        self.session.cancel()

    def _column(self, field: Field) -> sql.Identifier:
        return sql.Identifier(column_on(self.side, field).name)

    def _key_texts(self) -> list[sql.Composable]:
        return [key_text(self._column(field), field) for field in self.layout.key]

    def _key_hash(self) -> sql.Composable:
        return key_hash(self.layout, self._column) if self.layout.key else self._row_hash()

    def _row_hash(self) -> sql.Composable:
        return row_hash(self.layout, self.side, self._column)

    def _within(self, ranges: HashRanges) -> Self:
        if not ranges.bits:
            return self
        return self.where(
            compose(
                "{} >> {} IN (SELECT unnest({}))",
                self._key_hash(),
                64 - ranges.bits,
                cast(list(ranges.prefixes), "bigint[]"),
            )
        )


def kind_of(column: Column) -> sql.Composed:
    return compose('upper({} COLLATE "C")', cast(sql.Identifier(column.name), "text"))


def readable(column: Column, *, as_text: bool) -> sql.Composable:
    """As text, integers and booleans stay as they are: JSON holds those without loss."""
    name = sql.Identifier(column.name)
    is_plain = column.type.family is Family.INTEGER or column.type.base.bare == "boolean"
    return cast(name, "text") if as_text and not is_plain else name
