"""Follows copies of tuples at one bolt, from their delivery through every retry."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from anybolt.core.arrays import is_retried
from anybolt.core.batch import Batch
from anybolt.core.executors.executor import Executor
from anybolt.core.failure import Failure
from anybolt.core.observe.steps import Concluded, Delivered, GivenUp, Settled, Step, TakenBack
from anybolt.core.observe.tables import among, remember, rows_among

MOST_CHILDREN = 12
_REASON_CHARACTERS = 2_000


@dataclass(slots=True)
class Copy:
    name: int
    since: float  # when it was delivered, or taken back
    lapses: int = 0  # emits that there had been no time to look at, by then
    in_sample: bool | None = True  # None if only its sender's worker knows
    alone: tuple[int, float] | None = None  # the name and start of a tree of just its tries
    children: int = 0
    settled_at: float | None = None

    @property
    def is_shown(self) -> bool:
        return bool(self.in_sample or self.alone)


class Copies:
    """A settled copy is kept for as long as the worker holds it, since its ack may not last."""

    def __init__(
        self, executor: Executor, tell: Callable[[Step], None], new_name: Callable[[], int]
    ) -> None:
        self._executor = executor
        self._tell = tell
        self._new_name = new_name
        self._incarnation = executor.process.incarnation
        self._held: dict[int, Copy] = {}  # by serial
        self.waiting: dict[int, Copy] = {}  # to go again, by the edge that they will have

    @property
    def held(self) -> dict[int, Copy]:
        if self._incarnation != self._executor.process.incarnation:  # serials start again
            self._incarnation = self._executor.process.incarnation
            self._let_go(list(self._held))
        return self._held

    def will_retry(self, serial: int) -> bool:
        """If it fails, the worker deals with that, and not its spout."""
        held = self._executor.held
        refs = held.refs[held.of_serials(np.array([serial]))]
        return bool(is_retried(refs)[0] or self._executor.inputs.sink)

    def shows_any(self, serials: NDArray[np.int64]) -> bool:
        return any(self.held[serial].is_shown for serial in among(serials, self.held))

    def add(self, serial: int, copy: Copy, queued_secs: float | None) -> None:
        remember(self.held, serial, copy)
        self._tell(Delivered(copy.name, queued_secs))

    def came_again(self, batch: Batch, first_serial: int, lapses: int, now: float) -> None:
        for row in rows_among(batch.edges, self.waiting):
            copy = self.waiting.pop(int(batch.edges[row]))
            self.add(first_serial + row, replace(copy, since=now, lapses=lapses), now - copy.since)

    def settled(
        self, serials: NDArray[np.int64], failure: Failure | None, lapses: int, now: float
    ) -> None:
        timed_out = bool(failure and failure.timed_out)
        for copy in map(self.held.__getitem__, among(serials, self.held)):
            copy.settled_at = now
            omitted = max(copy.children - MOST_CHILDREN, 0)
            partial = copy.lapses != lapses and copy.in_sample is not False
            verdict = (reason_of(failure), omitted, partial, timed_out)
            self._tell(Settled(copy.name, now - copy.since, *verdict))

    def taking_back(self, now: float) -> None:
        held = self._executor.held
        for serials, failure in self._executor.inputs.failures:
            for serial in filter(self.will_retry, among(serials, self.held)):
                copy, again = self.held.pop(serial), self._new_name()
                edge = int(held.edges[held.of_serials(np.array([serial]))][0])
                self._tell(TakenBack(copy.name, again, reason_of(failure) or ""))
                if edge:
                    remember(self.waiting, edge, Copy(again, now, 0, copy.in_sample, copy.alone))
                else:  # it comes from a checkpoint, and nothing will tell it from the others
                    self._conclude(copy, now, failure)

    def gave_up(self, batch: Batch, now: float) -> bool:
        """Return whether the viewer will see any of these."""
        copies = [self.waiting.pop(edge) for edge in among(batch.edges, self.waiting)]
        for copy in copies:
            self._tell(GivenUp(copy.name))
            self._conclude(copy, now)
        return any(copy.is_shown for copy in copies)

    def forget_finished(self) -> None:
        serials = np.fromiter(self.held, np.int64)
        self._let_go(serials[self._executor.held.of_serials(serials) == 0].tolist())

    def _let_go(self, serials: list[int]) -> None:
        for copy in map(self._held.pop, serials):
            self._conclude(copy, copy.settled_at or copy.since)

    def _conclude(self, copy: Copy, now: float, failure: Failure | None = None) -> None:
        if copy.alone:
            tree, since = copy.alone
            self._tell(Concluded(tree, now - since, reason_of(failure)))


def reason_of(failure: Failure | None) -> str | None:
    return failure.reason[:_REASON_CHARACTERS] if failure else None
