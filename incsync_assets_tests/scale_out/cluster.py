"""Dagster's processes around a project: its storage, a run, and Redis with workers."""

import os
import secrets
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack

import dagster as dg
import redis
import yaml

from incsync_assets.orchestration.executors import BROKER_VARIABLE
from incsync_assets.sandbox.binaries import conda_forge_programs
from incsync_assets.sandbox.ports import HOST, free_port
from incsync_assets_tests.deployment.processes import quick_start
from incsync_assets_tests.guarantees.waiting import wait_until

JOB = "orders_parallel_load_job"


class Cluster(ExitStack):
    def __init__(self, project):
        super().__init__()
        self.folder = project.folder
        self.password = secrets.token_hex(16)
        self.environment = os.environ | {
            "DAGSTER_HOME": str(self.folder),
            "INCSYNC_CONFIG": str(project.path),
            BROKER_VARIABLE: "",
            **quick_start(),
        }
        server = project.target.server
        url = server.url(project.new_database(server, "dagster").name)
        settings = {
            "storage": {"postgres": {"postgres_url": url.replace(":", "+psycopg2:", 1)}},
            "telemetry": {"enabled": False},
        }
        (self.folder / "dagster.yaml").write_text(yaml.safe_dump(settings))
        self.instance = self.enter_context(dg.DagsterInstance.from_config(str(self.folder)))

    def start_redis(self):
        program = shutil.which("redis-server") or (
            conda_forge_programs("redis-server", "7") / "redis-server"
        )
        port, settings = free_port(), self.folder / "redis.conf"
        settings.write_text(f'bind {HOST}\nport {port}\nrequirepass {self.password}\nsave ""\n')
        self._spawn("redis", program, settings)
        wait_until(lambda: "Ready to accept connections" in self.log("redis"))
        url = self.environment[BROKER_VARIABLE] = f"redis://:{self.password}@{HOST}:{port}/0"
        self.redis = self.enter_context(redis.Redis.from_url(url))

    def queued_steps(self):
        # One list for each priority.
        return sum(map(self.redis.llen, self.redis.scan_iter("dagster*", _type="list")))

    def start_worker(self, name):
        app = "--app=incsync_assets.orchestration.celery_worker"
        options = ("--concurrency=1", f"--hostname={name}@test", "--loglevel=info")
        return self._spawn(name, sys.executable, "-m", "celery", app, "worker", *options)

    def start_run(self, **config):
        path = self.folder / "run.yaml"
        path.write_text(yaml.safe_dump({"ops": {"plan": {"config": config}}}))
        job = ("--module-name=incsync_assets.definitions", "--attribute=defs", f"--job={JOB}")
        command = (sys.executable, "-m", "dagster", "job", "execute", *job, f"--config={path}")
        return self._spawn("run", *command)

    @property
    def run(self):
        [run] = self.instance.get_runs()
        return run

    def entries(self):
        return self.instance.all_logs(self.run.run_id)

    def events(self, kind):
        return [entry.dagster_event for entry in self.instance.all_logs(self.run.run_id, kind)]

    def verdicts(self):
        events = self.events(dg.DagsterEventType.ASSET_CHECK_EVALUATION)
        return {e.event_specific_data.check_name: e.event_specific_data.passed for e in events}

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def _spawn(self, name, *command):
        with (self.folder / f"{name}.log").open("w") as log:
            process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.callback(kill_group, process)
        return process


def kill_group(process):
    if process.returncode is None:
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
