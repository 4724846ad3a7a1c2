"""A set of a source's rows, as SQL."""

import re
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from incsync_assets.connectors.mysql.clean_lines import are_clean
from incsync_assets.connectors.mysql.session import Session
from incsync_assets.connectors.mysql.types import (
    decoded,
    exactly,
    in_brief,
    in_full,
    in_transit,
    literal,
    quoted,
    spelled,
)
from incsync_assets.contract.layout import Field, Layout
from incsync_assets.contract.schema import Column, Key
from incsync_assets.contract.totals import Sum, Totals, float_tolerance
from incsync_assets.contract.types import NUMBERS, TIMES, Family
from incsync_assets.errors import Failed
from incsync_assets.kit.arrow.conversions import conformed
from incsync_assets.kit.arrow.copy_csv import csv_buffers, csv_tables
from incsync_assets.kit.arrow.pieces import holding, numbered, places
from incsync_assets.kit.arrow.sent_rows import Extra, Piece, SentRows
from incsync_assets.kit.copy_data import Buffer


@dataclass(frozen=True)
class MysqlRows(SentRows):
    session: Session
    layout: Layout
    # The rows before any is picked for its key: a select list, what follows FROM, and a condition.
    columns: str
    relation: str
    candidates: str = "TRUE"
    # Where a key may have several rows, the order in which the first wins.
    best_first: str | None = None
    condition: str = "TRUE"
    # For events, the order in which they travel.
    arrival: str | None = None
    unread: str = "FALSE"

    def where(self, condition: str) -> Self:
        return replace(self, condition=f"({self.condition}) AND ({condition})")

    def marking_unread(self, condition: str) -> Self:
        return replace(self, unread=condition)

    def select(self, *expressions: str) -> str:
        rows = f"(SELECT {self.columns} FROM {self.relation} WHERE {self.candidates}) AS r"
        if self.best_first:
            place = f"ROW_NUMBER() OVER (PARTITION BY {self._brief_key} ORDER BY {self.best_first})"
            ranked = f"(SELECT r.*, {place} AS _incsync_place FROM {rows}) AS ranked"
            rows = f"(SELECT * FROM {ranked} WHERE _incsync_place = 1) AS r"
        return f"SELECT {', '.join(expressions)} FROM {rows} WHERE {self.condition}"

    @property
    def _brief_key(self) -> str:
        return ", ".join(in_brief(field.source) for field in self.layout.key)

    def has_key(self) -> str:
        return f"({self._brief_key}) IN ({self.select(self._brief_key)})"

    def has_repeated_keys(self) -> bool:
        repeated = f"{self.select('1')} GROUP BY {self._brief_key} HAVING COUNT(*) > 1 LIMIT 1"
        return bool(self.session.rows(repeated))

    def tied_for_first(self, best_first: str, stays: str) -> list[Key]:
        key = [field.source for field in self.layout.key]
        row = self._line([(quoted(f.source.name), f.source) for f in self.layout.fields])
        ranked = self.where(" AND ".join(f"{quoted(c.name)} IS NOT NULL" for c in key)).select(
            *(quoted(column.name) for column in key),
            f"IF({stays}, SHA2({row}, 256), '') AS _incsync_outcome",
            f"RANK() OVER (PARTITION BY {self._brief_key} ORDER BY {best_first}) AS _incsync_rank",
        )
        texts = ", ".join(f"MIN({spelled(quoted(column.name), column)})" for column in key)
        found = self.session.rows(
            f"SELECT {texts} FROM ({ranked}) AS r WHERE _incsync_rank = 1 "
            f"GROUP BY {self._brief_key} HAVING COUNT(DISTINCT _incsync_outcome) > 1 LIMIT 3"
        )
        return [tuple(map(decoded, texts)) for texts in found]

    def exists(self) -> bool:
        return bool(self.session.rows(f"{self.select('1')} LIMIT 1"))

    def only(self, keys: Collection[Key]) -> Self:
        return replace(self, candidates=f"({self.candidates}) AND ({self._among(keys)})")

    def without(self, keys: Collection[Key]) -> Self:
        return self.where(f"({self._among(keys)}) IS NOT TRUE") if keys else self

    def _among(self, keys: Collection[Key]) -> str:
        return has_key_among([field.source for field in self.layout.key], keys)

    def fingerprint(self) -> str:
        digest = self._digest(self.layout.source_columns)
        [(rows, total)] = self.session.rows(self.select("COUNT(*)", f"COALESCE({digest}, 0)"))
        return f"{rows}:{total}"

    def fingerprints(self, buckets: int) -> dict[int, tuple[int, int]]:
        """A count and a digest for each bucket of keys."""
        key = self._line([(quoted(f.source.name), f.source) for f in self.layout.key])
        # By name, or two columns that swap names would leave it as it was.
        digest = self._digest(sorted(self.layout.source_columns, key=lambda column: column.name))
        query = self.select(f"CRC32({key}) % {buckets}", "COUNT(*)", f"{digest} % {2**48}")
        found = self.session.rows(f"{query} GROUP BY 1")
        return {int(bucket or 0): (rows, int(total or 0)) for bucket, rows, total in found}

    def _digest(self, columns: Sequence[Column]) -> str:
        row = self._line([(quoted(column.name), column) for column in columns])
        return f"SUM(CAST(CONV(LEFT(SHA2({row}, 256), 15), 16, 10) AS UNSIGNED))"

    def totals(self) -> Totals:
        """In the server. The digest of the keys takes pulling them."""
        sums = self.layout.sums
        parts = []
        for field in sums:
            value = in_full(quoted(field.source.name), field.source)
            magnitude = f"SUM(ABS({value}))" if float_tolerance(field) else "0"
            parts += [f"COALESCE(SUM({value}), 0)", f"COALESCE({magnitude}, 0)"]
        [(rows, *totals)] = self.session.rows(self.select("COUNT(*)", *parts))
        of_keys = replace(self, layout=replace(self.layout, sums=()))
        return Totals(
            rows=rows,
            key_digest=SentRows.totals(of_keys).key_digest if self.layout.digests_keys else 0,
            sums={
                field.source.name: Sum(
                    finite=Decimal(str(totals[2 * n])),
                    tolerance=Decimal(str(totals[2 * n + 1])) * float_tolerance(field),
                )
                for n, field in enumerate(sums)
            },
        )

    def _line(self, values: Sequence[tuple[str, Column | None]]) -> str:
        """A row as one line of CSV, which spares the driver an object for each value."""

        def cell(value: str, column: Column | None) -> str:
            text = in_transit(value, column) if column else f"CAST({value} AS BINARY)"
            if column and column.type.family in NUMBERS | TIMES:
                return f"IFNULL({text}, '')"
            return f"""IF({value} IS NULL, '', CONCAT('"', REPLACE({text}, '"', '""'), '"'))"""

        cells = ", ',', ".join(cell(*each) for each in values)
        return f"CAST(CONCAT({cells}) AS BINARY)"

    def pull(self, fields: Sequence[Field], extra: Extra = None) -> Iterator[Piece]:
        values = self._values(fields, extra)
        with closing(self._stream(values)) as batches:
            yield from _parsed(map(self._joined, batches), fields, len(values))

    def copy_data(self) -> Generator[Buffer, None, None]:
        """The server's lines are COPY's already, and are parsed only where a row may be bad."""
        fields = self.layout.fields
        values = self._values(fields, "kind")
        has_dates = any(field.source.type.family in TIMES for field in fields)
        with closing(self._stream(values)) as batches:
            for lines in batches:
                if are_clean(data := self._joined(lines), has_dates=has_dates):
                    yield Buffer(data, len(lines))
                else:
                    good = self.without_bad_rows(_parsed([data], fields, len(values)))
                    yield from (buffer for buffer in csv_buffers(good) if buffer.rows)
        yield Buffer(b"", 0)

    def _values(self, fields: Sequence[Field], extra: Extra) -> list[tuple[str, Column | None]]:
        values: list[tuple[str, Column | None]] = [
            (quoted(f.source.name), f.source) for f in fields
        ]
        if extra == "kind" and self.layout.row_kind:
            values.append((kind_of(self.layout.row_kind), None))
        elif extra == "unread":
            values.append((f"IF({self.unread}, 'true', 'false')", None))
        return values

    def _stream(self, values: list[tuple[str, Column | None]]) -> Generator[list[Any], None, None]:
        order = f" ORDER BY {self.arrival}" if self.arrival else ""
        return self.session.stream(self.select(self._line(values)) + order)

    def _joined(self, lines: list[Any]) -> bytes:
        try:
            return b"\n".join([*lines, b""])
        except TypeError:  # The server gives NULL for a line that is too long.
            raise Failed(
                f"a row is larger than '{self.session.name}' may send. "
                "Raise its max_allowed_packet."
            ) from None

    def cancel(self) -> None:
        self.session.cancel()


def has_key_among(columns: Sequence[Column], keys: Collection[Key]) -> str:
    literals = [[literal(c, text) for c, text in zip(columns, key, strict=True)] for key in keys]
    literals += [
        [_unescaped(c, text) for c, text in zip(columns, key, strict=True)]
        for key in keys
        if any(text and "\\" in text for text in key)
    ]
    whole = [key for key in literals if "NULL" not in key]
    conditions = [_among_whole(columns, whole)] if whole else []
    conditions += [
        " AND ".join(f"{exactly(c)} <=> {value}" for c, value in zip(columns, key, strict=True))
        for key in literals
        if "NULL" in key
    ]
    return " OR ".join(conditions) or "FALSE"


def _among_whole(columns: Sequence[Column], keys: list[list[str]]) -> str:
    rows = ", ".join(f"({', '.join(key)})" for key in keys)
    exact = f"({', '.join(map(exactly, columns))}) IN ({rows})"
    if all(column.type.family is not Family.TEXT for column in columns):
        return exact
    # These let an index serve. Each column goes alone, as MariaDB converts no charset inside a row.
    by_collation = (
        f"{quoted(column.name)} IN ({', '.join(dict.fromkeys(values))})"
        for column, values in zip(columns, zip(*keys, strict=True), strict=True)
    )
    return " AND ".join([*by_collation, exact])


def _unescaped(column: Column, text: str | None) -> str:
    """A bad row's key is known by a text with escapes for the bytes that no target holds."""
    if text is None or column.type.family is not Family.TEXT:
        return literal(column, text)
    escapes = rb"\\(?:0|x([89a-f][0-9a-f]))"
    sent = re.sub(escapes, lambda match: bytes([int(match[1] or b"0", 16)]), text.encode())
    return f"X'{sent.hex()}'"


def kind_of(column: Column) -> str:
    return f"UPPER(CONVERT({quoted(column.name)} USING utf8mb4))"


def _parsed(lines: Iterable[bytes], fields: Sequence[Field], width: int) -> Iterator[Piece]:
    return (_screened(table, fields) for table in csv_tables(lines, width))


def _screened(table: pa.Table, fields: Sequence[Field]) -> Piece:
    causes: dict[int, str] = {}
    for place, field in enumerate(fields):
        column, values = field.source, table[place]
        if invalid := _not_utf8(values):
            cause = f"'{column.name}' holds bytes that are not UTF-8, and do not convert to it"
            causes |= dict.fromkeys(invalid, cause)
            texts = [t if t is None else decoded(t) for t in values.cast(pa.binary()).to_pylist()]
            values = pa.chunked_array([texts], pa.string())
            table = table.set_column(place, table.field(place), values)
        if column.type.family is Family.TEXT:
            cause = f"'{column.name}' holds a NUL character, which source.on_nul can remove"
            causes |= dict.fromkeys(holding(values, "\0"), cause)
        elif column.type.family in TIMES:
            own = Field(column, column)
            rows = {*conformed(Layout((own,), ()), numbered([values]))[1]}
            rows |= {*places(pc.starts_with(values, "0000"))}
            for row in rows:
                causes[row] = (
                    f"'{column.name}' is {values[row]}, which source.on_zero_date can make NULL"
                )
    return table, causes


def _not_utf8(values: pa.ChunkedArray) -> list[int]:
    with suppress(pa.ArrowInvalid):
        values.validate(full=True)
        return []
    texts = values.cast(pa.binary()).to_pylist()
    return [row for row, text in enumerate(texts) if text and decoded(text).encode() != text]
