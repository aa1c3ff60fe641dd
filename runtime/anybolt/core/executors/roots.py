"""Tracked tuples, as their source emitted them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from anybolt.core.arrays import Indexes, Refs
from anybolt.core.failure import Failure
from anybolt.core.routing.groupings import Choice
from anybolt_bridge.columns import Rows, Selection

if TYPE_CHECKING:
    from anybolt.core.executors.source import Source


@dataclass(slots=True)
class Route:
    """Where the rows of an emit go. Some of them may have to wait, but none is routed twice."""

    choice: Choice
    serials: range

    def of(self, serials: NDArray[np.int64]) -> Choice:
        if len(serials) == len(self.serials):
            return self.choice
        place = np.full(len(self.serials), -1, np.intp)
        place[serials - self.serials.start] = np.arange(len(serials))
        shares = [(task, place[at][place[at] >= 0]) for task, at in self.choice.shares]
        refused = {int(place[row]): why for row, why in self.choice.refused.items()}
        refused.pop(-1, None)
        return Choice([(task, at) for task, at in shares if len(at)], refused)


@dataclass(slots=True)
class Roots:
    """Some roots with one history."""

    source: "Source"
    incarnation: int  # of the process that emitted them
    task: int
    stream: str
    serials: NDArray[np.int64]
    rows: Rows  # without columns, once nothing will need them
    direct: Indexes | None
    emitted_at: float
    stage: int = 0  # how many coordinated bolts have been told to finish
    route: Route | None = None  # of requests, until they are first sent
    has_turn: bool = False  # see `Turns`
    clearing: bool = False  # coordinated bolts are forgetting what a lost worker left of them
    trees: Refs | None = None  # kept only for coordinated bolts
    aborted_by: Failure | None = None  # set while they are being told of a failure
    refused_aborts: int = 0
    strikes: int = 0  # retries that failed alone
    first_failure: Failure | None = None
    in_streak: bool = False  # counted towards an outage already
    # How they were last sent:
    cohort: int = 0
    sent_alone: bool = False
    probe: bool = False

    @property
    def count(self) -> int:
        return len(self.serials)

    @property
    def stages(self) -> list[range]:
        return self.source.stages.get(self.stream, [])

    def take(self, rows: Selection) -> "Roots":
        if not isinstance(rows, slice):
            if len(rows) == self.count:
                return self
            rows = np.sort(rows)
        direct = None if self.direct is None else self.direct[rows]
        trees = None if self.trees is None else self.trees[rows]
        return replace(
            self, serials=self.serials[rows], rows=self.rows.take(rows), direct=direct, trees=trees
        )

    def kinship(self) -> tuple[object, ...]:
        """Roots with equal kinship can be joined."""
        return (
            self.incarnation,
            self.task,
            self.stream,
            self.strikes,
            self.in_streak,
            len(self.rows.columns),
            self.direct is None,
        )

    @staticmethod
    def join(parts: Sequence["Roots"]) -> "Roots":
        if len(parts) == 1:
            return parts[0]
        targets = [part.direct for part in parts if part.direct is not None]
        return replace(
            parts[0],
            serials=np.concatenate([part.serials for part in parts]),
            rows=Rows.join([part.rows for part in parts]),
            direct=np.concatenate(targets) if targets else None,
            route=None,
            trees=None,
        )
