"""Dagster's code server, webserver and daemon as child processes, on loopback.

Each has a process group of its own, so that stopping them also ends the runs that they started.
"""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from importlib.metadata import entry_points
from pathlib import Path
from typing import Self

import yaml
from dotenv import dotenv_values

from incsync_assets.config.loading import CONFIG_VARIABLE
from incsync_assets.errors import Failed, Refused
from incsync_assets.sandbox.ports import HOST

# The same as the repository's dagster.yaml, which an installed package does not have.
SETTINGS = {
    "telemetry": {"enabled": False},
    "nux": {"enabled": False},
    "sensors": {"use_threads": True, "num_workers": 4},
    "run_queue": {"dequeue_interval_seconds": 1},
    "run_monitoring": {
        "enabled": True,
        "poll_interval_seconds": 15,
        "start_timeout_seconds": 120,
        "cancel_timeout_seconds": 120,
        "free_slots_after_run_end_seconds": 15,
    },
    "retention": {"sensor": {"purge_after_days": {"skipped": 7}}},
}
# Only a new home gets this: the runs in an older one were never meant to go.
_OWN_SETTINGS = """\
# How long incsync's own runs stay in Dagster: a duration, a number of runs, or forever.
INCSYNC_KEEP_RUNS=7d
"""

_STARTUP_SECONDS = 180
_SHUTDOWN_SECONDS = 15


def require_free(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise Refused(f"Cannot listen on port {port}: {cause}. Name another with --port.") from None


class LocalDagster:
    """As a context manager: starts the processes and waits for the UI, then stops them all."""

    def __init__(self, config: Path, home: Path, port: int, variables: Mapping[str, str]) -> None:
        self.url = f"http://{HOST}:{port}"
        self.home = home.absolute()
        self._port = port
        self._config = config.absolute()
        self._environment = {
            **os.environ,
            **variables,
            CONFIG_VARIABLE: str(self._config),
            "DAGSTER_HOME": str(self.home),
            "DAGSTER_DISABLE_TELEMETRY": "1",
        }
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            # A socket's path is limited to about 100 bytes, which the home's may exceed.
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="incsync-", dir="/tmp"))
            stack.callback(self._stop)
            self._start(Path(folder) / "code")
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def report_outside_runs(self) -> None:
        """For the syncs that have no sensor to do it. A failure is left in its log."""
        self._run("outside-runs", "-m", "incsync_assets.orchestration.outside_runs_command").wait()
        del self._processes["outside-runs"]

    def wait(self) -> None:
        """Never returns. Raises if one of the processes ends."""
        while True:
            self._require_running()
            time.sleep(0.5)

    def _start(self, code_socket: Path) -> None:
        self.home.mkdir(exist_ok=True)
        if not (self.home / "dagster.yaml").exists():
            (self.home / "dagster.yaml").write_text(yaml.safe_dump(SETTINGS, sort_keys=False))
            (self.home / "incsync.env").write_text(_OWN_SETTINGS)
        own = dotenv_values(self.home / "incsync.env")
        self._environment = {name: value or "" for name, value in own.items()} | self._environment
        location = {"grpc_server": {"socket": str(code_socket), "location_name": "incsync"}}
        (self.home / "workspace.yaml").write_text(yaml.safe_dump({"load_from": [location]}))

        # Each of the three creates a missing storage, and two that race to do so corrupt it.
        self._spawn("storage", "dagster", "instance", "info")
        if self._processes["storage"].wait():
            raise self._failure("storage", "could not be opened")
        del self._processes["storage"]

        self._spawn(
            "code-server",
            *("dagster", "code-server", "start", f"--socket={code_socket}"),
            "--module-name=incsync_assets.definitions",
            "--attribute=defs",
            "--location-name=incsync",
            f"--working-directory={self._config.parent}",
        )
        self._await("code-server", code_socket.exists)

        webserver = ("dagster-webserver", f"--host={HOST}", f"--port={self._port}")
        self._spawn("webserver", *webserver)
        self._spawn("daemon", "dagster-daemon", "run", "--log-level=warning")
        self._await("webserver", self._is_listening)

    def _spawn(self, name: str, program: str, *arguments: str) -> None:
        # Not looked up on PATH, which lacks a virtual environment that was never activated.
        entry = entry_points(group="console_scripts")[program]
        script = f"from {entry.module} import {entry.attr}; {entry.attr}()"
        self._run(name, "-c", script, *arguments)

    def _run(self, name: str, *arguments: str) -> subprocess.Popen[bytes]:
        with (self.home / f"{name}.log").open("wb") as log:
            self._processes[name] = subprocess.Popen(
                [sys.executable, "-P", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # Dagster lets the current folder's .env override exported variables, so from the
                # user's folder the UI could reach other databases than the commands do.
                cwd=self.home,
                env=self._environment,
                start_new_session=True,
            )
        return self._processes[name]

    def _is_listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self._port)) == 0

    def _await(self, name: str, is_ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _STARTUP_SECONDS
        while not is_ready():
            self._require_running()
            if time.monotonic() > deadline:
                raise self._failure(name, f"did not start in {_STARTUP_SECONDS} seconds")
            time.sleep(0.1)

    def _require_running(self) -> None:
        for name, process in self._processes.items():
            if process.poll() is not None:
                raise self._failure(name, f"stopped with status {process.returncode}")

    def _failure(self, name: str, event: str) -> Failed:
        ending = (self.home / f"{name}.log").read_text(errors="replace").strip().splitlines()[-3:]
        return Failed("\n".join([f"Dagster's {name} {event}. Its log ends:", *ending]))

    def _stop(self) -> None:
        self._signal_groups(signal.SIGINT)
        deadline = time.monotonic() + _SHUTDOWN_SECONDS
        # Signal 0 only asks whether a group still has a member, such as a run that is ending.
        while self._signal_groups(0) and time.monotonic() < deadline:
            time.sleep(0.1)
        self._signal_groups(signal.SIGKILL)
        for process in self._processes.values():
            process.wait()

    def _signal_groups(self, number: int) -> bool:
        reached = False
        for process in self._processes.values():
            process.poll()
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, number)
                reached = True
        return reached
