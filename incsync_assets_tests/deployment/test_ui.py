import shutil
import signal
import socket
import stat
import subprocess
from urllib.parse import urlsplit

import pytest

from incsync_assets.sandbox.ports import free_port
from incsync_assets_tests.deployment.processes import (
    REPOSITORY,
    Dagster,
    Service,
    eventually,
    query,
    sandbox_urls,
    user_environment,
)

TOTALS = "SELECT count(*), sum(amount) FROM orders"


def refusal(folder, *arguments, **variables):
    done = subprocess.run(
        ["incsync", *arguments],
        cwd=folder,
        env=user_environment(**variables),
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.returncode == 2
    return done.stderr


def test_ui_in_an_empty_folder_syncs_the_tutorial_until_ctrl_c(tmp_path):
    port = free_port()
    with Service(tmp_path, "incsync", "ui", f"--port={port}") as ui:
        ui.wait_for(f"The UI is at http://127.0.0.1:{port}")
        urls = sandbox_urls(tmp_path)
        eventually(lambda: query(urls["TARGET_URL"], TOTALS) == [(3, 600)])
        assert Dagster(port).upstreams().keys() >= {"shop/orders", "orders", "store_revenue"}

        assert ui.stop(signal.SIGINT) == (0, set())
        assert not any(urlsplit(url).password in ui.output for url in urls.values())
    assert not (tmp_path / ".incsync" / "sandbox.env").exists()


def test_sigterm_stops_the_ui_and_a_run_in_flight(orders):
    orders.run()
    orders.source("INSERT INTO orders VALUES (4, 400, '2026-01-04')")
    orders.target.begin("INSERT INTO orders VALUES (4, 0, NULL)")
    # An exported variable wins over .env, as it does for the commands.
    orders.connections["shop"] = "${SOURCE_URL}"
    orders.configure(timeouts={"lock": "10m"})
    (orders.folder / ".env").write_text("SOURCE_URL=not-a-url\n")
    waiting = "SELECT 1 FROM pg_stat_activity WHERE usename = %s AND wait_event_type = 'Lock'"

    command = ("incsync", "ui", f"--port={free_port()}")
    with Service(orders.folder, *command, SOURCE_URL=orders.source.url) as ui:
        ui.wait_for("The UI is at")
        eventually(lambda: orders.target(waiting, [orders.target.role]))
        second = refusal(orders.folder, "ui", f"--port={free_port()}", SOURCE_URL=orders.source.url)
        assert "already running" in second

        assert ui.stop(signal.SIGTERM) == (0, set())
    eventually(lambda: not orders.target(waiting, [orders.target.role]))
    assert len(orders.target.rows()) == 3


def test_ui_refuses_a_port_that_is_taken(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        message = refusal(tmp_path, "ui", f"--port={taken.getsockname()[1]}")

    assert "already in use. Name another with --port." in message


def test_ui_names_the_missing_url_when_the_other_is_set(orders):
    shutil.copy(REPOSITORY / "incsync.yaml", orders.path)

    assert "${TARGET_URL} is not set" in refusal(orders.folder, "ui", SOURCE_URL=orders.source.url)


def test_ui_does_not_replace_a_mistyped_config_with_the_tutorial(tmp_path):
    assert "no config file at typo.yaml" in refusal(tmp_path, "ui", "--config=typo.yaml")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["ctrl_c", "sigterm"])
def test_sandbox_keeps_its_urls_private_and_cleans_up(tmp_path, number):
    file = tmp_path / ".incsync" / "sandbox.env"
    with Service(tmp_path, "incsync", "sandbox") as sandbox:
        sandbox.wait_for("Ready.")
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        advice = [line for line in sandbox.output.splitlines() if line.startswith("  ")]
        subprocess.run(["sh", "-ec", "\n".join(advice)], check=True)
        assert query(sandbox_urls(tmp_path)["SOURCE_URL"], TOTALS) == [(4, 1000)]
        assert "already running" in refusal(tmp_path, "sandbox")

        assert sandbox.stop(number) == (0, set())
    assert not file.exists()


def test_plain_dagster_dev_syncs_the_sandbox(tmp_path):
    for name in ("workspace.yaml", "dagster.yaml", "incsync.yaml"):
        shutil.copy(REPOSITORY / name, tmp_path)
    with Service(tmp_path, "incsync", "sandbox") as sandbox:
        sandbox.wait_for("Ready.")
        urls = sandbox_urls(tmp_path)
        with Service(tmp_path, "dagster", "dev", f"--port={free_port()}", **urls) as dagster:
            eventually(lambda: query(urls["TARGET_URL"], TOTALS) == [(3, 600)])
            assert not any(urlsplit(url).password in dagster.output for url in urls.values())
            dagster.kill_tree()
