"""What else can read a slot: PostgreSQL's own subscription, and Debezium's embedded engine."""

import os
import shutil
import tempfile
import time
from pathlib import Path

from contenders import HERE, Tool
from workload import Workload, new_database

from incsync_assets.sandbox.ports import HOST
from incsync_assets.sandbox.server import EmbeddedPostgres
from incsync_assets_tests.engines.installed import ENGINES


def server_cpu_seconds(server: EmbeddedPostgres) -> float:
    """Of all its processes, living or ended. Linux only."""
    master = (server.data / "postmaster.pid").read_text().split()[0]
    children = Path(f"/proc/{master}/task/{master}/children").read_text().split()
    ticks = 0
    for pid in (*children, master):
        try:
            ticks += sum(
                map(int, Path(f"/proc/{pid}/stat").read_text().split(") ")[1].split()[11:15])
            )
        except OSError:
            return server_cpu_seconds(server)
    return ticks / os.sysconf("SC_CLK_TCK")


def new_slot(workload: Workload, name: str) -> str:
    workload.query(f"CREATE PUBLICATION {name} FOR TABLE orders")
    workload.query(f"SELECT pg_create_logical_replication_slot('{name}', 'pgoutput')")
    return name


class Subscription:
    """Has the workload's rows, and waits."""

    def __init__(self, workload: Workload) -> None:
        self._workload, self.database = workload, new_database(workload.server)
        self._ask((HERE / "orders.sql").read_text().partition("INSERT")[0])
        self._name = name = new_slot(workload, self.database)
        is_binary = workload.query("SHOW server_version_num")[0] >= "140000"
        self._ask(
            f"CREATE SUBSCRIPTION {name} CONNECTION '{workload.url}' PUBLICATION {name} "
            f"WITH (create_slot = false{', binary = true' * is_binary})"
        )
        self._wait_for("SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel")
        self._ask(f"ALTER SUBSCRIPTION {name} DISABLE")
        self._wait_for(f"SELECT NOT active FROM pg_replication_slots WHERE slot_name = '{name}'")
        self._ask("VACUUM ANALYZE")

    def _ask(self, statement: str) -> object:
        return self._workload.query(statement, self.database)

    def _wait_for(self, query: str) -> None:
        with self._workload.server.connect(self.database) as connection:
            while connection.execute(query).fetchone() != (True,):
                time.sleep(0.02)

    def drain(self, last_id: int) -> None:
        self._ask(f"ALTER SUBSCRIPTION {self._name} ENABLE")
        self._wait_for(f"SELECT true FROM orders WHERE id = {last_id}")

    def close(self) -> None:
        self._ask(f"DROP SUBSCRIPTION {self._name}")
        self._workload.query(f"DROP DATABASE {self.database} WITH (FORCE)")


class Debezium:
    @staticmethod
    def is_installed() -> bool:
        return bool(shutil.which("java")) and (ENGINES / "jars/debezium").exists()

    def __init__(self, workload: Workload) -> None:
        self._workload, self._slot = workload, new_slot(workload, f"debezium_{workload.name}")

    def drain(self, changes: int) -> float:
        """Returns its own CPU seconds."""
        server = self._workload.server
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            settings = {
                "name": "bench",
                "topic.prefix": "bench",
                "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
                "offset.storage.file.filename": folder / "offsets",
                "plugin.name": "pgoutput",
                "slot.name": self._slot,
                "publication.name": self._slot,
                "snapshot.mode": "no_data",
                "tombstones.on.delete": "false",
                "converter.schemas.enable": "false",
                "poll.interval.ms": 20,
                "database.hostname": HOST,
                "database.port": server.port,
                "database.user": "postgres",
                "database.password": server.password,
                "database.dbname": self._workload.name,
            }
            (folder / "settings").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
            java = ["java", "-cp", f"{ENGINES}/jars/debezium/*", str(HERE / "CountEvents.java")]
            return Tool("Debezium", java).run("", "", folder, "settings", str(changes)).cpu_seconds
