"""What the server says about itself and about the tables behind a source."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import NamedTuple

from incsync_assets.config.values import TableName
from incsync_assets.connectors.mysql.failures import Denied
from incsync_assets.connectors.mysql.own_sql import names_in
from incsync_assets.connectors.mysql.session import Session
from incsync_assets.connectors.mysql.types import string

# By what a change of each would mean, as a clause for the user.
Facts = dict[str, str]

# MariaDB has no server_uuid. Its server_uid, where it has one, comes from its port and MAC address.
_SERVER = """
SHOW GLOBAL VARIABLES
WHERE variable_name IN ('server_uuid', 'server_uid', 'hostname', 'port', 'datadir')
"""
_DDL_COUNTERS = """
SHOW GLOBAL STATUS WHERE variable_name RLIKE
'^Com_((alter|create|drop|rename)_(db|table|view|function)|truncate|import)$'
"""


class Relation(NamedTuple):
    created: str | None
    # None for a table. Empty for a view whose definition the user may not see.
    definition: str | None


def database_identity(session: Session, database: str) -> str:
    told = dict(session.rows(_SERVER))
    machine = told.get("server_uid") or (told.get("hostname"), told.get("port"))
    return f"mysql/{told.get('server_uuid') or _digest([machine, told.get('datadir')])}/{database}"


def predecessors(session: Session, database: str) -> frozenset[str]:
    """MariaDB's GTIDs do not name a server for certain."""
    executed = "" if session.is_mariadb else session.value("SELECT @@global.gtid_executed")
    uuids = (part.strip().partition(":")[0] for part in executed.split(","))
    return frozenset(f"mysql/{uuid}/{database}" for uuid in uuids if uuid)


def ddl_count(session: Session, ending: str = "") -> int | None:
    """Of the whole server. Unlike a table's create_time, it misses no second and no TRUNCATE."""
    counts = [int(count) for name, count in session.rows(_DDL_COUNTERS) if name.endswith(ending)]
    return sum(counts) if counts else None


def start_time(session: Session) -> str | None:
    schema = "information_schema" if session.is_mariadb else "performance_schema"
    with suppress(Denied):
        started = session.value(
            "SELECT UNIX_TIMESTAMP() - CAST(variable_value AS SIGNED) "
            f"FROM {schema}.global_status WHERE variable_name = 'Uptime'"
        )
        return str(started)
    return None


def server_facts(session: Session, database: str) -> Facts:
    facts = {"the source is another database or server": database}
    if started := start_time(session):
        facts["the server has restarted, and may have been restored"] = started
    return facts


def relations_behind(session: Session, names: Collection[TableName]) -> dict[TableName, Relation]:
    """Those that are tables or views, and all that these read, as far as the user may see."""
    found: dict[TableName, Relation] = {}
    asked, unasked = set[TableName](), set(names)
    while unasked:
        asked |= unasked
        for schema, name, kind, created in session.rows(
            "SELECT table_schema, table_name, table_type, CAST(create_time AS CHAR) "
            f"FROM information_schema.tables WHERE {among(unasked)}"
        ):
            relation, definition = TableName(schema, name), None
            if kind == "VIEW":
                query = "SELECT view_definition FROM information_schema.views"
                definition = session.value(f"{query} WHERE {among([relation])}") or ""
                unasked |= names_in(definition, schema)
            found[relation] = Relation(created, definition)
        unasked -= asked
    return found


def table_facts(session: Session, relations: dict[TableName, Relation]) -> Facts:
    facts = {
        f"{name} was altered or replaced": _digest([*relation, *_columns(session, name)])
        for name, relation in relations.items()
    }
    if any(relation.definition == "" for relation in relations.values()):
        meaning = "a view on the server was redefined, and the user lacks SHOW VIEW to tell which"
        facts[meaning] = str(ddl_count(session, "_view"))
    return facts | _storage_facts(session, relations)


def first_change(before: Facts, now: Facts) -> str | None:
    """A fact that just one of them knows, as after a GRANT, shows nothing."""
    return next((meaning for meaning, v in now.items() if before.get(meaning, v) != v), None)


def _columns(session: Session, table: TableName) -> list[object]:
    return session.rows(
        "SELECT column_name, column_type, generation_expression FROM information_schema.columns "
        f"WHERE {among([table])} ORDER BY ordinal_position"
    )


def _storage_facts(session: Session, tables: Collection[TableName]) -> Facts:
    """InnoDB gives a truncated table a new id, which takes PROCESS to see."""
    catalog = "innodb_sys_tables" if session.is_mariadb else "innodb_tables"
    by_path = {f"{table.schema}/{table.name}": table for table in tables}
    ids = defaultdict(list)
    with suppress(Denied):
        # What follows a # is the name of a partition.
        for path, table_id in session.rows(
            f"SELECT SUBSTRING_INDEX(name, '#', 1), table_id FROM information_schema.{catalog} "
            f"WHERE SUBSTRING_INDEX(name, '#', 1) IN ({_listed(by_path)}) ORDER BY table_id"
        ):
            ids[by_path.get(path, path)].append(table_id)
    return {f"{table} was truncated or rebuilt": _digest(each) for table, each in ids.items()}


def among(tables: Collection[TableName]) -> str:
    schemas, names = {str(table.schema) for table in tables}, {table.name for table in tables}
    return f"table_schema IN ({_listed(schemas)}) AND table_name IN ({_listed(names)})"


def _listed(texts: Iterable[str]) -> str:
    return ", ".join(map(string, texts)) or "NULL"


def _digest(values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]
