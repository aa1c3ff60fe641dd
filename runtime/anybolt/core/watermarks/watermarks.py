"""One worker's side of event time. It joins its executors, its sweeps and the keeper."""

import math
from collections import Counter, defaultdict, deque

from anybolt.core.effects import Notice
from anybolt.core.executors.executor import Executor
from anybolt.core.executors.graph import LocalGraph
from anybolt.core.lifecycle import Orders
from anybolt.core.outbox import Outbox
from anybolt.core.peers import (
    Progress,
    Ranking,
    Revived,
    Sweep,
    Swept,
    TimeMail,
    TimeMailRead,
    TimeNews,
    TimeReport,
)
from anybolt.core.watermarks.keeper import HELD_SECS, Keeper
from anybolt.core.watermarks.marks import Mark
from anybolt.core.watermarks.paths import traced
from anybolt.core.watermarks.reporter import Reporter
from anybolt.core.watermarks.sweeps import Sweeper
from anybolt_bridge import messages as m

_KEEPER = 0
_SLOW_SWEEP_SECS = 1.0
_OUTLIER = (
    "the time {:.17g} is far ahead of the clock and of most other times, so it does not move the "
    "watermark. Are all times in one unit?"
)


def _unfinished(holder: Executor) -> str:
    return "input left to read" if holder.is_spout else "unfinished tuples"


class Watermarks:
    """`clock_zero` is the Unix time at which `now` was 0."""

    def __init__(
        self, graph: LocalGraph, outbox: Outbox, incarnation: int, spouts: bool, clock_zero: float
    ) -> None:
        self._graph = graph
        self._outbox = outbox
        self._clock_zero = clock_zero
        self._keeper = Keeper(graph, self._announce, incarnation, spouts, clock_zero)
        self._reporter = Reporter()
        self._sweepers: defaultdict[str, Sweeper] = defaultdict(lambda: Sweeper(graph))
        self._orders = Orders()
        self._timings: dict[str, m.Timing] = {}  # of all workers
        self.declared: dict[str, m.Timing] = {}  # by this worker's bolts
        self._own_mail: deque[TimeNews] = deque()
        self._unread: Counter[int] = Counter()  # mail to each other worker
        self._holders: dict[str, object] = {}  # for each bolt, the last that the log has named
        self._is_in_use = False

    @property
    def is_settled(self) -> bool:
        """No window would close for the input so far."""
        if not self._is_in_use:
            return True
        executors = [
            it for it in self._graph.executors if not (it.cleaned or it.process.is_excused)
        ]
        return self._keeper.is_settled and not (
            self._own_mail
            or any(self._unread[worker] > 0 for worker in self._outbox.peers)
            or self._reporter.has_news(self._is_paused())
            or any(it.is_under_way for it in self._sweepers.values())
            or any(it.timing.is_behind for it in executors)
        )

    def marks(self, now: float) -> dict[str, Mark]:
        marks = self._keeper.marks()
        for bolt, sweeper in self._sweepers.items():
            if sweeper.holders and now >= sweeper.began_at + _SLOW_SWEEP_SECS:
                holder = sweeper.holders[0]
                held_by = f"{holder.title}, which has {_unfinished(holder)}"
                marks[bolt] = Mark(marks.get(bolt, Mark()).time, held_by, is_sweep=True)
        return marks

    def step(self, now: float) -> float:
        """Return when to step again."""
        if not self._is_in_use:
            return math.inf
        paused = self._is_paused()
        if now >= self._reporter.due_at:
            self._report(paused, now)
        while True:
            while self._own_mail:
                self._read(self._graph.worker, self._own_mail.popleft(), now)
            if self._graph.worker == _KEEPER:
                self._keeper.step(self._orders, len(self._outbox.peers) + 1, now)
            if not self._own_mail:
                self._advance_sweeps(paused, now)
            if not self._own_mail:
                return self._reporter.due_at if self._reporter.has_news(paused) else math.inf

    def received(self, executor: Executor, message: m.TimeMessage, now: float) -> None:
        """Raises ProtocolError."""
        match message:
            case m.Times():
                executor.timing.note_times(message, self._clock_zero + now)
                if (time := executor.timing.take_outlier()) is not None:
                    self._outbox.add(Notice("warning", _OUTLIER.format(time), executor, "outlier"))
            case m.Floor():
                executor.timing.note_floor(message)
            case m.Timing():
                is_new = executor.timing.declared != message
                executor.timing.declare(message)
                self.declared = self.declared | {executor.name: message}
                if is_new:
                    self.start_over(now)
            case m.Origins():
                executor.origins.listed(message)
            case m.CaughtUp():
                executor.origins.caught_up(message)

    def from_peer(self, message: TimeMail | TimeMailRead, now: float) -> None:
        if isinstance(message, TimeMailRead):
            self._unread[message.sender] = max(self._unread[message.sender] - message.count, 0)
        else:
            self._outbox.send(message.sender, TimeMailRead(self._graph.worker, 1))
            self._read(message.sender, message.news, now)

    def obey(self, orders: Orders, now: float) -> None:
        before, self._orders = self._orders, orders
        if orders.timings != before.timings:
            self.start_over(now)
        elif orders != before and self._is_in_use and self._graph.worker == _KEEPER:
            self._keeper.wake()

    def tuples_lost(self, now: float) -> None:
        """They will be sent again, behind later ones whose times must therefore not count."""
        self._unread.clear()
        for executor in self._graph.executors:
            executor.timing.forget_origins()
        self.start_over(now)

    def start_over(self, now: float) -> None:
        """Call this whenever executors have come or gone."""
        graph, timings = self._graph, self._orders.timings | self.declared
        for name in traced(graph.topology, timings):
            for executor in graph.components[name].executors:
                executor.trace_origins()
        windows = [name for name, it in timings.items() if it.lateness is not None]
        self._is_in_use = bool(windows)
        self._reporter.start_over(graph.executors, windows)
        for sweeper in self._sweepers.values():
            sweeper.drop()
        if timings != self._timings and self._is_in_use and graph.worker == _KEEPER:
            self._keeper.arrange(timings, now)
        self._timings = timings

    def _is_paused(self) -> bool:
        """Tuples may be left to a later run, or a window may get no more watermarks."""
        orders = self._orders
        return (
            orders.frozen or orders.abandon > 0 or any(it.cleaned for it in self._graph.executors)
        )

    def _report(self, paused: bool, now: float) -> None:
        if self._reporter.has_news(paused):
            self._send(_KEEPER, self._reporter.report(paused, now))

    def _advance_sweeps(self, paused: bool, now: float) -> None:
        def tell(swept: Swept) -> None:
            if swept.by == swept.bolt:  # so that the keeper knows all that came before the sweep
                self._report(paused, now)
            self._announce(swept)

        for bolt, sweeper in self._sweepers.items():
            if paused:
                sweeper.drop()
            elif sweeper.is_under_way:
                sweeper.advance(now, tell)
                if sweeper.holders and now >= sweeper.began_at + HELD_SECS:
                    self._name_holder(bolt, sweeper.holders[0], sweeper.began_at)

    def _name_holder(self, bolt: str, holder: Executor, since: float) -> None:
        if self._holders.get(bolt) != (holder, since):
            self._holders[bolt] = holder, since
            why = f"it has {_unfinished(holder)}"
            text = f"the windows of {bolt!r} have waited for it for {HELD_SECS:g} s: {why}"
            self._outbox.add(Notice("warning", text, holder, "watermark"))

    # Mail between the workers, this one included

    def _announce(self, news: TimeNews) -> None:
        for worker in (self._graph.worker, *self._outbox.peers):
            self._send(worker, news)

    def _send(self, worker: int, news: TimeNews) -> None:
        if worker == self._graph.worker:
            self._own_mail.append(news)
        else:
            self._unread[worker] += 1
            self._outbox.send(worker, TimeMail(self._graph.worker, news))

    def _read(self, sender: int, news: TimeNews, now: float) -> None:
        match news:
            case TimeReport():
                self._keeper.reported(sender, news, now)
            case Sweep():
                self._sweepers[news.bolt].begin(news, now)
            case Revived():
                self._sweepers[news.bolt].excuse(news.origins)
            case Swept():
                self._sweepers[news.bolt].swept(sender, news)
                self._keeper.swept(sender, news, now)
            case Progress():
                self._pass_on(news, now)
            case Ranking():
                for executor in self._graph.executors:
                    executor.origins.advise(news.origins)

    def _pass_on(self, progress: Progress, now: float) -> None:
        for executor in self._graph.components[progress.bolt].executors:
            executor.timing.advance(progress.watermark, progress.latest, self._clock_zero + now)
            executor.wake()
            if progress.holder and self._holders.get(progress.bolt) != progress.holder:
                self._holders[progress.bolt] = progress.holder
                text = f"its windows wait for {progress.holder}"
                self._outbox.add(Notice("info", text, executor, "watermark"))
