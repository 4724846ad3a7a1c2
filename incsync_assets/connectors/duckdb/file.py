"""A database file, which the connectors of a process share, and hold only while one is at work.

DuckDB's lock on it is lost if this process opens and closes it by any other means.
"""

import os
import re
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from incsync_assets.errors import Refused
from incsync_assets.kit.locks import FileLock

# Without it, a new file could be opened by no DuckDB older than ours.
STORAGE_VERSION = "v1.0.0"
_SETTINGS: dict[str, Any] = {
    "storage_compatibility_version": STORAGE_VERSION,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "threads": 2,
    "allocator_flush_threshold": "16MB",
    "allocator_bulk_deallocation_flush_threshold": "16MB",
    # Up to this many keys, a join skips the row groups that have none of them.
    "dynamic_or_filter_threshold": 1000,
}
_IS_ON_DISK = "FROM duckdb_databases() WHERE path IS NOT NULL AND type = 'duckdb'"
_LEAST_MEGABYTES = 64
_PHYSICAL_MEGABYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2**20


class Holder(NamedTuple):
    name: str
    is_incsync: bool


THIS_PROCESS = Holder("another run of this process", is_incsync=True)
# It pauses, or gives up by raising.
Wait = Callable[[Holder], None]


class File:
    def __init__(self, path: Path) -> None:
        self.path = path
        # Without a unique index, two transactions could each insert the same key.
        self.writer = threading.Lock()
        # While this stays the same, so does what has been committed.
        self.version = 0
        self._megabytes = _LEAST_MEGABYTES
        self._guard = threading.Lock()
        self._in_the_way = THIS_PROCESS
        self._users = 0
        self._database: duckdb.DuckDBPyConnection | None = None
        self._held = ExitStack()

    def lock(self, name: str) -> FileLock:
        return FileLock(self.path.with_name(f".{self.path.name}.locks") / name)

    def exists(self) -> bool:
        return self.path.exists() and self.path.stat().st_size > 0

    def require_writable(self) -> None:
        folder = next(parent for parent in self.path.parents if parent.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise Refused(
                f"cannot write in {folder}. Name a file in a folder that you may write to."
            )

    def join(self, wait: Wait) -> duckdb.DuckDBPyConnection:
        """A connection of the caller's own, to be given to `leave`. Creates a missing file."""

        def telling_other_threads(holder: Holder) -> None:
            self._in_the_way = holder
            wait(holder)

        while not self._guard.acquire(blocking=False):
            wait(self._in_the_way)
        try:
            while self._database is None:
                if holder := self._open(telling_other_threads):
                    telling_other_threads(holder)
            connection = self._database.cursor()
            self._users += 1
            return connection
        finally:
            self._in_the_way = THIS_PROCESS
            self._guard.release()

    def leave(self, connection: duckdb.DuckDBPyConnection) -> None:
        with self._guard:
            with suppress(duckdb.Error):
                connection.close()
            self._users -= 1
            if not self._users:
                self._database = None
                self._held.close()

    def _open(self, wait: Wait) -> Holder | None:
        """Queues behind other runs. Returns any other program that has the file."""
        with ExitStack() as held:
            # Whoever is next cannot be overtaken by a process that has only just let go.
            with ExitStack() as next_in_line:
                self._take("next", wait, next_in_line)
                self._take("open", wait, held)
            if not self.exists():
                self._create()
            settings = _SETTINGS | {"memory_limit": f"{self._megabytes}MiB"}
            try:
                # By its plain path, so that DuckDB turns a user's `connect` away before that has
                # looked into the file, and so dropped our lock.
                database = duckdb.connect(self.path, config=settings)
            except duckdb.OutOfMemoryException:
                raise
            except duckdb.Error as error:
                return Holder(self._holder_in(str(error)), is_incsync=False)
            # For a name like that of a CSV file, DuckDB would give us a database in memory.
            if not held.enter_context(database).execute(_IS_ON_DISK).fetchall():
                raise Refused(f"DuckDB takes {self.path} for a data file. Let it end in .duckdb.")
            self._database, self._held = database, held.pop_all()
        return None

    def _take(self, name: str, wait: Wait, until: ExitStack) -> None:
        lock = self.lock(name)
        while not lock.try_to_take():
            wait(Holder(self.lock("open").holder() or "another run", is_incsync=True))
        until.callback(lock.release)

    def _create(self) -> None:
        """Under another name, as DuckDB cannot open a file that a kill has left half made."""
        draft = self.path.with_name(f".{self.path.name}.new")
        draft.unlink(missing_ok=True)
        duckdb.connect(f"duckdb:{draft}", config=_SETTINGS).close()
        # It would be replayed into the new file.
        Path(f"{self.path}.wal").unlink(missing_ok=True)
        draft.replace(self.path)

    def _holder_in(self, error: str) -> str:
        if found := re.search(r"Conflicting lock is held in (.*?\(PID \d+\)|PID \d+)", error):
            return found[1]
        if "Could not set lock" in error and "not supported" not in error:
            return "another process"
        if "file handle conflict" in error or "different configuration" in error:
            return f"another connection of this process (PID {os.getpid()})"
        raise Refused(
            f"{self.path} cannot be opened: {error.splitlines()[0].rstrip('.!')}. "
            "Name a DuckDB file that you may write to, or a new one."
        ) from None

    def allow_memory(self, megabytes: int) -> None:
        if megabytes > self._megabytes:
            self._megabytes = megabytes
            with self._guard, suppress(duckdb.Error):
                if self._database:
                    self._database.execute(f"SET memory_limit = '{megabytes}MiB'")

    def allow_more_memory(self) -> bool:
        """For very wide rows, which DuckDB cannot spill. False if the machine has no more."""
        before = self._megabytes
        # Its cache fills whatever it is allowed, and a long table lacks just a little.
        self.allow_memory(
            min(before * (2 if before == _LEAST_MEGABYTES else 4), _PHYSICAL_MEGABYTES * 3 // 4)
        )
        return self._megabytes > before


_files: dict[Path, File] = {}


def file_at(path: Path) -> File:
    return _files.setdefault(path, File(path))
