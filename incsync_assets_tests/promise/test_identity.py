"""The source is no longer what it was."""

import pytest

from incsync_assets.operations import upkeep
from incsync_assets.operations.status import sync_status
from incsync_assets_tests.guarantees.servers import back_up, restore
from incsync_assets_tests.postgres_server import QuickPostgres
from incsync_assets_tests.project import ORDERS, Project
from incsync_assets_tests.sources import Mysql
from incsync_assets_tests.targets import TARGETS

MANY = "INSERT INTO orders SELECT n, {}, '2026-01-01' FROM generate_series({}, {}) n"
OWN_SQL = {"table": None, "query": "SELECT * FROM orders"}


def fill(database, amount, first, last):
    database(f"{ORDERS}; GRANT SELECT ON orders TO PUBLIC; {MANY.format(amount, first, last)}")


def point_at_another_database(project, amount, first, last):
    other = project.new_database(project.source.server, "source")
    fill(other, amount, first, last)
    project.connections["shop"] = other.url
    project.configure()
    return other


@pytest.mark.parametrize("kind", TARGETS)
def test_another_database_deletes_nothing_until_it_is_accepted(project, kind):
    target = TARGETS[kind](project)
    fill(project.source, 1, 1, 1200)
    project.configure(deletes="hard", chunk_rows=500)
    project.run()
    point_at_another_database(project, 7, 1, 1)

    assert "lacks 1,199 of the target's 1,200 rows" in project.run("refused").error
    assert "--accept-source" in project.run("refused", full=True, allow_mass_delete=True).error
    assert project.verify().extra == 1199
    assert project.verify(repair=True).status == "refused"
    upkeep.reset(*project.opened())
    project.run("refused")
    project.configure(cursor={"checkpoint_key": "new"})
    project.run("refused")
    assert target.select("amount") == [(1,)] * 1200

    project.run(accept_source=True)

    assert target.select("id", "amount") == [(1, 7)]
    assert project.run().warnings == ()


def test_another_database_overwrites_nothing_even_in_chunks(project):
    fill(project.source, 1, 1, 300)
    project.configure(chunk_rows=50)
    project.run()
    other = point_at_another_database(project, 7, 1, 300)
    other("ALTER TABLE orders ADD note text; ANALYZE orders")

    assert "would overwrite 300" in project.run("refused").error
    project.assert_equal()
    assert project.command("run", "--accept-source").returncode == 0
    assert project.target.rows() == other.rows()


def test_a_restored_copy_goes_on(project):
    fill(project.source, 1, 1, 300)
    project.configure(deletes="hard")
    project.run()
    copy = point_at_another_database(project, 1, 1, 290)

    assert project.run().deleted == 10
    assert project.target.rows() == copy.rows()


@pytest.mark.parametrize("source", [{}, OWN_SQL], ids=["table", "own SQL"])
@pytest.mark.parametrize("deletes", ["hard", None])
def test_a_search_path_that_leads_elsewhere_is_another_source(synced, source, deletes):
    synced.configure(deletes=deletes, source=source, key="id")
    synced.run(full=True)
    synced.source(
        "CREATE SCHEMA test; CREATE TABLE test.orders (LIKE orders INCLUDING ALL);"
        "GRANT USAGE ON SCHEMA test TO PUBLIC;"
        f"ALTER ROLE {synced.source.role} SET search_path = test"
    )

    assert "--accept-source" in synced.run("refused").error
    assert len(synced.target.rows()) == 3


@pytest.mark.parametrize("cursor", ["updated_at", "id"])
def test_server_restored_from_its_files_ends_equal(server, tmp_path, cursor):
    with QuickPostgres() as own, Project(own, server, tmp_path) as project:
        project.create_orders()
        project.configure(cursor={"column": cursor}, checks=None, deletes="hard")
        back_up(own)
        project.source.reconnect()
        project.source("UPDATE orders SET amount = 1, updated_at = now() WHERE id = 1")
        project.source("INSERT INTO orders VALUES (90, 1, now())")
        project.run()
        restore(own)
        project.source.reconnect()
        project.source("UPDATE orders SET amount = 2, updated_at = now() WHERE id = 2")
        for _ in range(20):
            project.source("SELECT txid_current()")

        assert sync_status(*project.opened()).state == "behind"
        assert "copy of its files" in project.run().warnings[0]
        project.assert_equal()
        project.source("INSERT INTO orders VALUES (4, 4, now())")
        assert project.run().inserted == 1


SWAP = (
    "ALTER TABLE orders RENAME a TO t; ALTER TABLE orders RENAME b TO a;"
    "ALTER TABLE orders RENAME t TO b"
)
LABELS = "ALTER TYPE mood RENAME VALUE 'sad' TO 'blue';"
CHANGES = {
    "swapped columns": ("a, b", SWAP),
    "swapped inside an expression": ("a + 1 AS a", SWAP),
    "column added again": ("a", "ALTER TABLE orders DROP a, ADD a int DEFAULT 9"),
    "label used again": ("mood", LABELS + "ALTER TYPE mood RENAME VALUE 'glad' TO 'sad'"),
    "whole row": ("to_jsonb(orders) AS doc", "ALTER TABLE orders RENAME a TO c"),
    "label as text": ("moods::text", LABELS),
    "function": ("twice(a)", "CREATE OR REPLACE FUNCTION twice(int) RETURNS int AS 'SELECT 0' {}"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_ddl_that_changes_what_own_sql_returns_is_followed(orders, change):
    selected, ddl = CHANGES[change]
    orders.source(
        "CREATE TYPE mood AS ENUM ('sad', 'glad');"
        "CREATE FUNCTION twice(int) RETURNS int AS 'SELECT 2 * $1' LANGUAGE sql;"
        "ALTER TABLE orders ADD a int DEFAULT 1, ADD b int DEFAULT 2, "
        "ADD mood mood DEFAULT 'sad', ADD moods mood[] DEFAULT '{sad}'"
    )
    query = f"SELECT id, updated_at, {selected} FROM orders"
    orders.configure(source={"table": None, "query": query}, key="id", checks=None)
    orders.configure(target={"table": "orders"})
    orders.run()
    before = orders.target.rows()
    orders.source(ddl.format("LANGUAGE sql"))

    orders.run()

    orders.source(f"CREATE VIEW wanted AS {query}")
    assert orders.target.rows() == orders.source.rows("wanted") != before
    assert orders.run().extracted == 0


@pytest.mark.parametrize("policy", ["add", "fail", "ignore"])
def test_swapped_enum_labels_are_followed(orders, policy):
    orders.source("CREATE TYPE m AS ENUM ('a', 'b'); ALTER TABLE orders ADD m m DEFAULT 'a'")
    orders.configure(on_schema_change=policy)
    orders.run()
    for old, new in ("ac", "ba", "cb"):
        orders.source(f"ALTER TYPE m RENAME VALUE '{old}' TO '{new}'")

    assert "a label of m" in orders.run().warnings[0]
    orders.assert_equal()


@pytest.mark.parametrize("through", ["own SQL", "a view", "a filter's subquery", "a function"])
def test_row_security_behind_other_sql_does_not_pass_for_deletes(orders, through):
    orders.source(
        f"CREATE VIEW shown AS TABLE orders; ALTER VIEW shown OWNER TO {orders.source.role}"
    )
    source = {
        "own SQL": OWN_SQL,
        "a view": {"table": "shown"},
        "a function": {"table": None, "query": "SELECT * FROM listed()"},
        "a filter's subquery": {"where": "id IN (SELECT id FROM allowed)"},
    }[through]
    orders.source(
        "CREATE TABLE allowed AS SELECT id FROM orders; CREATE FUNCTION listed() RETURNS SETOF "
        "orders AS 'BEGIN RETURN QUERY TABLE orders; END' LANGUAGE plpgsql"
    )
    orders.configure(source=source, key="id", deletes="hard", target={"table": "orders"})
    orders.run()
    secured = "allowed" if "filter" in through else "orders"
    orders.source(
        f"ALTER TABLE {secured} ENABLE ROW LEVEL SECURITY;"
        f"CREATE POLICY few ON {secured} USING (id > 1)"
    )

    assert "row security now applies" in orders.run("refused").error
    upkeep.reset(*orders.opened())
    assert "1 of the target's 3 rows" in orders.run("refused").error
    assert orders.run(full=True).deleted == 1


def test_policies_that_do_not_apply_to_a_views_owner_are_no_news(orders):
    orders.source("CREATE VIEW shown AS TABLE orders")
    orders.configure(source={"table": "shown"}, key="id", deletes="hard")
    orders.run()
    orders.source("ALTER TABLE orders ENABLE ROW LEVEL SECURITY; DELETE FROM orders WHERE id > 1")

    report = orders.run()

    assert (report.deleted, report.warnings) == (2, ())


def test_a_changed_policy_brings_rows_but_takes_none(orders):
    orders.source(
        "ALTER TABLE orders ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON orders USING (id > 1)"
    )
    orders.configure(deletes="hard")
    orders.run()
    orders.source("ALTER POLICY p ON orders USING (id > 0)")
    assert orders.run().inserted == 1

    orders.source("ALTER POLICY p ON orders USING (id < 3)")
    assert "row security has changed" in orders.run("refused").error


def test_a_policy_that_hides_most_rows_by_a_setting_deletes_none(orders):
    orders.source(
        "ALTER TABLE orders ENABLE ROW LEVEL SECURITY;"
        "CREATE POLICY p ON orders USING (current_setting('app.tenant', true) IS NULL)"
    )
    orders.configure(deletes="hard")
    orders.run()
    orders.source(f"ALTER ROLE {orders.source.role} SET app.tenant = 'other'")

    assert "may only be hiding 3" in orders.run("refused").error


@pytest.mark.parametrize("kind", TARGETS)
def test_an_accepted_source_overrules_the_versions_of_the_last(project, kind):
    target = TARGETS[kind](project)
    fill(project.source, 5, 1, 150)
    project.configure(sequence="amount", chunk_rows=50)
    project.run()
    point_at_another_database(project, 1, 1, 150)
    project.run("refused")

    assert project.run(accept_source=True).updated == 150
    assert target.select("amount") == [(1,)] * 150


def test_a_mysql_view_that_shows_another_user_nothing_deletes_nothing(project, mariadb):
    shop = Mysql(project, mariadb).with_orders()
    other = Mysql(project, mariadb)
    shop(f"CREATE VIEW mine AS SELECT * FROM orders WHERE USER() LIKE '{shop.name}@%'")
    shop(f"GRANT SELECT ON {shop.name}.* TO {other.user}")
    for user, status in ((shop, "ok"), (other, "refused")):
        project.connections["shop"] = mariadb.url(shop.name, user.name, user.password)
        project.configure(source={"table": "mine"}, key="id", deletes="hard")
        project.run(status)

    assert len(project.target.rows("mine")) == 3


def test_a_serial_cursor_that_starts_again_is_followed(orders):
    orders.configure(cursor={"column": "id"}, checks=None)
    orders.run()
    orders.source(f"DELETE FROM orders; {MANY.format(7, 1, 4)}")

    orders.run()

    orders.assert_equal()


def test_a_doubt_leaves_the_checks_of_a_window_as_they_are(orders):
    orders.configure(cursor={"column": "id"}, checks={"scope": "window"})
    orders.run()
    orders.source("DELETE FROM orders WHERE id > 1")

    assert orders.run().checks[0].scope == "window"
