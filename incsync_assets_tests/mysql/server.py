"""A throwaway MariaDB or MySQL server on loopback, with a generated password."""

import secrets
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import pymysql

from incsync_assets.sandbox.ports import HOST, free_port
from incsync_assets.sandbox.server import hand_over, server_folder, unprivileged

_STARTUP_SECONDS = 90


class EmbeddedMysql:
    """As a context manager: creates a server and starts it, then stops and deletes it."""

    def __init__(self, program: str | Path, *options: str, parent: Path | None = None) -> None:
        """`program` is mariadbd, or MySQL's mysqld."""
        self.port, self.password = free_port(), secrets.token_hex(16)
        self._program, self._options = Path(program), options
        self._folder = server_folder("incsync-mysql-", parent)
        self.data = self._folder / "data"
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        try:
            self._create()
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
        shutil.rmtree(self._folder, ignore_errors=True)

    def another(self, *options: str) -> "EmbeddedMysql":
        """Of the same make, for a test that stops it or needs other options."""
        return EmbeddedMysql(self._program, *options, parent=self._folder.parent)

    def twin(self) -> "EmbeddedMysql":
        return self.another(*self._options)

    def url(self, database: str, user: str = "admin", password: str | None = None) -> str:
        return f"mysql://{user}:{password or self.password}@{HOST}:{self.port}/{database}"

    def connect(self, database: str | None = None) -> Any:
        """An administrator's connection, in autocommit."""
        return pymysql.connect(
            host=HOST,
            port=self.port,
            user="admin",
            password=self.password,
            database=database,
            autocommit=True,
            ssl_disabled=True,  # Or each connection loads the system's certificates.
        )

    def stop(self, *, crash: bool = False) -> None:
        assert self._process is not None
        self._process.send_signal(signal.SIGKILL if crash else signal.SIGTERM)
        self._process.wait()

    @contextmanager
    def stopped(self, *, crash: bool = False) -> Iterator[None]:
        """Meanwhile `data` may be copied or replaced."""
        self.stop(crash=crash)
        yield
        # It tells its start in whole seconds, and a test can be quicker than that.
        time.sleep(1 - time.time() % 1)
        self._start()

    @property
    def _common_options(self) -> list[str]:
        return ["--no-defaults", f"--datadir={self.data}", "--skip-name-resolve"]

    def _launch(self, *command: str | Path) -> subprocess.Popen[bytes]:
        with (self._folder / "server.log").open("ab") as output:
            how: dict[str, Any] = {"stdout": output, "stderr": output, **unprivileged()}
            return subprocess.Popen(command, stdin=subprocess.DEVNULL, cwd=self._folder, **how)

    def _create(self) -> None:
        if self._program.name == "mariadbd":
            self._launch("mariadb-install-db", *self._common_options, "--skip-test-db").wait()
        else:
            self._launch(self._program, *self._common_options, "--initialize-insecure").wait()

    def _start(self) -> None:
        log, accounts = self._folder / "server.log", self._folder / "accounts.sql"
        accounts.write_text(
            f"CREATE USER IF NOT EXISTS admin@'{HOST}' IDENTIFIED BY '{self.password}';\n"
            f"GRANT ALL ON *.* TO admin@'{HOST}' WITH GRANT OPTION;\n"
            "DROP USER IF EXISTS root@localhost;\n"
        )
        self._process = self._launch(
            self._program,
            *self._common_options,
            f"--bind-address={HOST}",
            f"--port={self.port}",
            f"--socket={self._folder / 'socket'}",
            f"--init-file={hand_over(accounts)}",
            *([] if self._program.name == "mariadbd" else ["--mysqlx=OFF", "--skip-log-bin"]),
            *self._options,
        )
        deadline = time.monotonic() + _STARTUP_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                self.connect().close()
            except pymysql.OperationalError:
                time.sleep(0.1)
            else:
                return
        raise RuntimeError(f"The embedded MySQL did not start:\n{log.read_text()[-2000:]}")
