"""The types of a file's columns: as the config spells them, and as the target has them."""

import re
from dataclasses import replace
from functools import cache

import pyarrow as pa

from incsync_assets.contract.layout import Layout
from incsync_assets.contract.types import ColumnType, Family, built_in
from incsync_assets.errors import Refused, did_you_mean
from incsync_assets.kit.arrow.types import PLAIN_TYPES, arrow_type

_BARE_NAMES = {
    name: name for name in (*PLAIN_TYPES, "numeric", "text", "json", "jsonb", "uuid", "interval")
} | {
    "int": "integer",
    "decimal": "numeric",
    "float": "double precision",
    "double": "double precision",
    "bool": "boolean",
    "string": "text",
    "varchar": "text",
    "time": "time without time zone",
    "time without time zone": "time without time zone",
    "timestamp": "timestamp without time zone",
    "timestamptz": "timestamp with time zone",
}


@cache
def file_type(spelled: str) -> ColumnType:
    """An array, such as date[], is held as JSON."""
    if item_type(spelled):
        return file_type("jsonb")
    parts = re.fullmatch(
        r"([a-z ]+?) ?(?:\((\d{1,4})(?:, ?(\d{1,4}))?\))?", spelled.strip().lower()
    )
    if not parts or parts[1] not in _BARE_NAMES:
        raise Refused(
            f"source.types has the unknown type '{spelled}'. {did_you_mean(spelled, _BARE_NAMES)}"
        )
    bare = _BARE_NAMES[parts[1]]
    limits = (int(parts[2]), int(parts[3] or 0)) if parts[2] and bare == "numeric" else ()
    own = built_in(bare, *limits)
    return replace(own, arrow=arrow_type(own))


def item_type(spelled: str) -> ColumnType | None:
    return file_type(spelled.removesuffix("[]")) if spelled.endswith("[]") else None


def like(held: ColumnType) -> ColumnType:
    """For a column that the target has. Its own limits are the target's to enforce."""
    base = held.base
    if base.family is Family.TEXT or base.bare not in _BARE_NAMES:
        return file_type("text")
    # Arrow would hold 1234 for a column of hundreds. As text, the target sees that it would round.
    if base.bare == "numeric" and base.digits[1] < 0:
        return file_type("text")
    return file_type(base.name if base.bare == "numeric" else base.bare)


def has_plain_key(layout: Layout) -> bool:
    """Whether the target reads each key that is good here, and takes no two of them for one."""

    def is_plain(own: ColumnType) -> bool:
        if arrow_type(own) == pa.string():
            return own.base.bare in ("text", "character varying", "uuid")
        return own.family is not Family.FLOAT

    return all(is_plain(field.target.type) for field in layout.key)


def for_target(held: ColumnType, given: ColumnType | None, was: str | None) -> ColumnType:
    """The target's type, unless the config or the last run says more: a scale, or a text's kind."""
    own = like(held)
    if given and own.name == "numeric" == given.bare:
        return given
    meant = given or (file_type(was) if was else own)
    # Outside PostgreSQL, text stands for the types that Arrow lacks.
    is_kept_as_text = held.arrow == meant.arrow == pa.string() and meant.family is Family.OTHER
    return meant if is_kept_as_text and own.family is Family.TEXT else own
