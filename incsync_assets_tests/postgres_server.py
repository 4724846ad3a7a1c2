"""The embedded PostgreSQL, made cheap for a suite that creates thousands of databases."""

import base64
import hashlib
import hmac
import os
import secrets
import shutil
from contextlib import contextmanager
from pathlib import Path

from incsync_assets.sandbox.server import EmbeddedPostgres

_SETTINGS = {
    "fsync": "off",
    "full_page_writes": "off",
    "wal_init_zero": "off",
    # The log may be in memory.
    "max_wal_size": "256MB",
    "max_prepared_transactions": "10",
}
_MEMORY = Path("/dev/shm")
_ROOM_BYTES = 4 << 30


def in_memory_if_roomy():
    """A folder for servers' files, or None for the usual one. Docker's holds only 64 MB."""
    if os.access(_MEMORY, os.W_OK) and shutil.disk_usage(_MEMORY).free > _ROOM_BYTES:
        return _MEMORY
    return None


def _scram_verifier(password):
    """Of one iteration. The server's own has 4,096, which a client repeats for each login."""
    salt = secrets.token_bytes(16)
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, 1)
    stored_key = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    server_key = hmac.digest(salted, b"Server Key", "sha256")
    parts = (base64.b64encode(part).decode() for part in (salt, stored_key, server_key))
    return "SCRAM-SHA-256$1:{}${}:{}".format(*parts)


class QuickPostgres(EmbeddedPostgres):
    """Survives a crash of its own, but not one of the machine."""

    def __init__(self, **settings):
        super().__init__(_SETTINGS | settings, parent=in_memory_if_roomy())
        self._connection = None

    def __enter__(self):
        super().__enter__()
        if self._admin.execute("SELECT NOT pg_is_in_recovery()").fetchone()[0]:
            self._admin.execute(f"ALTER ROLE postgres PASSWORD '{_scram_verifier(self.password)}'")
        return self

    def forget_connection(self):
        if self._connection:
            self._connection.close()

    def stop(self, *, crash=False):
        self.forget_connection()
        super().stop(crash=crash)

    @contextmanager
    def stopped(self):
        """Meanwhile `data` may be copied or replaced."""
        self.stop()
        yield
        self.start()

    def create_database(self, name):
        # Since version 15, the default also writes the whole template to the log.
        strategy = "STRATEGY file_copy" if self._admin.info.server_version >= 150_000 else ""
        self._admin.execute(f"CREATE DATABASE {name} {strategy}")

    def drop_database(self, name):
        self._admin.execute(f"DROP DATABASE {name} WITH (FORCE)")

    def create_role(self, name, password):
        self._admin.execute(f"CREATE ROLE {name} LOGIN PASSWORD '{_scram_verifier(password)}'")

    @property
    def _admin(self):
        if self._connection is None or self._connection.closed:
            self._connection = self.connect()
        return self._connection
