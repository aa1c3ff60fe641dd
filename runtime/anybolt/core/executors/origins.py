"""Where an executor's emits come from, and which origins a spout has yet to read."""

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np

from anybolt.core.arrays import u32s
from anybolt.core.batch import Labels
from anybolt.core.executors.held import Held, Places
from anybolt.core.executors.process import Phase, Process
from anybolt.core.executors.source import Source
from anybolt.core.records import Listing, Origin
from anybolt_bridge import messages as m

_ASK_AGAIN_SECS = 0.2


class Origins:
    """Only components above a window are `traced`. The tuples of others have no origin."""

    def __init__(self, process: Process, source: Source, first_task: int) -> None:
        self._process = process
        self._source = source
        self._name, self._first_task = process.component.name, first_task
        self._ids = itertools.count(1)
        self.traced = False
        self.changes = 0
        self.forget_process()

    def forget_process(self) -> None:
        self._names_them = self._was_asked = False
        self._open: dict[int, dict[Origin, None]] = {}
        self._catching_up: set[int] = set()
        self._advice: dict[int, list[str]] = {}
        self._unsent_advice: set[int] = set()
        self.changes += 1

    def greeted(self, greeting: m.Greeted) -> None:
        self._names_them = greeting.origins

    def trace(self) -> None:
        self.traced = True

    def of_task(self, task: int) -> Origin:
        return self._name, task - self._first_task

    def of_loose(self, emit: m.Emit) -> Origin:
        """For an emit that inherits none."""
        if emit.origin is not None and self._was_asked:
            return self._name, emit.origin
        return self.of_task(emit.task)

    def inherited(self, emit: m.Emit, held: Held, parents: Places) -> Origin | Labels | None:
        """A row whose anchors have several origins has its task's."""
        own, sizes = self.of_task(emit.task), None if emit.sizes is None else u32s(emit.sizes)
        all_held = isinstance(parents, slice) or parents.all()
        if len(held.origins) == 1 and all_held and (sizes is None or sizes.all()):
            return next(iter(held.origins))
        firsts, labels = np.unique(held.firsts(parents), return_inverse=True)
        arrivals = map(held.arrivals.get, firsts.tolist())
        numbers: dict[Origin | None, int] = {own: 0}
        of_batch = [numbers.setdefault(it.origin if it else own, len(numbers)) for it in arrivals]
        labels = np.array(of_batch, np.intp)[labels]
        if sizes is not None:
            sets = np.arange(len(sizes)).repeat(sizes)
            of_set = np.zeros(len(sizes), np.intp)
            of_set[sets] = labels
            of_set[sets[labels != of_set[sets]]] = 0
            labels = of_set
        if emit.repeats is not None:
            labels = labels.repeat(u32s(emit.repeats))
        return Labels(list(numbers), labels)

    # A spout's list

    def listing(self, task: int) -> Listing:
        """The origins that this task may emit more from."""
        if self._source.has_ended(task):
            return ()
        if not self._names_them:
            return None if self._process.phase is Phase.DOWN else (self.of_task(task),)
        return tuple(self._open[task]) if task in self._open else None

    def listed(self, news: m.Origins) -> None:
        origins = self._open.setdefault(news.task, {})
        origins |= {(self._name, name): None for name in news.opened}
        for name in news.ended:
            origins.pop((self._name, name), None)
        self.changes += 1

    def caught_up(self, news: m.CaughtUp) -> None:
        self._catching_up.discard(news.id)

    def advise(self, ranking: Sequence[Origin]) -> None:
        """The origins that are furthest behind come first."""
        for task, own in self._open.items():
            names = [str(origin[1]) for origin in ranking if origin in own]
            if len(own) > 1 and names != self._advice.get(task):
                self._advice[task] = names
                self._unsent_advice.add(task)

    def send_due(self, now: float) -> None:
        if self._names_them and not self._was_asked:
            self._was_asked = True
            self._process.ask(m.ListOrigins(), now)
        if self._unsent_advice and not self._process.owes(m.Behind):
            for task in sorted(self._unsent_advice):
                self._process.ask(m.Behind(task, self._advice[task]), now, task)
            self._unsent_advice.clear()

    def catch_up(
        self, task: int, idle: Collection[Origin], now: Callable[[], float]
    ) -> Iterator[None]:
        """Go on until the task has emitted all that those of its origins have at this moment.

        `idle` may shrink meanwhile. An answer for more origins will still do.
        """
        process, incarnation, look_at = self._process, None, 0.0
        asked: list[Origin] = []
        answers: list[Callable[[], bool]] = []
        while not self._source.has_ended(task):
            if incarnation != process.incarnation:
                incarnation, asked, answers, look_at = process.incarnation, [], [], 0.0
            if any(is_there() for is_there in answers):
                return
            may_ask = now() >= look_at and process.phase is Phase.RUNNING
            if may_ask and (listing := self.listing(task)) is not None:
                if not (awaited := [origin for origin in listing if origin in idle]):
                    return
                if awaited != asked:
                    answers.append(self._ask(task, [str(name) for _, name in awaited], now()))
                asked, look_at = awaited, now() + _ASK_AGAIN_SECS
            yield

    def _ask(self, task: int, names: list[str], now: float) -> Callable[[], bool]:
        if not self._names_them:  # it cannot tell, so it is enough that it is not paused
            turn = self._source.next_turn(task)
            return lambda: self._source.has_had_turn(task, turn)
        self._catching_up.add(number := next(self._ids))
        self._process.ask(m.CatchUp(task, number, names), now, task)
        return lambda: number not in self._catching_up
