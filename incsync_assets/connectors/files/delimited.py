"""CSV and TSV, as people save them."""

import csv
import io
import threading
from array import array
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import islice
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from incsync_assets.connectors.files.column_names import distinct_names, warn_of_nameless
from incsync_assets.connectors.files.content import Content, Expected
from incsync_assets.connectors.files.copies import line_at
from incsync_assets.connectors.files.encodings import Decoded, lines_of
from incsync_assets.connectors.files.header import Header, find_header
from incsync_assets.connectors.files.quotes import are_rows, may_hold_rows, suits_arrow
from incsync_assets.errors import Refused
from incsync_assets.kit.arrow.pieces import PIECE_BYTES, numbered, pieces
from incsync_assets.kit.read_ahead import read_ahead

# Arrow reads up to 32 of these ahead.
_BLOCK_BYTES = 2**19
# Files that are joined end to end keep their byte-order marks.
_PADDING = " \t\r\n\ufeff\xa0"
_SET_ESCAPE = "If a backslash escapes what follows it, set source.escape to '\\'"


class _Record(NamedTuple):
    line: int
    cells: list[str]
    text: str
    cause: str | None


class _StillOpen(Exception):
    def __init__(self, rest_bytes: int) -> None:
        self.rest_bytes = rest_bytes


def read_delimited(
    name: str, text: Decoded, expected: Expected, start: int = 0
) -> tuple[Content, Decoded]:
    """Also the text that was read: less, if it ends in a value that is still being written.

    `start` is in bytes, and between two records.
    """
    header = find_header(name, text, expected)
    if header is None:
        return Content(name, str), text
    if start > header.end:
        # All between the header and the start is passed over, as if it were part of the header.
        header = header._replace(end=start, last_line=line_at(text.copy, start) - 1)
    try:
        return _Reader(name, text, header, expected).read(), text
    except _StillOpen as still:
        text = text._replace(length=text.length - still.rest_bytes, has_rest=True)
        return _Reader(name, text, header, expected).read(), text


class _Reader:
    def __init__(self, name: str, text: Decoded, header: Header, expected: Expected) -> None:
        self._name, self._text, self._header, self._expected = name, text, header, expected
        self._dialect = header.dialect
        self._titles = [cell.strip(_PADDING) for cell in header.cells]
        on_one_line = [" ".join(filter(None, map(str.strip, c.splitlines()))) for c in header.cells]
        self._names = distinct_names(
            f"{name}, line {header.line}", on_one_line, expected, folds=True
        )
        # A row may lack the empty last columns.
        self._width = max(n for n, each in enumerate(self._names, 1) if each)
        self._trusts_quotes = header.quotes_all or expected.config.quote is not None
        self._lines, self._rest = array("q"), (record.line for record in self._records())
        self._lock = threading.Lock()

    def read(self) -> Content:
        text, dialect = self._text, self._dialect
        if not dialect.is_spaced and suits_arrow(text.copy, self._header.end, text.length, dialect):
            with suppress(pa.ArrowInvalid):
                return self._read_quickly()
        return self._read_with_care()

    def _empty(self) -> Content:
        expected, header = self._expected, self._header
        content = Content(
            self._name,
            self._place_of,
            delimiter=self._dialect.delimiter,
            decimal=expected.config.decimal,
            columns=dict.fromkeys(filter(None, self._names)),
        )
        if header.row_above:
            content.warnings.append(
                f"{self._name}, line {header.row_above}: it is above the header, and is passed "
                f"over as a title. If it is a row, move the header (line {header.line}) to the top."
            )
        return content

    def _place_of(self, record: int) -> str:
        with self._lock:
            self._lines.extend(islice(self._rest, max(0, record + 1 - len(self._lines))))
        return f"line {self._lines[min(record, len(self._lines) - 1)]}"

    def _read_quickly(self) -> Content:
        """Fails on a file whose records do not all have the header's width."""
        header, dialect, content = self._header, self._dialect, self._empty()
        names = [f"c{n}" for n in range(len(self._names))]
        with pa.OSFile(self._text.copy.name) as file:
            batches = arrow_csv.open_csv(
                file.get_stream(header.end, self._text.length - header.end),
                arrow_csv.ReadOptions(
                    column_names=names, block_size=_BLOCK_BYTES, use_threads=False
                ),
                arrow_csv.ParseOptions(
                    delimiter=dialect.delimiter,
                    quote_char=dialect.quote or False,
                    newlines_in_values=True,
                ),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    # A writer that quotes everything has no other way to say nothing.
                    quoted_strings_can_be_null=header.quotes_all,
                    check_utf8=False,
                ),
            )
            is_in_doubt = False
            is_large = self._text.length - header.end > PIECE_BYTES
            with closing(read_ahead(pieces(batches)) if is_large else pieces(batches)) as parsed:
                for piece in parsed:
                    table = _without(_without(piece, [""] * len(names)), self._titles)
                    is_in_doubt = is_in_doubt or (
                        not self._trusts_quotes and may_hold_rows(table, dialect, self._width)
                    )
                    self._add(table, content)
        if is_in_doubt:
            # Only the lines tell, and going through them refuses such a record.
            self._lines.extend(self._rest)
        return content

    def _add(self, table: pa.Table, content: Content) -> None:
        named, first = {}, content.records
        for n, (name, column) in enumerate(zip(self._names, table.columns, strict=True), 1):
            if name:
                named[name] = column
            elif column.null_count < len(column):
                place = pc.index(pc.not_equal(pc.utf8_trim(column, _PADDING), ""), True).as_py()
                if place >= 0:
                    warn_of_nameless(content, first + place, f"column {n}")
        content.add(pa.table(named))

    def _records(self) -> Iterator[_Record]:
        """Those that are neither empty nor the header again."""
        taken: list[str] = []
        has_ended = False

        def lines() -> Iterator[str]:
            nonlocal has_ended
            for line in lines_of(self._text, self._header.end):
                taken.append(line)
                yield line
            has_ended = True

        reader, line = self._dialect.parsed(lines(), strict=True), self._header.last_line + 1
        while not has_ended:
            try:
                cells, cause = next(reader, []), None
            except csv.Error:
                if has_ended and not self._text.is_settled:
                    raise _StillOpen(len("".join(taken).encode())) from None
                if has_ended or len(taken) > 1:
                    raise Refused(
                        f"{self._name}, line {line}: a quote is never closed. "
                        + self._advice_on_quotes("".join(taken))
                    ) from None
                cells = next(self._dialect.parsed(taken, strict=False))
                cause = "a quote inside a quoted value is not doubled. "
                cause += self._advice_on_quotes(taken[0]).removesuffix(".")
            bare = [cell.strip(_PADDING) for cell in cells]
            if any(bare) and bare != self._titles:
                if len(taken) > 1 and not self._trusts_quotes:
                    self._refuse_rows_in_quotes(taken, line)
                yield _Record(line, cells, "".join(taken), cause)
            line += len(taken)
            taken.clear()

    def _refuse_rows_in_quotes(self, lines: Sequence[str], line: int) -> None:
        key = next((n for n, name in enumerate(self._names) if name in self._expected.key), 0)
        if are_rows(lines, self._dialect, self._width, key):
            raise Refused(
                f"{self._name}, line {line}: a quote opens here and closes on line "
                f"{line + len(lines) - 1}, but these lines also read as rows of their own. Set "
                "source.quote to none if they are, or to '\"' if they are one row."
            )

    def _has_backslashes(self, text: str) -> bool:
        dialect = self._dialect
        marks = filter(None, (dialect.quote, dialect.delimiter))
        return not dialect.escape and any(f"\\{mark}" in text for mark in marks)

    def _advice_on_quotes(self, text: str) -> str:
        if self._has_backslashes(text):
            return f"{_SET_ESCAPE}."
        return "Mend the file, or set source.quote to none if quotes are plain text."

    def _values(self, record: _Record) -> list[str | None]:
        """Python's parser does not tell `""` from nothing, unless that quote is doubled."""
        doubled, empty = record.cells, (self._dialect.quote or "") * 2
        if empty and empty in record.text and not (self._header.quotes_all or record.cause):
            lines = io.StringIO(record.text.replace(empty, empty * 2), newline="")
            doubled = next(self._dialect.parsed(lines, strict=False))
        return [cell if mark else None for cell, mark in zip(record.cells, doubled, strict=True)]

    def _read_with_care(self) -> Content:
        content, width = self._empty(), len(self._names)
        rows: list[list[str | None]] = []
        size = 0
        for record in self._records():
            cells, cause = record.cells, record.cause
            if not cause and (len(cells) < self._width or any(map(str.strip, cells[width:]))):
                cause = f"it has {len(cells)} fields, and the header {self._width}"
                cause += f". {_SET_ESCAPE}" * self._has_backslashes(record.text)
            if cause:
                content.causes[content.records + len(rows)] = cause
            rows.append((self._values(record) + [None] * width)[:width])
            if (size := size + len(record.text) + 50 * width) >= PIECE_BYTES:
                self._add(_table(rows), content)
                rows, size = [], 0
        if rows:
            self._add(_table(rows), content)
        return content


def _table(rows: list[list[str | None]]) -> pa.Table:
    return numbered(pa.array(column, pa.string()) for column in zip(*rows, strict=True))


def _without(table: pa.Table, row: Sequence[str]) -> pa.Table:
    is_same = pa.scalar(True)
    for column, cell in zip(table.columns, row, strict=True):
        is_same = pc.and_(
            is_same, pc.equal(pc.utf8_trim(column, _PADDING), cell).fill_null(not cell)
        )
        if not pc.any(is_same).as_py():
            return table
    return table.filter(pc.invert(is_same))
