"""Gives rows the target's types, and finds the ones that do not fit."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from incsync_assets.contract.layout import Field, Layout
from incsync_assets.contract.types import LOOKS_LIKE_A_CODE, NUMBERS, Family
from incsync_assets.kit.arrow.decimals import decimals
from incsync_assets.kit.arrow.pieces import numbered
from incsync_assets.kit.arrow.types import MAX_DECIMAL_DIGITS, arrow_type_of

Values: TypeAlias = pa.ChunkedArray | pa.Array
_DOES_NOT_FIT = (pa.ArrowInvalid, pa.ArrowNotImplementedError, ValueError, ArithmeticError)


def conformed(layout: Layout, sent: pa.Table) -> tuple[pa.Table, dict[int, str]]:
    """A value that does not fit becomes NULL, and its row's number is listed with the cause.

    Columns beyond the layout's fields pass as they are.
    """
    columns, misfits = list(sent.columns), dict[int, str]()
    for place, field in enumerate(layout.fields):
        converted, failed = _converted(columns[place], field)
        for row in failed:
            value = str(columns[place][row].as_py())[:50]
            held = field.target.type.name
            cause = f"'{field.source.name}' is {value!r}, which is no {held} there"
            misfits.setdefault(row, cause)
        columns[place] = converted
    return numbered(columns), misfits


def with_misfits(layout: Layout, sent: pa.Table) -> pa.Table:
    """As `conformed`, with a last column for the values that did not fit, as they came."""
    columns = list(sent.columns)
    misfits: dict[int, str] = {}
    for place, field in enumerate(layout.fields):
        columns[place], failed = _converted(sent[place], field)
        if field.target.writes == "always":
            misfits |= {row: f"{misfits.get(row, '')} {sent[place][row]}" for row in failed}
    came = map(misfits.get, range(len(sent)))
    return numbered(
        [*columns, pa.array(came, pa.string()) if misfits else pa.nulls(len(sent), pa.string())]
    )


def _converted(values: Values, field: Field) -> tuple[Values, list[int]]:
    wanted = arrow_type_of(field.target)
    with suppress(*_DOES_NOT_FIT):
        return _cast(values, wanted, field), []
    parts: list[pa.Array] = []
    failed, done = [], 0
    for part, length in _bisected(values, wanted, field):
        if part is None:
            failed.append(done)
            part = pa.nulls(1, wanted)
        parts += part.chunks if isinstance(part, pa.ChunkedArray) else [part]
        done += length
    return pa.chunked_array(parts, wanted).combine_chunks(), failed


def _bisected(values: Values, wanted: pa.DataType, field: Field) -> Iterator[tuple[Any, int]]:
    try:
        yield _cast(values, wanted, field), len(values)
    except _DOES_NOT_FIT:
        if len(values) == 1:
            yield None, 1
        else:
            middle = len(values) // 2
            yield from _bisected(values.slice(0, middle), wanted, field)
            yield from _bisected(values.slice(middle), wanted, field)


def _cast(values: Values, wanted: pa.DataType, field: Field) -> Values:
    """Never rounds or cuts: a value arrives as it is, or not at all."""
    if values.type == wanted:
        return values
    if not pa.types.is_string(values.type):
        return cast_typed(values, wanted)
    is_number = field.target.type.family in NUMBERS
    if is_number and field.source.type.family is Family.TEXT:
        _refuse_codes(values)
        values = pc.ascii_trim_whitespace(values) if pa.types.is_decimal(wanted) else values
    if pa.types.is_floating(wanted) and not field.target.type.holds(field.source.type):
        return _unrounded(values, wanted)
    if pa.types.is_binary(wanted) and field.source.type.base.bare == "bytea":
        return pa.array([text and bytes.fromhex(text[2:]) for text in values.to_pylist()], wanted)
    if pa.types.is_timestamp(wanted):
        return values.cast(pa.timestamp("us")).cast(wanted)
    if pa.types.is_date(wanted) and field.source.type.family is not Family.DATE:
        return cast_typed(values.cast(pa.timestamp("us")), wanted)
    if pa.types.is_time(wanted):
        on_a_day = pc.binary_join_element_wise("1970-01-01", values, " ").cast(pa.timestamp("us"))
        return on_a_day.cast(pa.time64("us")).cast(wanted)
    if pa.types.is_integer(wanted) and not field.source.type.is_whole:
        return decimals(values, pa.decimal128(MAX_DECIMAL_DIGITS, 0)).cast(wanted)
    return decimals(values, wanted) if pa.types.is_decimal(wanted) else values.cast(wanted)


def _refuse_codes(texts: Values) -> None:
    if pc.any(pc.match_substring_regex(texts, LOOKS_LIKE_A_CODE)).as_py():
        raise ValueError("it has a leading zero or plus")


def _unrounded(texts: Values, wanted: pa.DataType) -> Values:
    floats = texts.cast(wanted)
    for sent, held in zip(texts.to_pylist(), floats.cast(pa.string()).to_pylist(), strict=True):
        if sent and not Decimal(sent).is_nan() and Decimal(sent) != Decimal(held):
            raise ValueError("it has too many digits")
    return floats


def cast_typed(values: Values, wanted: pa.DataType) -> Values:
    if pa.types.is_integer(values.type) and pa.types.is_decimal(wanted):
        values = values.cast(pa.decimal128(20, 0))
    cast = values.cast(wanted)
    # Arrow drops a time of day without complaint.
    if pa.types.is_date(wanted) and not cast.cast(values.type).equals(values):
        raise ValueError("it has a time of day")
    return cast


def widened(values: Values, wanted: pa.DataType) -> Values:
    """For `ArrowTable.alter`. A column of any type becomes text when it is masked."""
    if pa.types.is_binary(values.type) and pa.types.is_string(wanted):
        texts = (None if own is None else f"\\x{own.hex()}" for own in values.to_pylist())
        return pa.array(texts, wanted)
    return cast_typed(values, wanted)


def spelled_alike(layout: Layout, table: pa.Table) -> pa.Table:
    """Undoes what a target's type does to the spelling of a text that it is given."""
    columns = table.columns
    for place, field in enumerate(layout.fields):
        respell = _RESPELLINGS.get(field.target.type.base.bare)
        # A key's text must stay the one that finds its row.
        if respell and field not in layout.key:
            texts = columns[place].to_pylist()
            columns[place] = pa.array([text and respell(text) for text in texts], pa.string())
    return numbered(columns)


def _plain_json(text: str) -> str:
    def exact(number: str) -> str:
        return (
            str(Fraction(number))
            if len(number) < 1000 and not re.search(r"[eE]-?\+?\d{5}", number)
            else number
        )

    try:
        return json.dumps(
            json.loads(text, parse_float=lambda n: [exact(n)], parse_int=lambda n: [n]),
            sort_keys=True,
        )
    except (ValueError, RecursionError):
        return text


_RESPELLINGS: dict[str, Callable[[str], str]] = {
    "jsonb": _plain_json,
    "uuid": lambda text: text.lower().replace("-", "").strip("{}"),
    "bpchar": lambda text: text.rstrip(" "),
}
