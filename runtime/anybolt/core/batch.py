"""Tuples on their way: the tasks that were chosen for them, and each task's batch."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from anybolt.core.arrays import Edges, Indexes, Refs
from anybolt_bridge.columns import EVERY_ROW, Rows, Selection


@dataclass(slots=True)
class Choice:
    shares: list[tuple[int, Selection]]  # a task and its rows, with no row twice in one share
    refused: dict[int, str] = field(default_factory=dict)  # rows that go nowhere, and why

    @staticmethod
    def all_to(tasks: Iterable[int]) -> "Choice":
        return Choice([(task, EVERY_ROW) for task in tasks])

    def tasks_by_row(self, count: int) -> list[list[int]]:
        tasks: list[list[int]] = [[] for _ in range(count)]
        for task, at in self.shares:
            rows: range | Indexes = range(count)[at] if isinstance(at, slice) else at
            for row in rows:
                tasks[row].append(task)
        return tasks


@dataclass(slots=True)
class Outgoing:
    """Tuples that have been routed and tied into their trees, and are about to be queued."""

    component: str  # the sender, with its stream and task
    stream: str
    task: int
    rows: Rows
    choice: Choice
    refs: Refs
    edges: list[Edges]  # for each of `choice.shares`; an edge names one copy of a tuple


@dataclass(slots=True)
class Batch:
    task: int
    component: str  # the sender, with its stream and task
    stream: str
    source_task: int
    rows: Rows
    refs: Refs
    edges: Edges
    cohort: int  # not 0 for a retry that is kept apart from other tuples, to find a bad one
    origin: int  # the worker that routed it
    queued_at: float

    def take(self, rows: Selection) -> "Batch":
        sender = (self.component, self.stream, self.source_task)
        part = (self.rows.take(rows), self.refs[rows], self.edges[rows])
        return Batch(self.task, *sender, *part, self.cohort, self.origin, self.queued_at)
