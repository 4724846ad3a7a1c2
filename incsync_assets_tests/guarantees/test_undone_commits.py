"""A server loses commits that it has reported: in a crash, or to an older copy of its files."""

import os
import signal
from contextlib import contextmanager, suppress

import psycopg
import pytest

from incsync_assets.operations.status import sync_status
from incsync_assets_tests.deployment.processes import required
from incsync_assets_tests.guarantees.servers import PGBOUNCER, back_up, pgbouncer, restore
from incsync_assets_tests.guarantees.sources import keep_state_elsewhere
from incsync_assets_tests.guarantees.waiting import wait_until
from incsync_assets_tests.mirrors.shop import MirroredShop
from incsync_assets_tests.mysql.target.warehouse import Warehouse
from incsync_assets_tests.postgres_server import QuickPostgres
from incsync_assets_tests.project import ORDERS, Project
from incsync_assets_tests.sources import Folder

VERSION = "RETURNING ctid::text, xmin::text"


@pytest.fixture(scope="module")
def lazy():
    """Without autovacuum, it gives transaction ids to the tests alone."""
    with QuickPostgres(autovacuum="off", synchronous_commit="off") as running:
        yield running


@contextmanager
def ending_in_a_crash(database):
    """Which undoes the block's commits that did not wait for the disk. The start time stays."""
    find_writer = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'"

    def has_recovered():
        with suppress(psycopg.OperationalError):
            return database(find_writer) not in ([], [(writer,)])

    database("CHECKPOINT")
    writer = database.value(find_writer)
    os.kill(writer, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(writer, signal.SIGKILL)
        wait_until(has_recovered)
        database.server.forget_connection()


@pytest.mark.parametrize("cursor", ["updated_at", "id"])
def test_row_that_follows_one_lost_in_a_crash_arrives(lazy, server, tmp_path, cursor):
    insert = f"INSERT INTO orders VALUES (4, %s, '2026-01-04') {VERSION}"
    with Project(lazy, server, tmp_path) as project:
        project.create_orders()
        project.configure(cursor={"column": cursor}, checks=None)
        with ending_in_a_crash(project.source):
            lost = project.source(insert, [400])
            project.run()
        assert project.source(insert, [999]) == lost

        project.run()

        project.assert_equal()


def test_such_a_row_wakes_an_idle_table_of_a_mirror(lazy, server, tmp_path):
    insert = f"INSERT INTO orders VALUES (4, 1, %s) {VERSION}"
    with Project(lazy, server, tmp_path) as project:
        shop = MirroredShop(project, project.source)
        with ending_in_a_crash(shop.source):
            lost = shop.source(insert, [400])
            shop.run()
        assert shop.source(insert, [999]) == lost

        assert shop.run()["orders"]["updated"] == 1

        shop.assert_equal()


def test_rows_of_a_run_that_has_ended_outlast_a_crash_of_the_target(lazy, server, tmp_path):
    with Project(server, lazy, tmp_path) as project:
        project.create_orders()
        project.run()
        project.source("UPDATE orders SET amount = 1, updated_at = now() WHERE id = 1")

        with ending_in_a_crash(project.target):
            project.run()

        project.assert_equal()


@pytest.fixture(params=["postgres", "mariadb"])
def own_target(request, project):
    """A server that the test may stop, and the target's URL on it."""
    if request.param == "postgres":
        with QuickPostgres() as own:
            yield own, own.url("postgres")
    else:
        with request.getfixturevalue("mariadb").another() as own:
            yield own, Warehouse(own).url


def test_target_that_is_set_back_without_its_state_ends_equal(orders, own_target):
    own, orders.connections["warehouse"] = own_target
    keep_state_elsewhere(orders)
    orders.configure(checks=None)
    orders.run()
    back_up(own)
    orders.source("UPDATE orders SET amount = 1, updated_at = now() WHERE id = 1")
    assert not orders.run().warnings
    restore(own)
    assert sync_status(*orders.opened()).state == "behind"

    report = orders.run()

    assert report.updated == 1
    assert "may have lost commits" in report.warnings[0]
    assert orders.verify().status == "ok"
    assert sync_status(*orders.opened()).state == "in step"


def test_state_that_is_set_back_without_its_target_ends_equal(project):
    with QuickPostgres() as own:
        folder, project.connections["state"] = Folder(project), own.url("postgres")
        project.configure(state="state", checks=None, deletes="hard")
        folder.write("a.csv", "id,amount\n1,1\n2,2\n")
        project.run()
        back_up(own)
        folder.write("b.csv", "id,amount\n1,10\n")
        project.run()
        restore(own)
        (folder.path / "b.csv").unlink()

        project.run()

    assert project.target("SELECT amount FROM orders ORDER BY id") == [(1,), (2,)]


def test_rows_that_only_the_target_keeps_are_warned_of_once_after_its_crash(lazy, server, tmp_path):
    with Project(server, lazy, tmp_path) as project:
        project.create_orders()
        project.connections["state"] = project.source.server.url(project.source.name)
        project.configure(state="state", deletes="keep")
        with ending_in_a_crash(project.target):
            assert not project.run().warnings

        assert "what only it held may be missing" in project.run().warnings[0]
        assert not project.run().warnings


def test_unlogged_partition_is_filled_again_after_a_crash(lazy, server, tmp_path):
    with Project(server, lazy, tmp_path) as project:
        project.create_orders()
        project.target(f"""
            {ORDERS} PARTITION BY RANGE (id);
            CREATE TABLE lasting PARTITION OF orders FOR VALUES FROM (0) TO (2);
            CREATE UNLOGGED TABLE fleeting PARTITION OF orders DEFAULT
        """)
        project.configure(checks={"scope": "window"})
        with ending_in_a_crash(project.target):
            project.run()

        assert project.run().inserted == 2

        project.assert_equal()


def test_crash_is_seen_through_a_connection_that_outlives_it(lazy, server, tmp_path):
    """As that of `--watch` to a pooler does."""
    required(PGBOUNCER, "PgBouncer")
    with Project(server, lazy, tmp_path) as project, pgbouncer(project.target) as pooled:
        project.connections["warehouse"] = pooled
        project.configure()
        _, connect = project.opened()
        with connect() as ends:
            with ending_in_a_crash(project.target):
                before = ends.target.started()
                assert ends.target.started() == before

            assert ends.target.started() != before


def test_role_that_may_not_read_the_statistics_still_syncs(orders):
    for database in (orders.source, orders.target, keep_state_elsewhere(orders)):
        database("REVOKE EXECUTE ON FUNCTION pg_stat_get_bgwriter_stat_reset_time FROM PUBLIC")

    assert (orders.run().inserted, orders.run().warnings) == (3, ())
