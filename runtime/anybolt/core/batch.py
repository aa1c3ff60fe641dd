"""Tuples on their way: the tasks that were chosen for them, and each task's batch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from anybolt.core.arrays import Edges, Indexes, Mask, Refs
from anybolt.core.failure import Tries
from anybolt.core.records import Origin
from anybolt_bridge import interleaved
from anybolt_bridge.columns import EVERY_ROW, Rows, Selection


@dataclass(slots=True)
class Choice:
    shares: list[tuple[int, Selection]]  # a task and its rows, with no row twice in one share
    refused: dict[int, str] = field(default_factory=dict)  # rows that go nowhere, and why
    rule: str | None = None  # of SPEC.md, if the refusals are for breaking one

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


class Labels(NamedTuple):
    """For rows that may differ in origin."""

    origins: list[Origin | None]
    of_row: Indexes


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
    cohort: int = 0
    origin: Origin | Labels | None = None

    def keep_apart(self, cohort: int) -> None:
        self.cohort = cohort

    def trace(self, origin: Origin | Labels | None) -> None:
        self.origin = origin

    def only(self, wanted: Mask) -> "Outgoing":
        shares: list[tuple[int, Selection]] = []
        edges = []
        for (task, at), its_edges in zip(self.choice.shares, self.edges):
            if (kept := wanted[at]).any():
                shares.append((task, np.arange(len(wanted))[at][kept]))
                edges.append(its_edges[kept])
        return replace(self, choice=Choice(shares), edges=edges)

    def batches(self, worker: int, now: float) -> list["Batch"]:
        """Each has one origin."""
        sender, rows, refs = (self.component, self.stream, self.task), self.rows, self.refs
        return [
            Batch(task, *sender, rows.take(at), refs[at], edges, self.cohort, worker, now, origin)
            for (task, share), all_edges in zip(self.choice.shares, self.edges)
            for at, edges, origin in self._runs(share, all_edges)
        ]

    def _runs(self, share: Selection, edges: Edges) -> list[tuple[Selection, Edges, Origin | None]]:
        if not isinstance(self.origin, Labels):
            return [(share, edges, self.origin)]
        origins, labels = self.origin.origins, self.origin.of_row[share]
        if not len(cuts := np.flatnonzero(np.diff(labels)) + 1):
            return [(share, edges, origins[labels[0]])]
        rows = np.arange(self.rows.count)[share]
        return [
            (rows[start:stop], edges[start:stop], origins[labels[start]])
            for start, stop in pairwise([0, *cuts.tolist(), len(labels)])
        ]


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
    from_worker: int  # the one that routed it
    queued_at: float
    origin: Origin | None = None  # only above a window
    tries: Tries | None = None
    partly_done: bool = False  # some of its output left during an earlier delivery
    number: int = 0  # at an exact sink, that of its first tuple
    stored: tuple[int, Indexes] | None = None  # the block that a checkpoint has its rows in
    is_restored: bool = False  # it was in flight when this worker started

    @property
    def count(self) -> int:
        return self.rows.count

    def take(self, rows: Selection) -> "Batch":
        """Numbered rows must follow one another."""
        sender = (self.component, self.stream, self.source_task)
        part = (self.rows.take(rows), self.refs[rows], self.edges[rows])
        batch = Batch(self.task, *sender, *part, self.cohort, self.from_worker, self.queued_at)
        batch.origin, batch.tries, batch.partly_done = self.origin, self.tries, self.partly_done
        if self.number:
            batch.number = self.number + int(
                (rows.start or 0) if isinstance(rows, slice) else rows[0]
            )
        if self.stored:
            batch.stored = self.stored[0], self.stored[1][rows]
        return batch

    def runs(self) -> list["Batch"]:
        """The same tuples, with none interleaved."""
        parts = []
        for stream, start, rows in interleaved.runs(self.stream, self.rows):
            at = slice(start, start + rows.count)
            parts.append(
                replace(self, stream=stream, rows=rows, refs=self.refs[at], edges=self.edges[at])
            )
        return parts

    def note_stored(self, block: int, places: Indexes) -> None:
        self.stored = block, places

    def join_key(self) -> tuple[object, ...]:
        """Batches with equal keys can be joined."""
        listed = tuple(column.listed is None for column in self.rows.columns)
        sender = self.component, self.stream, self.source_task
        return self.task, sender, self.origin, self.partly_done, listed

    def join(self, others: Sequence["Batch"]) -> "Batch":
        parts = [self, *others]
        return replace(
            self,
            rows=Rows.join([part.rows for part in parts]),
            refs=np.concatenate([part.refs for part in parts]),
            edges=np.concatenate([part.edges for part in parts]),
            queued_at=min(part.queued_at for part in parts),
            stored=None,
        )
