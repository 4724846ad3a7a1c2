"""A set of the files' rows."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy
import pyarrow as pa
import pyarrow.compute as pc

from incsync_assets.connectors.files.records import Records, is_among
from incsync_assets.connectors.files.tally import RunningTally
from incsync_assets.contract.layout import Field, Layout
from incsync_assets.contract.rows import Digest, HashRanges
from incsync_assets.contract.schema import WRITING_KINDS
from incsync_assets.contract.totals import Totals
from incsync_assets.kit.arrow import value_text
from incsync_assets.kit.arrow.copy_binary import binary_buffers, binary_schema
from incsync_assets.kit.arrow.key_filter import PickedByKey
from incsync_assets.kit.arrow.pieces import numbered
from incsync_assets.kit.arrow.scratch import Scratch
from incsync_assets.kit.arrow.sent_rows import Extra, Piece, SentRows, joined_keys_of
from incsync_assets.kit.copy_data import Buffer
from incsync_assets.kit.read_ahead import read_ahead


@dataclass(frozen=True)
class FileRows(PickedByKey, SentRows):
    layout: Layout
    records: Records
    # Whether these are the rows that events imply, and not the events.
    is_implied: bool = False
    # The records whose keys a later run will bring.
    unread: "FileRows | None" = None
    # The `n` of the records, if not all.
    span: range | None = None
    # Of all the rows, where it may answer for them.
    tally: RunningTally | None = None

    def totals(self) -> Totals:
        read = super().totals
        return self.tally.totals(read) if self.tally and not self.is_narrowed else read()

    def digests(self, within: HashRanges, bits: int, *, values: bool) -> dict[int, Digest]:
        read = partial(super().digests, within, bits, values=values)
        is_of_all = values and not (within.bits or self.is_narrowed)
        return self.tally.digests(bits, read) if self.tally and is_of_all else read()

    @cached_property
    def _unread_keys(self) -> pa.Array:
        return value_text.joined_keys(self.unread.keys() if self.unread else ())

    def copy_data(self) -> Generator[Buffer, None, None]:
        return read_ahead(super().copy_data())

    def binary_data(self) -> Generator[Buffer, None, None] | None:
        schema = binary_schema(self.layout.fields)
        return read_ahead(binary_buffers(schema, self.tables())) if schema else None

    def pull(self, fields: Sequence[Field], extra: Extra = None) -> Iterator[Piece]:
        layout, scratch = self.layout, Scratch()
        picks_winners = self.is_implied or not layout.reads_events
        left_out = [self.records.passed_over]
        if picks_winners:
            left_out.append(self.records.losers(by_version=self.is_implied))
        listed = value_text.joined_keys(self.listed)
        needs_keys = self.is_narrowed or (extra == "unread" and self.unread)
        columns = [*(field.source for field in fields), *filter(None, [layout.row_kind])]
        for n, table, causes in self.records.read(columns, self.span):
            is_kept = numpy.ones(len(table), bool)
            for each in left_out:
                is_kept[each[slice(*numpy.searchsorted(each, [n, n + len(table)]))] - n] = False
            if self.is_implied and layout.row_kind:
                is_kept &= is_among(table.columns[-1], WRITING_KINDS)
            keys = joined_keys_of(scratch, layout, fields, table) if needs_keys else None
            if self.is_narrowed:
                is_kept &= pc.is_in(keys, listed).to_numpy() == (self.among is not None)
            values = table.columns[: len(fields)]
            if extra == "kind":
                values.append(pc.utf8_upper(table.columns[-1]))
            elif extra == "unread":
                is_unread = (
                    pa.repeat(False, len(table))
                    if keys is None
                    else pc.is_in(keys, self._unread_keys)
                )
                values.append(is_unread.cast(pa.string()))
            places = numpy.cumsum(is_kept) - 1
            yield (
                numbered(values) if is_kept.all() else numbered(values).filter(is_kept),
                {int(places[place]): cause for place, cause in causes.items() if is_kept[place]},
            )
