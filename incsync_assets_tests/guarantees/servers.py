"""A streaming standby, a connection pooler and a backup, for the embedded servers."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from incsync_assets.sandbox.ports import HOST, free_port
from incsync_assets.sandbox.server import hand_over, unprivileged
from incsync_assets_tests.guarantees.waiting import wait_until
from incsync_assets_tests.postgres_server import QuickPostgres

PGBOUNCER = shutil.which("pgbouncer", path=f"{os.environ.get('PATH', '')}{os.pathsep}/usr/sbin")


class Standby(QuickPostgres):
    def __init__(self, primary, **settings):
        super().__init__(**settings)
        self.primary, self.password = primary, primary.password

    def create_cluster(self):
        self.run_program(
            "pg_basebackup",
            f"--pgdata={self.data}",
            f"--host={HOST}",
            f"--port={self.primary.port}",
            "--username=postgres",
            "--checkpoint=fast",
            "--write-recovery-conf",
            "--no-sync",
        )

    def catch_up(self):
        with self.primary.connect() as primary, self.connect() as standby:
            [(written,)] = primary.execute("SELECT pg_current_wal_flush_lsn()")
            replayed = "SELECT pg_last_wal_replay_lsn() >= %s::pg_lsn"
            wait_until(lambda: standby.execute(replayed, [written]).fetchone()[0])

    def promote(self):
        with self.connect() as standby:
            standby.execute("SELECT pg_promote()")


def back_up(server):
    with server.stopped():
        subprocess.run(["cp", "-a", server.data, server.data.with_name("backup")], check=True)


def restore(server):
    with server.stopped():
        shutil.rmtree(server.data)
        server.data.with_name("backup").rename(server.data)


@contextmanager
def pgbouncer(database):
    """Yields a URL for the database's role, through a pool in transaction mode."""
    port = free_port()
    url = f"postgresql://{database.role}:{database.password}@{HOST}:{port}/{database.name}"
    with tempfile.TemporaryDirectory(dir=database.server.folder) as name:
        folder = hand_over(Path(name))
        (folder / "users").write_text(f'"{database.role}" "{database.password}"\n')
        # Taking turns and discarding all makes any reliance on session state fail at once.
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\n{database.name} = host={HOST} port={database.server.port}\n"
            f"[pgbouncer]\nlisten_addr = {HOST}\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\n"
            "server_round_robin = 1\nserver_reset_query_always = 1\n"
        )
        for file in folder.iterdir():
            hand_over(file)
        process = subprocess.Popen([PGBOUNCER, "-q", "pgbouncer.ini"], cwd=folder, **unprivileged())
        try:
            wait_until(lambda: _accepts(url))
            yield url
        finally:
            process.kill()
            process.wait()


def _accepts(url):
    try:
        psycopg.connect(url, connect_timeout=10).close()
    except psycopg.OperationalError:
        return False
    return True
