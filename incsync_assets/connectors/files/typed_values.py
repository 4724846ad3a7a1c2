"""Reads a file's texts as values of their types, and spells them as PostgreSQL does."""

import json
import math
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from datetime import time
from decimal import Decimal
from functools import cache, cached_property
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

from incsync_assets.connectors.files import guesses, times
from incsync_assets.connectors.files.clues import COMMAS, Clues
from incsync_assets.connectors.files.content import Content
from incsync_assets.connectors.files.scheme import FilesConfig
from incsync_assets.connectors.files.types import file_type
from incsync_assets.contract.types import NUMBERS, TIMES, ColumnType, Family
from incsync_assets.errors import Refused
from incsync_assets.kit.arrow.decimals import fitted
from incsync_assets.kit.arrow.pieces import holding

_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,4})?|(?i:nan|[+-]?inf(inity)?)"
_BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "1"), "true") | dict.fromkeys(
    ("false", "f", "no", "n", "0"), "false"
)


class _MarkUnknown(Exception):
    pass


class Reading:
    """One file's. What is ambiguous in a value is settled by the config, or by other values."""

    def __init__(
        self,
        content: Content,
        clues: Clues,
        types: Mapping[str, ColumnType],
        config: FilesConfig,
        inferred: Collection[str],
    ) -> None:
        self.content, self._types, self._config, self._inferred = content, types, config, inferred
        self.clues = clues
        # The keys and the checks go over the same values again.
        self._plain: dict[str, list[tuple[int, int]]] = {}

    def _may_group_by_points(self, name: str) -> bool:
        """A number that the format itself marks as one has a decimal point."""
        if not (self.content.delimiter or self.clues.has_strings(name)):
            return False
        return bool(self._config.decimal or self.content.delimiter == ";" or self.clues.has(COMMAS))

    @cached_property
    def _decimal_mark(self) -> str | None:
        if self._config.decimal:
            return self._config.decimal
        seen = [mark for mark in ".," if self.clues.has(mark)]
        return seen[0] if len(seen) == 1 else None

    @cached_property
    def _date_order(self) -> times.Order | None:
        if self._config.date_order:
            return self._config.date_order
        day_first, month_first = self.clues.has("dmy"), self.clues.has("mdy")
        return None if day_first == month_first else "dmy" if day_first else "mdy"

    def values(
        self, name: str, texts: pa.ChunkedArray, first: int
    ) -> tuple[pa.ChunkedArray, dict[int, str]]:
        """Also the causes for which some are none. `first` is the number of the first record."""
        own = self._types[name]
        if own.family is Family.TEXT:
            return texts, dict.fromkeys(holding(texts, "\0"), f"'{name}' holds a NUL character")
        causes: dict[int, str] = {}
        if name in self._inferred:
            causes = guesses.codes_among(self.content, self.clues, name, own, texts)
            self._warn_of_lone_point(name, texts, first)
        plain, stop = self._plain.setdefault(name, []), first + len(texts)
        if _covers(plain, first, stop):
            return texts, causes
        if self._is_plain(name, texts):
            plain.append((first, stop))
            return texts, causes
        spell, spelled = cache(self._speller(name)), texts.to_pylist()
        is_json = own.bare in ("json", "jsonb")
        for place, text in enumerate(spelled):
            try:
                if is_json and text is not None and self._is_string(name, text, first + place):
                    spelled[place] = _json(json.dumps(text, ensure_ascii=False))
                else:
                    spelled[place] = spell(text.strip()) if text and not text.isspace() else None
            except (ValueError, ArithmeticError, LookupError, RecursionError):
                causes[place] = f"'{name}' is {text[:50]!r}, which is no {own.name}"
                if re.search(r":\d\d[.,]\d{6}0*[1-9]", text):
                    causes[place] += ", as it is finer than a microsecond"
                if name in self._config.types and file_type(self._config.types[name]) != own:
                    causes[place] += " (the target's type, which overrules source.types)"
            except (_MarkUnknown, times.OrderUnknown) as doubt:
                raise self._ambiguity(first + place, name, text, doubt) from None
        values = pa.chunked_array([spelled], pa.string())
        if name in self._inferred:
            guesses.warn_of_respelling(self.content, name, own, texts, values, first)
        return values, causes

    def _warn_of_lone_point(self, name: str, texts: pa.ChunkedArray, first: int) -> None:
        place = guesses.lone_point_among(self.content, self._types[name], texts)
        if place is not None and self._decimal_mark is None:
            self.content.warn(
                first + place,
                f"'{name}' is {texts[place].as_py()!r} among whole numbers, and its point is "
                "taken for a decimal one. source.decimal decides.",
                about=("point", name),
            )

    def _is_string(self, name: str, text: str, record: int) -> bool:
        """Other formats have a JSON column's text, which is never blank."""
        content = self.content
        return content.is_json_string(name, record) or not (content.delimiter or text.strip())

    def _ambiguity(self, record: int, name: str, text: str, doubt: Exception) -> Refused:
        cause = (
            "whether its mark is a decimal one. Set source.decimal to '.' or ',', or make the "
            "column text in source.types"
            if isinstance(doubt, _MarkUnknown)
            else "its day from its month. Set source.date_order to dmy or mdy"
        )
        place = f"{self.content.name}, {self.content.place_of(record)}"
        return Refused(f"{place}: '{name}' is {text!r}, and nothing in the file tells {cause}.")

    def _is_plain(self, name: str, texts: pa.ChunkedArray) -> bool:
        """Whether Arrow and PostgreSQL both read every value rightly as it is."""
        own = self._types[name]
        if own.family in NUMBERS and own.family is not Family.INTEGER:
            if self._may_group_by_points(name) and self._decimal_mark != ".":
                return False
            whole, fraction = own.digits if own.bare == "numeric" else (30, 1000)
            digits = rf"\d{{1,{min(whole, 1000)}}}" if whole > 0 else "0"
            return _all_match(
                texts, rf"-?{digits}" + rf"(\.\d{{1,{min(fraction, 1000)}}})?" * (fraction > 0)
            )
        if own.family is not Family.INTEGER and own.family not in TIMES:
            return own.bare == "boolean" and _all_match(texts, "true|false")
        with suppress(pa.ArrowInvalid):
            texts.cast(pa.timestamp("us") if pa.types.is_timestamp(own.arrow) else own.arrow)
            # Arrow alone reads hexadecimal, the year 0, and an hour without its minutes.
            if own.family is Family.INTEGER:
                return not (holding(texts, "x") or holding(texts, "X"))
            has_hours_alone = pc.any(pc.equal(pc.binary_length(texts), 13)).as_py()
            return not has_hours_alone and (pc.min(texts).as_py() or "1") > "0001"
        return False

    def _speller(self, name: str) -> Callable[[str], str]:
        own = self._types[name]
        if own.family in NUMBERS:
            return lambda text: self._number(text, own, self._may_group_by_points(name))
        if own.family in TIMES:
            return lambda text: self._moment(text, own)
        return _SPELLERS.get(own.bare, str)

    def _number(self, text: str, own: ColumnType, is_foreign: bool) -> str:
        if marks := re.findall("[.,]", text):
            mark = self._decimal_mark if is_foreign else "."
            if (
                mark is None
                and own.family is Family.INTEGER
                and re.fullmatch(r"-?\d{1,3}[.,]\d{3}", text)
            ):
                mark = "," if "." in marks else "."
            if mark is None and re.fullmatch(r"[+-]?[\d.,]+", text):
                raise _MarkUnknown
        else:
            mark = "."
        grouping = "[,'\\s]" if mark == "." else "[.'\\s]"
        if re.search(grouping, text) and not re.fullmatch(
            rf"[+-]?\d{{1,3}}({grouping}\d{{3}})+(\{mark or ','}\d*)?", text
        ):
            raise ValueError(text)
        text = re.sub(grouping, "", text).replace(",", ".")
        if not re.fullmatch(_NUMBER, text, re.ASCII):
            raise ValueError(text)
        if own.family is Family.FLOAT:
            return _float(text, own)
        number = Decimal(text)
        if own.family is Family.INTEGER:
            if number != int(number) or not -(2 ** (own.arrow.bit_width - 1)) <= number < 2 ** (
                own.arrow.bit_width - 1
            ):
                raise ValueError(text)
            return str(int(number))
        if own.modifier != -1 and not number.is_nan():
            fitted(number, int(sum(own.digits)), int(own.digits[1]))
        return f"{number:f}"

    def _moment(self, text: str, own: ColumnType) -> str:
        order = self._date_order if re.match(r"\d\d?[-/.]\d", text) else None
        moment, has_zone = times.parsed(text, order)
        if own.family is Family.DATE:
            if moment.time() != time():
                raise ValueError(text)
            return moment.date().isoformat()
        if (
            has_zone
            and own.family is Family.TIMESTAMP
            and not re.search(r"(Z|UTC|\+00(:?00)?)$", text)
        ):
            raise ValueError(text)
        return moment.isoformat(" ")


def _covers(spans: Collection[tuple[int, int]], start: int, stop: int) -> bool:
    for own_start, own_stop in sorted(spans):
        if own_start <= start:
            start = max(start, own_stop)
    return start >= stop


def _all_match(texts: pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(texts, f"^({pattern})$"), min_count=0).as_py())


def _float(text: str, own: ColumnType) -> str:
    held = pa.scalar(float(text), own.arrow).as_py()
    if Decimal(text).is_finite() and (math.isinf(held) or (Decimal(text) and not held)):
        raise ValueError(text)
    return text


def _json(text: str) -> str:
    """A text that is no JSON is a JSON string."""
    try:
        json.loads(text, parse_float=str, parse_int=str, parse_constant=_refuse)
    except ValueError:
        text = json.dumps(text, ensure_ascii=False)
    return _refuse(text) if re.search(r"(?<!\\)(\\\\)*\\u0000", text) else text


def _refuse(text: str) -> str:
    raise ValueError(text)


def _clock(text: str) -> str:
    """Python would drop the digits past microseconds, and PostgreSQL a zone."""
    if re.search(r"[.,]\d{6}0*[1-9]|[+-](?!00(:?00)?$)", text):
        raise ValueError(text)
    return re.sub(
        r"(\.\d*[1-9])0+$",
        r"\1",
        time.fromisoformat(text.zfill(8) if text.count(":") == 2 else text.zfill(5)).isoformat(),
    )


_SPELLERS: dict[str, Callable[[str], str]] = {
    "boolean": lambda text: _BOOLEANS[text.lower()],
    "uuid": lambda text: str(UUID(text)),
    "bytea": lambda text: (
        "\\x" + (bytes.fromhex(text[2:]) if text.startswith("\\x") else text.encode()).hex()
    ),
    "json": _json,
    "jsonb": _json,
    "time without time zone": _clock,
    "interval": lambda text: _refuse(text) if re.search(r"\.\d{6}0*[1-9]", text) else text,
}
