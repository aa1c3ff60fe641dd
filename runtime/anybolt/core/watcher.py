"""Where taps and traces listen in. While `Traffic.watcher` is None they cost nothing."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from anybolt.core.arrays import Edges, Indexes, Refs
from anybolt.core.batch import Batch
from anybolt.core.executor import Executor
from anybolt.core.failure import Failure
from anybolt.core.groupings import Choice
from anybolt.core.roots import Roots
from anybolt_bridge.columns import Rows
from anybolt_bridge.messages import Emit


class Watcher(Protocol):
    """Arrays are good only during the call. `edges` has an array for each of `choice.shares`, and
    an edge names one copy of a tuple until it is delivered."""

    def launched(
        self, roots: Roots, rows: Rows, choice: Choice, refs: Refs, edges: list[Edges], now: float
    ) -> None:
        """Roots were sent, for the first time or again."""

    def emitted(
        self,
        executor: Executor,
        emit: Emit,
        rows: Rows,
        choice: Choice,
        refs: Refs,
        edges: list[Edges],
        now: float,
    ) -> None:
        """Tuples that are not roots were sent."""

    def delivered(
        self, executor: Executor, batch: Batch, first_serial: int, now: float
    ) -> None: ...

    def settled(
        self, executor: Executor, serials: NDArray[np.int64], failure: Failure | None, now: float
    ) -> None:
        """A bolt acked or failed these, or died holding them."""

    def concluded(self, roots: Roots, rows: Indexes, failure: Failure | None, now: float) -> None:
        """These rows' trees have ended."""
