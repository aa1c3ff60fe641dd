"""What follows the end of a tree: its source hears of it, or its root is a dead letter."""

import numpy as np
from msgspec import Struct

from anybolt.core.acking.acker import Acker
from anybolt.core.arrays import Indexes, Refs
from anybolt.core.effects import WriteDeadLetters
from anybolt.core.executors.executor import Executor
from anybolt.core.executors.roots import Roots
from anybolt.core.failure import Failure
from anybolt.core.outbox import Outbox

RootAcker = Acker[tuple[Executor, Roots]]  # it knows a tree by its root, and who emitted that


class Losses(Struct):
    """Work that was not done, which the run's exit status reports."""

    tuples: int = 0  # undeliverable, and nobody can replay them
    unfinished: int = 0  # still queued, or being retried, when the time to drain ran out
    dead_letters: int = 0


class Verdicts:
    def __init__(self, acker: RootAcker, outbox: Outbox) -> None:
        self._acker = acker
        self._outbox = outbox
        self._cleaning_up = False
        self.losses = Losses()

    def set_cleaning_up(self, cleaning_up: bool) -> None:
        """During the cleanup, no spout replays anything."""
        self._cleaning_up = cleaning_up

    def fail_trees(self, refs: Refs, failure: Failure) -> None:
        """A tuple with no tree is lost. That counts, unless its sender may yet try it again."""
        if failure.kind != "retry" or self._cleaning_up:
            self.losses.tuples += len(refs) - int(np.count_nonzero(refs))
        self._acker.fail(refs, failure)

    def tree_ended(
        self, executor: Executor, roots: Roots, rows: Indexes, failure: Failure | None, now: float
    ) -> None:
        if watcher := self._outbox.watcher:
            watcher.concluded(executor, roots, rows, failure, now)
        if failure:
            self.fail_roots(executor, roots.take(rows), failure, now)
        else:
            executor.source.acked(roots, rows, now)

    def fail_roots(self, executor: Executor, roots: Roots, failure: Failure, now: float) -> None:
        if executor.source.failed(roots, failure, now):
            self._outbox.add(WriteDeadLetters(executor, roots, failure.reason))

    def dead_letters_written(self, letters: WriteDeadLetters, now: float) -> None:
        self.losses.dead_letters += letters.roots.count
        letters.executor.source.dead_letters_written(letters.roots, now)
        letters.executor.wake()

    def count_unfinished(self, count: int) -> None:
        self.losses.unfinished += count
