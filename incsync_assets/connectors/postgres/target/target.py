"""A PostgreSQL target. It needs SELECT, INSERT and UPDATE on its table."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal

from psycopg import sql

from incsync_assets.config.values import TableName
from incsync_assets.connectors.postgres import catalog
from incsync_assets.connectors.postgres.comparable_values import needs_one_time_zone
from incsync_assets.connectors.postgres.copy_stream import copy_data_of
from incsync_assets.connectors.postgres.failures import ValuesRejected
from incsync_assets.connectors.postgres.fragments import compose, names
from incsync_assets.connectors.postgres.row_set import SqlRows
from incsync_assets.connectors.postgres.session import Session
from incsync_assets.connectors.postgres.target.advice import target_advice
from incsync_assets.connectors.postgres.target.changelog import PostgresChangelog
from incsync_assets.connectors.postgres.target.ddl import (
    ROOM_TO_SORT,
    lock_out_other_ddl,
    qualified,
)
from incsync_assets.connectors.postgres.target.migration import DEFER_KEY, KEY_MARKER, Migration
from incsync_assets.connectors.postgres.target.review import Review
from incsync_assets.connectors.postgres.target.table import WrittenTable
from incsync_assets.connectors.postgres.target.triggers import require_silenceable, silenced
from incsync_assets.connectors.postgres.target.upsert import Upsert, can_copy_directly
from incsync_assets.connectors.postgres.target.versions import Versions
from incsync_assets.contract.alterations import (
    BUILD_KEY,
    CREATE_TABLE,
    FORGET_VERSIONS,
    KEEP_CHANGELOG,
    KEEP_VERSIONS,
    Alteration,
    ColumnChange,
)
from incsync_assets.contract.layout import Layout
from incsync_assets.contract.reports import Advises, Finding, Written
from incsync_assets.contract.restarts import Restarts
from incsync_assets.contract.rows import Rows
from incsync_assets.contract.schema import VALID_FROM, VALID_TO, Key, TargetTable, spell
from incsync_assets.contract.target import (
    ChangesKey,
    Clears,
    DefersKey,
    KeepsChangelog,
    KeepsCompanions,
    KeepsPeriods,
    KeepsVersions,
    ReviewsWrites,
    Target,
    Writing,
)
from incsync_assets.errors import Failed, Refused
from incsync_assets.kit.copy_data import CopyData

_LACKING = """
SELECT string_agg(privilege, ', ') FROM unnest({privileges}::text[]) AS privilege
WHERE NOT CASE privilege WHEN 'DELETE' THEN has_table_privilege({oid}, privilege)
                         ELSE has_any_column_privilege({oid}, privilege) END
"""
_CONSTRAINTS = """
SELECT EXISTS (SELECT FROM pg_constraint WHERE conrelid = {oid} AND confrelid = conrelid),
       (SELECT count(*) > 1 FROM pg_index
        WHERE indrelid = {oid} AND (indisunique OR indisexclusion)),
       EXISTS (SELECT FROM pg_constraint WHERE conrelid = {oid} AND conname = {marker}),
       EXISTS (SELECT FROM pg_class WHERE relpersistence = 'u' AND oid = ANY (
           {oid} || ARRAY(SELECT relid::oid FROM pg_partition_tree({oid}))))
"""
_OVERLAPPING_PERIODS = f"""(
    SELECT DISTINCT {{key}} FROM (
        SELECT *, lead({VALID_FROM}) OVER (PARTITION BY {{key}} ORDER BY {VALID_FROM}) AS _next_from
        FROM {{table}}
    ) periods
    WHERE {VALID_TO} <= {VALID_FROM} OR _next_from < coalesce({VALID_TO}, 'infinity') LIMIT 10
) overlapping"""


class PostgresTarget(
    Target,
    ReviewsWrites,
    Restarts,
    KeepsCompanions,
    DefersKey,
    ChangesKey,
    Clears,
    KeepsVersions,
    KeepsPeriods,
    KeepsChangelog,
    Advises,
):
    changes_key = True

    def __init__(
        self,
        session: Session,
        name: TableName,
        *,
        deletes_rows: bool = False,
        is_alone: bool = False,
    ) -> None:
        """`is_alone` if no other table shares its transactions."""
        self._is_alone = is_alone
        self._session = session
        self._name = name
        self._privileges = ["SELECT", "INSERT", "UPDATE", *(["DELETE"] if deletes_rows else [])]
        self._relation: catalog.Relation | None = None
        self._described: TargetTable | None = None
        self._lacking: str | None = None

    def describe(self) -> TargetTable | None:
        session, oid = self._session, catalog.DESCRIBED
        # After one new table of a mirror, the next is likely new too.
        expects_none = (
            not self._is_alone and _created(session) and self._name not in _created(session)
        )
        if expects_none and catalog.is_missing(session, self._name):
            self._relation = None
            return None
        found = catalog.describe(
            session,
            self._name,
            compose(_CONSTRAINTS, oid=oid, marker=KEY_MARKER),
            compose(_LACKING, oid=oid, privileges=self._privileges),
            with_guesses=True,
        )
        self._relation = found.relation if found else None
        if found is None:
            return None
        relation = found.relation
        (refers_to_itself, other_unique, deferred, unlogged), (self._lacking,) = found.more
        if relation.kind not in "rp":
            raise Refused(f"the target {relation.qualified} is not a table. Name a table.")
        if not relation.may_read_some:
            self._require_privileges(relation)
        self._described = TargetTable(
            name=relation.qualified,
            identity=f"{session.server.identity}/{relation.oid}",
            columns=found.columns,
            primary_key=found.primary_key,
            unique_keys=found.unique_keys,
            hash_dialect=session.server.hash_dialect,
            is_empty=not session.value(compose("SELECT EXISTS (SELECT FROM {})", self._table)),
            refers_to_itself=refers_to_itself,
            takes_postgres_ddl=True,
            has_heirs=relation.inherited,
            has_other_unique_indexes=other_unique,
            key_is_deferred=deferred,
            is_volatile=unlogged,
        )
        return self._described

    def started(self) -> str:
        return self._session.started()

    @property
    def _found(self) -> catalog.Relation:
        self._relation = self._relation or catalog.written_relation(self._session, self._name)
        return self._relation

    @property
    def _table(self) -> sql.Identifier:
        return sql.Identifier(self._found.schema, self._found.name)

    def lacks(self, layout: Layout, *, afresh: bool = False) -> list[Alteration]:
        wanted = [KEEP_CHANGELOG] * layout.changelog
        wanted += [KEEP_VERSIONS] * bool(layout.sequence)
        # Only its owner may comment on a column, and a table that is not ours has no guesses.
        may_note = self._relation is None or self._relation.owned
        notes: list[Alteration] = [
            ColumnChange("note guess", column) for column in layout.unnoted_guesses if may_note
        ]
        if not wanted:
            return notes
        with self._session.transaction():
            migration = Migration(self._session, self._name, layout)
            needed = [change for change in wanted if migration.is_needed(change)]
        has_old_versions = afresh and layout.sequence and KEEP_VERSIONS not in needed
        return notes + needed + [FORGET_VERSIONS] * bool(has_old_versions)

    def review(self, layout: Layout, alterations: Sequence[Alteration]) -> list[str]:
        session = self._session
        with session.transaction():
            Migration(session, self._name, layout).allowed_steps(alterations)
            if self._relation:
                self._require_privileges(self._relation)
                require_silenceable(session, self._relation, layout.fired_triggers)
            Review(session, layout, alterations).of(self._relation, self._described)
            if not session.server.may_stage:
                database = session.server.database
                raise catalog.lacking(
                    session, "stage rows in a temporary table", f"TEMPORARY ON DATABASE {database}"
                )
        return []

    def _require_privileges(self, relation: catalog.Relation) -> None:
        if lacking := self._lacking:
            on_table = f"{lacking} ON {relation.qualified}"
            raise catalog.lacking(self._session, f"{lacking} on {relation.qualified}", on_table)

    def alter(self, layout: Layout, alterations: Sequence[Alteration]) -> None:
        session = self._session
        with session.transaction():
            if BUILD_KEY in alterations:
                # This takes long, and must not hold up the DDL of other syncs.
                session.execute(ROOM_TO_SORT)
            else:
                lock_out_other_ddl(session)
            if is_new := list(alterations) == [CREATE_TABLE]:
                _created(session).add(self._name)
            # A new table is described next, and its errors need no more words.
            send = session.defer if is_new else session.execute
            try:
                for step in Migration(session, self._name, layout).allowed_steps(alterations):
                    send(step.statement)
            except Refused as error:
                if "cannot be implemented" not in str(error):
                    raise
                raise Refused(
                    f"{error} It links a column of {self._name} whose type must change. Drop that "
                    "key in the target, run again, and then add it back."
                ) from None
            except ValuesRejected as error:
                raise Failed(
                    f"the rows in {self._name} stand in the way of a change to it: {error.cause}. "
                    "Mend them, or drop the table to have it loaded again."
                ) from None

    @contextmanager
    def transaction(self, layout: Layout, *, frozen: bool = False) -> Iterator[None]:
        with self._session.transaction(frozen=frozen):
            # A deferred constraint would fail at the commit, too late to name the row.
            self._session.defer("SET CONSTRAINTS ALL IMMEDIATE")
            # Among other tables, a wait for this one's lock must not be blamed on the next.
            send = self._session.defer if self._is_alone and not frozen else self._session.execute
            send(compose("SELECT FROM {} LIMIT 0", self._table))
            if needs_one_time_zone(layout):
                self._session.defer(compose("SET LOCAL TimeZone = {}", layout.time_zone))
            with silenced(
                self._session, self._found, frozenset() if frozen else layout.fired_triggers
            ):
                yield

    def _into(self, layout: Layout) -> WrittenTable:
        found = self._relation
        name = (
            TableName(found.schema, found.name) if found else qualified(self._session, self._name)
        )
        return WrittenTable(self._session, name, layout, self._described)

    def defer_key(self, layout: Layout) -> None:
        self.alter(layout, [DEFER_KEY])

    def write(self, layout: Layout, rows: Rows, how: Writing) -> Written:
        try_copy = how.all_new and not self._found.row_security and can_copy_directly(layout)
        upsert = Upsert(self._into(layout), how)
        return upsert.write(copy_data_of(rows), how.on_rows, try_copy=try_copy)

    def write_texts(self, layout: Layout, texts: CopyData) -> Written:
        """For values that are text only on their way, so that a cast loses nothing of them."""
        how = Writing()
        upsert = Upsert(self._into(layout), how, checks_casts=False)
        return upsert.write(texts, how.on_rows, try_copy=False)

    def delete(self, layout: Layout, keys: Collection[Key]) -> int:
        statement = self._into(layout).removal(self.rows(layout).only_own(keys).condition)
        if layout.changelog:
            statement = self.changelog(layout).recording_removal(statement)
        try:
            return self._session.execute(statement).rowcount
        except ValuesRejected as error:
            example = spell(layout.describe_key(next(iter(keys))))
            raise Failed(
                f"the target will not delete rows that the source no longer has, such as "
                f"{example}: {error.cause}. Remove what refers to them, make that key "
                "DEFERRABLE if it is mirrored too, or set 'deletes: soft'."
            ) from None

    def clear(self, layout: Layout) -> None:
        into = self._into(layout)
        try:
            # Not TRUNCATE, which would block readers and look empty to their older snapshots.
            self._session.execute(into.removal(into.is_in_scope))
        except ValuesRejected as error:
            raise Failed(
                f"the rows of {self._name} cannot be replaced: {error.cause}. Remove what refers "
                "to them, or name a 'key'."
            ) from None

    def rows(self, layout: Layout) -> SqlRows:
        into = self._into(layout)
        return into.current_rows().where(into.is_in_scope)

    def winning_versions(self, layout: Layout, keys: Collection[Key]) -> dict[Key, Decimal]:
        if layout.sequence is None or KEEP_VERSIONS in self.lacks(layout):
            return {}
        return Versions(self._into(layout), layout.sequence).winning().only(keys).versions()

    def overlapping_periods(self, layout: Layout) -> list[Key]:
        key = names(field.target.name for field in layout.key)
        overlapping = compose(_OVERLAPPING_PERIODS, key=key, table=self._table)
        return list(SqlRows(self._session, layout, "target", overlapping).keys())

    def changelog(self, layout: Layout) -> PostgresChangelog:
        return PostgresChangelog(self._into(layout))

    def advise(self, layout: Layout) -> list[Finding]:
        if self._relation is None or self._described is None:
            return []
        return target_advice(self._session, self._relation, self._described, layout)


def _created(session: Session) -> set[TableName]:
    return session.remembered("tables created", set)
