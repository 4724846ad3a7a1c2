"""A table that is planned and altered, and so is ready for its rows."""

import uuid
from dataclasses import dataclass, replace
from functools import partial

from incsync_assets.contract.alterations import BUILD_KEY
from incsync_assets.contract.layout import Layout
from incsync_assets.contract.log import LoggedSnapshot
from incsync_assets.contract.schema import TargetTable
from incsync_assets.contract.source import Read, Snapshot, Splits
from incsync_assets.contract.state import Load, State
from incsync_assets.contract.storage import HasStorage
from incsync_assets.contract.target import DefersKey, changelog_of, described
from incsync_assets.engine.changelogs import align_changelog
from incsync_assets.engine.chunked_load import ChunkLoader, layout_of_chunks
from incsync_assets.engine.comparison import require_known_order
from incsync_assets.engine.endpoints import Endpoints
from incsync_assets.engine.plan import Plan, with_target_as_it_is
from incsync_assets.engine.preflight import admitted_plan, review_target
from incsync_assets.engine.progress import Progress
from incsync_assets.engine.restarts import servers_started
from incsync_assets.engine.retention import apply_retention
from incsync_assets.engine.table_run import TableRun
from incsync_assets.errors import IncsyncError, NothingYet


@dataclass
class PreparedTable:
    run: TableRun
    ends: Endpoints
    plan: Plan
    target: TargetTable
    state: State
    was_created: bool

    @property
    def name(self) -> str:
        return self.run.name

    @property
    def layout(self) -> Layout:
        return self.plan.layout

    @property
    def read(self) -> Read:
        state = self.state
        return Read(self.layout, state.position, not self.run.sync.logs, state.in_doubt)

    @property
    def is_loading(self) -> bool:
        return self.state.load is not None

    def at_position_of(self, snapshot: Snapshot) -> State:
        # While others of its mirror follow the log, it is theirs to remember.
        log = None if self.run.connect.config.logs(self.run.sync) else self.state.log
        log = snapshot.told.position if isinstance(snapshot, LoggedSnapshot) else log
        return replace(self.state, position=snapshot.next_position(), log=log)

    def begin_load(self, snapshot: Snapshot, progress: Progress) -> None:
        """Cuts a read of the whole source into chunks, if it is large enough for more than one."""
        run, ends = self.run, self.ends
        estimate = snapshot.estimate_rows()
        progress.expect(self.name, estimate)
        if self.target.refers_to_itself:
            return  # A row may refer to one in a later chunk.
        if self.plan.provenance.replaces_versions(run.options):
            return  # A run that resumed it would no longer know to.
        chunks = (
            snapshot.split(run.sync.chunk_rows)
            if isinstance(snapshot, Splits) and self.layout.key
            else []
        )
        if len(chunks) < 2:
            return
        require_known_order(self.layout, snapshot, among_changes=True)
        load = Load(
            id=uuid.uuid4().hex,
            pending=dict(enumerate(chunks)),
            into_empty_table=self.target.is_empty,
            defers_rejected_rows=self.target.has_other_unique_indexes,
            rows_per_chunk=estimate // len(chunks),
        )
        state = replace(
            self.at_position_of(snapshot),
            started=servers_started(ends, self.target),
            unchanged=None,
            load=load,
            in_doubt=True,
        )
        # Sorting the keys once beats inserting each. Only an atomic commit never repeats a row.
        may_defer_key = (
            self.was_created
            and ends.atomic
            and replace(self.layout, changelog=False).only_writes_rows
            and not run.sync.constants
        )
        with ends.store.transaction():
            self.state = ends.store.save(state)
            if may_defer_key and isinstance(ends.target, DefersKey):
                ends.target.defer_key(self.layout)
        run.began_load = True

    def load_chunks(self, progress: Progress) -> None:
        run, ends = self.run, self.ends
        if (load := self.state.load) is None:
            return
        loaded = sum(chunk.extracted for chunk in run.chunks)
        progress.expect(self.name, loaded + load.rows_per_chunk * len(load.pending))
        target = described(ends.target)
        layout = layout_of_chunks(self.layout, target)
        ChunkLoader(run.sync, layout, load, progress, run.chunks.append).load_all(ends, run.connect)
        if (after := ends.target.describe()) and after.key_is_deferred:
            if self.layout.changelog:
                with ends.target.transaction(self.layout):
                    changelog_of(ends.target, self.layout).catch_up()
            ends.target.alter(self.layout, [BUILD_KEY])
        self.state = _as_planned(ends.store.load() or self.state, self.plan)

    def tidy(self) -> None:
        """The run has committed, whatever becomes of this."""
        target = self.ends.target
        chores = {"Upkeep": target.storage().tend} if isinstance(target, HasStorage) else {}
        chores["Retention"] = partial(apply_retention, self.run.sync, self.ends, self.layout)
        for name, chore in chores.items():
            try:
                chore()
            except IncsyncError as error:
                self.run.warn(f"{name} is put off: {error}")


def prepare(run: TableRun, ends: Endpoints) -> PreparedTable | None:
    """None, with the run finished, if the source has nothing yet."""
    stored = ends.store.load()
    before = stored.checkpoint if stored else None
    run.report = replace(run.report, checkpoint_before=before, checkpoint=before)
    # A retry resumes the load that the first attempt began.
    options = replace(run.options, full=run.options.full and not run.began_load)
    try:
        plan = admitted_plan(run.sync, ends, stored, options)
    except NothingYet as nothing:
        run.finish(replace(run.report, warnings=(f"Nothing to do: {nothing}",)))
        return None
    run.warn(*review_target(ends.target, plan))
    ends.store.review()
    ends.store.prepare()
    run.warn(*plan.warnings)
    target, was_created = plan.target, plan.target is None
    if plan.alterations or target is None:
        ends.target.alter(plan.layout, plan.alterations)
        target = described(ends.target)
        layout = with_target_as_it_is(plan.layout, target, plan.source)
        plan = replace(plan, target=target, layout=layout, alterations=())
    if plan.layout.changelog:
        run.warn(*align_changelog(ends, plan, stored))
    run.layout = plan.layout
    run.report = replace(run.report, target_table=target.name)
    state = _starting_state(run, plan, target, stored)
    return PreparedTable(run, ends, plan, target, state, was_created)


def _starting_state(run: TableRun, plan: Plan, target: TargetTable, stored: State | None) -> State:
    start, before = plan.layout.start, plan.provenance.before
    if stored and not plan.reload and (run.sync.is_incremental or stored.load):
        if stored.load and not run.began_load:
            run.report = replace(run.report, mode="resumed")
        return _as_planned(stored, plan)
    same_meaning = stored and stored.definition == plan.definition and stored.start == start
    if stored is None:
        run.report = replace(run.report, checkpoint_before=start)
    if stored or run.options.full or not start:
        run.report = replace(run.report, mode="full")
    return State(
        version=stored.version if stored else None,
        definition=plan.definition,
        columns=plan.known_columns(),
        withheld=plan.withheld,
        target_identity=target.identity,
        source=plan.provenance.now,
        row_security=plan.source.row_security,
        start=start,
        checkpoint=stored.checkpoint if stored and same_meaning else start,
        newly_inserted=before.newly_inserted if before else 0,
        committed_at=stored.committed_at if stored else None,
        commit=stored.commit if stored else None,
        log=stored.log if stored else None,
    )


def _as_planned(state: State, plan: Plan) -> State:
    check = state.table_check
    if check and check.held and state.columns != plan.known_columns():
        # Other columns have another digest.
        check = replace(check, held=replace(check.held, content=None))
    return replace(
        state,
        table_check=check,
        withheld=plan.withheld,
        definition=plan.definition,
        checkpoint=None if plan.is_recaptured else state.checkpoint,
        columns=plan.known_columns(),
        source=plan.provenance.now,
        row_security=plan.source.row_security,
    )
