"""A long table with a serial key is cut by arithmetic, and any other along its index."""

import pytest

from incsync_assets.engine.attempts import begin_load
from incsync_assets.engine.options import RunOptions
from incsync_assets.engine.progress import Progress
from incsync_assets_tests.sources import Mysql

ROWS = 150_000


@pytest.mark.parametrize("kind", ["postgres", "mariadb"])
@pytest.mark.parametrize(
    ("key", "bounds"),
    [("n - 70000", [-10_000, 50_000]), ("n * 1000", [60_000_000, 120_000_000])],
)
def test_chunks_cover_every_row_once(project, request, kind, key, bounds):
    if kind == "postgres":
        source, numbers = project.source, f"generate_series(1, {ROWS}) n"
    else:
        source = Mysql(project, request.getfixturevalue(kind))
        numbers = f"(SELECT CAST(seq AS SIGNED) AS n FROM seq_1_to_{ROWS}) numbers"
    source("CREATE TABLE orders (id bigint PRIMARY KEY, amount int, updated_at date NOT NULL)")
    source(f"INSERT INTO orders SELECT {key}, 1, '2026-01-01' FROM {numbers}")
    source("ANALYZE orders" if kind == "postgres" else "ANALYZE TABLE orders")
    project.configure(chunk_rows=60_000)

    load = begin_load(*project.opened(), RunOptions(), Progress())

    assert [chunk.through for chunk in load.pending.values()] == [
        *((str(bound),) for bound in bounds),
        None,
    ]
    assert project.run().inserted == ROWS
