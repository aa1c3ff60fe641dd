"""Turns a topology's counts into rates, percentiles and a bottleneck. No I/O."""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from msgspec import Struct

from anybolt.cluster.control.health import Health
from anybolt.cluster.control.overview import Overview
from anybolt.cluster.control.progress import Lag, Watermark
from anybolt.core.executors.stats import Stats, Totals, latency_bound
from anybolt.topology.model import Component, Topology
from anybolt.worker.report import ExecutorReport

WINDOW_SECS = 3.0
SATURATED = 0.75


class Rates(Struct):
    """Tuples a second."""

    received: float
    emitted: float
    acked: float
    failed: float
    retried: float


class Latency(Struct):
    """In seconds: for a spout from emit to ack, and for a bolt from delivery to ack."""

    p50: float
    p95: float
    p99: float


class Load(Struct, kw_only=True):
    rates: Rates
    latency: Latency | None  # None if nothing was acked
    queued: int
    unsettled: int  # a spout's pending roots, or the tuples that a bolt holds
    busy: float  # from 0 to 1; for a component, its busiest executor's
    restarts: int
    last_error: str | None


class TaskRates(Struct):
    """Tuples a second. All other figures belong to the process."""

    task: int
    received: float
    emitted: float


class ExecutorLoad(Load, kw_only=True):
    tasks: tuple[int, ...]
    task_rates: list[TaskRates]
    worker: int
    pid: int | None
    dialect: str | None
    phase: str


class ComponentLoad(Load, kw_only=True):
    name: str
    role: str
    bottleneck: bool
    outage: str | None
    totals: Totals
    executors: list[ExecutorLoad]
    lag: Lag | None  # a spout's
    watermark: Watermark | None  # that of a bolt that goes by event time


class Edge(Struct):
    source: str
    stream: str
    target: str
    grouping: str
    rate: float


class Snapshot(Struct):
    name: str
    state: str
    started_at: float
    workers: int
    window_secs: float
    bottleneck: str | None
    components: list[ComponentLoad]
    edges: list[Edge]
    health: Health
    dead_letters: int  # that wait
    checkpoint_age_secs: float | None


@dataclass(slots=True)
class _Change:
    """An executor's figures at the start and at the end of the window."""

    before: Stats
    was_queued: int
    now: ExecutorReport

    def gain(self, count: str) -> float:
        gained: float = getattr(self.now.stats, count) - getattr(self.before, count)
        return gained

    @property
    def backlog(self) -> bool:
        return bool(self.was_queued or self.now.queued)

    @property
    def stalled(self) -> bool:
        return bool(self.was_queued and self.now.queued and not self.gain("received"))


class Meter:
    def __init__(self) -> None:
        self._readings: deque[tuple[float, Overview]] = deque()

    def read(self, overview: Overview, now: float) -> Snapshot:
        """Rates are over about WINDOW_SECS. The first reading has none."""
        readings = self._readings
        readings.append((now, overview))
        while len(readings) > 2 and now - readings[1][0] >= WINDOW_SECS:
            readings.popleft()
        then, earlier = readings[0]
        seconds, topology = now - then, overview.topology
        per_second = 1 / seconds if seconds else 0.0
        changes = _changes(earlier, overview)
        bottleneck = _bottleneck(topology, changes, per_second)
        components = [
            _component(it, changes[name], per_second, overview, name == bottleneck)
            for name, it in topology.components.items()
        ]
        edges = [
            edge
            for name, bolt in topology.components.items()
            for edge in _edges(bolt, changes[name], per_second)
        ]
        return Snapshot(
            overview.name,
            state_of(overview),
            overview.started_at,
            len(overview.workers),
            seconds,
            bottleneck,
            components,
            edges,
            overview.health,
            overview.dead_letters,
            overview.checkpoint_age_secs,
        )


def state_of(overview: Overview) -> str:
    if overview.reloading:
        return "reloading"
    if overview.rebalancing:
        return "rebalancing"
    return "inactive" if overview.stage == "running" and not overview.active else overview.stage


def executors_of(overview: Overview) -> list[ExecutorReport]:
    return [executor for report in overview.reports for executor in report.executors]


def _changes(earlier: Overview, later: Overview) -> dict[str, list[_Change]]:
    before = {(it.worker, it.tasks): it for it in executors_of(earlier)}
    changes: dict[str, list[_Change]] = {name: [] for name in later.topology.components}
    for executor in sorted(executors_of(later), key=lambda it: it.tasks):
        old = before.get((executor.worker, executor.tasks))
        change = _Change(old.stats, old.queued, executor) if old else _Change(Stats(), 0, executor)
        if any(change.gain(count) < 0 for count in (*Rates.__struct_fields__, "busy_secs")):
            change = _Change(Stats(), 0, executor)  # its worker has restarted
        changes[executor.component].append(change)
    return changes


def _busy(changes: Sequence[_Change], per_second: float) -> float:
    return min(max((it.gain("busy_secs") for it in changes), default=0) * per_second, 1.0)


def _bottleneck(
    topology: Topology, changes: dict[str, list[_Change]], per_second: float
) -> str | None:
    """The busiest saturated bolt, leaving out those that wait for a backed-up bolt downstream."""
    busy = {
        name: _busy(changes[name], per_second)
        for name, component in topology.components.items()
        if component.role == "bolt" and per_second
    }
    saturated = [
        name for name in busy if busy[name] >= SATURATED or any(it.stalled for it in changes[name])
    ]
    backed_up = {name for name in saturated if any(it.backlog for it in changes[name])}
    candidates = [name for name in saturated if backed_up.isdisjoint(topology.downstream(name))]
    return max(candidates, key=lambda name: (name in backed_up, busy[name]), default=None)


def _latency(changes: Sequence[_Change]) -> Latency | None:
    gains = [
        [after - before for before, after in zip(it.before.latencies, it.now.stats.latencies)]
        for it in changes
    ]
    running = list(accumulate(map(sum, zip(*gains))))
    if not running or running[-1] <= 0:
        return None
    buckets = [
        next(bucket for bucket, count in enumerate(running) if count >= share * running[-1])
        for share in (0.5, 0.95, 0.99)
    ]
    return Latency(*[(latency_bound(it - 1) * latency_bound(it)) ** 0.5 for it in buckets])


def _rates(changes: Sequence[_Change], per_second: float) -> Rates:
    counts = Rates.__struct_fields__
    return Rates(*[sum(it.gain(count) for it in changes) * per_second for count in counts])


def _task_rates(change: _Change, task: int, per_second: float) -> TaskRates:
    before, now = change.before, change.now.stats
    received = now.received_by_task.get(task, 0) - before.received_by_task.get(task, 0)
    emitted = now.emitted_by_task.get(task, 0) - before.emitted_by_task.get(task, 0)
    return TaskRates(task, max(received, 0) * per_second, max(emitted, 0) * per_second)


def _executor(change: _Change, per_second: float) -> ExecutorLoad:
    report = change.now
    return ExecutorLoad(
        rates=_rates([change], per_second),
        latency=_latency([change]),
        queued=report.queued,
        unsettled=report.held + report.pending,
        busy=_busy([change], per_second),
        restarts=report.stats.restarts,
        last_error=report.stats.last_error,
        tasks=report.tasks,
        task_rates=[_task_rates(change, task, per_second) for task in report.tasks],
        worker=report.worker,
        pid=report.pid,
        dialect=report.dialect,
        phase=report.phase,
    )


def _component(
    component: Component,
    changes: Sequence[_Change],
    per_second: float,
    overview: Overview,
    bottleneck: bool,
) -> ComponentLoad:
    totals = overview.totals[component.name]
    executors = [_executor(change, per_second) for change in changes]
    newest_first = sorted(changes, key=lambda it: it.now.stats.last_error == it.before.last_error)
    return ComponentLoad(
        rates=_rates(changes, per_second),
        latency=_latency(changes),
        queued=sum(it.queued for it in executors),
        unsettled=sum(it.unsettled for it in executors),
        busy=_busy(changes, per_second),
        restarts=totals.restarts,
        last_error=next(filter(None, (it.now.stats.last_error for it in newest_first)), None),
        name=component.name,
        role=component.role,
        bottleneck=bottleneck,
        outage=next(filter(None, (it.now.outage for it in changes)), None),
        totals=totals,
        executors=executors,
        lag=overview.lags.get(component.name),
        watermark=overview.watermarks.get(component.name),
    )


def _edges(bolt: Component, changes: Sequence[_Change], per_second: float) -> list[Edge]:
    gains: Counter[tuple[str, str]] = Counter()
    for change in changes:
        for sign, stats in ((-1, change.before), (1, change.now.stats)):
            for source, streams in stats.inputs.items():
                gains.update({(source, stream): sign * count for stream, count in streams.items()})
    return [
        Edge(it.source, it.stream, bolt.name, it.grouping, gains[it.source, it.stream] * per_second)
        for it in bolt.inputs
    ]
