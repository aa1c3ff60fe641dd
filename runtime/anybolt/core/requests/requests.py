"""A request is a root whose tuples reach a coordinated bolt. Its first value is its id."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from anybolt.core.arrays import Refs
from anybolt.core.batch import Choice
from anybolt.core.executors.executor import Executor
from anybolt.core.executors.roots import Roots
from anybolt.core.failure import Failure
from anybolt_bridge.columns import Selection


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


@dataclass(slots=True, kw_only=True)
class Requests(Roots):
    """Only the `Coordinator` changes the fields that this adds."""

    spout: Executor
    bolts: list[range]  # the tasks of each coordinated bolt downstream, in order
    route: Route | None  # until they are first sent
    finished: int = 0  # how many of those bolts have been told to finish
    clearing: bool = False  # the bolts are forgetting what a lost worker left under these ids
    trees: Refs | None = None  # the latest, which an abort has to name
    aborted_by: Failure | None = None  # set while the bolts are being told of a failure
    refused_aborts: int = 0

    @property
    def is_retried_in_place(self) -> bool:
        """Coordinated bolts keep a request in memory, so it goes again as a whole."""
        return False

    def join(self, others: Sequence[Roots]) -> Self:
        joined = super(Requests, self).join(others)
        joined.route = joined.trees = None
        return joined

    def _part(self, rows: Selection) -> Self:
        part = super(Requests, self)._part(rows)
        part.trees = None if self.trees is None else self.trees[rows]
        return part
