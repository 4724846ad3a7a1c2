"""Where a source's rows come from: a table, a view, or the user's own SQL."""

import hashlib
import re
from collections.abc import Sequence
from itertools import pairwise

from psycopg import sql

from incsync_assets.config.models import Sync
from incsync_assets.config.values import TableName
from incsync_assets.connectors.postgres import catalog
from incsync_assets.connectors.postgres.fragments import compose
from incsync_assets.connectors.postgres.session import Session
from incsync_assets.connectors.postgres.source import shape
from incsync_assets.connectors.postgres.source.dialect import PostgresDialect
from incsync_assets.connectors.postgres.source.query_columns import describe_query
from incsync_assets.contract.schema import Column, SourceTable
from incsync_assets.errors import IncsyncError, Refused, Transient, did_you_mean
from incsync_assets.kit.cursor.config import SqlSourceConfig
from incsync_assets.kit.cursor.origin import SqlOrigin
from incsync_assets.kit.cursor.own_sql import Token

_HARMLESS_WORDS = frozenset(
    """
    and or not in is null true false between like ilike similar to escape case when then else end
    coalesce nullif greatest least distinct from any all array cast as
    date timestamp timestamptz text int integer bigint numeric boolean uuid jsonb
    """.split()  # noqa: SIM905
)
_MOVING_TIMES = re.compile(r"\b(now|today|tomorrow|yesterday)\b", re.IGNORECASE)
_READABLE_TABLES = """
SELECT CASE WHEN pg_table_is_visible(oid) THEN '' ELSE relnamespace::regnamespace || '.' END
       || relname
FROM pg_class WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND oid >= 16384 LIMIT 5000
"""


class Origin(SqlOrigin[sql.Composable]):
    """Describes the source when it is created."""

    def __init__(self, session: Session, sync: Sync) -> None:
        self._session, config = session, SqlSourceConfig.of(sync)
        super().__init__(PostgresDialect(session), config)
        found = self._find(config.table) if config.table else None
        self.relation = found.relation if found else None
        self.server = session.server
        # Own SQL, with values for its parameters with which it was found to run.
        self._runnable: sql.Composable | None = None
        with session.transaction():
            self._describe(found, has_key=bool(sync.key))
            self.why_no_xmin = self._why_no_xmin()

    def _describe(self, found: catalog.Description | None, *, has_key: bool) -> None:
        columns: dict[str, Column] = {}
        primary_key: tuple[str, ...] = ()
        unique_keys: tuple[frozenset[str], ...] = ()
        if found:
            relation, columns, primary_key, unique_keys, _ = found
            self.qualified = sql.Identifier(relation.schema, relation.name)
            # Beside another key it only breaks ties, and is no reason to need a further grant.
            if has_key and not (relation.may_read_all or self._may_read(relation, primary_key)):
                primary_key = ()
        elif self.query:
            self._runnable, columns = describe_query(self._session, self.query)
        self.reading = self._reading()
        self.table = SourceTable(
            name=self.relation.qualified if self.relation else "source.query",
            identity=f"{self.server.identity}/{self.relation.oid if self.relation else 'query'}",
            columns=columns,
            primary_key=primary_key,
            unique_keys=() if self.relation and self.relation.inherited else unique_keys,
            hash_dialect=self.server.hash_dialect,
            row_security=bool(self.relation and self.relation.row_security),
            time_zone=self.server.time_zone,
            database=self.server.identity,
            visibility=self._visibility(),
            triggers=frozenset(self.relation.triggers if self.relation else ()),
            reach=" ".join(self.reading.schemas) if self.reading and self.query else "",
        )

    @property
    def words(self) -> set[str]:
        """Its keywords, and the names of the functions that it calls."""
        code = [token for each in filter(None, (self.query, self.filter)) for token in each.code]
        called = {a.name for a, b in pairwise(code) if b.text == "("}
        return called | {
            b.name for a, b in pairwise(code[:1] + code) if b.kind == "word" and a.text != "."
        }

    @property
    def is_bare_table(self) -> bool:
        return bool(self.relation and self.relation.kind in "rpm" and not self.filter)

    def _may_read(self, relation: catalog.Relation, columns: Sequence[str]) -> bool:
        query = (
            "SELECT NOT EXISTS (SELECT FROM unnest(%(columns)s::text[]) c "
            "WHERE NOT has_column_privilege(%(oid)s::oid, c, 'SELECT'))"
        )
        return bool(self._session.value(query, oid=relation.oid, columns=list(columns)))

    @property
    def _probe(self) -> sql.Composable:
        relation = self._runnable or self.from_clause()
        return compose("SELECT FROM {} WHERE {} LIMIT 0", relation, self.condition)

    def _reading(self) -> shape.Reading | None:
        """None where there is nothing to look into. If it cannot be read, the review says why."""
        is_open = self.is_bare_table and self.relation and not self.relation.row_security
        if is_open or not self._runs(self._probe):
            return None
        return shape.reading_of(self._session, self.words)

    def _visibility(self) -> str:
        session, reading = self._session, self.reading
        if reading is None:
            return ""
        policies = shape.policies(session, anywhere=False)
        # Only the server can tell whose policies a view goes by. So told, it refuses to apply any.
        unhidden = compose("SET LOCAL row_security = off; {}; RESET row_security", self._probe)
        applying = [policies if policies and not self._runs(unhidden) else None]
        applying += [shape.policies(session, anywhere=True)] if reading.calls_functions else []
        if not (any(applying) or reading.goes_by_role):
            return ""
        return hashlib.sha256(f"{session.role} {applying}".encode()).hexdigest()[:16]

    def _runs(self, statement: sql.Composable) -> bool:
        try:
            with self._session.savepoint():
                self._session.execute(statement)
        except Transient:
            raise
        except IncsyncError:
            return False
        return True

    def _why_no_xmin(self) -> str | None:
        """Why a row could change, or come into view, without being written."""
        if self.relation is None or self.relation.kind not in "rp":
            return "it is not a table"
        if self.relation.row_security:
            return "row security applies"
        if not self.relation.may_read_all:
            return "SELECT is granted on single columns"
        if not self.filters_by_row_alone:
            return "source.where may use the time or other tables"
        return None

    @property
    def filters_by_row_alone(self) -> bool:
        if not (self.filter and self.relation):
            return True
        return self._depends_on_its_row_alone(self.filter.code, self.relation)

    def _depends_on_its_row_alone(self, code: list[Token], relation: catalog.Relation) -> bool:
        if any(t.kind == "string" and _MOVING_TIMES.search(t.text) for t in code):
            return False
        called = {a.name for a, b in pairwise(code) if b.text == "("}
        words = {t.name for t in code if t.kind in ("word", "quoted")} - _HARMLESS_WORDS
        if words - called - {relation.name, *self.table.columns}:
            return False
        functions = sorted(words & called)
        immutable = self._session.rows(
            "SELECT proname FROM pg_proc WHERE proname = ANY(%(names)s::name[]) "
            "GROUP BY proname HAVING bool_and(provolatile = 'i')",
            names=functions,
        )
        return len(immutable) == len(functions)

    def _find(self, text: str) -> catalog.Description:
        for name in dict.fromkeys([TableName.parse(text), TableName(None, text)]):
            if found := catalog.describe(self._session, name):
                if not found.relation.may_read_some:
                    raise self.unreadable(found.relation)
                return found
        tables = [name for (name,) in self._session.rows(_READABLE_TABLES)]
        advice = did_you_mean(text, tables)
        raise Refused(
            f"'{self._session.name}' has no table or view '{text}'. "
            + (advice if 0 < len(advice) < 200 else "Check source.table and the connection.")
        )

    def unreadable(self, relation: catalog.Relation) -> Refused:
        name = relation.qualified
        return catalog.lacking(self._session, f"read {name}", f"SELECT ON {name}")
