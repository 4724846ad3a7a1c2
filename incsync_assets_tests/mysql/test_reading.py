import socket
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from incsync_assets.config.models import Timeouts
from incsync_assets.connectors.mysql.session import Session
from incsync_assets.operations.doctor import doctor
from incsync_assets.operations.status import sync_status
from incsync_assets_tests.guarantees.steps import At, run_with
from incsync_assets_tests.sources import Mysql
from incsync_assets_tests.targets import TARGETS

OWN_QUERY = """
SELECT id, amount, updated_at FROM `orders` # ':etlLastWatermark'
WHERE (updated_at > CAST(:etlLastWatermark AS datetime)
       OR (updated_at = CAST(:etlLastWatermark AS datetime) AND id > :etlLastTie1))
  AND updated_at <= CAST(:etlUpperWatermark AS datetime) AND '100%' <> "it\\"s"
ORDER BY updated_at, id;
"""


@pytest.mark.parametrize("own_sql", [False, True])
def test_tutorial_gives_its_results(project, mysql, own_sql):
    mysql.with_orders()
    if own_sql:
        bound = "SELECT MAX(updated_at) FROM orders"
        project.configure(
            source={"table": None, "query": OWN_QUERY, "upper_bound_query": bound}, key=["id"]
        )
    reports = [project.run(full=True), project.run(full=True)]
    project.configure(
        cursor={"checkpoint_key": "new", "initial": "2025-12-31T00:00:00", "initial_tiebreak": 0}
    )
    reports.append(project.run())
    mysql("INSERT INTO orders VALUES (4, 'A', 400, '2026-01-03')")
    reports += [project.run(), project.run()]

    assert [report.extracted for report in reports] == [3, 3, 3, 1, 0]
    assert reports[-1].checkpoint == {"updated_at": "2026-01-03T00:00:00", "id": 4}
    assert reports[-1].checks[1].target == "1000"


def test_own_sql_that_casts_its_bound_to_whole_seconds_reads_every_row_of_mysql(project, oracle):
    Mysql(project, oracle).with_orders()
    project.configure(source={"table": None, "query": OWN_QUERY}, key=["id"], deletes="hard")

    assert (project.run().inserted, project.verify().compared) == (3, 3)


def guarantee(project):
    return doctor(*project.opened()).findings[-1]


def test_late_commit_arrives_within_the_lookback_and_the_rest_count_as_unchanged(project, shop):
    late = shop.begin("INSERT INTO orders VALUES (4, 'A', 400, NOW(6) - INTERVAL 1 MINUTE)")
    shop("INSERT INTO orders VALUES (5, 'A', 500, NOW(6) - INTERVAL 30 SECOND)")
    project.run()
    late.commit()

    report = project.run()

    assert (report.inserted, report.unchanged, project.run().extracted) == (1, 1, 0)
    assert "only cursor.lookback (5m)" in guarantee(project).message


def test_user_who_sees_transactions_misses_no_late_commit(project, shop):
    shop(guarantee(project).fix.partition(":  ")[2])
    project.configure(cursor={"lookback": "0s"})
    late = shop.begin("INSERT INTO orders VALUES (4, 'A', 400, '2026-02-01')")
    shop("INSERT INTO orders VALUES (5, 'A', 500, '2026-03-01')")
    for _ in range(2):
        project.run()
    assert sync_status(*project.opened()).floor_held_by == (f"connection {late.thread_id()}",)
    late.commit()

    assert project.run().inserted == 1
    assert guarantee(project).level == "ok"


def test_statement_that_waits_for_a_lock_holds_the_floor_and_then_its_transaction(project, shop):
    def run():
        time.sleep(0.15)  # Until the server renews its list of transactions.
        return project.run()

    shop(f"GRANT PROCESS ON *.* TO {shop.user}")
    shop("CREATE TABLE rates AS SELECT 2 AS factor")
    project.configure(cursor={"lookback": "0s"})
    locker, writer = shop.begin("LOCK TABLES rates WRITE"), shop.begin("DO 1")
    # Drivers put binary values into a statement as they are.
    update = b"UPDATE orders, rates SET amount = 2, updated_at = 20260201 WHERE id = 1 AND "
    is_running = "SELECT 1 FROM information_schema.processlist WHERE id = %s AND info IS NOT NULL"
    with ThreadPoolExecutor() as pool, locker:
        waiting = pool.submit(writer.query, update + b"LENGTH(_binary'\xff')")
        while not shop(is_running, [writer.thread_id()]):
            time.sleep(0.01)
        shop("INSERT INTO orders VALUES (4, 'A', 400, '2026-03-01')")
        for _ in range(2):
            run()
        holders = sync_status(*project.opened()).floor_held_by
        assert f"connection {writer.thread_id()}" in holders
    waiting.result()
    run()
    writer.commit()

    assert run().updated == 1


def test_null_upper_bound_reads_nothing_and_leaves_the_floor(project, mysql):
    mysql.with_orders()("CREATE TABLE ready AS SELECT CAST('2026-01-03' AS datetime) AS through")
    source = {"table": None, "query": OWN_QUERY, "upper_bound_query": "SELECT through FROM ready"}
    project.configure(source=source, key=["id"])
    project.run()
    mysql("UPDATE ready SET through = NULL")
    mysql("INSERT INTO orders VALUES (4, 'A', 400, '2026-03-01')")
    report = project.run()
    assert (report.extracted, "returned NULL" in report.warnings[0]) == (0, True)

    mysql("UPDATE orders SET store = 'C', updated_at = '2026-02-01' WHERE id = 1")
    mysql("UPDATE ready SET through = '2026-04-01'")
    report = project.run()

    assert (report.inserted, report.updated) == (1, 1)


def test_checks_use_the_snapshot_of_the_rows(project, shop):
    shop.put(4, "A", 400)

    report = run_with(*project.opened(), At("rows written", lambda: shop.put(5, "A", 500)))

    assert (report.status, report.checks[0].source) == ("ok", "4")


def test_null_and_future_stamps_and_a_new_column_arrive(project, shop):
    shop("INSERT INTO orders VALUES (4, 'A', 400, NULL), (5, 'A', 500, '2099-01-01')")
    assert "id=5" in project.run().warnings[0]
    shop("UPDATE orders SET amount = 1 WHERE id = 4")
    shop.put(6, "A", 600)
    assert (project.run().updated, project.run().extracted) == (1, 0)

    shop("ALTER TABLE orders ADD currency char(3) NOT NULL DEFAULT 'EUR'")

    assert project.run().updated == 6


def test_delete_wakes_the_sensor(project, shop):
    shop.delete(1)

    assert sync_status(*project.opened()).state == "behind"


@pytest.mark.parametrize("target", TARGETS)
def test_events_out_of_order_end_as_the_right_rows(project, mysql, target):
    mysql("CREATE TABLE orders (n serial PRIMARY KEY, op char(2), id int, version int, amount int)")
    project.configure(key=["id"], cursor={"column": "n"}, sequence="version", row_kind="op")
    held = TARGETS[target](project)
    for events in [
        "('+I', 1, 1, 10), ('+U', 1, 3, 30), ('-D', 2, 5, NULL), ('c', 3, 1, 1)",
        "('+U', 1, 2, 20), ('+U', 2, 3, 23), ('d', 3, 2, NULL)",
        "('c', 3, 3, 3)",
    ]:
        mysql(f"INSERT INTO orders (op, id, version, amount) VALUES {events}")
        assert project.run().extracted == events.count("(")

    assert held.select("id", "version", "amount") == [(1, 3, 30), (3, 3, 3)]
    assert project.verify().status == "ok"


def test_view_that_has_a_key_twice_gives_its_last_row(project, mysql):
    mysql.with_orders()("CREATE VIEW latest AS SELECT store, amount, updated_at FROM orders")
    project.configure(source={"table": "latest", "where": "amount < 1000"}, key=["store"])

    project.run()

    assert project.target("SELECT store, amount FROM latest ORDER BY 1") == [("A", 100), ("B", 300)]


def test_lost_connection_is_retried(project, shop):
    def disconnect():
        for (thread,) in shop(
            "SELECT id FROM information_schema.processlist WHERE user = %s", [shop.name]
        ):
            shop(f"KILL {thread}")

    project.configure(retries=1)
    shop.put(4, "A", 400)

    assert run_with(*project.opened(), At("snapshot taken", disconnect)).inserted == 1


def test_init_writes_a_config_without_the_password(project, mysql):
    mysql.with_orders()

    project.command(
        "init",
        "--force",
        "--source",
        mysql.url,
        "--target",
        project.target.url,
        URL=project.target.url,
    )

    assert mysql.password not in project.path.read_text()
    assert "cursor: {column: updated_at}" in project.path.read_text()
    assert (
        project.command("run", URL=project.target.url, SOURCE_PASSWORD=mysql.password).returncode
        == 0
    )


def test_wrong_password_and_silent_host_are_one_clear_line(project, mysql):
    project.connections["shop"] = mysql.url.replace(mysql.password, "hunter2")
    project.configure(timeouts={"connect": "1s"})
    error = project.run(expect="failed").error
    assert "Check the user, the password" in error
    assert "hunter2" not in error

    with socket.create_server(("127.0.0.1", 0)) as silent:
        project.connections["shop"] = f"mysql://user@127.0.0.1:{silent.getsockname()[1]}/shop"
        project.configure()
        assert "stopped answering" in project.run(expect="failed").error


def test_slow_reader_holds_the_server_back(project, mysql):
    digits = " UNION ALL ".join(f"SELECT {n} AS n" for n in range(10))
    rows = "SELECT 'twelve bytes' FROM " + ", ".join(f"({digits}) d{n}" for n in range(6))
    with closing(Session(project.opened()[1].source, Timeouts())) as session:
        count, held = 0, []
        tracemalloc.start()
        try:
            for values in session.stream(rows):
                count += len(values)
                held.append(tracemalloc.get_traced_memory()[0])
                time.sleep(0.01)
        finally:
            tracemalloc.stop()

        assert (count, session.value("SELECT 1")) == (1_000_000, 1)
        assert max(held) < 30 * 2**20
