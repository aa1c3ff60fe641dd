"""Takes dead letters back while the topology runs, and follows them until they have settled."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from anybolt.core.acking.verdicts import RootAcker
from anybolt.core.arrays import Edges
from anybolt.core.checkpoints.restore import as_batch, executors_by_task, resend_roots
from anybolt.core.executors.graph import LocalGraph
from anybolt.core.executors.roots import Progress, Roots
from anybolt.core.records import InFlight
from anybolt.core.requests.coordinator import Coordinator
from anybolt.core.requests.paths import RequestPaths
from anybolt_bridge.columns import Rows


class RedriveStatus(Struct):
    epoch: int | None  # None while it takes no letters
    is_stored: bool  # a checkpoint that counts has all the letters that it has taken
    unsettled: dict[int, int]  # tuples, by lot. One that may have lost any is left out


@dataclass(slots=True)
class _Lot(Progress):
    is_lost: bool = False

    def ended(self, count: int, failed: bool) -> None:
        self.unfinished -= count
        self.is_lost |= failed


@dataclass(slots=True, kw_only=True)
class Redriven(Roots):
    """Letters for one bolt. Their trees only tell when they have settled: no source hears."""

    lot: _Lot


class Redriver:
    def __init__(
        self,
        graph: LocalGraph,
        paths: RequestPaths,
        coordinator: Coordinator,
        acker: RootAcker,
        draw_edges: Callable[[int], Edges],
    ) -> None:
        self._graph = graph
        self._paths = paths
        self._coordinator = coordinator
        self._acker = acker
        self._draw_edges = draw_edges
        self._lots: dict[int, _Lot] = {}

    def take(self, number: int, tuples: list[InFlight], now: float) -> bool:
        """All, or none if a task is not in this worker. Return which."""
        graph, executors = self._graph, executors_by_task(self._graph)
        if any(it.envelope.holder not in executors for it in tuples):
            return False
        lot = self._lots[number] = _Lot()
        for flight in tuples:
            executor, count = executors[flight.envelope.holder], flight.rows.length
            if not flight.envelope.receiver:
                resend_roots(flight, executor, graph, self._paths, self._coordinator, lot, now)
                continue
            named = (executor.tasks[0], flight.envelope.stream, np.arange(count))
            roots = Redriven(0, *named, Rows(count, [], 0), None, now, lot=lot)
            roots.count_towards(lot)
            edges = self._draw_edges(count)
            refs = self._acker.open((executor, roots), edges, now, retried=True)
            executor.inbox.put(as_batch(flight, graph, refs, edges, now), now)
        return True

    def unsettled(self, numbers: Iterable[int]) -> dict[int, int]:
        """Lots that are not asked for are forgotten."""
        self._lots = {it: self._lots[it] for it in numbers if it in self._lots}
        return {number: it.unfinished for number, it in self._lots.items() if not it.is_lost}
