"""Notices that the target and its state may no longer be of one moment."""

from incsync_assets.config.models import Sync
from incsync_assets.contract.restarts import Restarts
from incsync_assets.contract.schema import TargetTable
from incsync_assets.contract.state import State
from incsync_assets.engine.endpoints import Endpoints

_DOUBT = "the server of the target or of its state has restarted, and may have lost commits"
_BEYOND_COMPARISON = (
    "The server of the target or of its state has restarted. If the target lost commits, what only "
    "it held may be missing: kept or marked rows, and earlier versions. No comparison can tell."
)


def servers_started(ends: Endpoints, table: TargetTable | None) -> str | None:
    """None where whatever undoes the rows also undoes the state."""
    if ends.atomic:
        at_risk: list[object] = [ends.target] if table and table.is_volatile else []
    else:
        at_risk = [ends.target, ends.store]
    return " ".join(str(end.started()) for end in at_risk if isinstance(end, Restarts)) or None


def doubt_after_restart(state: State, started: str | None) -> str | None:
    return _DOUBT if state.started not in (None, started) else None


def warnings_after_restart(sync: Sync, state: State, started: str | None) -> list[str]:
    outlasts_source = sync.deletes in ("keep", "soft") or sync.write in ("append", "scd2")
    return [_BEYOND_COMPARISON] if outlasts_source and doubt_after_restart(state, started) else []
