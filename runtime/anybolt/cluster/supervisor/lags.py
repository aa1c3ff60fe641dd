"""Each spout's lag, from one reading of the workers' reports after another. No I/O."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from anybolt.cluster.control.progress import Lag
from anybolt.cluster.supervisor.backlog import Backlog
from anybolt.core.executors.stats import Totals
from anybolt.core.executors.unread import Left
from anybolt.topology.model import Topology
from anybolt.worker.report import ExecutorReport

_FIRST_REPORT_SECS = 20.0  # after a reload, a spout may be one that gives none


class _Source:
    """What a spout has not read. While its processes are being replaced, the last word stands."""

    def __init__(self) -> None:
        self.backlog = Backlog()
        self.tasks: dict[int, Left] = {}
        self._emitted = 0
        self._awaited_since: float | None = None

    def note(self, reports: Sequence[ExecutorReport], emitted: int, now: float) -> None:
        """`reports` are those of all its executors, or none."""
        tasks = {task: left for report in reports for task, left in report.left.items()}
        is_up = bool(reports) and all(it.phase == "running" for it in reports)
        if len(tasks) < min(len(self.tasks), sum(len(it.tasks) for it in reports) or 1):
            self._awaited_since = (self._awaited_since or now) if is_up else None
            if now - (self._awaited_since or now) < _FIRST_REPORT_SECS:
                return
        self._awaited_since, taken = None, 0
        for task, left in tasks.items():
            before = self.tasks[task].read or 0 if task in self.tasks else 0
            taken += max((left.read or 0) - before, 0)
        if all(it.read is None and it.bytes is None and not it.finite for it in tasks.values()):
            taken = emitted - self._emitted
        self.tasks, self._emitted = tasks, emitted
        self.backlog.note(sum(it.amount for it in tasks.values()), taken, now)


class _Queue:
    """What waits for a component."""

    def __init__(self) -> None:
        self.backlog = Backlog()
        self._finished = 0

    def note(self, reports: Sequence[ExecutorReport], totals: Totals, now: float) -> None:
        if reports:
            finished = totals.acked + totals.dead
            self.backlog.note(sum(it.backlog for it in reports), finished - self._finished, now)
            self._finished = finished


class Lags:
    def __init__(self) -> None:
        self._sources: defaultdict[str, _Source] = defaultdict(_Source)
        self._queues: defaultdict[str, _Queue] = defaultdict(_Queue)

    def read(
        self,
        topology: Topology,
        executors: Iterable[ExecutorReport],
        totals: Mapping[str, Totals],
        now: float,
    ) -> dict[str, Lag]:
        """While some are missing, give no executors, since a part would look like progress."""
        reports: dict[str, list[ExecutorReport]] = {name: [] for name in topology.components}
        for executor in executors:
            reports.get(executor.component, []).append(executor)
        spouts = [name for name, it in topology.components.items() if it.role == "spout"]
        self._sources = defaultdict(_Source, {it: self._sources[it] for it in spouts})
        self._queues = defaultdict(_Queue, {it: self._queues[it] for it in reports})
        for name, queue in self._queues.items():
            queue.note(reports[name], totals.get(name, Totals()), now)
        for name, source in self._sources.items():
            source.note(reports[name], totals.get(name, Totals()).emitted, now)
        pending = {name: sum(it.pending for it in reports[name]) for name in spouts}
        below = {name: {name, *topology.downstream(name)} for name in spouts}
        # A queue does not say whose its tuples are. If any spout above waits for some, it has them.
        claimed = set().union(*(below[name] for name in spouts if pending[name]))
        lags = {}
        for name, source in self._sources.items():
            own = below[name] if pending[name] else below[name] - claimed
            queues = [self._queues[it].backlog for it in own]
            tasks = sum(len(it.tasks) for it in reports[name])
            lag = _lag(source, len(source.tasks) >= tasks, queues, pending[name], now)
            limit = topology.settings(topology.components[name]).max_lag_secs
            lags[name] = replace(lag, limit_secs=limit).described()
        return lags


def _lag(source: _Source, is_whole: bool, queues: list[Backlog], pending: int, now: float) -> Lag:
    tasks, unread = source.tasks.values(), source.backlog
    sizes = [it.bytes for it in tasks if it.bytes is not None]
    is_finite = is_whole and bool(tasks) and all(it.finite for it in tasks)
    total = unread.taken + unread.left
    estimates = [it.catch_up_secs(now) for it in ([unread] if unread.left else queues)]
    known = [it for it in estimates if it is not None]
    unprocessed = max([pending, *(it.left for it in queues)])
    return Lag(
        bytes=sum(sizes) if sizes else None,
        records=sum(it.records or 0 for it in tasks) + unprocessed,
        seconds=max(it.waited_secs(now) for it in (unread, *queues)),
        catch_up_secs=max(known, default=0.0) if len(known) == len(estimates) else None,
        done=(unread.taken / total if total else 1.0) if is_finite else None,
        is_reported=bool(tasks),
    )
