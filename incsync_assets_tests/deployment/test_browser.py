import os
import re
import shutil

import pytest
import yaml
from playwright.sync_api import expect, sync_playwright

from incsync_assets.sandbox.ports import free_port
from incsync_assets.sandbox.tutorial import CONFIG_WITH_ROLLUP, Tutorial
from incsync_assets_tests.deployment.processes import Dagster, Service, eventually, required
from incsync_assets_tests.postgres_server import QuickPostgres

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
# Nothing but the UI on loopback is to be reached.
OFFLINE = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"

CATALOG = """
    CREATE TABLE customers (id int PRIMARY KEY, city text);
    CREATE TABLE products (id int PRIMARY KEY, price int);
    INSERT INTO customers VALUES (1, 'Berlin'), (2, 'Paris');
    INSERT INTO products VALUES (1, 40);
    GRANT SELECT ON customers, products TO shop_reader;
"""
MIRROR = {
    "source": {"connection": "shop", "exclude": ["orders"]},
    "target": {"connection": "warehouse", "schema": "raw"},
    # With a sensor, it would add two runs to the outage.
    "trigger": "none",
}


@pytest.fixture
def page(tmp_path):
    """Leaves a screenshot in the test's folder, for when it fails."""
    found = os.environ.get("INCSYNC_BROWSER") or next(filter(shutil.which, BROWSERS), "")
    program = required(shutil.which(found), "Chromium, which the browser test needs,")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=[OFFLINE])
        page = browser.new_page(viewport={"width": 1500, "height": 1040})
        page.set_default_timeout(90_000)
        expect.set_options(timeout=90_000)
        yield page
        page.screenshot(path=tmp_path / "last.png")
        browser.close()


@pytest.fixture
def own_server():
    with QuickPostgres() as server:
        yield server


@pytest.fixture
def shop(own_server, tmp_path):
    """The tutorial with a quicker sensor, and a mirror that the command has run."""
    tutorial = Tutorial(own_server)
    tutorial.add_stores()
    tutorial.change_source(CATALOG)
    tutorial.change_target("GRANT CREATE ON DATABASE warehouse TO warehouse_writer")
    config = yaml.safe_load(CONFIG_WITH_ROLLUP) | {"mirrors": {"catalog": MIRROR}}
    config["syncs"]["orders"]["every"] = "1s"
    (tmp_path / "incsync.yaml").write_text(yaml.safe_dump(config))
    with Service(tmp_path, "incsync", "run", "catalog", **tutorial.urls) as command:
        assert command.process.wait(60) == 0
    return tutorial


@pytest.fixture
def dagster(shop, tmp_path):
    port = free_port()
    with Service(tmp_path, "incsync", "ui", f"--port={port}", **shop.urls) as ui:
        ui.wait_for("The UI is at")
        yield Dagster(port)


def test_a_person_sees_lineage_repairs_a_row_and_sees_an_outage_end(
    page, shop, dagster, own_server, tmp_path
):
    """One test, since the UI takes longer to start than any of these."""
    see_lineage(page, shop, dagster)
    page.screenshot(path=tmp_path / "lineage.png")
    repair_a_row(page, shop, dagster)
    page.screenshot(path=tmp_path / "checks.png")
    see_an_outage_end(page, shop, dagster, own_server)


def see_lineage(page, shop, dagster):
    eventually(lambda: dagster.runs("daily_revenue_job") == ["SUCCESS"])
    revenue = shop.ask_target("SELECT amount FROM daily_revenue ORDER BY day")
    assert revenue == [(100,), (200,), (300,)]
    assert dagster.upstreams() == {
        "shop/orders": [],
        "orders": ["shop/orders"],
        "daily_revenue": ["orders"],
        "store_revenue": ["orders"],
        "catalog/public/customers": [],
        "catalog/public/products": [],
        "raw/customers": ["catalog/public/customers"],
        "raw/products": ["catalog/public/products"],
    }

    page.goto(dagster.url)
    page.get_by_role("link", name="Lineage").click()
    # In the list at the side, and in the graph.
    expect(page.get_by_text("catalog_source", exact=True).filter(visible=True)).to_have_count(2)
    # Expands the groups.
    page.keyboard.press("Alt+e")
    expect(page.get_by_text("Materialized", exact=True)).to_have_count(5)
    expect(page.get_by_role("link", name="2 / 2 Passed")).to_have_count(3)
    expect(page.get_by_role("link", name="1 / 1 Passed")).to_be_visible()


def repair_a_row(page, shop, dagster):
    shop.change_target("UPDATE orders SET amount = 1 WHERE id = 2")
    page.goto(f"{dagster.url}/assets/orders")
    page.get_by_role("button", name=re.compile("Materialize$")).click()
    eventually(lambda: dagster.runs("__ASSET_JOB") == ["FAILURE"])
    page.goto(f"{dagster.url}/runs/{dagster.last_run_id()}")
    advice = re.compile(r"1 different \(id=2\).*orders_verify_job with `repair: true`", re.DOTALL)
    expect(page.get_by_text(advice).last).to_be_visible()

    page.goto(f"{dagster.url}/locations/incsync/jobs/orders_verify_job/playground")
    page.locator(".CodeMirror-line", has_text="repair: false").click()
    page.keyboard.press("End")
    for _ in "false":
        page.keyboard.press("Backspace")
    # The editor hands its text on after a pause, and then has it validated.
    with page.expect_response(lambda answer: "repair: true" in (answer.request.post_data or "")):
        page.keyboard.insert_text("true")
    page.get_by_role("button", name="Launch Run").click()
    eventually(lambda: dagster.runs("orders_verify_job") == ["SUCCESS"])

    assert shop.target_totals() == (3, 600)
    page.goto(f"{dagster.url}/assets/orders?view=checks")
    expect(page.get_by_role("row", name="target 3", exact=True)).to_be_visible()
    expect(page.get_by_text("Succeeded", exact=True)).to_have_count(2)


def see_an_outage_end(page, shop, dagster, server):
    server.stop()
    eventually(lambda: dagster.runs() == ["SUCCESS", "FAILURE"])
    page.goto(f"{dagster.url}/locations/incsync/sensors/orders_sensor")
    page.get_by_role("row", name="Latest tick").get_by_text("View").click()
    expect(page.get_by_text("Connection refused").first).to_be_visible()
    page.goto(f"{dagster.url}/assets/orders?view=lineage")
    expect(page.get_by_text("Failed", exact=True).first).to_be_visible()

    server.start()
    shop.change_source("INSERT INTO orders VALUES (4, 400, '2026-01-03')")
    eventually(lambda: shop.ask_target("SELECT sum(amount) FROM store_revenue") == [(1000,)])
    assert shop.target_totals() == (4, 1000)
    eventually(lambda: dagster.runs()[-1] == "SUCCESS")
    page.reload()
    expect(page.get_by_role("link", name="2 / 2 Passed")).to_be_visible()
    expect(page.get_by_text("Failed", exact=True)).to_have_count(0)

    page.goto(f"{dagster.url}/assets/orders?view=overview")
    page.get_by_role("button", name="Plots").click()
    for name in ("rows_written", "lag_seconds", "seconds"):
        expect(page.get_by_text(name, exact=True)).to_be_attached()
