"""A table's rows, as data files and position deletes, with the changes of a transaction."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, reduce

import numpy
import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.manifest import DataFile, DataFileContent
from pyiceberg.schema import Schema

from incsync_assets.connectors.iceberg import bounds
from incsync_assets.connectors.iceberg.bounds import Wanted
from incsync_assets.connectors.iceberg.deletes import Deletes, read_deletes, united, write_deletes
from incsync_assets.connectors.iceberg.folder import Folder
from incsync_assets.connectors.iceberg.reader import NO_POSITIONS, Piece, Positions, read_file
from incsync_assets.connectors.iceberg.types import column_of, key_of
from incsync_assets.connectors.iceberg.writer import Writer
from incsync_assets.contract.schema import Column
from incsync_assets.kit.arrow.pieces import numbered, pieces

# The old rows of so many keys are looked for in one pass.
_KEY_BYTES = 16 * 2**20


class Contents:
    """Between two calls of `settle`, a key is written or deleted at most once."""

    def __init__(
        self,
        folder: Folder,
        schema: Schema,
        properties: Mapping[str, str],
        files: Collection[DataFile],
    ) -> None:
        self._folder, self._properties = folder, properties
        self.data = {f.file_path: f for f in files if f.content == DataFileContent.DATA}
        self.delete_files = {f.file_path: f for f in files if f.content != DataFileContent.DATA}
        self._new_deletes: dict[str, Positions] = {}
        self._doomed: list[pa.Table] = []
        self._doomed_bytes = 0
        self.take_schema(schema)

    def take_schema(self, schema: Schema) -> None:
        self.columns, self._key = list(map(column_of, schema.fields)), key_of(schema)
        first = self._key[0].name if self._key else None
        self._writer = Writer(self._folder, self.columns, self._properties, sorted_by=first)

    @cached_property
    def _gone(self) -> dict[str, Positions]:
        return united(read_deletes(self._folder, file) for file in self.delete_files.values())

    def deleted_in(self, file: DataFile) -> int:
        return len(self._gone.get(file.file_path, ()))

    def is_empty(self) -> bool:
        self.settle()
        deleted = sum(file.record_count for file in self.delete_files.values())
        deleted += sum(map(len, self._new_deletes.values()))
        if sum(file.record_count for file in self.data.values()) > deleted:
            return False
        return all(self.deleted_in(file) == file.record_count for file in self.data.values())

    def _read(
        self, file: DataFile, columns: Sequence[Column], wanted: Wanted | None = None
    ) -> Iterator[Piece]:
        gone = self._gone.get(file.file_path, NO_POSITIONS)
        return read_file(self._folder, file, columns, gone, wanted)

    def scan(self, columns: Sequence[Column], wanted: Wanted | None) -> Iterator[pa.Table]:
        self.settle()
        files = list(self.data.values())
        found = (piece.rows for file in files for piece in self._read(file, columns, wanted))
        # A few keys are a few rows of each row group, and each piece costs its reader a query.
        yield from pieces(b for rows in found for b in rows.to_batches()) if wanted else found

    def upsert(self, rows: pa.Table) -> None:
        if self._key:
            self.delete(rows)
        self._writer.write(rows)

    def delete(self, keys: pa.Table) -> None:
        if self.data:
            self._doomed.append(numbered(keys[column.name] for column in self._key))
            self._doomed_bytes += self._doomed[-1].nbytes
        if self._doomed_bytes >= _KEY_BYTES:
            self._delete_doomed()

    def _delete_doomed(self) -> None:
        keys, self._doomed, self._doomed_bytes = pa.concat_tables(self._doomed), [], 0
        wanted, found = Wanted(self._key[0], keys[0]), []
        for path, file in self.data.items():
            if len(wanted.within(bounds.of_file(file, wanted.column))):
                pieces = self._read(file, self._key, wanted)
                found += [{path: positions} for positions in _positions_of(keys, pieces)]
        self._take_out(united(found))

    def clear(self, having: Mapping[str, pa.Scalar]) -> None:
        self.settle()
        if not having:
            self.data, self.delete_files = {}, {}
            return
        columns, found = [column for column in self.columns if column.name in having], []
        for path, file in self.data.items():
            for positions, rows in self._read(file, columns):
                matches = reduce(pc.and_, (pc.equal(rows[n], v) for n, v in having.items()))
                found.append({path: positions[matches.fill_null(False).to_numpy()]})
        self._take_out(united(found))

    def _take_out(self, found: Deletes) -> None:
        for path, positions in found.items():
            for known in (self._gone, self._new_deletes) if len(positions) else ():
                known |= united([{path: known.get(path, NO_POSITIONS)}, {path: positions}])
            if self.deleted_in(self.data[path]) == self.data[path].record_count:
                del self.data[path]

    def rewrite(
        self,
        files: Collection[DataFile],
        columns: Sequence[Column],
        convert: Callable[[pa.Table], pa.Table] = lambda rows: rows,
    ) -> None:
        """Writes the files' rows anew, without the deleted ones. `columns` are what they have."""
        for file in files:
            for piece in self._read(file, columns):
                self._writer.write(convert(piece.rows))
            del self.data[file.file_path]
        self.settle()

    def merge_deletes(self, files: Iterable[DataFile]) -> None:
        merged = (read_deletes(self._folder, self.delete_files.pop(f.file_path)) for f in files)
        self._new_deletes = united([self._new_deletes, *merged])

    def settle(self) -> None:
        """The old rows are found first, as the new ones have the same keys."""
        if self._doomed:
            self._delete_doomed()
        self.data |= {file.file_path: file for file in self._writer.finish()}

    def finish(self, before: Collection[str]) -> list[DataFile]:
        """The files to commit. `before` are the paths of those that it began with."""
        self.settle()
        if any(path not in self.data and path not in self.delete_files for path in before):
            self.delete_files = {
                path: file
                for path, file in self.delete_files.items()
                if read_deletes(self._folder, file).keys() & self.data.keys()
            }
        new = {path: own for path, own in self._new_deletes.items() if path in self.data}
        self.delete_files |= {file.file_path: file for file in write_deletes(self._folder, new)}
        self._new_deletes = {}
        return [*self.data.values(), *self.delete_files.values()]

    def abandon(self) -> None:
        self._writer.abandon()


def _positions_of(keys: pa.Table, pieces: Iterable[Piece]) -> Iterator[Positions]:
    """The pieces have just the rows whose key begins as one of `keys` does."""
    if keys.num_columns == 1:
        yield from (piece.positions for piece in pieces)
        return
    waiting, size = [], 0
    for positions, rows in pieces:
        waiting.append(numbered([*rows.columns, pa.array(positions)]))
        size += waiting[-1].nbytes
        if size >= _KEY_BYTES:
            yield _joined(keys, waiting)
            waiting, size = [], 0
    if waiting:
        yield _joined(keys, waiting)


def _joined(keys: pa.Table, candidates: list[pa.Table]) -> Positions:
    found = pa.concat_tables(candidates).join(
        keys, keys.column_names, join_type="left semi", use_threads=False
    )
    return numpy.array(found.columns[-1].to_numpy(), numpy.int64)
