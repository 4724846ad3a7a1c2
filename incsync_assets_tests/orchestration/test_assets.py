import json

import dagster as dg
import pytest
import yaml

from incsync_assets import build_definitions
from incsync_assets.errors import IncsyncError
from incsync_assets.orchestration import feedback
from incsync_assets.sandbox.ports import free_port
from incsync_assets_tests.orchestration.driving import failure_of, launch, metadata_of, verdicts


def run_checks_alone(project, instance):
    definitions = build_definitions(project.path)
    return dg.materialize(
        definitions.assets,
        selection=dg.AssetSelection.all_asset_checks(),
        resources=definitions.resources,
        instance=instance,
        raise_on_error=False,
    )


def test_materialization_shows_what_the_run_did(synced, instance):
    synced.source("INSERT INTO orders VALUES (4, 400, '2026-01-03')")
    result = launch(synced, instance)

    shown = metadata_of(result)
    assert [shown[n] for n in ("extracted", "inserted", "updated", "unchanged")] == [1, 1, 0, 0]
    assert shown["checkpoint_before"] == {"updated_at": "2026-01-03T00:00:00", "id": 3}
    assert shown["checkpoint_after"] == {"updated_at": "2026-01-03T00:00:00", "id": 4}
    assert shown["config_version"] == synced.opened()[0].version
    assert (shown["dagster/row_count"], shown["dagster/table_name"]) == (4, "public.orders")
    assert [(c.name, c.type) for c in shown["dagster/column_schema"].columns] == [
        ("id", "integer"),
        ("amount", "integer"),
        ("updated_at", "timestamp without time zone"),
    ]
    assert shown["dagster/column_lineage"].deps_by_column["amount"] == [
        dg.TableColumnDep(dg.AssetKey(["shop", "orders"]), "amount")
    ]
    assert verdicts(result) == {"row_count": True, "sum_amount": True}
    synced.assert_equal()


def test_launchpad_offers_a_full_run(synced, instance):
    shown = metadata_of(launch(synced, instance, full=True))
    assert (shown["mode"], shown["extracted"], shown["unchanged"]) == ("full", 3, 3)


def test_failed_check_fails_the_run_and_lists_the_keys(synced, instance):
    synced.target("DELETE FROM orders WHERE id = 2")
    result = launch(synced, instance)

    assert not result.success
    assert verdicts(result) == {"row_count": False, "sum_amount": False}
    for check in result.get_asset_check_evaluations():
        assert check.metadata["keys"].value == [{"kind": "missing", "key": {"id": 2}}]


def test_checks_run_alone_write_nothing_and_leave_out_later_changes(synced, instance):
    synced.source("INSERT INTO orders VALUES (4, 400, '2026-01-04')")
    result = run_checks_alone(synced, instance)
    assert verdicts(result) == {"row_count": True, "sum_amount": True}
    assert not result.get_asset_materialization_events()
    assert len(synced.target.rows()) == 3

    synced.target("UPDATE orders SET amount = 1 WHERE id = 1")
    assert verdicts(run_checks_alone(synced, instance)) == {"row_count": True, "sum_amount": False}


def test_quarantine_is_a_warning_that_lets_the_run_succeed(synced, instance):
    synced.configure(on_bad_row="quarantine")
    synced.target("ALTER TABLE orders ADD CHECK (amount > 0)")
    synced.source("INSERT INTO orders VALUES (4, -1, '2026-01-04')")
    result = launch(synced, instance)

    assert result.success
    [warning] = [check for check in result.get_asset_check_evaluations() if not check.passed]
    assert (warning.check_name, warning.severity) == ("quarantine", dg.AssetCheckSeverity.WARN)


def test_long_run_logs_its_progress(orders, instance, monkeypatch):
    monkeypatch.setattr(feedback, "LOG_EVERY_SECONDS", 0)
    result = launch(orders, instance)
    assert any("Read 3 of about" in entry.message for entry in instance.all_logs(result.run_id))


def test_dead_source_lets_the_definitions_load_and_fails_the_run_plainly(orders, instance):
    orders.connections["shop"] = f"postgresql://reader:hunter2@127.0.0.1:{free_port()}/shop"
    orders.configure()
    dg.Definitions.validate_loadable(build_definitions(orders.path))

    result = launch(orders, instance)
    assert "orders: cannot connect to 'shop'" in failure_of(result)
    everything = "".join(map(dg.serialize_value, instance.all_logs(result.run_id)))
    assert "hunter2" not in everything
    assert orders.target.password not in everything


def test_names_that_dagster_would_refuse_are_reduced_and_stay_apart(project, instance):
    project.source('CREATE TABLE "Order Items" (id int PRIMARY KEY, "Größe" int)')
    project.source('INSERT INTO "Order Items" VALUES (1, 5)')
    syncs = {
        name: {
            "source": {"connection": "shop", "table": "Order Items"},
            "target": {"connection": "warehouse", "table": name},
            "checks": {"sum": ["Größe"]},
        }
        for name in ("a b", "a-b", "input")
    }
    project.path.write_text(yaml.safe_dump({"connections": project.connections, "syncs": syncs}))
    definitions = build_definitions(project.path)
    dg.Definitions.validate_loadable(definitions)

    result = dg.materialize(definitions.assets, resources=definitions.resources, instance=instance)
    assert len({event.asset_key for event in result.get_asset_materialization_events()}) == 3
    assert [project.target.rows(name) for name in syncs] == [["(1,5)"]] * 3


def test_asset_has_its_upstream_kind_and_freshness_policy(project):
    project.configure(stale_after="10m")
    specs = build_definitions(project.path).resolve_all_asset_specs()
    [spec] = [spec for spec in specs if spec.key == dg.AssetKey("orders")]

    assert [dep.asset_key.path for dep in spec.deps] == [["shop", "orders"]]
    assert spec.kinds == {"postgres"}
    assert spec.freshness_policy.fail_window.to_timedelta().total_seconds() == 600


def test_verify_job_names_what_the_sum_cannot_see_and_repairs_it(synced, instance):
    synced.target("UPDATE orders SET amount = amount + 3 - 2 * id WHERE id < 3")
    result = launch(synced, instance, "orders_verify_job")
    assert "2 are different" in failure_of(result)
    [event] = result.get_asset_observation_events()
    keys = event.event_specific_data.asset_observation.metadata["keys"].value
    assert json.dumps([sample["key"] for sample in keys]) == '[{"id": 1}, {"id": 2}]'

    assert launch(synced, instance, "orders_verify_job", "orders_verify", repair=True).success
    synced.assert_equal()


def test_unknown_assets_module_is_named(project):
    project.path.write_text(project.path.read_text() + "assets: [no_such_module]\n")
    with pytest.raises(IncsyncError, match="cannot import 'no_such_module'"):
        build_definitions(project.path)
