"""Judging a running topology's health. No I/O."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from anybolt.cluster.control.health import Health, gist
from anybolt.cluster.control.progress import Lag, span
from anybolt.core.lifecycle import Stage
from anybolt.topology.model import Topology
from anybolt.worker.report import ExecutorReport, WorkerReport

_SILENT_SECS = 2.0
_SILENT_IN_A_CHANGE_SECS = 15.0  # it may be waiting for old processes to end
_DOWN_SECS = 10.0
_CRASHES, _CRASH_SECS, _RECOVERY_SECS = 3, 60.0, 15.0
_LATE_SECS = 5.0  # lag that is worth a mention


class WorkerSigns(NamedTuple):
    number: int
    is_up: bool = True
    silent_secs: float = 0.0


@dataclass(frozen=True)
class Signs:
    topology: Topology
    stage: Stage = Stage.RUNNING
    active: bool = True
    change: str | None = None  # "reloading" or "rebalancing"
    workers: Sequence[WorkerSigns] = ()
    reports: Sequence[WorkerReport] = ()
    restarts: Mapping[str, int] = field(default_factory=dict)  # by component, in all
    lags: Mapping[str, Lag] = field(default_factory=dict)

    @property
    def executors(self) -> list[ExecutorReport]:
        return [it for report in self.reports for it in report.executors]


class Judge:
    """`note` it about once a second, since some troubles show only by how long they last."""

    def __init__(self) -> None:
        self._restarts: dict[str, deque[float]] = {}  # when the last few were seen
        self._down_since: dict[tuple[int, ...], float] = {}  # by an executor's tasks
        self._counts: Mapping[str, int] = {}  # of restarts
        self._changing_since: float | None = None

    def note(self, signs: Signs, now: float) -> None:
        self._signs, self._now = signs, now
        self._changing_since = (self._changing_since or now) if signs.change else None
        self._restarts = {
            name: self._restarts.get(name, deque(maxlen=_CRASHES)) for name in signs.restarts
        }
        for name, count in signs.restarts.items():
            self._restarts[name] += [now] * min(count - self._counts.get(name, 0), _CRASHES)
        self._counts = signs.restarts
        is_running = signs.stage is Stage.RUNNING and not signs.change
        down = [it for it in signs.executors if is_running and it.phase in ("down", "starting")]
        self._down_since = {it.tasks: self._down_since.get(it.tasks, now) for it in down}

    def health(self, dead_letters: int) -> Health:
        """The first trouble, which is the likeliest cause of any others."""
        signs = self._signs
        if trouble := next(self._troubles(), None):
            verdict, reason = trouble
        elif signs.change:
            verdict, reason = signs.change, "its input may have to wait for a moment"
        else:
            verdict, reason = "healthy", "it is running and keeps up"
        notes = [reason]
        if (name := _furthest_behind(signs.lags)) and verdict != "behind":
            notes.append(f"{name!r}: {signs.lags[name].text}")
        if dead_letters:
            notes.append(
                "1 dead letter waits"
                if dead_letters == 1
                else f"{dead_letters:,} dead letters wait"
            )
        return Health(verdict, "; ".join(notes))

    def _troubles(self) -> Iterator[tuple[str, str]]:
        signs = self._signs
        if signs.stage is Stage.STARTING:
            names = sorted({repr(it.component) for it in signs.executors if it.phase != "running"})
            yield "starting", f"it waits for {', '.join(names) or 'its workers'} to start"
        yield from self._of_workers()
        yield from self._of_components()
        if signs.stage is not Stage.RUNNING:
            yield "stopping", f"it is {signs.stage}"
        if not signs.active:
            yield "inactive", "its spouts are paused until `anybolt activate`"
        topology, lasted = signs.topology, self._now - (self._changing_since or self._now)
        if lasted > topology.drain_secs() + topology.settings().subprocess_start_timeout_secs:
            yield "stuck", f"it has been {signs.change} for {span(lasted)}"
        for name, lag in signs.lags.items():
            if lag.seconds and lag.limit_secs and lag.seconds > lag.limit_secs:
                yield "behind", f"{name!r}: {lag.text}"

    def _of_workers(self) -> Iterator[tuple[str, str]]:
        signs = self._signs
        for index, is_up, silent_secs in signs.workers:
            if is_up and silent_secs > (_SILENT_IN_A_CHANGE_SECS if signs.change else _SILENT_SECS):
                yield "worker silent", f"worker {index} has not answered for {span(silent_secs)}"
            if not (is_up or signs.change):
                yield "worker down", f"worker {index} is being started again"
        for report in signs.reports:
            if report.disk_outage:
                yield "disk full", gist(report.disk_outage)

    def _of_components(self) -> Iterator[tuple[str, str]]:
        topology, now = self._signs.topology, self._now
        executors = [it for it in self._signs.executors if it.component in topology.components]
        for it in executors:
            if it.outage:
                cause = gist(it.outage.removeprefix(f"bolt {it.component!r}: "))
                yield "outage", f"{it.component!r} is paused: {cause}"
        for name, times in self._restarts.items():
            is_frequent = len(times) == _CRASHES and now - times[0] <= _CRASH_SECS
            if is_frequent and now - times[-1] <= _RECOVERY_SECS:
                errors = (it.stats.last_error for it in executors if it.component == name)
                cause = next((f": {gist(it)}" for it in errors if it), "")
                yield "crashing", f"{name!r} keeps being started again{cause}"
        for it in executors:
            limit = topology.settings(topology.components[it.component]).subprocess_timeout_secs
            if it.silent_secs > limit / 2:
                yield (
                    "hung",
                    f"{it.component!r} has been silent in a call for {span(it.silent_secs)}",
                )
            if (secs := now - self._down_since.get(it.tasks, now)) > _DOWN_SECS:
                yield "component down", f"{it.component!r} has not been running for {span(secs)}"


def _furthest_behind(lags: Mapping[str, Lag]) -> str | None:
    late = {
        name: it.seconds for name, it in lags.items() if it.seconds and it.seconds >= _LATE_SECS
    }
    return max(late, key=late.__getitem__, default=None)
