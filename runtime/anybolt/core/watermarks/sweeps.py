"""One worker's part in a sweep, which waits until all that was on its way to a bolt has arrived.

It passes the components in topological order. An executor is clear once those above it are, in
every worker, and all that it had been sent by then is in whole steps.
"""

import math
from collections.abc import Callable, Iterator

from anybolt.core.executors.executor import Executor
from anybolt.core.executors.graph import LocalGraph
from anybolt.core.peers import Sweep, Swept
from anybolt.core.records import Origin


class Sweeper:
    """There is one for each bolt with a watermark. A later sweep replaces the one under way."""

    def __init__(self, graph: LocalGraph) -> None:
        self._graph = graph
        self._number = 0
        self._sweep: Sweep | None = None
        self._idle: set[Origin] = set()
        self._swept: set[tuple[str, int]] = set()  # components, each with a worker
        self._unswept: dict[str, Iterator[Executor | None]] = {}
        self._now = 0.0
        self.holders: list[Executor] = []
        self.began_at = math.inf

    @property
    def is_under_way(self) -> bool:
        return bool(self._unswept)

    def begin(self, sweep: Sweep, now: float) -> None:
        if self._turn_to(sweep.number):
            self._sweep, self._idle, self.began_at = sweep, set(sweep.idle), now
            here = [name for name in sweep.components if self._graph.components[name].executors]
            self._unswept = {name: self._pass(name, sweep) for name in here}

    def swept(self, worker: int, news: Swept) -> None:
        """It may come before the sweep itself, which takes another link."""
        if self._turn_to(news.number):
            self._swept.add((news.by, worker))

    def excuse(self, origins: list[Origin]) -> None:
        self._idle.difference_update(origins)

    def drop(self) -> None:
        self._unswept, self.holders, self.began_at = {}, [], math.inf

    def advance(self, now: float, tell: Callable[[Swept], None]) -> None:
        self._now, self.holders = now, []
        for name, waits in list(self._unswept.items()):
            if (holder := next(waits, False)) is False:
                assert self._sweep
                del self._unswept[name]
                self._swept.add((name, self._graph.worker))
                tell(Swept(self._sweep.bolt, self._number, name))
            elif isinstance(holder, Executor):
                self.holders.append(holder)

    def _turn_to(self, number: int) -> bool:
        if number > self._number:
            self._number, self._swept = number, set()
            self.drop()
        return number == self._number

    def _pass(self, name: str, sweep: Sweep) -> Iterator[Executor | None]:
        """Yield while it has to wait: the executor that it waits for, if that is here."""
        graph, runtime = self._graph, self._graph.components[name]
        sources = {it.source for it in runtime.component.inputs}.intersection(sweep.components)
        above = {(source, worker) for source in sources for worker in graph.hosts_of(source)}
        while not above <= self._swept:
            yield None
        mark = self._now
        for executor, watermark in [(it, it.timing.watermark) for it in runtime.executors]:
            for _ in self._clear(executor, mark, watermark):
                yield executor
        mark = self._now
        links = [it for it in runtime.downstream if it in graph.links]
        for link in [it for it in links if it.component in sweep.components]:
            while link.has_any_from(mark):
                yield None

    def _clear(self, executor: Executor, mark: float, watermark: float) -> Iterator[None]:
        process, timing = executor.process, executor.timing
        while True:
            incarnation = process.incarnation
            for task in executor.tasks if executor.is_spout and self._idle else ():
                yield from executor.origins.catch_up(task, self._idle, lambda: self._now)
            while executor.has_input_from(mark) or (
                timing.is_behind and timing.applied < watermark
            ):
                yield
            # What it made of those may still wait behind the output of a later input.
            made_at = self._now
            while executor.steps.has_any_from(made_at):
                yield
            if process.incarnation == incarnation:
                return
