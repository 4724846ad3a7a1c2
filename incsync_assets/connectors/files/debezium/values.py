"""Debezium's spellings of values, and the types that its schemas give them."""

import base64
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any

from incsync_assets.connectors.files import times
from incsync_assets.connectors.files.json_lines import Number

Decode = Callable[[Any], Any]

# A unit of time is named by the digits that it has after the second.
MILLI, MICRO, NANO = 3, 6, 9
EPOCH = datetime(1970, 1, 1)
_UNITS = {"": MILLI, "Micro": MICRO, "Nano": NANO}
_PLAIN = {
    "int8": "smallint",
    "int16": "smallint",
    "int32": "integer",
    "int64": "bigint",
    "float": "real",
    "float32": "real",
    "double": "double precision",
    "float64": "double precision",
    "boolean": "boolean",
    "bytes": "bytea",
    "string": "text",
}
_NAMED_STRINGS = {
    "ZonedTimestamp": "timestamptz",
    "Json": "jsonb",
    "Uuid": "uuid",
}
_ISO_STRINGS = {"IsoDate": "date", "IsoTime": "time", "IsoTimestamp": "timestamp"}
_ISO_INTERVAL = r"P(-?\d+)Y(-?\d+)M(-?\d+)DT(-?\d+)H(-?\d+)M(-?\d+(?:\.\d+)?)S"
# Of the longest number that PostgreSQL holds, in base64.
_LONGEST_DECIMAL = 82_000


def by_schema(field: dict[str, Any]) -> tuple[str, Decode]:
    """The name of a field's type, and how to decode a value that is not null."""
    logical = field.get("name", "").rpartition(".")[2]
    if logical == "Decimal":
        scale = int(field["parameters"]["scale"])
        digits = field["parameters"].get("connect.decimal.precision")
        # A negative scale stands for zeros before the point.
        limits = digits and f"({int(digits) - min(scale, 0)},{max(scale, 0)})"
        type_name = f"numeric{limits or ''}"
        return (
            type_name,
            lambda value: value if isinstance(value, Number) else decimal(value, scale),
        )
    if logical == "VariableScaleDecimal":
        return "numeric", lambda value: decimal(value["value"], value["scale"])
    if logical == "Date":
        return "date", date
    if logical == "Interval":
        return "interval", interval
    if logical in _ISO_STRINGS:
        return _ISO_STRINGS[logical], without_zone
    if timed := re.fullmatch("(|Micro|Nano)(Time|Timestamp|Duration)", logical):
        # MySQL's TIME may be negative, or longer than a day.
        type_name, spell = ("timestamp", moment) if timed[2] == "Timestamp" else ("interval", span)
        return type_name, lambda value: spell(value, _UNITS[timed[1]])
    if field["type"] == "array" and "items" in field:
        item = _or_null(field["items"])
        return "jsonb", lambda items: [item(each) for each in items]
    # A geometry stays as Debezium's own type spells it.
    if field["type"] == "struct" and not field.get("name", "").startswith("io.debezium.data"):
        members = {each["field"]: _or_null(each) for each in field.get("fields", ())}
        return "jsonb", lambda value: {k: members.get(k, as_it_is)(v) for k, v in value.items()}
    type_name = _NAMED_STRINGS.get(logical) or _PLAIN.get(field["type"], "jsonb")
    return type_name, hexadecimal if type_name == "bytea" else as_it_is


def _or_null(field: dict[str, Any]) -> Decode:
    decode = by_schema(field)[1]
    return lambda value: None if value is None else decode(value)


def as_it_is(value: Any) -> Any:
    return value


def without_schema(value: Any) -> Any:
    """A decimal of variable scale is the one value that tells its own type."""
    if isinstance(value, list):
        return [without_schema(each) for each in value]
    if isinstance(value, dict) and value.keys() == {"scale", "value"}:
        return decimal(value["value"], value["scale"])
    return value


def decimal(text: str, scale: Any) -> Number:
    if abs(int(scale)) > 16_383 or len(text) > _LONGEST_DECIMAL:
        raise ValueError("beyond any database's numbers")
    unscaled = int.from_bytes(base64.b64decode(text, validate=True), signed=True)
    # Python refuses to spell an int of over 4,300 digits, but not a Decimal.
    return Number(f"{Decimal(f'{Decimal(unscaled)}e{-int(scale)}'):f}")


def without_zone(text: str) -> str:
    """As ISO strings, even dates and times that have no zone end in Z."""
    return text.removesuffix("Z")


def hexadecimal(text: str) -> str:
    return "\\x" + base64.b64decode(text, validate=True).hex()


def date(days: str) -> str:
    return (EPOCH + timedelta(days=int(days))).date().isoformat()


def moment(count: str, unit: int) -> str:
    return (EPOCH + timedelta(microseconds=_microseconds(count, unit))).isoformat(" ")


def span(count: str, unit: int) -> str:
    return times.span(Fraction(_microseconds(count, unit), 10**6))


def interval(text: str) -> str:
    """From ISO 8601 to PostgreSQL's own spelling, by which a target's values are compared."""
    if not (found := re.fullmatch(_ISO_INTERVAL, text)):
        return text
    years, months, days, hours, minutes, seconds = map(Fraction, found.groups())
    months += 12 * years
    years = Fraction(int(months / 12))
    parts, sign = [], ""
    for count, unit in ((years, "year"), (months - 12 * years, "mon"), (days, "day")):
        if count:
            parts.append(f"{sign * (count > 0)}{count} {unit}{'s' * (count != 1)}")
            sign = "+" * (count < 0)
    seconds += 3600 * hours + 60 * minutes
    if seconds or not parts:
        parts.append(sign * (seconds > 0) + times.span(seconds))
    return " ".join(parts)


def _microseconds(count: str, unit: int) -> int:
    whole, rest = divmod(int(count) * 10**MICRO, 10**unit)
    if rest:
        raise ValueError("finer than a microsecond")
    return int(whole)
