"""Rows of text in the binary format of PostgreSQL's COPY, which spares the server its parsing."""

from collections.abc import Generator, Iterable, Sequence
from importlib.util import find_spec

import pyarrow as pa

from incsync_assets.contract.layout import Field
from incsync_assets.contract.types import ColumnType
from incsync_assets.kit.arrow.decimals import decimals
from incsync_assets.kit.arrow.types import MAX_DECIMAL_DIGITS
from incsync_assets.kit.copy_data import Buffer, NotEncodable

# Arrow reads these as PostgreSQL does, or else not at all. `SentRows.pull` gives an instant in UTC
# and without an offset, and so spelled, it has the bytes of a plain timestamp.
_TYPES = {
    "smallint": pa.int16(),
    "integer": pa.int32(),
    "bigint": pa.int64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "timestamp without time zone": pa.timestamp("us"),
    "timestamp with time zone": pa.timestamp("us"),
    "text": pa.string(),
    "character varying": pa.string(),
}


def binary_schema(fields: Sequence[Field]) -> pa.Schema | None:
    """None if these must go as CSV. An install from before the extra had pgpq lacks it."""
    types = [_arrow_type(field.source.type.base) for field in fields]
    if not all(types) or find_spec("pgpq") is None:
        return None
    return pa.schema((f"c{n}", own) for n, own in enumerate(types))


def _arrow_type(own: ColumnType) -> pa.DataType | None:
    if own.bare != "numeric":
        return _TYPES.get(own.bare)
    whole, fraction = own.digits
    fits = min(whole, fraction) >= 0 and whole + fraction <= MAX_DECIMAL_DIGITS
    return pa.decimal128(int(whole + fraction), int(fraction)) if fits else None


def binary_buffers(schema: pa.Schema, tables: Iterable[pa.Table]) -> Generator[Buffer, None, None]:
    from pgpq import ArrowToPostgresBinaryEncoder

    encoder = ArrowToPostgresBinaryEncoder(schema)
    yield Buffer(encoder.write_header(), 0)
    for table in tables:
        try:
            typed = pa.table(list(map(_parsed, table.columns, schema.types)), schema=schema)
        except (ValueError, ArithmeticError):
            raise NotEncodable from None
        for batch in filter(len, typed.to_batches()):
            yield Buffer(encoder.write_batch(batch), len(batch))
    yield Buffer(encoder.finish(), 0)


def _parsed(texts: pa.ChunkedArray, wanted: pa.DataType) -> pa.ChunkedArray:
    return decimals(texts, wanted) if pa.types.is_decimal(wanted) else texts.cast(wanted)
