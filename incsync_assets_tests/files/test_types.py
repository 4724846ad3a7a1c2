from datetime import UTC, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pytest
from pyarrow import parquet

from incsync_assets_tests.targets import TARGETS


def test_types_come_from_the_target_and_nothing_is_rounded(project, drop):
    project.target(
        "CREATE TABLE orders (id int PRIMARY KEY, amount numeric(9, 2), "
        '"Paid At" timestamptz, code text, ok bool)'
    )
    project.configure(key=None, on_bad_row="quarantine")
    drop.write("a.csv", "ID,Amount,paid_at,code,ok\n1,5,2026-01-01T10:00+01:00,7,Yes\n2,0.125,,,\n")

    assert project.run().quarantined == 1
    assert project.target("TABLE orders") == [
        (1, 5, datetime(2026, 1, 1, 9, tzinfo=UTC), "7", True)
    ]
    assert project.verify().status == "ok"


def test_column_of_hundreds_takes_only_hundreds(project, drop):
    if int(project.target.value("SHOW server_version_num")) < 150_000:
        pytest.skip("A negative scale needs PostgreSQL 15.")
    project.target("CREATE TABLE orders (id int PRIMARY KEY, amount numeric(5, -2))")
    project.configure(on_bad_row="quarantine", checks=None)
    drop.write("a.csv", "id,amount\n1,1200\n2,1234\n3,1300.00\n4,\n")
    parquet.write_table(pa.table({"id": [5, 6], "amount": [500, 501]}), drop.path / "b.parquet")

    assert project.run().quarantined == 2
    assert project.target("TABLE orders ORDER BY id") == [(1, 1200), (3, 1300), (4, None), (5, 500)]
    assert project.verify().status == "ok"


@pytest.mark.parametrize("target", TARGETS)
def test_json_lines_and_parquet_keep_every_digit_and_bring_new_columns(project, drop, target):
    held = TARGETS[target](project)
    project.configure(source={"types": {"amount": "numeric(38,18)"}})
    drop.write(
        "a.jsonl",
        '{"id": 1, "amount": 0.100000000000000001, "zip": "123", "tags": {"n": [1.10]}}\n\n',
    )
    project.run()
    at = pa.array([datetime(2026, 1, 1, 0, 0, 0, 5)], pa.timestamp("ns", "UTC"))
    parquet.write_table(
        pa.table({"id": [2], "amount": [Decimal("1e-18")], "at": at, "raw": [b"\0"]}),
        drop.path / "b.parquet",
    )

    project.run()

    assert held.select("id", "amount", "zip", "at", "raw") == [
        (1, Decimal("0.100000000000000001"), "123", None, None),
        (2, Decimal("1e-18"), None, datetime(2026, 1, 1, 0, 0, 0, 5, UTC), b"\0"),
    ]
    assert held.select("id", "tags::text" if target == "postgres" else "tags")[0] == (
        1,
        '{"n": [1.10]}',
    )
    assert project.verify().status == "ok"


@pytest.mark.parametrize("target", TARGETS)
def test_inferred_type_widens_for_later_values(project, drop, target):
    held = TARGETS[target](project)
    drop.write("a.csv", "id,amount,at\n1,5,2026-01-01\n")
    project.run()
    drop.write("b.csv", "id,amount,at\n2,5.50,2026-01-02 10:00\n")
    if target == "paimon":
        assert "source.types" in project.run(expect="refused").error
        project.configure(source={"types": {"amount": "numeric(38,2)"}})

    project.run()

    assert held.select("id", "amount", "at") == [
        (1, 5, datetime(2026, 1, 1)),
        (2, Decimal("5.50"), datetime(2026, 1, 2, 10)),
    ]
    assert project.verify().status == "ok"


def test_type_that_the_user_chose_never_widens_and_overrules_the_config(project, drop):
    project.target("CREATE TABLE orders (id int PRIMARY KEY, amount bigint)")
    project.configure(source={"types": {"amount": "numeric", "amuont": "text"}})
    drop.write("a.csv", "id,amount\n001,5\n")
    overruled, misspelled = project.run().warnings
    drop.write("b.csv", "id,amount\n2,5.50\n")

    assert "overrules source.types" in project.run(expect="failed").error
    assert "the target has it as bigint" in overruled
    assert "'amuont', which no file has" in misspelled
    assert project.target("TABLE orders") == [(1, 5)]


@pytest.mark.parametrize("line", ["2,1,02134", "2,1,+4930123", "001,1,90211"])
def test_code_never_loses_its_zeros_to_an_inferred_number(project, drop, line):
    drop.write("a.csv", "id,amount,zip\n1,1,90210\n")
    project.run()
    drop.write("b.csv", f"id,amount,zip\n{line}\n")
    assert "looks like a code" in project.run(expect="failed").error

    project.target("DROP TABLE orders")
    project.run()

    assert project.target.rows() == sorted(["(1,1,90210)", f"({line})"])


def test_what_only_looks_like_a_date_stays_text(project, drop):
    drop.write("a.csv", "id,amount,a,b\n1,1,12-34-5678,2026-01-01\n2,1,,0000-00-00\n")

    project.run()

    assert project.target.rows() == ["(1,1,12-34-5678,2026-01-01)", "(2,1,,0000-00-00)"]


@pytest.mark.parametrize("target", TARGETS)
def test_parquet_files_that_type_a_column_differently(project, drop, target):
    held, code = TARGETS[target](project), UUID(int=2**127)
    first = {
        "id": [1],
        "amount": [None],
        "n": [2**60 + 1],
        "code": pa.array([code.bytes], pa.uuid()),
    }
    second = {"id": [2], "amount": [7], "n": [0.5], "took": [timedelta(hours=25, microseconds=10)]}
    parquet.write_table(pa.table(first), drop.path / "a.parquet")
    parquet.write_table(pa.table(second), drop.path / "b.parquet")

    project.run()

    texts = (name + "::text" * (target == "postgres") for name in ("n", "code", "took"))
    assert held.select("id", "amount", *texts) == [
        (1, None, str(2**60 + 1), str(code), None),
        (2, 7, "0.5", None, "25:00:00.00001"),
    ]
    assert (project.run().extracted, project.verify().status) == (0, "ok")
