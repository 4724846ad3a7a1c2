"""compose.yaml without a Docker engine: validated, and its commands run as plain processes."""

import json
import re
import shutil
import subprocess
from contextlib import ExitStack

import pytest
from psycopg import sql

from incsync_assets.sandbox.ports import free_port
from incsync_assets_tests.deployment.processes import (
    REPOSITORY,
    Dagster,
    Service,
    eventually,
    required,
    user_environment,
)
from incsync_assets_tests.postgres_server import QuickPostgres

DATABASES = ("source", "target", "storage")


def compose_command():
    for command in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(command[0]):
            answer = subprocess.run([*command, "version", "--short"], capture_output=True)
            if answer.returncode == 0 and not answer.stdout.startswith(b"1."):
                return command
    return None


def configured_services(*options):
    compose = required(compose_command(), "Docker Compose 2 or newer")
    command = [*compose, "--env-file=/dev/null", *options, "config", "--format=json"]
    done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["services"]


@pytest.fixture(scope="module")
def services():
    return configured_services()


def test_celery_profile_adds_redis_and_two_workers_and_publishes_nothing(services):
    added = {n: s for n, s in configured_services("--profile=celery").items() if n not in services}

    assert added.keys() == {"redis", "worker"}
    assert added["worker"]["deploy"]["replicas"] == 2
    assert added["worker"]["environment"] == services["code"]["environment"]
    assert not any("ports" in service for service in added.values())


def test_every_service_has_a_health_check_and_a_volume(services):
    assert services.keys() == {*DATABASES, "code", "webserver", "daemon"}
    for service in services.values():
        assert service["healthcheck"]["test"][0] == "CMD"
        assert "volume" in {mount["type"] for mount in service["volumes"]}


def test_only_the_ui_is_published_and_only_on_loopback(services):
    ports = [(name, p["host_ip"]) for name, s in services.items() for p in s.get("ports", ())]

    assert ports == [("webserver", "127.0.0.1")]


class Host:
    """Stands in for the containers: gives each its own port on loopback, and moves its paths."""

    def __init__(self, services, folder, stack):
        self.services, self.folder, self.stack = services, folder, stack
        self.servers = {name: stack.enter_context(QuickPostgres()) for name in DATABASES}
        self.started = {}
        self.ui_port = free_port()
        self.moves = {
            "0.0.0.0": "127.0.0.1",
            "host: code": "host: 127.0.0.1",
            "3000": str(self.ui_port),
            "4000": str(free_port()),
            "/app": str(folder),
            "/var/lib/dagster": str(folder / "files"),
        } | {f"@{name}:5432": f"@127.0.0.1:{s.port}" for name, s in self.servers.items()}
        (folder / "deploy").mkdir()
        for file in (REPOSITORY / "incsync.yaml", *(REPOSITORY / "deploy").glob("*.yaml")):
            (folder / file.relative_to(REPOSITORY)).write_text(self.moved(file.read_text()))

    def moved(self, text):
        pattern = "|".join(map(re.escape, self.moves))
        return re.sub(pattern, lambda found: self.moves[found[0]], text)

    def variables(self, name):
        return {key: self.moved(value) for key, value in self.services[name]["environment"].items()}

    def start_database(self, name):
        """Does what the postgres image does with its variables and its init scripts."""
        server, service, variables = self.servers[name], self.services[name], self.variables(name)
        database, user = variables["POSTGRES_DB"], variables["POSTGRES_USER"]
        with server.connect() as admin:
            admin.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(database)))
            if user != "postgres":
                creation = sql.SQL("CREATE USER {} SUPERUSER PASSWORD {}")
                admin.execute(creation.format(sql.Identifier(user), variables["POSTGRES_PASSWORD"]))
        for mount in service["volumes"]:
            if mount["target"].startswith("/docker-entrypoint-initdb.d/"):
                psql = [server.programs / "psql", "-X", "-v", "ON_ERROR_STOP=1"]
                script = [f"--file={mount['source']}", server.url(database)]
                subprocess.run([*psql, *script], env=user_environment(**variables), check=True)
        _, program, *options = service["healthcheck"]["test"]
        options = [option.replace("5432", str(server.port)) for option in options]
        subprocess.run([server.programs / program, *options], check=True)

    def start_dagster(self, name):
        command = map(self.moved, self.services[name]["command"])
        self.started[name] = self.stack.enter_context(
            Service(self.folder, *command, **self.variables(name))
        )

    def wait_until_healthy(self, name):
        service = self.started[name]
        eventually(lambda: service.process.poll() is not None or self.is_healthy(name))
        assert service.process.poll() is None, service.output

    def is_healthy(self, name):
        check = [self.moved(word) for word in self.services[name]["healthcheck"]["test"][1:]]
        environment = user_environment(**self.variables(name))
        done = subprocess.run(check, cwd=self.folder, env=environment, capture_output=True)
        return done.returncode == 0


def test_services_sync_the_tutorial_when_run_as_plain_processes(services, tmp_path):
    with ExitStack() as stack:
        host = Host(services, tmp_path, stack)
        for name in DATABASES:
            host.start_database(name)
        for name in ("code", "webserver"):
            host.start_dagster(name)
            host.wait_until_healthy(name)
        host.start_dagster("daemon")

        eventually(lambda: "SUCCESS" in Dagster(host.ui_port).runs())
        # Asked last, as each time of asking loads Dagster.
        host.wait_until_healthy("daemon")

        with host.servers["target"].connect("warehouse") as target:
            assert target.execute("SELECT count(*), sum(amount) FROM orders").fetchone() == (3, 600)
        with host.servers["storage"].connect("dagster") as storage:
            assert ("SUCCESS",) in storage.execute("SELECT status FROM runs").fetchall()
