"""Which tables a mirror has, and how each is kept in step."""

import pytest

from incsync_assets_tests.mirrors.shop import NAMES, counts


def test_every_table_is_loaded_and_then_only_its_changes_move(any_shop):
    first = any_shop.run()
    any_shop.source("UPDATE orders SET amount = 111 WHERE id = 1")
    any_shop.source("INSERT INTO orders VALUES (4, 1, 400)")
    any_shop.source("DELETE FROM orders WHERE id = 2")

    second = any_shop.run()

    assert {name: line["mirror"] for name, line in first.items()} == dict.fromkeys(NAMES, "shop")
    assert counts(second["orders"]) == (2, 1, 1, 1)
    assert counts(second["users"]) == counts(second["visits"]) == (0, 0, 0, 0)
    assert [check["name"] for check in second["users"]["checks"]] == ["row_count", "content"]
    any_shop.assert_equal()


def test_table_without_a_key_is_replaced_when_it_differs_and_keeps_duplicates(any_shop):
    any_shop.run()
    any_shop.source("DELETE FROM visits WHERE page = 'cart'")
    any_shop.source("INSERT INTO visits VALUES ('home', 1)")
    assert any_shop.command("verify")["visits"]["pending"] == 1

    assert counts(any_shop.run()["visits"]) == (3, 3, 0, 3)
    any_shop.assert_equal()
    assert counts(any_shop.run("--full")["visits"]) == (0, 0, 0, 0)


@pytest.mark.parametrize(
    ("table", "damage"),
    [
        ("orders", "UPDATE raw.orders SET amount = 0 WHERE id = 1"),
        ("orders", "DELETE FROM raw.orders WHERE id = 1"),
        ("visits", "UPDATE raw.visits SET user_id = 9 WHERE page = 'cart'"),
    ],
)
def test_damage_to_an_idle_table_is_found_repaired_and_warned_of(any_shop, table, damage):
    any_shop.run()
    any_shop.target(damage)
    assert any_shop.command("verify", exits=1)[table]["status"] == "mismatch"

    line = any_shop.run()[table]

    assert line["repaired"] == 1
    assert "were repaired: 1" in line["warnings"][0]
    any_shop.assert_equal()


def test_new_table_joins_and_a_dropped_one_is_kept_and_reported(any_shop):
    any_shop.run()
    any_shop.source("CREATE TABLE stores (id int PRIMARY KEY)")
    any_shop.source("INSERT INTO stores VALUES (1)")
    any_shop.source("DROP TABLE orders")

    lines = any_shop.run()

    assert lines["stores"]["inserted"] == 1
    assert "dropped or renamed" in lines["orders"]["warnings"][0]
    assert any_shop.target.value("SELECT count(*) FROM raw.orders") == 3
    assert any_shop.command("discover")["orders"]["state"] == "dropped"
    any_shop.command("reset", "shop.orders", "--yes")
    assert "orders" not in any_shop.run()


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE users ADD nickname varchar(9) DEFAULT 'x'",
        "TRUNCATE orders",
        "UPDATE orders SET amount = 500 - amount WHERE id > 1",
    ],
)
def test_no_change_passes_for_idle(any_shop, change):
    any_shop.run()
    any_shop.source(change)

    any_shop.run()

    any_shop.assert_equal()


def is_idle(line):
    return "Neither table has changed" in line["checks"][0]["message"]


def test_vacuum_wakes_no_table_and_a_value_that_changes_without_a_write_does(shop):
    shop.source("CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE moods (id int PRIMARY KEY, m mood)")
    shop.source("INSERT INTO moods VALUES (1, 'sad'); UPDATE orders SET amount = amount + 1")
    shop.run()
    for database in (shop.source, shop.target):
        database("VACUUM FREEZE")
    assert all(map(is_idle, shop.run().values()))

    shop.source("ALTER TYPE mood RENAME VALUE 'sad' TO 'glad'")
    shop.target("UPDATE raw.orders SET amount = 0 WHERE id = 1")
    lines = shop.run()

    assert {name for name, line in lines.items() if not is_idle(line)} == {"moods", "orders"}
    shop.assert_equal("moods", "orders")


def test_what_is_left_out_is_listed_with_its_reason(shop):
    shop.source(f"""
        CREATE VIEW adults AS SELECT * FROM users; CREATE VIEW rich AS SELECT * FROM orders;
        CREATE TABLE secrets (id int); REVOKE SELECT ON secrets FROM {shop.source.role};
        CREATE TABLE events (id int PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE events_1 PARTITION OF events DEFAULT
    """)
    shop.configure(source={"tables": ["*", "rich"], "exclude": "public.vis*"})

    found = {name: line["reason"] for name, line in shop.command("discover").items()}

    assert found == {
        "events": "it has up to 500,000 rows",
        "orders": "it has up to 500,000 rows",
        "users": "it has up to 500,000 rows",
        "rich": "it has no key",
        "adults": "it is a view or a foreign table, which joins only by its name in source.tables",
        "secrets": "the role may not read it",
        "visits": "source.exclude names it",
    }
    assert "Left out, since the role may not read it: shop.secrets" in shop.invoke("run").stdout


def test_table_that_can_no_longer_be_read_is_refused(shop):
    shop.run()
    shop.source(f"REVOKE SELECT ON orders FROM {shop.source.role}")

    lines = shop.run(exits=2)

    assert "no longer kept in step" in lines["orders"]["error"]
    assert lines["users"]["status"] == "ok"


def test_large_table_gets_a_cursor_and_changes_its_capture_without_a_reload(any_shop, monkeypatch):
    stamp = "timestamp" if any_shop.source is any_shop.project.source else "datetime"
    any_shop.source(f"ALTER TABLE orders ADD updated_at {stamp} DEFAULT '2026-01-01'")
    any_shop.run()
    any_shop.source("UPDATE orders SET amount = 1 WHERE id = 1")

    with monkeypatch.context() as patch:
        patch.setattr("incsync_assets.mirrors.capture.CHEAP_TABLE_ROWS", -1)
        found, by_cursor = any_shop.command("discover"), any_shop.run()["orders"]
    any_shop.source("UPDATE orders SET amount = 2 WHERE id = 2")
    by_scan = any_shop.run()["orders"]

    assert (found["orders"]["cursor"], found["users"]["capture"]) == ("updated_at", "scan")
    assert by_cursor["checkpoint"] == {"updated_at": "2026-01-01T00:00:00", "id": 3}
    assert by_scan["checkpoint"] is None
    for line in (by_cursor, by_scan):
        assert (line["mode"], counts(line), line["repaired"]) == ("incremental", (1, 0, 1, 0), 0)
    any_shop.assert_equal()


def test_text_cursor_does_not_block_its_table(shop):
    shop.configure(cursor={"column": "email"})

    assert shop.command("discover")["users"]["capture"] == "scan"
    shop.run()
    shop.assert_equal()


def test_two_tables_that_would_land_on_one_name_are_refused_and_the_rest_run(shop):
    shop.source(f"CREATE SCHEMA eu; GRANT USAGE ON SCHEMA eu TO {shop.source.role}")
    shop.source("CREATE TABLE eu.orders AS TABLE orders")

    lines = shop.run(exits=2)

    assert "'shop.eu.orders' would land on raw.orders too" in lines["orders"]["error"]
    assert lines["eu.orders"]["status"] == "refused"
    shop.assert_equal("users")


@pytest.mark.parametrize("jobs", ["1", "3"])
def test_one_tables_failure_stops_no_other(any_shop, jobs):
    any_shop.make_target("ALTER TABLE orders ADD CHECK (amount < 300)")

    lines = any_shop.run("--jobs", jobs, exits=3)

    assert "rejects the row id=3" in lines["orders"]["error"]
    assert any_shop.target("SELECT * FROM raw.orders") == []
    any_shop.assert_equal("users", "visits")


def test_commands_take_a_mirror_a_table_or_a_glob(shop):
    assert list(shop.run("shop.u*")) == ["users"]
    assert sorted(shop.run("shop")) == sorted(NAMES)
    for command in ("doctor", "status", "verify", "audit", "history", "quarantine", "compact"):
        assert sorted(shop.command(command, "shop")) == sorted(NAMES), command
    assert len(shop.command("show", "shop.visits")["visits"]["rows"]) == 3
    assert shop.command("run", "--dry-run", "shop.orders")["orders"]["extracted"] == 0
    assert "Did you mean 'shop.orders'" in shop.run("shop.order", exits=2)["None"]["error"]


def test_summary_names_only_the_exceptions(shop):
    shop.make_target("ALTER TABLE orders ADD CHECK (amount < 300)")

    done = shop.invoke("run")

    assert "3 tables: 2 ok, 1 failed" in done.stdout
    assert "shop.orders" in done.stderr
    assert "shop.users" not in done.output


def test_mirror_into_its_own_database_leaves_its_copies_out(shop):
    shop.source(f"GRANT CREATE ON DATABASE {shop.source.name} TO {shop.source.role}")
    shop.configure(target={"connection": "shop"})
    shop.run()

    assert sorted(shop.run()) == sorted(NAMES)


def test_table_that_gains_a_key_stays_in_step_until_its_copy_is_made_anew(shop):
    shop.run()
    shop.source("ALTER TABLE visits ADD id serial PRIMARY KEY")

    shop.run()
    shop.assert_equal()
    assert "drop its copy" in shop.command("discover")["visits"]["reason"]
    shop.target("DROP TABLE raw.visits")
    shop.command("reset", "shop.visits", "--yes")

    assert shop.run()["visits"]["inserted"] == 3
    assert shop.command("discover")["visits"]["key"] == ["id"]


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE orders DROP CONSTRAINT orders_pkey; INSERT INTO orders TABLE orders",
        "ALTER TABLE orders DROP CONSTRAINT orders_pkey, ADD PRIMARY KEY (id, amount); "
        "INSERT INTO orders VALUES (1, 1, 1)",
        "ALTER TABLE orders DROP CONSTRAINT orders_pkey, ADD code serial PRIMARY KEY",
    ],
)
def test_new_key_is_followed(shop, change):
    shop.run()
    shop.source(change)

    shop.run()

    shop.assert_equal()


def test_column_that_a_keyless_table_loses_is_no_damage(shop):
    shop.run()
    shop.source("ALTER TABLE visits DROP user_id; INSERT INTO visits VALUES ('new')")

    assert shop.run()["visits"]["repaired"] == 0


def test_trigger_that_came_with_the_schema_does_not_fire_again(shop):
    trigger = """
        CREATE FUNCTION raise_amount() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN NEW.amount = NEW.amount + 1; RETURN NEW; END';
        CREATE TRIGGER raising BEFORE INSERT OR UPDATE ON orders
        FOR EACH ROW EXECUTE FUNCTION raise_amount()
    """
    shop.source(trigger)
    shop.make_target(trigger)
    assert "DISABLE TRIGGER raising;" in shop.run(exits=2)["orders"]["error"]
    shop.target(f"ALTER TABLE orders OWNER TO {shop.target.role}")
    shop.run()
    shop.source("UPDATE orders SET user_id = 1")

    shop.run()

    shop.assert_equal()
    assert shop.target("SELECT tgenabled FROM pg_trigger WHERE tgname = 'raising'") == [("O",)]


def test_identity_column_that_cannot_follow_fails_the_check_and_the_doctors_fix_works(shop):
    shop.make_target(
        "ALTER TABLE orders ALTER amount SET NOT NULL, "
        "ALTER amount ADD GENERATED ALWAYS AS IDENTITY"
    )
    shop.run()
    shop.source("UPDATE orders SET amount = 1")

    assert "an identity column" in shop.run(exits=1)["orders"]["warnings"][0]
    [fix] = filter(
        None, (finding["fix"] for finding in shop.command("doctor")["orders"]["findings"])
    )
    shop.target(fix.partition(":")[2])
    shop.run()
    shop.assert_equal()


def test_column_that_only_the_target_still_computes_is_compared(shop):
    computed = "ALTER TABLE users ADD months int GENERATED ALWAYS AS (age * 12) STORED"
    shop.source(computed)
    shop.make_target(computed)
    shop.run()
    shop.source("ALTER TABLE users ALTER months DROP EXPRESSION; UPDATE users SET months = 1")

    assert shop.run(exits=1)["users"]["status"] == "mismatch"


@pytest.mark.parametrize("any_shop", ["mysql"], indirect=True)
def test_atomic_mirror_refuses_a_table_without_snapshots(any_shop):
    any_shop.source("ALTER TABLE users ENGINE = MyISAM")
    any_shop.configure(atomic=True)

    any_shop.source(any_shop.run(exits=2)["users"]["error"].split(":  ")[-1])
    any_shop.run()


@pytest.mark.parametrize("any_shop", ["mysql"], indirect=True)
def test_bad_value_in_a_table_without_a_key_stops_no_other(any_shop):
    any_shop.source("CREATE TABLE days (day date)")
    any_shop.source("INSERT IGNORE INTO days VALUES ('2020-00-00')")

    lines = any_shop.run(exits=3)

    assert (lines["days"]["status"], lines["users"]["status"]) == ("failed", "ok")
    assert "2020-00-00" in lines["days"]["error"]


def test_constant_that_comes_after_the_rows_is_refused(shop):
    shop.run()
    shop.configure(constants={"shard": "eu"})

    lines = shop.run(exits=2)

    assert all("from before the constant 'shard'" in line["error"] for line in lines.values())
    shop.assert_equal()
