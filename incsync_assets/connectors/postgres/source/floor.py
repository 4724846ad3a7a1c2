"""The transactions that hold a PostgreSQL source's floor."""

from dataclasses import field, replace

from incsync_assets.connectors.postgres.login import HARMLESS_APPLICATIONS
from incsync_assets.connectors.postgres.session import Session
from incsync_assets.contract.records import Record
from incsync_assets.contract.schema import Value

# Any role sees these columns. Autovacuum has no user, and writes no rows.
_OPEN = f"""
SELECT l.virtualxid, l.pid FROM pg_locks l JOIN pg_stat_activity a USING (pid)
WHERE l.locktype = 'virtualxid' AND l.virtualxid = l.virtualtransaction AND l.granted
  AND a.datname = current_database() AND a.usesysid IS NOT NULL AND l.pid <> pg_backend_pid()
  AND coalesce(a.application_name, '') !~ '{HARMLESS_APPLICATIONS}'
"""
_PREPARED = (
    "SELECT transaction::text, gid FROM pg_prepared_xacts WHERE database = current_database()"
)
XID_RANGE = """
SELECT pg_snapshot_xmin(s)::text::bigint, pg_snapshot_xmax(s)::text::bigint
FROM pg_current_snapshot() s
"""


class Transactions(Record):
    # Process ids by virtual transaction id, and names by transaction id.
    open: dict[str, int] = field(default_factory=dict)
    prepared: dict[str, str] = field(default_factory=dict)
    # A standby sees only the ids of the primary's writers: some from `xmin` to below `xmax`.
    primary: tuple[int, int] | None = None

    def __bool__(self) -> bool:
        return bool(self.open or self.prepared or self.primary)

    def still_in(self, now: "Transactions") -> "Transactions":
        still_open = dict(self.open.items() & now.open.items())
        # PREPARE gives up the virtual id without ending the transaction.
        some_vanished = len(still_open) < len(self.open)
        prepared = (
            now.prepared if some_vanished else dict(self.prepared.items() & now.prepared.items())
        )
        waiting = self.primary and now.primary and now.primary[0] < self.primary[1]
        return Transactions(
            open=still_open, prepared=prepared, primary=self.primary if waiting else None
        )

    def candidate(self, value: Value) -> "Candidate":
        return Candidate(value=value, waits_for=self)

    def still_holding(self, candidate: "Candidate") -> "Candidate | None":
        remaining = candidate.waits_for.still_in(self)
        return replace(candidate, waits_for=remaining) if remaining else None

    def described(self) -> list[str]:
        return [
            *(f"pid {pid}" for pid in sorted(self.open.values())),
            *(f"prepared transaction '{name}'" for name in self.prepared.values()),
            *(["a transaction on the primary"] if self.primary else []),
        ]


class Candidate(Record):
    value: Value
    waits_for: Transactions


def queries_for_transactions(*, is_standby: bool) -> list[str]:
    """Those that `list_transactions` asks, in its order."""
    return [XID_RANGE] if is_standby else [_OPEN, _PREPARED]


def list_transactions(session: Session, *, is_standby: bool) -> Transactions:
    if is_standby:
        xmin, xmax = session.row(XID_RANGE)
        return Transactions(primary=(xmin, xmax) if xmin < xmax else None)
    # In this order, so that one that is prepared in between is on the second list.
    running = dict(session.rows(_OPEN))
    return Transactions(open=running, prepared=dict(session.rows(_PREPARED)))
