from itertools import count

import pytest

from incsync_assets import read_changes
from incsync_assets.engine.attempts import begin_load
from incsync_assets.engine.options import RunOptions
from incsync_assets.engine.progress import Progress
from incsync_assets.errors import IncsyncError
from incsync_assets_tests.guarantees.faults import kill
from incsync_assets_tests.guarantees.sources import keep_state_elsewhere
from incsync_assets_tests.history.shop import (
    add_rollup,
    assert_replays,
    changelog,
    failed_verdicts,
    insert,
    revenue,
    update,
)


def test_each_run_that_changes_the_target_is_the_next_commit(logged):
    assert logged.run().commit is None
    update(logged, 1, "amount = 80")
    assert logged.run().commit == 2
    assert logged.run(full=True).commit is None
    insert(logged, 4, "A", 400)
    logged.source("DELETE FROM orders WHERE id = 2")
    assert logged.run().commit == 3

    assert changelog(logged, after=1) == [
        (2, "-U", 1, 100),
        (2, "+U", 1, 80),
        (3, "+I", 4, 400),
        (3, "-D", 2, 200),
    ]
    assert logged.target("SELECT * FROM orders_changelog WHERE _commit = 3 AND id = 2")[0][:6] == (
        3,
        2,
        "-D",
        2,
        "B",
        200,
    )


def test_soft_delete_and_its_return_are_a_delete_and_an_insert(stores):
    stores.configure(deletes="soft")
    stores.run()
    stores.source("DELETE FROM orders WHERE id = 1")
    stores.run()
    insert(stores, 1, "A", 80)
    stores.run()

    assert changelog(stores, after=1) == [(2, "-D", 1, 100), (3, "+I", 1, 80)]


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE orders SET amount = 999 WHERE id = 1",
        "DELETE FROM orders WHERE id = 1",
        "INSERT INTO orders VALUES (9, 'A', 900)",
        "TRUNCATE orders",
        "DROP TABLE orders",
    ],
)
def test_repair_or_reload_takes_back_only_what_readers_were_given(rolled_up, damage):
    rolled_up.target(damage)
    rolled_up.configure(on_mismatch="repair")

    report = rolled_up.run()

    assert (report.commit, report.rollups[0].mode) == (2, "incremental")
    assert_replays(rolled_up)
    assert revenue(rolled_up.target) == {"A": (100, 1), "B": (500, 2)}


def test_backfill_of_a_new_column_and_a_wider_type_are_in_it(logged):
    logged.source("ALTER TABLE orders ADD currency text DEFAULT 'EUR', ALTER amount TYPE bigint")
    update(logged, 1, "amount = 2 ^ 40")

    assert logged.run().commit == 2
    assert logged.target(
        "SELECT _row_kind, amount, currency FROM orders_changelog "
        "WHERE _commit = 2 AND id = 1 ORDER BY _position"
    ) == [("-U", 100, None), ("+U", 2**40, "EUR")]
    assert_replays(logged)


def test_changelog_that_is_switched_on_later_begins_with_the_rows_and_misses_nothing(stores):
    for amount, is_on in enumerate([False, True, False, True]):
        stores.configure(changelog=is_on)
        update(stores, 1, f"amount = {amount}")
        report = stores.run()

    assert report.commit == 2
    assert_replays(stores)


def test_unusual_names_and_types(project):
    project.source(
        """
        CREATE TYPE mood AS ENUM ('sad', 'glad');
        CREATE DOMAIN positive AS numeric(6, 2) CHECK (VALUE > 0);
        CREATE TABLE "Order %s {x}" (
            id text, "last" int, had json, has mood, "select" positive, n char(3), kind text[],
            number float8, updated_at timestamptz, PRIMARY KEY (id, "last"));
        INSERT INTO "Order %s {x}"
        VALUES ('a''b', 1, '{"a":  1}', 'sad', 1.5, 'x', '{a}', 0.1, '2026-01-01');
        """
    )
    project.rollups["By %s mood"] = {
        "sync": "orders",
        "group_by": ["has", "kind", "n"],
        "sum": ["select", "number"],
    }
    project.configure(
        source={"table": "Order %s {x}"}, checks=None, changelog=True, sequence="select"
    )
    project.run()
    project.source("""UPDATE "Order %s {x}" SET has = 'glad', updated_at = '2026-01-02'""")

    assert project.run().rollups[0].mode == "incremental"
    assert project.target.rows("By %s mood") == ['(glad,{a},"x  ",1.50,0.1,1)']
    assert failed_verdicts(project) == []
    with read_changes("orders", 1, path=project.path) as changes:
        assert [(c.kind, c.row["has"], c.row["had"]) for c in changes] == [
            ("-U", "sad", {"a": 1}),
            ("+U", "glad", {"a": 1}),
        ]


@pytest.mark.parametrize("streams", [1, 2])
def test_load_in_chunks_is_one_commit_however_often_it_is_killed(stores, streams):
    stores.source(
        "INSERT INTO orders SELECT n, 'C', 1, '2026-01-04' FROM generate_series(4, 60) n; "
        "ANALYZE orders"
    )
    stores.configure(chunk_rows=15, streams=streams)

    kills = next(nth for nth in count(1) if not kill(stores, 12 + nth))

    assert kills > 2
    assert stores.target("SELECT DISTINCT _commit FROM orders_changelog") == [(1,)]
    assert stores.target("SELECT count(*), max(_position) FROM orders_changelog") == [(60, 60)]
    key = "SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conname = %s"
    assert stores.target(key, ["orders_changelog_pkey"]) == [("PRIMARY KEY (_commit, _position)",)]
    assert failed_verdicts(stores) == []


def test_reader_of_the_new_changelog_does_not_hold_up_a_load_in_chunks(stores):
    stores.source("INSERT INTO orders SELECT n, 'C', 1, '2026-01-04' FROM generate_series(4, 60) n")
    stores.configure(chunk_rows=15, retries=0, timeouts={"lock": "1s"})
    begin_load(*stores.opened(), RunOptions(), Progress())

    with stores.target.begin("SELECT FROM orders_changelog"):
        stores.run()

    assert stores.target("SELECT count(*), max(_position) FROM orders_changelog") == [(60, 60)]


@pytest.mark.parametrize("state", ["in the target", "elsewhere"])
def test_commits_stay_consecutive_after_a_kill_at_any_step(stores, state):
    if state == "elsewhere":
        keep_state_elsewhere(stores)
    add_rollup(stores)
    stores.run()

    for nth in count(1):
        update(stores, 1, f"amount = {nth}")
        was_killed = kill(stores, nth)
        stores.run()
        if not was_killed:
            break

    assert [commit for commit, kind, *_ in changelog(stores) if kind == "+U"] == list(
        range(2, nth + 2)
    )
    assert revenue(stores.target)["A"] == (nth, 1)
    assert failed_verdicts(stores) == []


@pytest.mark.parametrize(
    "loss",
    [
        "DROP TABLE orders_changelog",
        "TRUNCATE orders_changelog",
        "DROP TABLE orders_incsync_commits",
        "DELETE FROM orders_changelog WHERE _commit = 2; DELETE FROM orders_incsync_commits "
        "WHERE number = 2; UPDATE orders SET amount = 100 WHERE id = 1",
    ],
)
def test_changelog_that_lost_commits_starts_again_and_its_readers_hear_of_it(rolled_up, loss):
    update(rolled_up, 1, "amount = 80")
    rolled_up.run()
    rolled_up.target(loss)

    report = rolled_up.run()

    assert any("starts again at commit 3" in warning for warning in report.warnings)
    assert revenue(rolled_up.target) == {"A": (80, 1), "B": (500, 2)}
    assert failed_verdicts(rolled_up) == []
    with (
        pytest.raises(IncsyncError, match="commit 2 has expired"),
        read_changes("orders", 2, path=rolled_up.path),
    ):
        pass


def test_table_of_that_name_that_is_not_a_changelog_is_left_alone(stores):
    stores.target("CREATE TABLE orders_changelog (note text)")

    assert "needs the name public.orders_changelog" in stores.run(expect="refused").error


@pytest.mark.parametrize(
    "table", ["orders_changelog", "orders_incsync_commits", "store_revenue_incsync_position"]
)
def test_newer_format_is_refused(rolled_up, table):
    rolled_up.target(f"COMMENT ON TABLE {table} IS 'incsync format 2'")

    assert f"{table} has format version 2" in rolled_up.run(expect="refused").error


def test_role_that_may_not_create_the_changelog_is_told_the_grant(stores):
    stores.configure(changelog=None)
    stores.run()
    stores.target(f"REVOKE CREATE ON SCHEMA public FROM PUBLIC, {stores.target.role}")
    stores.configure(changelog=True)

    stores.target(stores.run(expect="refused").error.partition(":  ")[2])

    assert stores.run().commit == 1


def test_marked_row_that_counts_again_is_inserted(rolled_up):
    rolled_up.configure(deletes="soft")
    rolled_up.source("DELETE FROM orders WHERE id = 1")
    rolled_up.run()
    rolled_up.configure(deletes="keep")

    rolled_up.run()

    assert changelog(rolled_up, after=1) == [(2, "-D", 1, 100), (3, "+I", 1, 100)]
