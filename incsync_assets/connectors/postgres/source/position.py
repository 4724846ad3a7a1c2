"""How far a PostgreSQL source has been read. Stored with the state, so part of its format."""

from collections.abc import Iterable
from dataclasses import field
from typing import Any

from psycopg import sql

from incsync_assets.connectors.postgres.fragments import compose
from incsync_assets.connectors.postgres.session import Session
from incsync_assets.connectors.postgres.source.floor import Candidate
from incsync_assets.connectors.postgres.source.shape import LOCKED_RELATIONS, Facts
from incsync_assets.contract.records import Record
from incsync_assets.kit.cursor.position import CursorPosition

STORAGE = f"""
SELECT c.oid, c.relkind AS kind,
       concat(pg_relation_filenode(c.oid),
              CASE WHEN c.relkind = 'v' THEN hashtext(pg_get_viewdef(c.oid)) END) AS file,
       (SELECT max(i.xmin::text) FROM pg_inherits i WHERE i.inhrelid = c.oid) AS attached
FROM ({LOCKED_RELATIONS}) c
"""
_SIZE = "SELECT pg_relation_size(%(oid)s::oid)"
_DELETIONS = f"""
SELECT coalesce(sum(pg_stat_get_tuples_deleted(oid)
                    + CASE WHEN {{}} THEN pg_stat_get_tuples_updated(oid) ELSE 0 END), 0)
FROM ({LOCKED_RELATIONS}) c
"""


class Storage(Record):
    """One relation that the source reads. A rewrite changes `file`, and ATTACH `attached`."""

    kind: str
    file: str
    attached: str | None = None


class Position(CursorPosition):
    cluster: str
    # Unknown on a standby.
    timeline: int | None
    storage: dict[int, Storage]
    facts: Facts = field(default_factory=dict)
    # When the server last started or recovered. Only then can it have been set back.
    started: str | None = None
    candidate: Candidate | None = None
    # The snapshot's range of running transactions, as 64-bit ids.
    xmin: int
    xmax: int
    uses_xmin: bool
    # The source's own count of deleted rows.
    deletions: int = 0


def storage_in(rows: Iterable[Any]) -> dict[int, Storage]:
    """From `STORAGE`: the relations that its transaction had locked, with their files just then."""
    return {row.oid: Storage(kind=row.kind, file=row.file, attached=row.attached) for row in rows}


def restructured(session: Session, last: Position, now: Position) -> tuple[list[int], list[int]]:
    """The relations that have joined the source, and those that were rewritten."""
    new, rewritten = [], []
    for oid, storage in now.storage.items():
        was = last.storage.get(oid)
        if was and was.attached == storage.attached:
            rewritten += [oid] * (was.file != storage.file)
        # A partition that was created ahead of time brings no rows.
        elif storage.kind not in "rp" or session.value(_SIZE, oid=oid):
            new.append(oid)
    return new, rewritten


def deletions_query(*, updates_too: bool) -> sql.Composed:
    """Of the relations that its transaction has locked."""
    return compose(_DELETIONS, updates_too)
