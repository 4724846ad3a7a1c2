"""A table's changelog, and the list of its commits."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import timedelta

from psycopg import sql

from incsync_assets.config.values import Keep
from incsync_assets.connectors.postgres import catalog
from incsync_assets.connectors.postgres.casts import cast
from incsync_assets.connectors.postgres.fragments import TRUE, all_of, compose, listed, names
from incsync_assets.connectors.postgres.row_set import SqlRows, readable
from incsync_assets.connectors.postgres.target import companions
from incsync_assets.connectors.postgres.target.ddl import ROOM_TO_SORT
from incsync_assets.connectors.postgres.target.deltas import Deltas
from incsync_assets.connectors.postgres.target.table import WrittenTable
from incsync_assets.connectors.postgres.winners import Winners
from incsync_assets.contract.changelog import Change, Commit, Extent, Grouping
from incsync_assets.contract.schema import Key
from incsync_assets.errors import Disconnected, Refused, Transient

_ADDS = sql.SQL("_row_kind IN ('+I', '+U')")
_LAST_FIRST = sql.SQL("_commit DESC, _position DESC")
_OPEN_COMMIT = """
SELECT number, (SELECT coalesce(max(_position), 0) FROM {log} WHERE _commit = next.number)
FROM (SELECT coalesce(max(number), 0) + 1 AS number FROM {commits}) next
"""
# A running count numbers the rows without a sort, and keeps each -U beside its +U.
_RECORD = """
INSERT INTO {log} (_commit, _position, _row_kind, {columns})
SELECT {commit}, image.* FROM (
    SELECT *, {position} + sum(had::int + has::int) OVER (ROWS UNBOUNDED PRECEDING) AS last
    FROM ({pairs}) pair ({pair_columns})
) pair, LATERAL (
    SELECT last - has::int, CASE WHEN has THEN '-U' ELSE '-D' END, {before} WHERE had
    UNION ALL
    SELECT last, CASE WHEN had THEN '+U' ELSE '+I' END, {after} WHERE has
) image
"""
# One that the role may make again, and that nobody has built on.
_PLAIN_KEY = """
SELECT conname AS name, pg_get_constraintdef(k.oid) AS definition
FROM pg_constraint k JOIN pg_index ON indexrelid = conindid JOIN pg_class i ON i.oid = conindid
WHERE conrelid = to_regclass(%(table)s) AND contype = 'p' AND pg_has_role(relowner, 'USAGE')
  AND has_schema_privilege(relnamespace, 'CREATE')
  AND relkind = 'i' AND reltablespace = 0 AND reloptions IS NULL
  AND NOT (indisreplident OR indisclustered)
  AND NOT EXISTS (SELECT FROM pg_depend WHERE refobjid IN (k.oid, i.oid) AND deptype = 'n')
"""
_COMMITS = """
SELECT number, committed_at, changes, (SELECT count(*) FROM {log} WHERE _commit = c.number)
FROM {commits} c WHERE NOT expired ORDER BY number
"""
_SURPRISES = """
SELECT DISTINCT _commit FROM (
    SELECT _commit, {adds} AS adds, ROW({columns})::text AS image,
           lag(CASE WHEN {adds} THEN ROW({columns})::text END) OVER same_key AS held
    FROM {log} WINDOW same_key AS (PARTITION BY {key} ORDER BY _commit, _position)
) changes
WHERE _commit > {horizon} AND held IS DISTINCT FROM CASE WHEN NOT adds THEN image END ORDER BY 1
"""
# What is left of the expired commits is the table as it was after the last of them.
_EXPIRE = """
DELETE FROM {log} l USING (
    SELECT _commit, _position, {adds} AND row_number() OVER same_key = 1 AS is_held
    FROM {log} WHERE _commit <= {through} WINDOW same_key AS (PARTITION BY {key} ORDER BY {order})
) old WHERE (l._commit, l._position) = (old._commit, old._position) AND NOT old.is_held;
UPDATE {log} SET _row_kind = '+I' WHERE _commit <= {through} AND _row_kind = '+U';
DELETE FROM {commits} WHERE number < {through};
INSERT INTO {commits} VALUES ({through}, now(), 0, true)
ON CONFLICT (number) DO UPDATE SET expired = true
"""


class PostgresChangelog:
    def __init__(self, into: WrittenTable) -> None:
        self._into = into
        self._session, self._layout = into.session, into.layout
        self._log = companions.changelog_of(into.name, into.layout)
        self._commits = companions.commits_of(into.name)

    def _sql(self, template: str, **parts: object) -> sql.Composed:
        return compose(template, log=self._log.table, commits=self._commits.table, **parts)

    def extent(self) -> Extent:
        session = self._session
        with session.transaction():
            commits = catalog.find_relation(session, self._commits.name)
            if commits is None or self._commits.held_columns(session) is None:
                return Extent()
            has_log = self._log.held_columns(session) is not None
            query = self._sql(
                "SELECT coalesce(min(number) FILTER (WHERE expired), 0), (SELECT max(number) FROM "
                "{commits}), {reach} FROM (SELECT * FROM {commits} ORDER BY number LIMIT 1) first",
                reach=self._sql("(SELECT max(_commit) FROM {log})") if has_log else 0,
            )
            horizon, last, reach = session.row(query)
            identity = f"{session.server.identity}/{commits.oid}"
        return Extent(identity, horizon, last or 0, reach or 0)

    def commits(self) -> list[Commit]:
        return [Commit(*row) for row in self._session.rows(self._sql(_COMMITS))]

    def surprising_commits(self) -> list[int]:
        query = self._sql(
            _SURPRISES,
            key=names(field.target.name for field in self._layout.key),
            columns=names(self._log.mirrored),
            adds=_ADDS,
            horizon=self.extent().horizon,
        )
        return [number for (number,) in self._session.rows(query)]

    def _open_commit(self) -> tuple[int, int]:
        """Its number and its last position. Other writers wait until this transaction ends."""
        self._session.queue_for(f"changelog {self._log.name}")
        number, position = self._session.row(self._sql(_OPEN_COMMIT))
        return number, position

    def image(self, alias: str | None) -> sql.Composed:
        """The fields of the row with this alias, or of no row."""
        return listed(
            cast(
                alias and sql.Identifier(alias, field.target.name),
                companions.stored_type(field).name,
            )
            for field in self._layout.fields
        )

    def recording(self, pairs: sql.Composable) -> sql.Composed:
        """An INSERT. Each pair is: whether a row was there, whether one is now, and both images."""
        commit, position = self._open_commit()
        before, after = ([f"{side}{n}" for n in range(len(self._layout.fields))] for side in "ba")
        return self._sql(
            _RECORD,
            columns=names(self._log.mirrored),
            commit=commit,
            position=position,
            pairs=pairs,
            pair_columns=names(["had", "has", *before, *after]),
            before=names(before),
            after=names(after),
        )

    def recording_removal(self, removal: sql.Composable) -> sql.Composed:
        """A statement whose row count is the removal's."""
        pairs = compose(
            "SELECT true, false, {}, {} FROM gone", self.image("gone"), self.image(None)
        )
        return compose("WITH gone AS ({} RETURNING t.*) {}", removal, self.recording(pairs))

    def catch_up(self, keys: Collection[Key] | None = None) -> None:
        logged, held = self._replay(TRUE), self._into.current_rows()
        if keys is None and self._begin_with(held):
            return
        if keys is not None:
            logged, held = logged.only(keys), held.only(keys)
        key = [field.target.name for field in self._layout.key]
        columns = names(self._log.mirrored)
        pairs = compose(
            """
            SELECT b._commit IS NOT NULL, a._commit IS NOT NULL, {before}, {after}
            FROM ({logged}) b FULL JOIN ({held}) a ON {same_key}
            WHERE record_image_ne(ROW(b._commit, {before}), ROW(a._commit, {after}))
            """,
            before=self.image("b"),
            after=self.image("a"),
            logged=logged.select(sql.SQL("0 AS _commit"), columns),
            held=held.select(sql.SQL("0 AS _commit"), columns),
            same_key=all_of(*(compose("b.{0} = a.{0}", sql.Identifier(name)) for name in key)),
        )
        self._session.execute(self.recording(pairs))

    def _begin_with(self, rows: SqlRows) -> bool:
        """False if it holds anything. Otherwise there is nothing to compare the rows with."""
        commit, _ = self._open_commit()
        if self._rows(TRUE).exists():
            return False
        first = rows.select(compose("{}, row_number() OVER (), '+I', {}", commit, self.image("t")))
        statement = "INSERT INTO {log} (_commit, _position, _row_kind, {columns}) {first}"
        with self._key_put_off():
            self._session.execute(
                self._sql(statement, columns=names(self._log.mirrored), first=first)
            )
        return True

    @contextmanager
    def _key_put_off(self) -> Iterator[None]:
        """For a new table's load, inside its transaction. Sorting the keys beats inserting each."""
        session, table = self._session, self._into.described
        is_new = table and table.key_is_deferred
        key = is_new and session.row(_PLAIN_KEY, table=self._log.table.as_string())
        if not (key and self._locks_at_once()):
            yield
            return
        name = sql.Identifier(key.name)
        session.defer(self._sql("ALTER TABLE {log} DROP CONSTRAINT {name}", name=name))
        yield
        session.defer(ROOM_TO_SORT)
        restore = "ALTER TABLE {log} ADD CONSTRAINT {name} {key}"
        session.execute(self._sql(restore, name=name, key=sql.SQL(key.definition)))

    def _locks_at_once(self) -> bool:
        """A reader's open transaction must not fail the load."""
        try:
            with self._session.savepoint(is_fixed_sql=True):
                self._session.execute(self._sql("LOCK {log} NOWAIT"))
        except Disconnected:
            raise
        except (Transient, Refused):
            return False
        return True

    def stamp(self, commit: int) -> str | None:
        query = "SELECT extract(epoch FROM committed_at)::text FROM {commits} WHERE number = {n}"
        stamp: str | None = self._session.value(self._sql(query, n=commit))
        return stamp

    def seal(self) -> int | None:
        number, changes = self._open_commit()
        if not changes:
            return None
        statement = "INSERT INTO {commits} VALUES ({number}, clock_timestamp(), {changes}, false)"
        self._session.execute(self._sql(statement, number=number, changes=changes))
        return number

    def restart(self, after: int) -> None:
        self._open_commit()
        horizon = "DELETE FROM {commits}; INSERT INTO {commits} VALUES ({number}, now(), 0, true)"
        self._session.execute(self._sql(horizon, number=after))
        self.catch_up()
        self._session.execute(self._sql(horizon, number=after + 1))

    def changes(self, after: int, through: int, *, as_text: bool) -> Iterator[Change]:
        columns = [field.target for field in self._layout.fields]
        query = self._sql(
            "SELECT _commit, _position, _row_kind, {values} FROM {log} "
            "WHERE {within} ORDER BY 1, 2",
            values=listed(readable(column, as_text=as_text) for column in columns),
            within=_within(range(after + 1, through + 1)),
        )
        for commit, position, kind, *values in self._session.stream(query):
            yield Change(commit, position, kind, dict(zip(self._log.mirrored, values, strict=True)))

    def _rows(self, condition: sql.Composable) -> SqlRows:
        return SqlRows(self._session, self._layout, "target", self._log.table, condition)

    def _replay(self, condition: sql.Composable) -> SqlRows:
        return Winners.among(self._rows(condition), [_LAST_FIRST]).where(_ADDS)

    def rows_at(self, commit: int) -> SqlRows:
        return self._replay(compose("_commit <= {}", commit)).where(self._into.is_in_scope)

    def replay(self) -> SqlRows:
        return self._replay(TRUE).where(self._into.is_in_scope)

    def written_by_others(self, keys: Collection[Key]) -> set[Key]:
        return set()

    def deltas(self, grouping: Grouping, commits: range | int | None) -> Deltas:
        if isinstance(commits, range):
            sign = compose("CASE WHEN {} THEN 1 ELSE -1 END", _ADDS)
            return Deltas(self._rows(_within(commits)), grouping, sign)
        rows = self._into.current_rows() if commits is None else self.rows_at(commits)
        return Deltas(rows, grouping, sql.SQL("1"))

    def expirable(self, keep: Keep) -> int:
        last = self.extent().last
        if not isinstance(keep, timedelta):
            return last - keep if isinstance(keep, int) else 0
        query = self._sql(
            "SELECT number FROM {commits} WHERE NOT expired AND committed_at > now() - {keep} "
            "ORDER BY number LIMIT 1",
            keep=keep,
        )
        # The last commit always stays: without its rows, a truncated changelog would look whole.
        return int(self._session.value(query) or last) - 1

    def expire(self, through: int) -> None:
        self._open_commit()
        key = names(field.target.name for field in self._layout.key)
        self._session.execute(
            self._sql(_EXPIRE, through=through, key=key, adds=_ADDS, order=_LAST_FIRST)
        )


def _within(commits: range) -> sql.Composed:
    return compose("_commit >= {} AND _commit < {}", commits.start, commits.stop)
