"""`incsync run --watch`: runs whatever has changed, until it is stopped."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo

from cronsim import CronSim

from incsync_assets.cli.each_sync import Command, Output
from incsync_assets.cli.mirror_rendering import list_left_out
from incsync_assets.cli.reporting import announced_config, ending_on_error
from incsync_assets.cli.terminal import say
from incsync_assets.config.models import Sync
from incsync_assets.config.root import Config
from incsync_assets.config.values import matches
from incsync_assets.contract.reports import RunReport
from incsync_assets.engine.endpoints import Connect
from incsync_assets.mirrors.backlog import changed_tables
from incsync_assets.mirrors.discovery import discover
from incsync_assets.mirrors.listing import Listing
from incsync_assets.mirrors.selection import MirrorPart, select
from incsync_assets.mirrors.streaming import LogWatch, Outcome
from incsync_assets.operations.backlog import reason_to_run

_PRINTING = threading.Lock()
_FAREWELL_SECONDS = 3


def watch(
    command: Command[RunReport], names: Sequence[str], path: Path | None, as_json: bool
) -> None:
    config = announced_config(path, as_json)
    with ending_on_error(as_json, config=config):
        parts = select(config, names, or_last_known=False)
    output = Output(command, config, as_json)
    logged = [part for part in parts if config.logs(_owner(config, part))]
    watches = [_log_watch(part, names, output) for part in logged]
    threads = [threading.Thread(target=each.follow, daemon=True) for each in watches]
    # An interrupt rolls back the run that it meets, which the next start makes again.
    with suppress(KeyboardInterrupt):
        say("Watching for changes. Stop with Ctrl-C.", err=True)
        for thread in threads:
            thread.start()
        _poll([part for part in parts if part not in logged], names, output)
    # A second one only cuts the farewell short. `timeout` sends two.
    with suppress(KeyboardInterrupt):
        for each in watches:
            each.stop()
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join(_FAREWELL_SECONDS)


def _owner(config: Config, part: Sync | MirrorPart) -> Sync:
    return part if isinstance(part, Sync) else config.sample_of(part.mirror)


def _globs(part: Sync | MirrorPart, names: Sequence[str]) -> Sequence[str]:
    return ["*"] if not names or any(matches(part.name, glob) for glob in names) else names


def _log_watch(
    part: Sync | MirrorPart, names: Sequence[str], output: Output[RunReport]
) -> LogWatch:
    def is_wanted(name: str) -> bool:
        return isinstance(part, Sync) or any(matches(name, glob) for glob in _globs(part, names))

    def show(outcome: Outcome | Exception) -> None:
        with _PRINTING:
            if isinstance(outcome, Exception):
                output.show(part.name, outcome)
            elif reports := list(filter(_did_something, outcome.reports)):
                if outcome.listing:
                    output.show_together(outcome.listing, reports)
                else:
                    output.show(part.name, reports[0])

    return LogWatch(output.config, part if isinstance(part, Sync) else part.mirror, is_wanted, show)


def _poll(
    parts: Sequence[Sync | MirrorPart], names: Sequence[str], output: Output[RunReport]
) -> None:
    due = {part.name: 0.0 for part in parts}
    looks = {
        part.name: partial(_look_at_sync, part, output)
        if isinstance(part, Sync)
        else _WatchedMirror(part, names, output).look
        for part in parts
    }
    while not parts:
        time.sleep(3600)
    while True:
        part = min(parts, key=lambda part: due[part.name])
        time.sleep(max(0, due[part.name] - time.time()))
        try:
            looks[part.name]()
        except Exception as error:
            output.show(part.name, error)
        due[part.name] = _next_time(_owner(output.config, part))


def _look_at_sync(sync: Sync, output: Output[RunReport]) -> None:
    with Connect(output.config, sync)() as ends:
        reason = reason_to_run(sync, ends, ends.store.load())
    if reason:
        result = output.command.result(output.config, sync)
        if isinstance(result, Exception) or _did_something(result):
            output.show(sync.name, result)


class _WatchedMirror:
    def __init__(self, part: MirrorPart, names: Sequence[str], output: Output[RunReport]) -> None:
        self._mirror, self._output = part.mirror, output
        self._sample = output.config.sample_of(part.mirror)
        self._globs = _globs(part, names)
        # What stands in a table's way is told once.
        self._told: set[str] = set()
        self._all_at = time.monotonic()
        if isinstance(part.listing, Listing):
            list_left_out(part.listing, err=True)

    def look(self) -> None:
        config, work, timeouts = (
            self._output.config,
            self._output.command.work_together,
            self._sample.timeouts,
        )
        listing = discover(config, self._mirror)
        troubles = {*listing.refused, *listing.dropped}
        due = {
            *changed_tables(config, listing, timeouts, timeouts.statement),
            *troubles - self._told,
        }
        self._told = troubles
        # Quiet tables are still run now and then, which keeps them from looking stale.
        if time.monotonic() - self._all_at > self._sample.staleness_limit.total_seconds() / 2:
            due, self._all_at = due | listing.tables.keys(), time.monotonic()
        only = frozenset(name for name in due if any(matches(name, glob) for glob in self._globs))
        if work and only and (reports := list(filter(_did_something, work(config, listing, only)))):
            self._output.show_together(listing, reports)


def _did_something(report: RunReport) -> bool:
    changed = report.inserted + report.updated + report.deleted + report.repaired
    return bool(changed or report.warnings) or report.status != "ok" or report.mode != "incremental"


def _next_time(sync: Sync) -> float:
    if sync.cron:
        return next(CronSim(sync.cron, datetime.now(ZoneInfo(sync.timezone)))).timestamp()
    return time.time() + sync.interval.total_seconds()
