"""Against SeaweedFS, on loopback."""

import json
from urllib.request import Request, urlopen

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from incsync_assets.connectors.iceberg.scheme import KEPT_SNAPSHOTS
from incsync_assets.errors import Transient
from incsync_assets.operations.upkeep import compact, reset
from incsync_assets.sandbox.ports import HOST, free_port
from incsync_assets.testing.project import THREE_ORDERS, counts
from incsync_assets_tests.iceberg.warehouse import Warehouse
from incsync_assets_tests.s3_server import s3_server


@pytest.fixture(scope="module")
def catalog_port():
    return free_port()


@pytest.fixture(scope="module")
def s3(tmp_path_factory, catalog_port):
    with s3_server(tmp_path_factory.mktemp("s3"), catalog_port) as server:
        yield {
            "s3.endpoint": server.endpoint,
            "s3.access-key-id": "incsync",
            "s3.secret-access-key": server.secret,
            "s3.region": "us-east-1",
        }


@pytest.fixture
def warehouse(s3, tmp_path):
    return Warehouse(tmp_path / "lake", s3 | {"warehouse": f"s3://lake/{tmp_path.name}"})


def test_changes_land_verify_and_compact(trial, warehouse):
    trial.configure(target={"options": {KEPT_SNAPSHOTS: 1}})
    trial.run()
    trial.shop["orders"].change(1, amount=80)
    trial.shop["orders"].delete(2)
    assert counts(trial.run()) == (0, 1, 1)
    assert warehouse.select() == [(1, "A", 80), THREE_ORDERS[2]]
    table = warehouse.table()
    old = table.inspect.files()["file_path"].to_pylist()

    compact(*trial.opened())

    assert [table.io.new_input(path).exists() for path in old] == [False] * 3
    assert (warehouse.select(), trial.verify().status) == ([(1, "A", 80), THREE_ORDERS[2]], "ok")
    assert warehouse.files() == []


def test_wrong_secret_is_one_clear_line_without_it(trial, warehouse):
    warehouse.connection["options"]["s3.secret-access-key"] = "hunter2"

    error = trial.run(expect="failed").error

    assert ("Check the bucket and the keys" in error, "hunter2" in error) == (True, False)


def test_sql_catalog_in_postgresql(trial, s3, project, tmp_path):
    uri = project.target.url.replace("postgresql://", "postgresql+psycopg://")
    other = Warehouse(tmp_path / "other", s3 | {"uri": uri, "warehouse": "s3://lake/other"})
    trial.connections["warehouse"] = other.connection
    trial.run()
    trial.shop["orders"].delete(1)

    assert (counts(trial.run()), other.select()) == ((0, 0, 1), THREE_ORDERS[1:])
    assert not (other.folder / "catalog.db").exists()
    other.catalog.close()


def create_table_bucket(s3, name):
    body = json.dumps({"name": name}).encode()
    signed = AWSRequest(
        "PUT", f"{s3['s3.endpoint']}/buckets", {"Content-Type": "application/json"}, body
    )
    keys = Credentials(s3["s3.access-key-id"], s3["s3.secret-access-key"])
    SigV4Auth(keys, "s3tables", s3["s3.region"]).add_auth(signed)
    urlopen(Request(signed.url, body, dict(signed.headers), method="PUT")).close()


def test_rest_catalog_takes_changes_and_no_stale_state(trial, s3, catalog_port, tmp_path):
    create_table_bucket(s3, "tables")
    rest = {"uri": f"http://{HOST}:{catalog_port}", "prefix": "tables", "warehouse": "s3://tables/"}
    here, elsewhere = (Warehouse(tmp_path / name, s3 | rest) for name in ("here", "elsewhere"))
    trial.connections["warehouse"] = here.connection
    trial.configure(target={"options": {KEPT_SNAPSHOTS: 1}})
    trial.run()
    trial.shop["orders"].delete(1)
    trial.shop["orders"].set_type("note", "text")
    assert counts(trial.run()) == (0, 0, 1)
    compact(*trial.opened())
    assert (here.select("id", "note"), trial.run().warnings) == ([(2, None), (3, None)], ())
    stale = trial.opened()[1]
    trial.connections["warehouse"] = elsewhere.connection

    def save_too_late():
        with stale() as ends, ends.store.transaction():
            ends.store.save(ends.store.load())
            reset(*trial.opened())

    with pytest.raises(Transient, match="another writer committed first"):
        save_too_late()
