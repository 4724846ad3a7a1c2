"""A load sends plain types in binary. The rows must be those that the server would parse."""

import csv
import io
import random
from datetime import datetime, timedelta
from decimal import Decimal

import pytest

from incsync_assets.connectors.files import row_set
from incsync_assets_tests.targets import TARGETS

COLUMNS = """(
    id bigint PRIMARY KEY, amount numeric(18, 2), small smallint, fine numeric(38, 37),
    vast numeric(38, 0), odd numeric(9, 5), flag boolean, day date, stamp timestamp(3),
    instant timestamptz, note varchar(9)
)"""
HEADER = "id,amount,small,fine,vast,odd,flag,day,stamp,instant,note\n"


def any_rows(count):
    dice = random.Random(7)

    def number(precision, scale):
        digits = dice.randint(0, precision)
        units = dice.choice([10**digits - 1, 10**digits // 10, dice.randrange(10**digits)])
        return f"{Decimal(f'{dice.choice((units, -units))}e-{scale}'):f}"

    for n in range(count):
        moment = datetime(1000, 1, 1) + timedelta(milliseconds=dice.randrange(28 * 10**13))
        values = [
            number(18, 2),
            dice.randint(-32768, 32767),
            *(number(*digits) for digits in ((38, 37), (38, 0), (9, 5))),
            dice.choice(["true", "false"]),
            moment.date(),
            moment,
            f"{moment}+02:00",
            dice.choice(["a,b", 'say "x"', "\\N", "é\n😀", "\\."]),
        ]
        yield [n * 2**50 - 2**62, *(None if dice.random() < 0.1 else each for each in values)]


@pytest.fixture
def sent_in_binary(monkeypatch):
    """The numbers of rows."""
    sent, encode = [], row_set.binary_buffers

    def counting(*arguments):
        for buffer in encode(*arguments):
            sent.append(buffer.rows)
            yield buffer

    monkeypatch.setattr(row_set, "binary_buffers", counting)
    return sent


@pytest.mark.parametrize(("last", "in_binary"), [("1,1", 2001), ("1,NaN", 2000)])
def test_rows_are_those_of_the_servers_own_copy(project, drop, sent_in_binary, last, in_binary):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(any_rows(2000))
    files = {"a.csv": text.getvalue(), "b.csv": last + "," * 9 + "\n"}
    project.target(f"CREATE TABLE orders {COLUMNS}; CREATE TABLE expected {COLUMNS}")
    with project.target.connect() as connection:
        for name, rows in files.items():
            drop.write(name, HEADER + rows)
            with connection.cursor().copy("COPY expected FROM STDIN (FORMAT csv)") as copy:
                copy.write(rows)
    project.configure(checks={"sum": None})

    assert project.run().inserted == 2001
    assert sum(sent_in_binary) == in_binary
    assert project.target.rows() == project.target.rows("expected")


@pytest.mark.parametrize("kind", TARGETS)
def test_long_and_tiny_decimals_do_not_become_zero(project, drop, kind):
    TARGETS[kind](project)
    project.configure(on_bad_row="quarantine", source={"types": {"amount": "numeric(18,2)"}})
    drop.write("a.csv", f"id,amount\n1,1.5{'0' * 40}\n2,4e-90\n")

    report = project.run()

    assert (report.inserted, report.quarantined) == (1, 1)
    assert [Decimal(c.target) for c in report.checks if c.name == "sum_amount"] == [Decimal("1.5")]
