from incsync_assets.sandbox.ports import free_port
from incsync_assets_tests.deployment.processes import Dagster, Service, eventually

SLEEPING = "SELECT 1 FROM pg_stat_activity WHERE usename = %s AND wait_event = 'PgSleep'"


def test_terminate_cancels_the_queries(synced):
    synced.configure(every="1h")
    # The server notices a cancel here, but no longer a client that merely goes away.
    synced.target(
        "CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
        "  PERFORM set_config(name, '0', true) FROM pg_settings "
        "  WHERE name = 'client_connection_check_interval'; PERFORM pg_sleep(1000); END $$;"
        "CREATE TRIGGER stall BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION stall()"
    )
    synced.source("INSERT INTO orders VALUES (4, 400, '2026-01-04')")
    port = free_port()
    dagster = Dagster(port)

    with Service(synced.folder, "incsync", "ui", f"--port={port}") as ui:
        ui.wait_for("The UI is at")
        eventually(lambda: synced.target(SLEEPING, [synced.target.role]))
        [run] = dagster.ask("{ runsOrError { ... on Runs { results { id } } } }")["runsOrError"][
            "results"
        ]
        dagster.ask(f'mutation {{ terminateRun(runId: "{run["id"]}") {{ __typename }} }}')
        eventually(lambda: dagster.runs() == ["CANCELED"])
        assert not synced.target(SLEEPING, [synced.target.role])
    assert len(synced.target.rows()) == 3
