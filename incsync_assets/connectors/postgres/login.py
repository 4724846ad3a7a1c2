"""Opens a connection, and asks what holds for as long as it lasts."""

import os
import socket
import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, Literal, NamedTuple

import psycopg
from psycopg.abc import RV, PQGen

from incsync_assets.config.models import Timeouts
from incsync_assets.connectors.postgres.failures import connection_failure
from incsync_assets.errors import IncsyncError, Refused, Transient

Purpose = Literal["reader", "writer", "lock", "log", "stream"]

OLDEST_SERVER = 13
# Sessions with these names never write, so they never hold a floor.
HARMLESS_APPLICATIONS = "^incsync (reader|lock|log|stream) "
TIMELINE = """
SELECT CASE WHEN NOT pg_is_in_recovery()
            THEN ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::int END
"""
_CLUSTER = "SELECT system_identifier FROM pg_control_system()"
# When one of its processes crashes, the server recovers without a new start time. That may undo
# commits and give their ids out again, and it resets the statistics. Before version 15, reading
# those is a wait for another process.
STARTED = """
SELECT extract(epoch FROM greatest(pg_postmaster_start_time(),
                                   pg_stat_get_bgwriter_stat_reset_time()))::text AS started
"""
START_TIME = "SELECT extract(epoch FROM pg_postmaster_start_time())::text"
_SERVER = f"""
SELECT current_setting('TimeZone') AS time_zone, pg_is_in_recovery() AS is_standby,
       quote_ident(current_database()) AS database,
       (SELECT oid FROM pg_database WHERE datname = current_database()) AS database_oid,
       current_setting('server_encoding') || hashtextextended('incsync' COLLATE "C", 0) AS hashing,
       ({START_TIME}) AS started, version() AS build,
       current_setting('synchronous_commit') = 'off' AS commits_lazily,
       has_database_privilege(current_database(), 'TEMP') AS may_stage,
       has_function_privilege('pg_stat_get_bgwriter_stat_reset_time()', 'EXECUTE') AS tells_crashes,
       has_function_privilege('pg_control_system()', 'EXECUTE') AS tells_cluster
"""
# A host that vanishes without closing the connection is noticed within a minute.
_KEEPALIVES = {"keepalives_idle": "30", "keepalives_interval": "10", "keepalives_count": "3"}
# The server must notice too, or it would keep a vanished run's locks for two hours.
_SERVER_KEEPALIVES = {f"tcp_{name}": value for name, value in _KEEPALIVES.items()}
# Both sides must spell a value the same way, whatever their own defaults are.
_SETTINGS = {
    "DateStyle": "ISO",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    "standard_conforming_strings": "on",
    "jit": "off",
}


class Server(NamedTuple):
    identity: str
    time_zone: str
    hash_dialect: str
    is_standby: bool
    # Quoted, for a GRANT.
    database: str
    # Only for a reader does this cover a crash.
    started: str
    tells_crashes: bool
    # Whether the role may create a temporary table.
    may_stage: bool
    # Managed services may withhold the WAL functions.
    tells_timeline: bool
    # Whether its system can tell, during a query, that the client has gone.
    notices_hang_ups: bool
    # Whether it reports a commit that a crash can still undo.
    commits_lazily: bool


class ImpatientConnection(psycopg.Connection[Any]):
    """Gives up on a server that is too stuck to enforce its own statement timeout."""

    patience = float("inf")

    def wait(self, gen: PQGen[RV], *args: Any, **kwargs: Any) -> RV:
        return super().wait(self._before_deadline(gen), *args, **kwargs)

    def _before_deadline(self, steps: PQGen[RV]) -> PQGen[RV]:
        deadline = time.monotonic() + self.patience
        try:
            wanted = next(steps)
            while True:
                ready = yield wanted
                if not ready and time.monotonic() > deadline:
                    raise psycopg.OperationalError("the server stopped answering")
                wanted = steps.send(ready)
        except StopIteration as finished:
            result: RV = finished.value
            return result


def log_in(
    name: str, address: dict[str, str], timeouts: Timeouts, purpose: Purpose
) -> ImpatientConnection:
    """Its patience is that for a quick question."""
    parameters: dict[str, Any] = {
        **_KEEPALIVES,
        "connect_timeout": str(round(timeouts.connect.total_seconds())),
        "application_name": f"incsync {purpose} {os.getpid()}@{socket.gethostname()}",
        **address,
        "client_encoding": "UTF8",
        **({"replication": "database"} if purpose == "stream" else {}),
    }
    try:
        connection = ImpatientConnection.connect(
            autocommit=True, prepare_threshold=None, **parameters
        )
    except psycopg.Error as error:
        raise connection_failure(name, address, error) from None
    if connection.info.server_version < OLDEST_SERVER * 10_000:
        connection.close()
        raise Refused(f"'{name}' is older than PostgreSQL {OLDEST_SERVER}. Upgrade it.")
    allowed = float(parameters["connect_timeout"]) or timeouts.statement.total_seconds()
    connection.patience = allowed + timeouts.lock.total_seconds()
    return connection


def greet(name: str, ask: Callable[..., Any], passengers: Sequence[str], *, reads: bool) -> Server:
    """`ask` sends queries together, gives the first one's row, and keeps the others' answers.

    It takes one trip, unless the server refuses a query. The `passengers` are then left unasked.
    """

    def unless_refused(*queries: str) -> Any:
        try:
            return ask(*queries)
        except Transient:
            raise
        except IncsyncError:
            return None

    row = unless_refused(_SERVER, _CLUSTER, *[TIMELINE, STARTED] * reads, *passengers)
    row = row or ask(_SERVER)
    cluster = ask(_CLUSTER).system_identifier if row.tells_cluster else None
    return Server(
        f"{cluster or name}/{row.database_oid}",
        row.time_zone,
        row.hashing,
        row.is_standby,
        row.database,
        (ask(STARTED) if reads and row.tells_crashes else row).started,
        row.tells_crashes,
        row.may_stage,
        tells_timeline=reads and unless_refused(TIMELINE) is not None,
        notices_hang_ups="linux" in row.build or "darwin" in row.build,
        commits_lazily=row.commits_lazily,
    )


def local_settings(
    timeouts: Timeouts, purpose: Purpose, version: int, server: Server | None
) -> str:
    """The statements that follow each BEGIN."""
    statement = _milliseconds(timeouts.statement)
    settings = {
        **_SETTINGS,
        **_SERVER_KEEPALIVES,
        "lock_timeout": _milliseconds(timeouts.lock),
        "statement_timeout": statement,
        "idle_in_transaction_session_timeout": "0" if purpose == "lock" else statement,
    }
    if purpose != "reader":
        # No keepalive is sent while an answer is unacknowledged. This also ends a client that
        # stops reading for as long, as a reader does while it waits for a slow target.
        settings["tcp_user_timeout"] = "60000"
    if purpose == "writer" and server and server.commits_lazily:
        # A checkpoint in another database, or a slot, moves on once the rows have committed.
        settings["synchronous_commit"] = "local"
    if version >= 170_000:
        settings["transaction_timeout"] = "0"
    if version >= 140_000 and server and server.notices_hang_ups:
        # The server then ends our query soon after a kill -9.
        settings["client_connection_check_interval"] = "1000"
    return "".join(f"; SET LOCAL {name} = '{value}'" for name, value in settings.items())


def _milliseconds(duration: timedelta) -> str:
    return str(min(max(1, round(duration.total_seconds() * 1000)), 2**31 - 1))
