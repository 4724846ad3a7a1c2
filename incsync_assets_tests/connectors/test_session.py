from contextlib import closing, nullcontext

import pytest

from benchmarks.meter import metered
from incsync_assets.config.models import Connection, Timeouts
from incsync_assets.connectors.postgres.session import Session
from incsync_assets.sandbox.binaries import VERSION_VARIABLE
from incsync_assets_tests.deployment.processes import required
from incsync_assets_tests.guarantees.servers import PGBOUNCER, pgbouncer
from incsync_assets_tests.postgres_server import QuickPostgres
from incsync_assets_tests.project import Project

# The server reads these back from its socket.
KEEPALIVES = """
SELECT current_setting('tcp_keepalives_idle'), current_setting('tcp_keepalives_interval'),
       current_setting('tcp_keepalives_count'), current_setting('tcp_user_timeout')
"""


@pytest.mark.parametrize("pooled", [False, True])
def test_server_is_told_to_notice_a_vanished_client_within_a_minute(project, pooled):
    if pooled:
        required(PGBOUNCER, "PgBouncer")
    with pgbouncer(project.target) if pooled else nullcontext(project.target.url) as url:
        for purpose, patience in (("lock", "60000"), ("writer", "60000"), ("reader", "0")):
            with closing(Session(Connection(name="db", url=url), Timeouts(), purpose)) as session:
                assert session.row(KEEPALIVES) == ("30", "10", "3", patience)


def test_idle_run_takes_few_round_trips(synced, server):
    synced.configure(checks={"scope": "window"})
    trips = []
    # A transaction that the server has open, as for its statistics, costs a run two more.
    for _ in range(3):
        with metered(server.port) as (port, traffic):
            for name, database in (("shop", synced.source), ("warehouse", synced.target)):
                url = database.url.replace(f":{server.port}/", f":{port}/")
                synced.connections[name] = f"{url}?sslmode=disable"
            synced.configure()
            assert synced.run().extracted == 0
        trips.append(traffic.round_trips)

    assert 0 < min(trips) <= 25


@pytest.mark.parametrize("function", ["pg_control_system()", "pg_walfile_name(pg_lsn)"])
def test_functions_that_a_service_withholds_are_done_without(orders, function):
    for database in (orders.source, orders.target):
        database(f"REVOKE EXECUTE ON FUNCTION {function} FROM PUBLIC")
    assert orders.run().inserted == 3
    orders.source("UPDATE orders SET amount = 1, updated_at = now() WHERE id = 1")

    report = orders.run()

    assert (report.extracted, report.warnings) == (1, ())
    orders.assert_equal()


def test_queries_that_are_asked_ahead_run_after_the_statement_and_serve_once(project):
    # The transaction is then begun in a trip of its own.
    project.target(f"ALTER ROLE {project.target.role} SET standard_conforming_strings = off")
    first, second = "SELECT clock_timestamp() AS first", "SELECT clock_timestamp() AS second"
    connection = Connection(name="db", url=project.target.url)
    with closing(Session(connection, Timeouts(), "reader")) as session:
        with session.asking_ahead(second):
            before, later = session.value(first), session.value(first)
            assert before < session.value(second) < later < session.value(second)
        with session.asking_ahead(second):
            later = [session.value(first), session.value(first)][-1]
        assert later < session.value(second)


@pytest.fixture
def orders_on_18(monkeypatch, tmp_path):
    """transaction_timeout came with PostgreSQL 17."""
    monkeypatch.setenv(VERSION_VARIABLE, "18")
    with QuickPostgres() as server, Project(server, server, tmp_path) as project:
        project.create_orders()
        yield project


def test_run_outlasts_the_servers_transaction_timeout(orders_on_18):
    orders = orders_on_18
    for database in (orders.source, orders.target):
        database(f"ALTER ROLE {database.role} SET transaction_timeout = '300ms'")
    orders.configure(source={"where": "(SELECT pg_sleep(0.4)) IS NOT NULL"})

    assert orders.run().inserted == 3
    orders.assert_equal()
