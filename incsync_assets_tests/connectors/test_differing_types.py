"""An existing target is used as it is: values are converted, and never silently cut."""

import pytest

MOOD = "CREATE TYPE mood AS ENUM ('sad', 'glad');"
UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
# Source type, target type, the source's value, and the target's as text.
CONVERSIONS = [
    ("int", "bigint", "7", "7"),
    ("bigint", "smallint", "7", "7"),
    ("int", "numeric(12,2)", "7", "7.00"),
    ("numeric(5,2)", "numeric(9,4)", "1.5", "1.5000"),
    ("numeric", "float8", "0.1", "0.1"),
    ("float8", "numeric", "0.5", "0.5"),
    ("real", "float8", "0.5", "0.5"),
    ("money", "numeric", "1.25", "1.25"),
    ("numeric", "money", "1.25", "$1.25"),
    ("int", "text", "7", "7"),
    ("jsonb", "text", '{"a":1}', '{"a": 1}'),
    ("bytea", "text", "\\x00", "\\x00"),
    ("varchar(9)[]", "text[]", "{a}", "{a}"),
    ("boolean", "text", "t", "true"),
    ("text", "int", "7", "7"),
    ("text", "varchar(3)", "abc", "abc"),
    ("char(5)", "text", "ab", "ab"),
    ("text", "char(5)", "ab", "ab"),
    ("uuid", "text", UUID, UUID),
    ("text", "uuid", UUID.upper(), UUID),
    ("json", "jsonb", '{"b":1,"a":2}', '{"a": 2, "b": 1}'),
    ("jsonb", "json", '{"a":1}', '{"a": 1}'),
    ("text", "jsonb", '{"a":1}', '{"a": 1}'),
    ("mood", "text", "sad", "sad"),
    ("text", "mood", "sad", "sad"),
    ("mood[]", "text[]", "{sad}", "{sad}"),
    ("text[]", "mood[]", "{sad}", "{sad}"),
    ("int[]", "bigint[]", "{1,NULL}", "{1,NULL}"),
    ("date", "timestamp", "2026-01-02", "2026-01-02 00:00:00"),
    ("timestamp(0)", "timestamp", "2026-01-02 03:04:05", "2026-01-02 03:04:05"),
    ("timestamp", "text", "2026-01-02 03:04:05", "2026-01-02 03:04:05"),
]


def two_tables(project, source_type, target_type):
    table = MOOD + "CREATE TABLE orders (id int PRIMARY KEY, v {})"
    project.source(table.format(source_type))
    project.target(table.format(target_type))
    project.configure(cursor=None, checks=None)


@pytest.mark.parametrize(("source_type", "target_type", "sent", "held"), CONVERSIONS)
def test_a_value_is_converted_to_the_targets_type(project, source_type, target_type, sent, held):
    two_tables(project, source_type, target_type)
    project.source("INSERT INTO orders VALUES (1, %s), (2, NULL)", [sent])
    project.run()
    project.source("UPDATE orders SET v = %s WHERE id = 2", [sent])

    report = project.run()

    assert (report.updated, report.unchanged) == (1, 1)
    assert project.target("SELECT v::text FROM orders") == [(held,), (held,)]
    assert project.verify().status == "ok"
    project.target("UPDATE orders SET v = NULL WHERE id = 2")
    assert project.verify().different == 1


@pytest.mark.parametrize(
    ("source_type", "target_type", "value"),
    [
        ("text", "varchar(3)", "abcd"),
        ("varchar(9)", "char(3)", "abcd"),
        ("int", "varchar(3)", "1234"),
        ("mood", "varchar(3)", "glad"),
        ("text[]", "varchar(3)[]", "{abcd}"),
        ("text", "short", "abcd"),
        ("text[]", "short[]", "{abcd}"),
        ("varbit", "bit(3)", "1010"),
        ("bigint", "int", "2147483648"),
        ("numeric", "numeric(3,1)", "100"),
        ("text", "mood", "angry"),
        ("text", "int", "seven"),
    ],
)
def test_a_value_that_does_not_fit_is_an_error_and_never_cut(
    project, source_type, target_type, value
):
    project.target("CREATE DOMAIN short AS varchar(3)")
    two_tables(project, source_type, target_type)
    project.source("INSERT INTO orders VALUES (1, NULL), (2, %s)", [value])

    assert "id=2" in project.run("failed").error
    assert project.target.rows() == []

    project.target("INSERT INTO orders VALUES (2, NULL)")
    assert "id=2" in project.run("failed").error
    assert project.target.rows() == ["(2,)"]


@pytest.mark.parametrize(
    ("source_type", "target_type", "value"),
    [
        ("numeric", "numeric(5,1)", "1.25"),
        ("numeric", "int", "1.5"),
        ("timestamp", "timestamp(0)", "2026-01-01 00:00:00.4"),
        ("timestamp", "date", "2026-01-01 12:00"),
    ],
)
def test_a_target_that_rounds_is_warned_of_and_fails_verify(
    project, source_type, target_type, value
):
    two_tables(project, source_type, target_type)
    project.source("INSERT INTO orders VALUES (1, %s)", [value])

    assert "may round" in project.run().warnings[0]
    assert project.run().unchanged == 1
    assert project.verify().different == 1
    assert "still differ" in project.verify(repair=True).warnings[-1]


def test_whole_number_is_not_rounded_to_hundreds(project):
    if int(project.target.value("SHOW server_version_num")) < 150_000:
        pytest.skip("A negative scale needs PostgreSQL 15.")
    two_tables(project, "int", "numeric(5, -2)")
    project.source("INSERT INTO orders VALUES (1, 1200), (2, 1234)")
    project.configure(on_bad_row="quarantine")

    assert project.run().quarantined == 1
    assert project.target("TABLE orders") == [(1, 1200)]


@pytest.mark.parametrize(
    ("source_type", "target_type", "keys"),
    [
        ("numeric", "int", "(1.1), (1.2)"),
        ("timestamp", "date", "('2026-01-01 01:00'), ('2026-01-01 02:00')"),
        ("text", "int", "('1'), ('01')"),
    ],
)
def test_keys_that_fall_together_in_the_target_never_pass(project, source_type, target_type, keys):
    project.source(f"CREATE TABLE orders (id {source_type} PRIMARY KEY)")
    project.source(f"INSERT INTO orders VALUES {keys}")
    project.target(f"CREATE TABLE orders (id {target_type} PRIMARY KEY)")
    project.configure(cursor=None, checks=None)

    assert "key column 'id'" in project.run("refused").error
    assert project.target.rows() == []


def test_a_timestamp_becomes_an_instant_in_the_sources_time_zone(project):
    two_tables(project, "timestamp", "timestamptz")
    project.source(f"ALTER DATABASE {project.source.name} SET TimeZone = 'Asia/Tokyo'")
    project.target(f"ALTER DATABASE {project.target.name} SET TimeZone = 'America/New_York'")
    project.source("INSERT INTO orders VALUES (1, '2026-01-01 09:00')")

    project.run()

    assert project.target.value("SELECT v = '2026-01-01 00:00+00' FROM orders")
    assert project.verify().status == "ok"


def test_a_character_that_the_target_cannot_encode_fails_the_run(project, server):
    target = project.target
    with server.connect() as admin:
        admin.execute(f"DROP DATABASE {target.name} WITH (FORCE)")
        admin.execute(
            f"CREATE DATABASE {target.name} OWNER {target.role} ENCODING LATIN1 TEMPLATE template0"
        )
    target.reconnect()
    project.source("CREATE TABLE orders (id int PRIMARY KEY, v text)")
    project.source("INSERT INTO orders VALUES (1, 'é'), (2, '🙂')")
    project.configure(cursor=None, checks=None)

    assert "LATIN1" in project.run("failed").error
    assert target.rows() == []
