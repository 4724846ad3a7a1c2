"""A throwaway PostgreSQL server on loopback, with a generated password."""

import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import psycopg

from incsync_assets.errors import Failed
from incsync_assets.sandbox.binaries import postgres_programs
from incsync_assets.sandbox.ports import HOST, free_port

_STARTUP_SECONDS = 60


def unprivileged() -> dict[str, Any]:
    """Arguments that make `subprocess` drop root, as which PostgreSQL will not start."""
    if os.geteuid() != 0:
        return {}
    try:
        account = pwd.getpwnam("postgres")
    except KeyError:
        account = pwd.getpwnam("nobody")
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}


def hand_over(path: Path) -> Path:
    """Gives a file or folder to the user that servers run as."""
    if owner := unprivileged():
        os.chown(path, owner["user"], owner["group"])
    return path


def server_folder(prefix: str, parent: Path | None = None) -> Path:
    """A new temporary folder, which belongs to the user that servers run as."""
    if parent is None and unprivileged():
        # Root's own temporary folder may be closed to that user.
        parent = Path("/tmp")
    return hand_over(Path(tempfile.mkdtemp(prefix=prefix, dir=parent)))


class EmbeddedPostgres:
    """As a context manager: creates a cluster and starts it, then stops and deletes it."""

    def __init__(
        self, settings: Mapping[str, str] | None = None, parent: Path | None = None
    ) -> None:
        self.programs = postgres_programs()
        self.port = free_port()
        self.password = secrets.token_hex(16)
        self.folder = server_folder("incsync-postgres-", parent)
        self.data = self.folder / "data"
        self._settings = {"listen_addresses": HOST, "unix_socket_directories": ""}
        self._settings |= settings or {}
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        try:
            self.create_cluster()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def url(self, database: str, user: str = "postgres", password: str | None = None) -> str:
        return f"postgresql://{user}:{password or self.password}@{HOST}:{self.port}/{database}"

    def connect(self, database: str = "postgres") -> psycopg.Connection[Any]:
        """A superuser's connection, in autocommit."""
        return psycopg.connect(self.url(database), autocommit=True, connect_timeout=10)

    def create_cluster(self) -> None:
        password_file = self.folder / "password"
        password_file.write_text(self.password)
        self.run_program(
            "initdb",
            f"--pgdata={self.data}",
            "--username=postgres",
            f"--pwfile={hand_over(password_file)}",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            "--locale=C",
            "--no-sync",
        )
        password_file.unlink()

    def run_program(self, name: str, *arguments: str) -> None:
        done = subprocess.run(
            [self.programs / name, *arguments],
            capture_output=True,
            text=True,
            cwd=self.folder,
            env={"PGPASSWORD": self.password, "TZ": "UTC"},
            **unprivileged(),
        )
        if done.returncode:
            raise Failed(f"The embedded PostgreSQL's {name} failed: {done.stderr.strip()}")

    def start(self) -> None:
        log = self.folder / "server.log"
        options = [f"--{name}={value}" for name, value in self._settings.items()]
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [self.programs / "postgres", "-D", self.data, "-p", str(self.port), *options],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=self.folder,
                env={"LC_ALL": "C"},
                # Out of Ctrl-C's reach, so that its clients can stop first.
                start_new_session=True,
                **unprivileged(),
            )
        deadline = time.monotonic() + _STARTUP_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                self.connect().close()
            except psycopg.OperationalError:
                time.sleep(0.05)
            else:
                return
        raise Failed(f"The embedded PostgreSQL did not start:\n{log.read_text()[-2000:]}")

    def stop(self, *, crash: bool = False) -> None:
        """With `crash`, there is no shutdown checkpoint, and the next start recovers."""
        if self._process is not None:
            self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self._process.wait()
            self._process = None
