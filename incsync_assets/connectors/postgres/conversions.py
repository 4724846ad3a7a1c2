"""Casts a value to the target's type, and tells whether that loses anything."""

from psycopg import sql

from incsync_assets.connectors.postgres.casts import cast
from incsync_assets.connectors.postgres.fragments import any_of, compose
from incsync_assets.contract.layout import Field
from incsync_assets.contract.types import LOOKS_LIKE_A_CODE, NUMBERS, TIMES, ColumnType, Family

# The ways to write a time that the server settles by neither its DateStyle nor its clock.
_DAY = r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d{8}|[a-z]{3,} \d\d?,? \d{4}|\d\d?[ -][a-z]{3,}[ -]\d{4})"
_CLOCK = r"\d\d?:\d\d(:\d\d(\.\d{1,6}0*)?)?( ?[ap]m)?"
_UTC, _ANY_ZONE = r"( ?(z|utc|[+-]00(:?00)?))?", r"( ?[a-z+-].*)?"
_PLAIN_FORMS = {
    "date": f"{_DAY}([ t]{_CLOCK}{_UTC})?|-?infinity",
    "timestamp without time zone": f"{_DAY}([ t]{_CLOCK}{_UTC})?|-?infinity",
    "timestamp with time zone": f"{_DAY}([ t]{_CLOCK}{_ANY_ZONE})?|-?infinity",
    "time without time zone": _CLOCK,
    "time with time zone": _CLOCK + _ANY_ZONE,
    # A bare number has no unit.
    "interval": r".*[a-z:].*",
}
# These take in whatever they are given, and keep a part of it.
_CUTTING = ("name", '"char"', "oid")


def converted(value: sql.Composable, field: Field) -> sql.Composable:
    """A value in transit as the target's type. Length limits are left to the assignment."""
    source, target = field.source.type.base, field.target.type
    if target.base.bare == "boolean" and _is_a_flag(source):
        value = cast(value, "integer")
    elif source.family is Family.FLOAT and target.base.bare == "numeric":
        value = cast(value, "text")  # The direct cast keeps only 6 or 15 digits.
    return cast(value, target.unlimited)


def loses(value: sql.Composable, field: Field) -> sql.Composable | None:
    """True of a source's value that its conversion changes.

    None where none can be changed, or where both sides are compared in a type that shows it.
    """
    source, target = field.source.type.base, field.target.type.base
    if target.holds(source) or target.family is Family.TEXT or not target.portable:
        return None
    text = cast(value, "text")
    if source.family is Family.TEXT or not source.portable:
        return _parsing_loses(text, target)
    if target.family is Family.FLOAT or (target.bare == "numeric" and target.digits[1] < 0):
        return _digits_lost(text, target)
    if target.family in NUMBERS or {source.family, target.family} <= TIMES or "json" in source.bare:
        return None
    back = converted(value, field)
    if target.bare == "boolean" and _is_a_flag(source):
        return compose("{} NOT IN (0, 1)", cast(value, "integer"))
    return compose("{} <> {}", cast(back, source.unlimited), value)


def _is_a_flag(source: ColumnType) -> bool:
    return source.family is Family.INTEGER or source.bare == '"bit"'


def _parsing_loses(text: sql.Composable, target: ColumnType) -> sql.Composable | None:
    parsed = cast(text, target.unlimited)
    if target.family in NUMBERS:
        is_code = compose("{} ~ {}", text, LOOKS_LIKE_A_CODE)
        return is_code if target.bare == "money" else any_of(is_code, _digits_lost(text, target))
    if forms := _PLAIN_FORMS.get(target.bare):
        is_odd = compose("{} !~* {}", text, rf"^\s*({forms})\s*$")
        exact = "timestamp" if target.family is Family.DATE else target.bare
        return any_of(is_odd, compose("{} <> {}", cast(text, exact), parsed))
    if target.array_of and target.innermost.family is not Family.TEXT:
        items = cast(cast(parsed, "text"), "text[]")
        return compose("{} <> {}", items, cast(text, "text[]"))
    return compose("{} <> {}", cast(parsed, "text"), text) if target.bare in _CUTTING else None


def _digits_lost(text: sql.Composable, target: ColumnType) -> sql.Composable:
    # NaN and the infinities have no digits.
    return compose(
        "CASE WHEN {} !~* 'n' THEN {} <> {} END",
        text,
        cast(text, "numeric"),
        cast(cast(cast(text, target.name), "text"), "numeric"),
    )
