"""A server crashes before its last commits are on the disk, and recovers without a restart."""

import os
import signal
from contextlib import contextmanager, suppress

import psycopg
import pytest

from incsync_assets_tests.guarantees.waiting import wait_until
from incsync_assets_tests.mirrors.shop import MirroredShop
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
    """Which undoes each commit of the block that did not wait for the disk."""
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
