import json
from datetime import timedelta

import dagster as dg
import pytest

from incsync_assets import build_definitions
from incsync_assets.orchestration import run_guard, triggers
from incsync_assets.sandbox.ports import free_port
from incsync_assets_tests.orchestration.driving import launch, tick


@pytest.fixture
def instance():
    """On disk: a schedule's context reopens its instance."""
    with dg.instance_for_test({"telemetry": {"enabled": False}}) as stored:
        yield stored


def started_run(project, instance):
    job = build_definitions(project.path).resolve_job_def("orders_job")
    run = instance.create_run_for_job(job, status=dg.DagsterRunStatus.STARTED, tags=job.tags)
    instance.report_engine_event("Started.", run)
    return run


def test_cursor_mirrors_the_committed_checkpoint_and_never_leads_it(synced, instance):
    synced.source("INSERT INTO orders VALUES (4, 400, '2026-01-03')")
    first = tick(synced, instance)
    assert [request.run_key for request in first.run_requests] == [None]
    assert json.loads(first.cursor) == {"updated_at": "2026-01-03T00:00:00", "id": 3, "_format": 1}

    launch(synced, instance)
    second = tick(synced, instance, first.cursor)
    assert second.skip_message == "Nothing new in the source."
    assert json.loads(second.cursor)["id"] == 4


def test_late_commit_wakes_the_sensor_once(synced, instance):
    late = synced.source.begin("INSERT INTO orders VALUES (4, 400, '2026-01-04')")
    synced.source("INSERT INTO orders VALUES (5, 500, '2026-01-05')")
    synced.run()
    assert not tick(synced, instance).run_requests

    late.commit()
    assert tick(synced, instance).run_requests
    synced.run()
    assert not tick(synced, instance).run_requests


def test_sensor_waits_for_a_run_in_flight_and_for_the_lock(orders, instance):
    _, connect = orders.opened()
    with connect() as ends, ends.store.lock():
        assert "in progress" in tick(orders, instance).skip_message
    started_run(orders, instance)
    assert "in flight" in tick(orders, instance).skip_message


def test_run_whose_process_died_is_ended_and_replaced(orders, instance, monkeypatch):
    run = started_run(orders, instance)
    monkeypatch.setattr(run_guard, "ABANDONED_AFTER", timedelta(0))
    assert tick(orders, instance).run_requests
    assert instance.get_run_by_id(run.run_id).is_failure


def test_failed_run_is_retried_and_repeated_failures_back_off(synced, instance):
    synced.target("ALTER TABLE orders ADD CHECK (amount > 0)")
    synced.source("INSERT INTO orders VALUES (4, -1, '2026-01-04')")
    assert not launch(synced, instance).success
    assert tick(synced, instance).run_requests
    launch(synced, instance)
    assert "The last 2 runs failed" in tick(synced, instance).skip_message


def test_failing_checks_do_not_hold_new_rows_back(synced, instance):
    synced.target("DELETE FROM orders WHERE id = 1")
    assert [launch(synced, instance).success for _ in range(2)] == [False, False]
    synced.source("INSERT INTO orders VALUES (4, 400, '2026-01-04')")
    assert tick(synced, instance).run_requests


def test_quiet_table_is_checked_before_it_would_look_stale(synced, instance):
    assert not tick(synced, instance).run_requests
    synced.target(
        "UPDATE incsync.checkpoints SET state = "
        "jsonb_set(state::jsonb, '{committed_at}', to_jsonb(now() - interval '31 minutes'))"
    )
    assert tick(synced, instance).run_requests


def test_dead_source_skips_the_tick_with_the_reason(synced, instance):
    synced.connections["shop"] = f"postgresql://reader:hunter2@127.0.0.1:{free_port()}/shop"
    synced.configure()
    assert "cannot connect to 'shop'" in tick(synced, instance).skip_message


def test_cursor_of_a_newer_format_is_refused_and_a_mangled_one_rewritten(synced, instance):
    with pytest.raises(dg.Failure, match="format version 2"):
        tick(synced, instance, '{"_format": 2}')
    assert json.loads(tick(synced, instance, "oops").cursor)["id"] == 3


def test_cron_gives_schedules_in_place_of_the_sensor(orders, instance):
    orders.configure(cron="0 * * * *", verify_cron="@daily", timezone="Europe/Berlin")
    definitions = build_definitions(orders.path)
    assert not definitions.sensors
    assert definitions.resolve_schedule_def("orders_verify_schedule").cron_schedule == "0 0 * * *"

    schedule = definitions.resolve_schedule_def("orders_schedule")
    assert schedule.execution_timezone == "Europe/Berlin"
    assert isinstance(schedule(dg.build_schedule_context(instance)), dg.RunRequest)
    started_run(orders, instance)
    assert isinstance(schedule(dg.build_schedule_context(instance)), dg.SkipReason)


@pytest.mark.parametrize("trouble", ["1 / (amount - 300) = 0", "pg_sleep(amount) IS NULL"])
def test_source_that_the_sensor_cannot_look_at_gets_a_run(orders, instance, monkeypatch, trouble):
    orders.source("CREATE TABLE troubled (id int)")
    orders.configure(
        source={"where": f"CASE WHEN EXISTS (SELECT FROM troubled) THEN {trouble} ELSE true END"}
    )
    orders.run()
    assert not tick(orders, instance).run_requests

    orders.source("INSERT INTO troubled VALUES (1)")
    monkeypatch.setattr(triggers, "TICK_QUERY_LIMIT", timedelta(seconds=1))
    assert tick(orders, instance).run_requests
