import base64
import json
from datetime import date, datetime
from decimal import Decimal

import pytest

from incsync_assets_tests.targets import TARGETS

FIELDS = [
    {"field": "id", "type": "int32"},
    {
        "field": "amount",
        "type": "bytes",
        "name": "org.apache.kafka.connect.data.Decimal",
        "parameters": {"scale": "2", "connect.decimal.precision": "18"},
    },
    {"field": "day", "type": "int32", "name": "io.debezium.time.Date"},
    {"field": "at", "type": "int64", "name": "io.debezium.time.MicroTimestamp"},
]


def event(op, order, cents, place, *, has_schema):
    amount = base64.b64encode(cents.to_bytes(3, signed=True)).decode()
    row = {"id": order, "amount": amount, "day": 20454, "at": 1767225600000001}
    source = (
        {"lsn": place}
        if has_schema
        else {"file": f"bin.{place // 10}", "pos": place % 10, "row": 0}
    )
    payload = {
        "op": op,
        "before": row if op == "d" else None,
        "after": None if op == "d" else row,
        "source": source,
    }
    schema = {"fields": [{"field": "after", "fields": FIELDS}]}
    return json.dumps({"schema": schema, "payload": payload} if has_schema else payload) + "\n"


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("has_schema", [True, False])
def test_debezium_events_apply_in_the_order_of_the_sources_log(project, drop, target, has_schema):
    held = TARGETS[target](project)
    types = {"amount": "numeric(18,2)", "day": "date", "at": "timestamp"}
    project.configure(source={"format": "debezium", "types": None if has_schema else types})
    for name, events in {
        "1.json": [("r", 1, 10000, 8), ("u", 1, -8050, 21), ("c", 2, 1, 9), ("d", 2, 1, 30)],
        "2.json": [("u", 1, 9000, 19), ("u", 2, 2, 29)],
    }.items():
        tombstone = '{"schema": null, "payload": null}\n' if has_schema else "null\n"
        drop.write(
            name, "".join(event(*each, has_schema=has_schema) for each in events) + tombstone
        )
        report = project.run()

    assert report.stale == 2
    assert held.select("id", "amount", "day", "at") == [
        (1, Decimal("-80.50"), date(2026, 1, 1), datetime(2026, 1, 1, 0, 0, 0, 1))
    ]
    assert project.verify().status == "ok"


def change(op, amount, **source):
    return json.dumps({"op": op, "after": {"id": 1, "amount": amount}, "source": source}) + "\n"


@pytest.mark.parametrize(
    "sources",
    [
        [{"lsn": 5}, {"lsn": None, "ts_ms": 10**12}, {"lsn": 7}, {"lsn": 6}],
        [
            {"file": f, "pos": p, "ts_ms": 10**12}
            for f, p in [("b.1", 5), ("", 0), ("b.2", 1), ("b.1", 6)]
        ],
        [{"commit_lsn": "27:0f:01", "change_lsn": f"27:0a:{n}"} for n in ("01", "02", "0b", "0a")],
    ],
    ids=["postgres", "mysql", "sql server"],
)
def test_an_incremental_snapshot_outranks_no_later_event(project, drop, sources):
    project.configure(source={"format": "debezium"})
    events = zip("cruu", (1, 2, 4, 3), sources, strict=True)
    drop.write("a.json", "".join(change(op, amount, **source) for op, amount, source in events))

    project.run()

    assert project.target("SELECT amount FROM orders") == [(4,)]


def test_events_of_another_table_are_refused_until_one_is_picked(project, drop):
    project.configure(source={"format": "debezium"})
    drop.write("a.json", change("c", 1, lsn=1, table="orders"))
    project.run()
    drop.write(
        "b.json", change("u", 2, lsn=2, table="orders") + change("c", 9, lsn=3, table="users")
    )
    assert "source.event_table" in project.run(expect="refused").error

    project.configure(source={"event_table": "order*"})
    project.run()

    assert project.target("SELECT amount FROM orders") == [(2,)]
    assert project.run().extracted == 0


def test_decimal_with_a_negative_scale_has_its_zeros(project, drop):
    hundreds = FIELDS[1] | {"parameters": {"scale": "-2", "connect.decimal.precision": "3"}}
    after = {"field": "after", "type": "struct", "fields": [FIELDS[0], hundreds]}
    row = {"id": 1, "amount": base64.b64encode((999).to_bytes(2)).decode()}
    payload = {"op": "c", "after": row, "source": {"lsn": 1}}
    project.configure(source={"format": "debezium"})
    drop.write("a.jsonl", json.dumps({"schema": {"fields": [after]}, "payload": payload}) + "\n")

    project.run()

    assert project.target("SELECT id, amount FROM orders") == [(1, 99_900)]
