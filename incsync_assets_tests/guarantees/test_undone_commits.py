"""A server loses commits that it has reported: in a crash, or to an older copy of its files."""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress

import psycopg
import pytest

from incsync_assets.operations.status import sync_status
from incsync_assets_tests.guarantees.sources import keep_state_elsewhere
from incsync_assets_tests.guarantees.waiting import wait_until
from incsync_assets_tests.mirrors.shop import MirroredShop
from incsync_assets_tests.mysql.target.warehouse import Warehouse
from incsync_assets_tests.postgres_server import QuickPostgres
from incsync_assets_tests.project import Project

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
    backup = own.data.with_name("backup")
    keep_state_elsewhere(orders)
    orders.configure(checks=None)
    orders.run()
    with own.stopped():
        subprocess.run(["cp", "-a", own.data, backup], check=True)
    orders.source("UPDATE orders SET amount = 1, updated_at = now() WHERE id = 1")
    assert not orders.run().warnings
    with own.stopped():
        shutil.rmtree(own.data)
        backup.rename(own.data)
    assert sync_status(*orders.opened()).state == "behind"

    report = orders.run()

    assert report.updated == 1
    assert "the target's server has restarted" in report.warnings[0]
    assert orders.verify().status == "ok"
    assert sync_status(*orders.opened()).state == "in step"
