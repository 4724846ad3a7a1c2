"""Tables and columns as the engine sees them."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from typing import Literal

from incsync_assets.config.models import MaskKind
from incsync_assets.contract.types import ColumnType

# Values travel as the database's own text, so that Python rounds and reinterprets nothing.
Value = str | int | None
Key = tuple[str | None, ...]
Checkpoint = dict[str, Value]

DELETED, DELETED_AT = "_deleted", "_deleted_at"
VALID_FROM, VALID_TO = "_valid_from", "_valid_to"
COMMIT, POSITION, ROW_KIND = "_commit", "_position", "_row_kind"

REDACTED = "[redacted]"

# What a source's `row_kind` column may hold, in upper case.
WRITING_KINDS = ("+I", "+U", "I", "U", "C", "R")
RETRACTING_KINDS = ("-U", "-D", "D")
UNKNOWN_KIND = "its row_kind is none of +I, -U, +U, -D, I, U, D, c, r, u, d"


@dataclass(frozen=True)
class Column:
    name: str
    type: ColumnType
    nullable: bool = True
    has_default: bool = False
    writes: Literal["always", "on insert", "never"] = "always"
    # Tells the column from a later one of the same name, where the source can.
    number: int | None = None
    # Whether nobody chose the type: it was inferred from a file's values. A target remembers this.
    is_guessed: bool = False
    # For a source's column that is computed as it is read.
    derivation: Mask | Constant | None = None

    @property
    def underlying(self) -> Column | None:
        """The column as the source stores it. None if it stores none."""
        if self.derivation is None:
            return self
        return self.derivation.of if isinstance(self.derivation, Mask) else None


@dataclass(frozen=True)
class Mask:
    """NULL stays NULL under each."""

    kind: MaskKind
    of: Column
    # For `hash`, which is the HMAC-SHA256 of the value's text, in hex.
    secret: bytes = field(default=b"", repr=False)

    @property
    def signature(self) -> str:
        """Changes when the masked values would."""
        of_secret = hashlib.sha256(self.secret).hexdigest()[:8] if self.kind == "hash" else ""
        return f"{self.kind} {self.of.type.name} {of_secret}".strip()

    @property
    def pads(self) -> tuple[str, str]:
        """The outer and the inner key of the HMAC, in hex, for servers that have only SHA-256."""
        key = self.secret.ljust(64, b"\0")
        return bytes(b ^ 0x5C for b in key).hex(), bytes(b ^ 0x36 for b in key).hex()


@dataclass(frozen=True)
class Constant:
    value: str


@dataclass(frozen=True, kw_only=True)
class Table:
    """`identity` tells the table from any other, also from a later one of the same name."""

    name: str
    identity: str
    columns: dict[str, Column]
    primary_key: tuple[str, ...] = ()
    unique_keys: tuple[frozenset[str], ...] = ()
    # Equal for two databases whose own hash functions give the same results. None for a table
    # whose rows are hashed here, and not where they are.
    hash_dialect: str | None = None


@dataclass(frozen=True, kw_only=True)
class SourceTable(Table):
    # Whether policies on the table itself hide rows from our role.
    row_security: bool = False
    time_zone: str = "UTC"
    # Tells the database or folder from any other, as far as the server does. Holds no secret.
    database: str
    # The databases whose transactions it has replicated, and so may have taken over from.
    predecessors: frozenset[str] = frozenset()
    # Changes with the rules on who may see which rows. Empty where none applies to our role.
    visibility: str = ""
    # What else the connection decides of the rows that the config's words lead to.
    reach: str = ""
    # Whether nothing is there at all, as in a folder without a file.
    is_absent: bool = False
    triggers: frozenset[str] = frozenset()


@dataclass(frozen=True, kw_only=True)
class TargetTable(Table):
    is_empty: bool
    refers_to_itself: bool = False
    # Whether it shows the rows of other tables as its own.
    has_heirs: bool = False
    has_other_unique_indexes: bool = False
    # Whether a first load has put off building the primary key.
    key_is_deferred: bool = False
    # Whether a crash of its server can empty it, or a part of it.
    is_volatile: bool = False
    # A column, not among `columns`, in which the table keeps the kind of each write.
    kind_column: str | None = None
    # A commit that was made, and that the table no longer has.
    lost_commit: int | None = None
    # Why it cannot tell whether it has. The run then compares every value.
    doubt: str | None = None
    # The `database` and `identity` that it has as a source, where its `identity` is another.
    as_source: tuple[str, str] | None = None
    # Whether PostgreSQL's ALTER TABLE works on it, so that a message can give the statement.
    takes_postgres_ddl: bool = False


def spell(values: dict[str, Value] | None) -> str:
    """A key or a checkpoint for people: `updated_at=2026-01-03T00:00:00, id=4`."""
    if not values:
        return "none"
    return ", ".join(f"{name}={'NULL' if v is None else v}" for name, v in values.items())
