"""Tells, in a few statements, which of a mirror's tables need no run.

A run that passes all checks stores a fingerprint of the whole of each side. While both are the
same, so are the rows, and the checks would find what they found then.
"""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from incsync_assets.config.models import Sync
from incsync_assets.config.schemes import Role
from incsync_assets.config.values import TableName
from incsync_assets.contract.connector import Connector
from incsync_assets.contract.many_tables import Fingerprints, KeepsManyStates
from incsync_assets.contract.reports import Check, RunReport, Written
from incsync_assets.contract.state import State, Unchanged
from incsync_assets.engine.checks import QUARANTINE
from incsync_assets.engine.log_follower import LogFollower
from incsync_assets.engine.table_run import TableRun

_MESSAGE = "Neither table has changed since the whole of both was compared."


def may_idle(sync: Sync) -> bool:
    """Whether the two tables are all that a run of it depends on, and all that it writes."""
    keeps_more = sync.changelog or sync.sequence or sync.retention.history != "forever"
    reads_part = sync.constants or sync.cursor or any(sync.source.scope.values())
    return bool(sync.mirror and sync.scans) and not (keeps_more or reads_part)


def fingerprints(connector: Connector, role: Role, syncs: Iterable[Sync]) -> dict[str, str]:
    """By the syncs' names."""
    tables = {
        sync.name: sync.target_table
        if role == "target"
        else TableName.parse(str(sync.source.table))
        for sync in syncs
        if may_idle(sync)
    }
    if not (tables and isinstance(connector, Fingerprints)):
        return {}
    found = connector.fingerprints(role, tables.values())
    return {name: found[table] for name, table in tables.items() if table in found}


def fingerprints_of_both(
    source: Connector, target: Connector, syncs: Sequence[Sync]
) -> tuple[dict[str, str], dict[str, str]]:
    """Taken at the same time."""
    if not any(map(may_idle, syncs)):
        return {}, {}
    with ThreadPoolExecutor(1) as pool:
        of_source = pool.submit(fingerprints, source, "source", syncs)
        try:
            of_target = fingerprints(target, "target", syncs)
            return of_source.result(), of_target
        except KeyboardInterrupt:
            source.abort()
            raise


class IdleTables:
    def __init__(
        self, syncs: Sequence[Sync], source: Connector, target: Connector, store: Connector
    ) -> None:
        self._source = source
        self._idle: dict[str, tuple[Sync, State, Unchanged]] = {}
        self._looked_at: set[str] = set()
        syncs = list(filter(may_idle, syncs))
        if not (syncs and isinstance(store, KeepsManyStates)):
            return
        states = store.states(f"{syncs[0].mirror}.")
        for sync in syncs:
            state = states.get(sync.name)
            # One that has left the log is told at each run to release it.
            if (
                state
                and state.unchanged
                and state.unchanged.config_version == sync.version
                and not state.log
            ):
                self._idle[sync.name] = sync, state, state.unchanged
        self._looked_at = set(self._idle)
        of_source, of_target = fingerprints_of_both(source, target, self._syncs())
        self._idle = {
            name: (sync, state, was)
            for name, (sync, state, was) in self._idle.items()
            if (of_source.get(name), of_target.get(name)) == (was.source, was.target)
        }

    def __contains__(self, name: str) -> bool:
        return name in self._idle

    def has_changed(self, name: str) -> bool:
        """False also for a table that has no fingerprints to go by."""
        return name in self._looked_at and name not in self._idle

    def _syncs(self) -> list[Sync]:
        return [sync for sync, *_ in self._idle.values()]

    def changed_in_source(self) -> list[str]:
        found = fingerprints(self._source, "source", self._syncs())
        return [name for name, (*_, was) in self._idle.items() if found.get(name) != was.source]

    def wake(self, names: Iterable[str]) -> None:
        for name in names:
            self._idle.pop(name, None)

    def report(self, run: TableRun) -> RunReport:
        _, state, was = self._idle[run.name]
        checks = tuple(
            Check(
                name=name,
                passed=True,
                source=source,
                target=target,
                severity="warning" if name == QUARANTINE else "error",
                message=_MESSAGE,
            )
            for name, (source, target) in was.checks.items()
        )
        return replace(
            run.counted(Written()),
            checks=checks,
            lag_seconds=0.0,
            target_table=was.target_table,
            target_rows=state.table_check.rows if state.table_check else None,
        )


class QuietTables(IdleTables):
    """Also takes the log's word that a table has not changed."""

    def __init__(
        self,
        syncs: Sequence[Sync],
        source: Connector,
        target: Connector,
        store: Connector,
        follower: LogFollower,
    ) -> None:
        self._follower = follower
        super().__init__(syncs, source, target, store)
        self._quiet = {sync.name for sync in syncs if sync.logs} - follower.busy()

    def __contains__(self, name: str) -> bool:
        return name in self._quiet or super().__contains__(name)

    def changed_in_source(self) -> list[str]:
        if self._quiet:
            self._follower.look_again()
            self._follower.log.read_ahead()
        return [*super().changed_in_source(), *self._quiet & self._follower.busy()]

    def wake(self, names: Iterable[str]) -> None:
        names = list(names)
        self._quiet.difference_update(names)
        super().wake(names)
