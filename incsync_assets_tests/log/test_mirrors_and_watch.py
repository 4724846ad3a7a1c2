"""One reader for many tables, `run --watch`, and the sensor beside it."""

import json
import signal
from contextlib import contextmanager

import dagster as dg
import pytest

from incsync_assets_tests.guarantees.waiting import wait_until
from incsync_assets_tests.log.sources import published, slots, wal_source
from incsync_assets_tests.mirrors.shop import MirroredShop, counts
from incsync_assets_tests.orchestration.driving import launch, tick, verdicts
from incsync_assets_tests.released.today import invoke


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as ephemeral:
        yield ephemeral


def mirrored(project, source, **settings):
    shop = MirroredShop(project, source)
    shop.configure(capture="log", **settings)
    shop.run()
    return shop


@contextmanager
def watching(project):
    with project.start("run", "--watch", "--json") as watcher:
        try:
            yield lambda: json.loads(watcher.stdout.readline())
        finally:
            watcher.send_signal(signal.SIGTERM)
            watcher.communicate()
    assert watcher.returncode == 0


def test_sql_that_publishes_a_mirrors_tables_can_all_be_run(project):
    shop = MirroredShop(project, project.source)
    project.source(f"ALTER ROLE {project.source.role} REPLICATION")
    shop.configure(capture="log", atomic=False, source={"exclude": ["visits"]})

    errors = [line["error"] for line in shop.run(exits=2).values()]
    for error in errors:
        project.source(error.partition("Run on shop:")[2])

    assert len(errors) > 1
    assert shop.run().keys() == set(published(project.source))
    shop.command("release", "shop", exits=2)


def test_mirror_follows_each_table_from_its_own_place(project, source):
    shop = mirrored(project, source)
    source("UPDATE users SET age = 1 WHERE id = 1")
    source("DELETE FROM orders WHERE id = 1")
    source("CREATE TABLE stores (id int PRIMARY KEY)")
    source("INSERT INTO stores VALUES (1)")

    assert counts(shop.run("shop.orders")["orders"]) == (0, 0, 0, 1)
    lines = shop.run()

    assert counts(lines["users"]) == (1, 0, 1, 0)
    assert [line["warnings"] for line in lines.values()] == [[]] * 4
    shop.assert_equal("users", "orders", "visits", "stores")


def test_one_slot_serves_the_mirror_and_moves_past_its_idle_tables(project):
    source = wal_source(project)
    source("CREATE TABLE seats (id int PRIMARY KEY DEFERRABLE)")
    shop = mirrored(project, source)
    seats = shop.command("discover")["seats"]
    assert (seats["capture"], "break its UPDATEs" in seats["reason"]) == ("scan", True)
    assert published(source) == ["orders", "users"]

    source("DELETE FROM orders WHERE id = 1")
    written = source.value("SELECT pg_current_wal_lsn()::text")
    shop.run("shop.orders")
    assert slots(source, f"confirmed_flush_lsn >= '{written}'") == [True]
    assert shop.run()["users"]["warnings"] == []

    shop.configure(source={"exclude": "users"})
    shop.run()
    assert published(source) == ["orders"]
    assert len(shop.command("release", "shop", "--yes")["shop"]["removed"]) == 2


def test_pieces_of_one_tables_backlog_leave_the_quiet_ones_in_step(project):
    shop = mirrored(project, wal_source(project), chunk_rows=100)
    for first in (10, 3000, 6000):
        shop.source(f"INSERT INTO orders SELECT generate_series({first}, {first} + 2500)")
    assert shop.run()["orders"]["inserted"] == 7503


def test_atomic_mirror_that_cannot_run_still_unpublishes_a_table_without_its_key(project):
    shop = mirrored(project, wal_source(project), atomic=True, write="scd2")
    shop.source("ALTER TABLE users DROP CONSTRAINT users_pkey")
    shop.run(exits=2)
    assert published(shop.source) == ["orders"]


def test_mirror_that_has_left_the_log_is_told_until_it_is_released(project):
    shop = mirrored(project, wal_source(project))
    shop.configure(capture="scan")
    for _ in range(2):
        assert "incsync release shop" in str(shop.run()["users"]["warnings"])
    shop.command("release", "shop", "--yes")
    assert shop.run()["users"]["warnings"] == []


def test_sensor_asks_the_log(logged, instance):
    project = logged.project
    assert not tick(project, instance).run_requests
    logged.source("DELETE FROM orders WHERE id = 1")
    assert tick(project, instance).run_requests
    result = launch(project, instance)
    assert all(verdicts(result).values())
    assert not tick(project, instance).run_requests


def test_mirrors_sensor_asks_for_the_changed_tables(project, instance):
    shop = mirrored(project, wal_source(project))
    assert not tick(project, instance, sensor="shop_sensor").run_requests
    shop.source("DELETE FROM orders WHERE id = 1")
    shop.source("ALTER TABLE users ADD level int DEFAULT 11")
    [request] = tick(project, instance, sensor="shop_sensor").run_requests
    assert [key.path[-1] for key in request.asset_selection] == ["orders", "users"]
    assert verdicts(launch(project, instance, "shop_job"))["wal_held"]
    shop.target("DROP TABLE raw.users")
    assert tick(project, instance, sensor="shop_sensor").run_requests


def test_watch_streams_while_the_sensor_stands_by_and_others_may_run(logged, instance):
    project, source = logged.project, logged.source
    with watching(project) as next_line:
        for order in (1, 2):
            source(f"UPDATE orders SET amount = 0 WHERE id = {order}")
            assert next_line()["updated"] == 1
        assert "Standing by" in tick(project, instance).skip_message
        assert project.verify().status == "ok"

        source("DELETE FROM orders WHERE id = 1")
        project.run()
        source("ALTER TABLE orders ADD level int DEFAULT 11")
        while not next_line()["updated"]:
            pass
    logged.assert_equal()
    runs = project.target("SELECT sum((report ->> 'deleted')::int) FROM incsync.runs")
    assert runs == [(1,)]


def test_watch_keeps_an_atomic_mirror_whole_and_takes_new_tables(project, source):
    shop = mirrored(project, source, atomic=True, every="1s")
    total = "SELECT (SELECT sum(amount) FROM raw.orders) + (SELECT sum(age) FROM raw.users)"
    with watching(project) as next_line:
        for _ in range(3):
            transfer = source.begin("UPDATE orders SET amount = amount - 1 WHERE id = 1")
            transfer.cursor().execute("UPDATE users SET age = age + 1 WHERE id = 1")
            transfer.commit()
            assert {next_line()["sync"] for _ in range(2)} == {"shop.orders", "shop.users"}
            assert shop.target.value(total) == 631
        source("CREATE TABLE stores (id int PRIMARY KEY)")
        source("INSERT INTO stores VALUES (1)")
        source("DELETE FROM visits WHERE page = 'cart'")
        wait_until(lambda: shop.target.value("SELECT to_regclass('raw.stores')"))
        wait_until(
            lambda: shop.target.rows("raw.stores") and len(shop.target.rows("raw.visits")) == 2
        )
    shop.assert_equal()


def test_watch_outlives_a_lost_slot(wal):
    with watching(wal.project) as next_line:
        wal.source("DELETE FROM orders WHERE id = 1")
        assert next_line()["deleted"] == 1
        wait_until(lambda: slots(wal.source, "active") == [True])
        wal.source(
            "SELECT pg_terminate_backend(active_pid), pg_sleep(0.2), "
            "pg_drop_replication_slot(slot_name) FROM pg_replication_slots "
            "WHERE database = current_database()"
        )
        wal.source("DELETE FROM orders WHERE id = 2")
        while (line := next_line())["status"] != "ok":
            pass
        assert (line["deleted"], "the slot is gone" in str(line["warnings"])) == (1, True)


def test_demo_tells_the_story():
    done = invoke("demo", "log")
    assert (done.exit_code, "the slot is lost" in done.stdout) == (0, True), done.output
