"""A PostgreSQL source. It needs SELECT and nothing else."""

from collections.abc import Iterator
from contextlib import contextmanager

from incsync_assets.config.models import Sync
from incsync_assets.connectors.postgres.casts import value_for
from incsync_assets.connectors.postgres.fragments import compose, listed
from incsync_assets.connectors.postgres.session import Session
from incsync_assets.connectors.postgres.source import floor
from incsync_assets.connectors.postgres.source.advice import source_advice
from incsync_assets.connectors.postgres.source.origin import Origin
from incsync_assets.connectors.postgres.source.position import Position
from incsync_assets.connectors.postgres.source.selection import Selection
from incsync_assets.connectors.postgres.source.snapshot import PostgresSnapshot
from incsync_assets.connectors.postgres.source.survey import Survey, snapshots_of
from incsync_assets.contract import state
from incsync_assets.contract.layout import Layout
from incsync_assets.contract.reports import Advises, Finding
from incsync_assets.contract.schema import SourceTable, TargetTable, spell
from incsync_assets.contract.source import HasFloor, Read, ReviewsReads, Source
from incsync_assets.errors import Failed, Refused, Transient
from incsync_assets.kit.log.snapshot import UNLOGGED_FILTER


class PostgresSource(Source, ReviewsReads, HasFloor, Advises):
    def __init__(self, session: Session, sync: Sync) -> None:
        self._session = session
        self._sync = sync
        self._origin: Origin | None = None

    def describe(
        self, target: TargetTable | None = None, stored: state.Position | None = None
    ) -> SourceTable:
        return self._describe().table

    def _describe(self) -> Origin:
        self._origin = Origin(self._session, self._sync)
        return self._origin

    def _selection(self, layout: Layout) -> Selection:
        return Selection(
            self._origin or self._describe(), layout, self._sync.lookback, self._session
        )

    def review(self, layout: Layout) -> None:
        selection = self._selection(layout)
        origin = selection.origin
        origin.require_known_parameters(layout.order)
        if self._sync.logs and not origin.filters_by_row_alone:
            raise Refused(UNLOGGED_FILTER)
        if start := layout.start:
            values = (value_for(c, start[c.name]) for c in layout.order if c.name in start)
            with _blaming(f"cursor.initial ({spell(start)}) does not fit the columns' types"):
                self._session.execute(compose("SELECT {}", listed(values)))
        is_open = origin.is_bare_table and origin.relation and origin.relation.may_read_all
        # Otherwise its description has shown that it can be read.
        if start or not (is_open and layout.is_unique_in(origin.table)):
            self._try_to_read(selection)
        with _blaming("source.upper_bound_query must return one value of the cursor's type"):
            selection.upper_bound()

    def _try_to_read(self, selection: Selection) -> None:
        origin = selection.origin
        try:
            with _blaming("the source cannot be read as the config describes it"):
                self._session.execute(compose("{} LIMIT 0", selection.rows().select()))
        except Refused as error:
            if origin.relation and f"denied for table {origin.relation.name}." in str(error):
                raise origin.unreadable(origin.relation) from None
            raise

    def survey(self, read: Read) -> Survey:
        selection = self._selection(read.layout)
        return Survey(selection, read, follows_deletes=self._sync.follows_deletes)

    @contextmanager
    def snapshot(self, read: Read) -> Iterator[PostgresSnapshot]:
        survey = self.survey(read)
        with self._session.transaction(frozen=True):
            yield from snapshots_of(self._session, [survey])

    def floor_holders(self, stored: state.Position) -> list[str]:
        candidate = Position.from_dict(stored).candidate
        if candidate is None:
            return []
        is_standby = candidate.waits_for.primary is not None
        now = floor.list_transactions(self._session, is_standby=is_standby)
        return candidate.waits_for.still_in(now).described()

    def advise(self, layout: Layout) -> list[Finding]:
        if self._sync.logs:
            return []
        return source_advice(self._selection(layout), scans=self._sync.scans)


@contextmanager
def _blaming(problem: str) -> Iterator[None]:
    try:
        yield
    except Transient:
        raise
    except (Failed, Refused) as error:
        raise Refused(f"{problem}. {error}") from None
