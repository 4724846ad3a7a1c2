from incsync_assets.sandbox.ports import free_port
from incsync_assets_tests.deployment.processes import Dagster, Service, eventually

WAITING = "SELECT 1 FROM pg_stat_activity WHERE usename = %s AND wait_event_type = 'Lock'"


def test_syncing_goes_on_after_dagsters_whole_process_tree_is_killed_mid_run(synced):
    synced.configure(every="2s", timeouts={"lock": "10m"})
    synced.source("INSERT INTO orders VALUES (4, 400, '2026-01-04')")
    # Holds the run in the middle of its UPSERT.
    obstacle = synced.target.begin("INSERT INTO orders VALUES (4, 0, NULL)")
    port = free_port()
    command, dagster = ("incsync", "ui", f"--port={port}"), Dagster(port)

    with Service(synced.folder, *command) as ui:
        ui.wait_for("The UI is at")
        eventually(lambda: synced.target(WAITING, [synced.target.role]))
        assert dagster.runs() == ["STARTED"]
        ui.kill_tree()
    obstacle.rollback()
    assert len(synced.target.rows()) == 3

    with Service(synced.folder, *command) as ui:
        ui.wait_for("The UI is at")
        eventually(lambda: "SUCCESS" in dagster.runs())
        assert dagster.runs()[:2] == ["FAILURE", "SUCCESS"]
    synced.assert_equal()
