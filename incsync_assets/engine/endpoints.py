"""A sync's source, target and state store."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass

from incsync_assets.config.models import Connection, Rollup, Sync
from incsync_assets.config.root import Config
from incsync_assets.config.values import tell_rows_apart
from incsync_assets.contract.rollup import RollupTable
from incsync_assets.contract.source import Source
from incsync_assets.contract.store import StateStore
from incsync_assets.contract.target import Target
from incsync_assets.engine.connections import Connections


@dataclass(frozen=True)
class Endpoints:
    connect: Connect
    source: Source
    target: Target
    store: StateStore
    # Whether the store's transaction is the target's, so that they commit as one.
    atomic: bool
    abort: Callable[[], None]
    rollups: Sequence[tuple[Rollup, RollupTable]]
    # The config's other syncs that read another source, and whose target may be the same table.
    namesakes: Sequence[tuple[Sync, Connect]]


@dataclass(frozen=True)
class Connect:
    """Calling it gives the sync's endpoints. They connect on first use, and close on leaving."""

    config: Config
    sync: Sync

    @contextmanager
    def __call__(self) -> Iterator[Endpoints]:
        with closing(Connections(self.sync.timeouts)) as connections:
            yield self.through(connections)

    @property
    def source(self) -> Connection:
        return self.config.connections[self.sync.source.connection]

    @property
    def target(self) -> Connection:
        return self.config.connections[self.sync.target.connection]

    @property
    def state(self) -> Connection:
        return self.config.connections[self.sync.state_connection]

    def through(self, connections: Connections) -> Endpoints:
        config, sync = self.config, self.sync
        source, target = connections.shared(self.source), connections.shared(self.target)
        state = connections.shared(self.state)

        def rollup_table(rollup: Rollup) -> RollupTable:
            # A rollup is written while the changelog is read.
            own = connections.separate(config.connections[config.connection_of(rollup)])
            return own.rollup_table(rollup)

        return Endpoints(
            self,
            source.source(sync),
            target.target(sync),
            state.state_store(sync),
            atomic=state is target,
            abort=connections.abort,
            rollups=[(rollup, rollup_table(rollup)) for rollup in config.rollups_of(sync)],
            namesakes=[
                (other, Connect(config, other))
                for other in config.syncs.values()
                if _may_share_a_table(sync, other)
            ],
        )


def _may_share_a_table(sync: Sync, other: Sync) -> bool:
    if tell_rows_apart(sync.constants, other.constants):
        return False
    own, theirs = sync.target_table, other.target_table
    schemas = {own.schema, theirs.schema} - {None}
    return own.name == theirs.name and len(schemas) < 2 and sync.source != other.source
