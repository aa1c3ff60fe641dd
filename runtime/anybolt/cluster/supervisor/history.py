"""What executors and workers that are gone had done, so that a run's counts outlive them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from anybolt.cluster.control.result import COUNTS, Result, Totals, judge, totals
from anybolt.core.acking.verdicts import Losses
from anybolt.core.executors.stats import Stats
from anybolt.topology.model import Topology
from anybolt.worker.report import ExecutorReport, WorkerReport


class History:
    def __init__(self) -> None:
        self._stats: dict[str, Stats] = defaultdict(Stats)
        self._losses = Losses()
        self._lost_memory: set[str] = set()
        self._failure: str | None = None

    def fail(self, failure: str | None) -> None:
        self._failure = self._failure or failure

    def add(self, report: WorkerReport) -> None:
        self.add_executors(report.executors)
        _add(self._losses, report.losses, Losses.__struct_fields__)
        self._lost_memory.update(report.lost_memory)

    def add_executors(self, executors: Iterable[ExecutorReport]) -> None:
        for executor in executors:
            _add(self._stats[executor.component], executor.stats, COUNTS)

    def count_restarts(self, topology: Topology, names: Iterable[str]) -> list[str]:
        """Their worker died. Return the bolts that lost their memory with it.

        That is all but the stateless, since any may have acked tuples after its last report.
        """
        lost_memory = set()
        for name in names:
            self._stats[name].restarts += 1
            component = topology.components[name]
            if component.role == "bolt" and not component.stateless:
                lost_memory.add(name)
        self._lost_memory |= lost_memory
        return sorted(lost_memory)

    def totals(self, topology: Topology, live: Sequence[WorkerReport]) -> dict[str, Totals]:
        return totals(topology, [self._report(), *live])

    def judge(self, topology: Topology, seconds: float) -> Result:
        return judge(topology, [self._report()], seconds)

    def _report(self) -> WorkerReport:
        executors = [
            ExecutorReport(name, (), 0, None, None, "gone", 0, 0, 0, None, stats)
            for name, stats in self._stats.items()
        ]
        return WorkerReport(
            executors, self._losses, sorted(self._lost_memory), False, self._failure
        )


def _add(total: object, part: object, counts: Iterable[str]) -> None:
    for count in counts:
        setattr(total, count, getattr(total, count) + getattr(part, count))
