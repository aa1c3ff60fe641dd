"""Where whole steps go to be stored. There is one kind for `state:`, and one for its absence."""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

from anybolt.core.batch import Batch
from anybolt.core.effects import Commit
from anybolt.core.executors.executor import Executor
from anybolt.core.executors.graph import LocalGraph
from anybolt.core.executors.output import MarkedStep
from anybolt.core.executors.roots import Progress
from anybolt.core.lifecycle import Orders
from anybolt.core.outbox import Outbox
from anybolt.core.records import Change, TaskKey


class Saver:
    is_congested = False  # the disk is behind, so nothing more should be fed

    def commit(self, executor: Executor, step: MarkedStep, progress: Progress) -> None:
        raise NotImplementedError

    def unsaved(self, task: TaskKey) -> list[Change]:
        """A task's committed changes that the worker has not been asked to store yet."""
        raise NotImplementedError

    def step(self, orders: Orders, now: float) -> float:
        """Return when to step again."""
        raise NotImplementedError

    def is_saved(self) -> bool:
        raise NotImplementedError

    def shelve(self, batches: Iterable[Batch]) -> None:
        """This run will not deliver these."""


@dataclass(slots=True)
class _Position:
    progress: Progress
    changes: list[tuple[TaskKey, Change]]
    listener: int | None  # the incarnation that wants to hear when it counts


class Positions(Saver):
    """With no `state:`, only spouts store anything, and only for a worker that replaces this one.

    That has none of this one's tuples, so a position counts once all before it are acked.
    """

    def __init__(self, graph: LocalGraph, outbox: Outbox) -> None:
        self._graph = graph
        self._outbox = outbox
        self._waiting: dict[Executor, deque[_Position]] = {}
        self._uncommitted = 0

    def commit(self, executor: Executor, step: MarkedStep, progress: Progress) -> None:
        changes = [(self._graph.key_of(task), change) for task, change in step.changes]
        listener = executor.process.incarnation if step.notify else None
        self._waiting.setdefault(executor, deque()).append(_Position(progress, changes, listener))

    def unsaved(self, task: TaskKey) -> list[Change]:
        positions = [it for waiting in self._waiting.values() for it in waiting]
        return [change for it in positions for key, change in it.changes if key == task]

    def step(self, orders: Orders, now: float) -> float:
        changes = []
        for executor, waiting in self._waiting.items():
            while waiting and not waiting[0].progress.unfinished:
                position = waiting.popleft()
                changes += position.changes
                if position.listener is not None:
                    executor.source.position_counts(position.listener)
                    executor.wake()
        if changes:
            self._uncommitted += 1
            self._outbox.add(Commit(changes))
        return math.inf

    def forget_departed(self, now: float) -> None:
        """Nobody will send their tuples again, so their later positions must never count."""
        self.step(Orders(), now)
        self._waiting = {
            it: self._waiting[it] for it in self._graph.executors if it in self._waiting
        }

    def committed(self) -> None:
        self._uncommitted -= 1

    def is_saved(self) -> bool:
        due = any(it and not it[0].progress.unfinished for it in self._waiting.values())
        return not (self._uncommitted or due)
