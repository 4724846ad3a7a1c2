"""A run of a group of tables, from its locks to its commit. One sync is a group of one."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

from incsync_assets.contract.many_tables import SharesSnapshot
from incsync_assets.engine.group import Group
from incsync_assets.engine.idle_tables import fingerprints_of_both
from incsync_assets.engine.lane import Lane
from incsync_assets.engine.table_pass import TablePass
from incsync_assets.engine.table_run import TableRun


def run_once(group: Group) -> None:
    with group.locked():
        group.find_commit_sets()
        group.take_up_log()
        idle = group.idle_tables()
        while group.awake(idle):
            group.in_lanes(partial(_prepare, group), idle)
            group.work_off_backlog()
            with group.instant():
                # A table that has changed since the first look belongs to this instant too.
                if changed := idle.changed_in_source():
                    idle.wake(changed)
                    continue
                group.in_batches(partial(_commit, group), idle)
        group.finish_idle(idle)
        group.settle_log()
        for lane in group.lanes:
            for table in lane.prepared.values():
                table.tidy()


def _prepare(group: Group, lane: Lane, sets: list[list[TableRun]]) -> None:
    """All that comes before the snapshot. Chunks have snapshots of their own."""
    for runs in sets:
        with lane.failing_together(runs):
            group.links.ordered([run.name for run in runs])
            for run in lane.each(run for run in runs if run.name not in lane.prepared):
                if table := lane.prepare(run):
                    lane.prepared[run.name] = table
                    if group.may_load_in_chunks(table):
                        lane.load_in_chunks(table, group.progress, keep=group.is_alone)
                    if isinstance(lane.source, SharesSnapshot) and not group.is_alone:
                        lane.source.survey(run.name, table.read)


def _commit(group: Group, lane: Lane, runs: Sequence[TableRun]) -> None:
    parents_first, defers_keys = group.links.ordered([run.name for run in runs])
    tables = [lane.prepared[name] for name in parents_first]
    syncs = [table.run.sync for table in tables]
    with lane.snapshots(tables, shared=not group.is_alone) as snapshots:
        passes = [
            TablePass(
                table,
                lane.as_captured(table, snapshots[table.name]),
                with_others=group.commits_with_others(table),
                is_brief=bool(group.stream),
            )
            for table in lane.each(tables)
        ]
        with lane.transaction(tables), lane.confining_cascades(syncs):
            _write(group, lane, passes, defers_keys=defers_keys)
            # Before the checks, which so vouch for the rows that these stand for.
            of_source, of_target = fingerprints_of_both(lane.source, lane.target, syncs)
            cascaded: set[str] = group.links.below(t.name for t in passes if t.has_deleted)
            for table in lane.each(passes):
                table.check(after_cascade=table.name in cascaded)
                if group.is_atomic_mirror:
                    table.require_agreement()
                table.save(of_source.get(table.name), of_target.get(table.name))
                cascaded |= group.links.below([table.name] if table.has_deleted else [])
    for table in passes:
        state = table.has_committed()
        if group.follower:
            group.follower.passed(table.name, state)
        group.progress.count_table()


def _write(group: Group, lane: Lane, passes: Sequence[TablePass], *, defers_keys: bool) -> None:
    """Parents first and deletes last, unless a row that is gone holds a value that is needed."""
    with ExitStack() as deferral:
        deferral.enter_context(lane.deferring_keys(defers_keys))

        def free_rows_of(parent: str) -> None:
            if children := group.links.referring_to(parent) - {parent}:
                deferral.enter_context(lane.deferring_keys(True))
                for table in reversed(passes):
                    if table.name in children:
                        table.delete_early()

        for table in lane.each(passes):
            table.write(group.progress, partial(free_rows_of, table.name))
        for table in lane.each(reversed(passes)):
            table.delete()
