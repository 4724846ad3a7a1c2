import socket

import pytest

from incsync_assets.sandbox.ports import HOST
from incsync_assets_tests.cli.output import only_line

PASSWORD = "s3cret-not-to-be-shown"


@pytest.fixture
def own_socket():
    """A port that refuses connections until the test listens on it."""
    with socket.socket() as bound:
        bound.bind((HOST, 0))
        yield bound


def url_of(bound):
    return f"postgresql://someone:{PASSWORD}@{HOST}:{bound.getsockname()[1]}/shop"


def assert_one_clear_line(project, *words):
    done = project.command("run")
    assert (done.returncode, done.stdout) == (3, "")
    [line] = done.stderr.splitlines()
    assert line.startswith("orders: cannot connect to 'shop'")
    assert all(word in line for word in words), line
    assert PASSWORD not in line
    assert PASSWORD not in project.command("history", "--json").stdout
    assert project.target.value("SELECT to_regclass('orders')") is None


def test_wrong_password_is_one_line(orders):
    orders.connections["shop"] = orders.source.url.replace(orders.source.password, PASSWORD)
    orders.configure()
    assert_one_clear_line(orders, "authentication failed", "Check the user and the password")


def test_closed_port_is_one_line(orders, own_socket):
    orders.connections["shop"] = url_of(own_socket)
    orders.configure()
    assert_one_clear_line(orders, "refused", "Check the host and the port")


def test_server_that_never_answers_is_one_line(orders, own_socket):
    own_socket.listen()
    orders.connections["shop"] = url_of(own_socket)
    orders.configure(timeouts={"connect": "2s"})
    assert_one_clear_line(orders, "timeout", "Check the host and the port")


@pytest.mark.parametrize(
    "command",
    ["doctor", "run --dry-run", "verify", "status", "history", "quarantine", "reset orders --yes"],
)
def test_every_command_reports_a_dead_server_as_json(orders, own_socket, command):
    orders.connections["warehouse"] = url_of(own_socket)
    orders.configure()
    done = orders.command(*command.split(), "--json")
    line = only_line(done, 3)
    assert (line["sync"], line["status"]) == ("orders", "failed")
    assert "cannot connect to 'warehouse'" in line["error"]
    assert PASSWORD not in done.stdout + done.stderr


def test_retry_is_announced_on_standard_error(orders, own_socket):
    orders.connections["shop"] = url_of(own_socket)
    orders.configure(retries=1)
    done = orders.command("run", "--json")
    assert only_line(done, 3)["status"] == "failed"
    assert "Retry 1 of 1" in done.stderr


def test_bad_config_is_one_json_line_for_no_sync(project):
    project.configure(curser={"column": "updated_at"})
    line = only_line(project.command("run", "--json"), 2)
    assert (line["sync"], line["status"]) == (None, "refused")
    assert "Did you mean 'cursor'?" in line["error"]


def test_unknown_sync_gets_the_nearest_name(project):
    done = project.command("run", "order")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == "incsync: incsync.yaml has no sync 'order'. Did you mean 'orders'?\n"


def test_config_is_found_by_option_before_variable(orders):
    orders.path.rename(orders.folder / "other.yaml")
    assert "incsync init" in only_line(orders.command("status", "--json"), 2)["error"]
    assert orders.command("status", INCSYNC_CONFIG="other.yaml").returncode == 0
    assert orders.command("status", "--config", "other.yaml", INCSYNC_CONFIG="no").returncode == 0
