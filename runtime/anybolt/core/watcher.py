"""Where taps and traces listen in. While `Outbox.watcher` is None they cost nothing."""

import numpy as np
from numpy.typing import NDArray

from anybolt.core.arrays import Indexes, Mask
from anybolt.core.batch import Batch, Outgoing
from anybolt.core.executors.executor import Executor
from anybolt.core.executors.roots import Roots
from anybolt.core.failure import Failure
from anybolt_bridge.messages import Emit


class Watcher:
    """Arrays are good only during the call. Outgoing tuples have not left yet, so a watcher may
    still replace an entry of their `refs` by what `Ledger.mark` gives for it."""

    def launched(self, executor: Executor, roots: Roots, out: Outgoing, now: float) -> None:
        """Roots got their trees, for the first time or again."""

    def emitted(self, executor: Executor, emit: Emit, out: Outgoing, now: float) -> None:
        """Tuples that are not roots were emitted."""

    def released(self, out: Outgoing, now: float) -> None:
        """They leave for their tasks' queues: at once, or when their step is whole."""

    def dropped(self, out: Outgoing, rows: Mask, now: float) -> None:
        """These of them will never leave, since their step was dropped."""

    def delivered(self, executor: Executor, batch: Batch, first_serial: int, now: float) -> None:
        """A batch has gone to a bolt, for the first time or again."""

    def settled(
        self, executor: Executor, serials: NDArray[np.int64], failure: Failure | None, now: float
    ) -> None:
        """A bolt acked or failed these, let them time out, or died holding them."""

    def taking_back(self, executor: Executor, now: float) -> None:
        """The worker is about to let go of the bolt's `inputs.failures`, acked ones among them."""

    def gave_up(self, executor: Executor, batch: Batch, failure: Failure, now: float) -> None:
        """Inputs that were just taken back are dead letters."""

    def concluded(
        self, executor: Executor, roots: Roots, rows: Indexes, failure: Failure | None, now: float
    ) -> None:
        """These roots are acked, or this try of them has failed."""
