"""The two source databases, as far as they differ."""

from contextlib import contextmanager

from incsync_assets.sandbox.ports import HOST
from incsync_assets_tests.engines.debezium.tables import POSTGRES_TYPES
from incsync_assets_tests.engines.debezium.values import mysql_rows, postgres_rows


class Postgres:
    """Calling it runs SQL as the superuser."""

    name, schema = "postgres", "public"

    def __init__(self, server):
        self._server, self._admin = server, server.connect()
        self(POSTGRES_TYPES)
        self("CREATE PUBLICATION dbz_publication FOR ALL TABLES")

    def __call__(self, query, values=None):
        cursor = self._admin.execute(query, values)
        return cursor.fetchall() if cursor.description else None

    def connector_settings(self, folder):
        return {
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "plugin.name": "pgoutput",
            "slot.name": folder.name,
            "database.hostname": HOST,
            "database.port": self._server.port,
            "database.user": "postgres",
            "database.password": self._server.password,
            "database.dbname": "postgres",
        }

    def begin(self, query):
        connection = self._server.connect()
        connection.execute("BEGIN")
        connection.execute(query)
        return connection

    def rows(self, table):
        return postgres_rows(self._admin, table)

    def waiting_for(self, transaction):
        """How many sessions do."""
        query = "SELECT 1 FROM pg_stat_activity WHERE %s = ANY(pg_blocking_pids(pid))"
        return len(self(query, [transaction.info.backend_pid]))

    def prepare_large_values(self):
        """Compression would keep them inside their rows."""
        for table, column in self(
            "SELECT relname, attname FROM pg_attribute JOIN pg_class c ON c.oid = attrelid "
            "WHERE relname IN ('orders', 'documents', 'series', 'series_in_full') AND attlen = -1"
        ):
            self(f"ALTER TABLE {table} ALTER {column} SET STORAGE EXTERNAL")
        self("ALTER TABLE series_in_full REPLICA IDENTITY FULL")

    @contextmanager
    def transaction(self):
        with self._admin.transaction():
            yield

    def switch_log(self):
        self("SELECT pg_switch_wal()")


class Mysql:
    """Calling it runs SQL as the administrator."""

    name, schema = "mysql", "shop"

    def __init__(self, server):
        self._server, self._admin, self._replicas = server, server.connect(), 0
        self("CREATE DATABASE shop CHARACTER SET utf8mb4")
        self("USE shop")

    def __call__(self, query, values=None):
        with self._admin.cursor() as cursor:
            cursor.execute(query, values)
            return list(cursor.fetchall())

    def connector_settings(self, folder):
        self._replicas += 1
        return {
            "connector.class": "io.debezium.connector.mysql.MySqlConnector",
            "database.hostname": HOST,
            "database.port": self._server.port,
            "database.user": "admin",
            "database.password": self._server.password,
            "database.server.id": 100 + self._replicas,
            "database.include.list": "shop",
            "driver.openTelemetry": "DISABLED",
            "bigint.unsigned.handling.mode": "precise",
            "enable.time.adjuster": "false",
            "include.schema.changes": "false",
            "schema.history.internal": "io.debezium.storage.file.history.FileSchemaHistory",
            "schema.history.internal.file.filename": folder / "history",
        }

    def begin(self, query):
        connection = self._server.connect("shop")
        connection.begin()
        connection.cursor().execute(query)
        return connection

    def rows(self, table):
        return mysql_rows(self._admin, table)

    def prepare_large_values(self):
        """The binlog has whole rows, wherever they are stored."""

    @contextmanager
    def transaction(self):
        """Compressed, so that its events share a position."""
        self("SET binlog_transaction_compression = ON")
        self("BEGIN")
        yield
        self("COMMIT")
        self("SET binlog_transaction_compression = OFF")

    def switch_log(self):
        self("FLUSH BINARY LOGS")
