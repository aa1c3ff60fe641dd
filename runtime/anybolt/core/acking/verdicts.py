"""What follows the end of a tree: its source hears of it. Also dead letters, and other losses."""

from itertools import groupby, islice

import numpy as np
from msgspec import Struct

from anybolt.core.acking.acker import Acker
from anybolt.core.arrays import Indexes, Refs, has_tree
from anybolt.core.batch import Batch
from anybolt.core.effects import Notice, WriteDeadLetters
from anybolt.core.executors.executor import Executor
from anybolt.core.executors.graph import LocalGraph
from anybolt.core.executors.roots import Roots
from anybolt.core.failure import Failure
from anybolt.core.outbox import Outbox
from anybolt.core.records import DeadLetters
from anybolt_bridge.columns import PackedRows

RootAcker = Acker[tuple[Executor, Roots]]  # it knows a tree by its root, and who emitted that


class Losses(Struct):
    """Work that was not done, which the run's exit status reports."""

    tuples: int = 0  # undeliverable, and nobody can replay them
    unfinished: int = 0  # still queued, or being retried, when the time to drain ran out
    unreplayed: int = 0  # failed, and their spout had not emitted them again when the input ended
    dead_letters: int = 0
    # With `state:`, these two together mean that something may count twice.
    repeated_requests: int = 0
    request_effects: int = 0  # changes to state, and batches for exact sinks, made for requests


class Verdicts:
    def __init__(self, graph: LocalGraph, acker: RootAcker, outbox: Outbox) -> None:
        self._graph = graph
        self._acker = acker
        self._outbox = outbox
        self._checkpointed = graph.topology.state is not None
        self._tracking = graph.topology.settings().acker_executors != 0
        self._cleaning_up = False
        self.losses = Losses()
        self.broken_promises: dict[str, str] = {}  # for each component, the first
        self.letters: list[DeadLetters] = []  # for the next checkpoint
        self.unwritten = 0  # batches of letters on their way to the file, with no `state:`

    def set_cleaning_up(self, cleaning_up: bool) -> None:
        """During the cleanup, no spout replays anything."""
        self._cleaning_up = cleaning_up

    def fail_trees(self, refs: Refs, failure: Failure, process_lost: bool = False) -> None:
        """A tuple with no tree is lost if a bolt fails it.

        One that a bolt only held may well be done, since it need not be acked. With no ackers, the
        user has chosen to lose what fails in passing.
        """
        is_final = failure.kind != "retry" and not failure.inferred
        is_unwanted = self._tracking or is_final
        if not failure.timed_out and (self._cleaning_up or (is_unwanted and not process_lost)):
            self.losses.tuples += len(refs) - int(np.count_nonzero(has_tree(refs)))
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
            self.give_up_on(executor, roots, failure.reason, now)

    def give_up_on_inputs(
        self, executor: Executor, batch: Batch, failures: list[Failure], now: float
    ) -> None:
        """There is a failure for each."""
        if watcher := self._outbox.watcher:
            start = 0
            for failure, same in groupby(failures):
                rows = slice(start, start := start + len(list(same)))
                watcher.gave_up(executor, batch.take(rows), failure, now)
        reasons = (failure.reason for failure in failures)
        for run in batch.runs():
            self.give_up_on(executor, run, list(islice(reasons, run.count)), now)

    def give_up_on(
        self,
        executor: Executor,
        tuples: Roots | Batch,
        reason: str | list[str],
        now: float,
        rejected: bool = False,
    ) -> None:
        """Make dead letters of a source's roots, or of a bolt's inputs. Each may have a reason."""
        if isinstance(tuples, Batch):
            envelope = self._graph.envelope_of(tuples)
        else:
            envelope = self._graph.envelope(executor.name, tuples.task, tuples.stream, None)
        letters = DeadLetters(envelope, PackedRows.of(tuples.rows), reason, rejected)
        first, *others = [reason] if isinstance(reason, str) else dict.fromkeys(reason)
        which = f", for {len(others) + 1:,} reasons. The first" if others else ""
        text = f"giving up on {tuples.count:,} of its tuples, as dead letters{which}: {first}"
        fields = {"kind": "dead_letters", "count": tuples.count, "reason": first}
        self._outbox.add(Notice("error", text, executor, "dead", tuples.task, fields=fields))
        if self._checkpointed:
            self.letters.append(letters)
            self._count_as_done(executor, tuples, now)
        else:
            self.unwritten += 1
            self._outbox.add(WriteDeadLetters(executor, letters, tuples))

    def dead_letters_written(self, written: WriteDeadLetters, now: float) -> None:
        self.unwritten -= 1
        self._count_as_done(written.executor, written.tuples, now)

    def take_letters(self) -> list[DeadLetters]:
        letters, self.letters = self.letters, []
        return letters

    def break_promise(self, executor: Executor, why: str) -> None:
        """Something may count twice. Only a topology with `state:` promises otherwise."""
        if self._checkpointed:
            self.broken_promises.setdefault(executor.name, f"{executor.title}: {why}")
            self._outbox.add(
                Notice("error", f"{why}; the run will end with status 3", executor, "promise")
            )

    def count_repeated_requests(self, count: int) -> None:
        self.losses.repeated_requests += count * self._checkpointed

    def count_request_effect(self) -> None:
        self.losses.request_effects += 1

    def count_unfinished(self, count: int) -> None:
        self.losses.unfinished += count

    def _count_as_done(self, executor: Executor, tuples: Roots | Batch, now: float) -> None:
        self.losses.dead_letters += tuples.count
        if isinstance(tuples, Batch):
            executor.stats.add_dead(tuples.count)
            self._acker.ack(tuples.refs, tuples.edges)
        else:
            executor.source.became_dead_letters(tuples, now)
        executor.wake()
