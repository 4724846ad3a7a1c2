"""What a run would have to do now. The sensor and `status` ask this."""

from contextlib import closing
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from incsync_assets.config.models import Sync
from incsync_assets.contract.alterations import ColumnChange
from incsync_assets.contract.source import Read, TellsLag
from incsync_assets.contract.state import State
from incsync_assets.engine.endpoints import Endpoints
from incsync_assets.engine.log_follower import as_stored, open_log, snapshot_outside_a_run
from incsync_assets.engine.plan import plan_run
from incsync_assets.engine.progress import Progress
from incsync_assets.engine.reconciliation import content_is_due
from incsync_assets.engine.restarts import doubt_after_restart, servers_started
from incsync_assets.engine.retries import with_retries
from incsync_assets.errors import IncsyncError, NothingYet, Transient

# A quiet table gets a run after this much of others' writes, so that the source can let go of it.
IDLE_LOG_BYTES = 16 * 2**20
LOG_HAS_MOVED_ON = "the log has moved on"


class Backlog(NamedTuple):
    reason: str
    waiting_for: timedelta | None = None


def find_backlog(sync: Sync, ends: Endpoints, state: State | None) -> Backlog | None:
    """What a run would have to do now. Asks the source the same question as the run does."""

    def attempt() -> Backlog | None:
        plan = plan_run(sync, ends, state)
        # A note can wait for the next run that has rows.
        alters = not all(
            isinstance(c, ColumnChange) and c.action == "note guess" for c in plan.alterations
        )
        if state is None or plan.reload or alters:
            return Backlog(plan.reload or "the columns changed")
        if plan.is_recaptured:
            return Backlog("the capture changed")
        if state.load or state.in_doubt:
            return Backlog("a load is unfinished")
        if sync.changelog and state.commit is None:
            return Backlog("the changelog was switched on")
        if doubt := doubt_after_restart(state, servers_started(ends, plan.target)):
            return Backlog(doubt)
        read = Read(plan.layout, state.position)
        with snapshot_outside_a_run(ends, read, state, most_keys=1) as snapshot:
            if snapshot.has_changes():
                waited = snapshot.waiting_for() if isinstance(snapshot, TellsLag) else None
                return Backlog("the source has changes", waited)
            if doubt := snapshot.doubt():
                return Backlog(doubt)
            if sync.deletes != "keep" and snapshot.may_have_lost_rows():
                return Backlog("rows may have been deleted in the source")
        return None

    try:
        return with_retries(0, attempt, Progress())
    except NothingYet:
        return None


def reason_to_run(sync: Sync, ends: Endpoints, state: State | None) -> str | None:
    try:
        if sync.logs and state and _holds_much_of_the_log(ends, state):
            return LOG_HAS_MOVED_ON
        if backlog := find_backlog(sync, ends, state):
            return backlog.reason
    except Transient:
        raise
    except IncsyncError as error:
        # A run has more time than a look, and if it fails too, people are alerted to that.
        return f"looking for changes failed: {error}"
    return _reason_in_the_state(sync, ends, state)


def _holds_much_of_the_log(ends: Endpoints, state: State) -> bool:
    with closing(open_log(ends.connect, [(ends.connect.sync, state)])) as log:
        log.expect([as_stored(ends.connect.sync, state)])
        return log.unread_bytes() > IDLE_LOG_BYTES


def reason_beside_the_log(sync: Sync, ends: Endpoints) -> str | None:
    """For a table of which the log has nothing to say."""
    state, table = ends.store.load(), ends.target.describe()
    if state and not (table and table.identity == state.target_identity):
        return "the target table is gone"
    if state and table and table.is_empty and state.has_rows:
        return "the target table was emptied"
    if state and (doubt := doubt_after_restart(state, servers_started(ends, table))):
        return doubt
    return _reason_in_the_state(sync, ends, state)


def _reason_in_the_state(sync: Sync, ends: Endpoints, state: State | None) -> str | None:
    """For a table whose source has not changed."""
    last_run = next(iter(ends.store.history(1)), None) if state else None
    if last_run and last_run.config_version != sync.version:
        return "the config changed"
    if last_run and last_run.error:
        # What shows of the sync is that failure, until another run.
        return "the last run failed"
    # A quiet table is still checked now and then, which also keeps it from looking stale.
    committed_at = state.committed_at if state else None
    if committed_at and datetime.now(UTC) - committed_at > sync.staleness_limit / 2:
        return "the checks are due"
    if state and sync.checks.content and content_is_due(sync.checks.table_every, state.table_check):
        return "the content check is due"
    return None
