"""Takes checkpoints, with no pause. Several workers do so as Chandy and Lamport describe.

Any worker starts one: it cuts, and sends the others a marker. They cut at their first marker. Each
adds what arrives on a link until that link's marker, and then stores its part.
"""

import math
from collections.abc import Callable, Iterable

from anybolt.core.acking.verdicts import Verdicts
from anybolt.core.batch import Batch
from anybolt.core.checkpoints.picture import Picture
from anybolt.core.checkpoints.saver import Saver
from anybolt.core.effects import SavePart
from anybolt.core.executors.executor import Executor
from anybolt.core.executors.graph import LocalGraph
from anybolt.core.executors.output import MarkedStep
from anybolt.core.executors.roots import Progress
from anybolt.core.lifecycle import Orders
from anybolt.core.outbox import Outbox
from anybolt.core.peers import Marker, PartStored
from anybolt.core.records import Change, Checkpoint, Part, TaskKey, TaskRecord

_UNHURRIED_SECS = 0.5  # between checkpoints that nothing waits for
_ENOUGH_BYTES = 8 << 20  # of changes, to start one at once
_MOST_BYTES = 64 << 20
# The budget: after a checkpoint comes a pause of about ten times its cost, with some saved up.
_PAUSE_SECS, _PAUSE_PER_PIECE, _PAUSE_PER_BYTE = 0.005, 5e-4, 1e-7
_LONGEST_PAUSE_SECS = 1.0
_SAVED_UP_SECS = 0.05
_SHORT_SHARE = 0.1  # of the pause for pieces: it is all that is left when senders wait

_Listener = tuple[Executor, int]  # a spout that waits to hear of its position, and its incarnation


class Checkpointer(Saver):
    """`activity` changes whenever a tuple moves."""

    def __init__(
        self,
        graph: LocalGraph,
        verdicts: Verdicts,
        outbox: Outbox,
        start: Checkpoint,
        incarnation: int,
        activity: Callable[[], int],
    ) -> None:
        self._graph = graph
        self._verdicts = verdicts
        self._outbox = outbox
        self._incarnation = incarnation
        self._activity = activity
        self._picture = Picture(graph)
        self.epoch = start.epoch
        self._number = self._counted = start.number  # the last that was cut, and that counts
        self._changes: list[tuple[TaskKey, Change]] = []
        self._bytes = 0
        self._listeners: list[_Listener] = []
        self._cut_listeners: list[_Listener] = []
        self._shelf: list[Batch] = []
        self._redriven = b""
        self._redriven_in = 0  # the checkpoint that has, or will have, the last of those marks
        self._part: Part | None = None  # while it waits for markers
        self._unmarked: set[int] = set()
        self._unstored: set[int] = set()
        self._cut_at = self._pause_until = self._short_pause_until = -math.inf
        # What the last part said, to tell whether another would differ.
        self._had_pieces = bool(start.in_flight)
        self._movement: int | None = None
        self._records = dict(start.tasks)
        self.is_halted = False

    def commit(self, executor: Executor, step: MarkedStep, progress: Progress) -> None:
        for task, change in step.changes:
            self._changes.append((self._graph.key_of(task), change))
            self._bytes += change.size
        self.is_congested = self._bytes > _MOST_BYTES
        if step.notify:
            self._listeners.append((executor, executor.process.incarnation))

    def unsaved(self, task: TaskKey) -> list[Change]:
        changes = [*(self._part.changes if self._part else ()), *self._changes]
        return [change for key, change in changes if key == task]

    def shelve(self, batches: Iterable[Batch]) -> None:
        self._shelf += (shelved := list(batches))
        if shelved:
            self._had_pieces, self._movement = True, None

    def note_redriven(self, marks: bytes) -> None:
        """These letters' tuples are in flight again, so one checkpoint must have both."""
        self._redriven += marks
        self._redriven_in = self._number + 1

    def has_stored_redriven(self) -> bool:
        return self._counted >= self._redriven_in

    def hurry(self) -> None:
        self._cut_at = self._pause_until = self._short_pause_until = -math.inf

    def halt(self) -> None:
        """Tuples have been lost, so no later part would be true."""
        self.is_halted, self._part = True, None

    def is_at(self, checkpoint: Checkpoint) -> bool:
        return self._number == checkpoint.number

    def is_saved(self) -> bool:
        return self._number == self._counted and not (self.is_halted or self._is_dirty())

    def step(self, orders: Orders, now: float) -> float:
        if self._number != self._counted or self.is_halted:
            return math.inf
        executors = self._graph.executors
        if self._bytes > _ENOUGH_BYTES:
            due_at = now
        elif self._listeners or self._redriven or any(it.awaits_checkpoint for it in executors):
            is_stalled = any(it.is_stalled_by_checkpoint for it in executors)
            due_at = now if is_stalled or orders.ending else self._pause_until
            # Spouts that sleep may have senders who wait for this checkpoint. A pause would then
            # only hold those up.
            if self._listeners and all(it.source.is_asleep for it in executors if it.is_spout):
                due_at = min(due_at, self._short_pause_until)
        else:
            due_at = max(self._cut_at + _UNHURRIED_SECS, self._pause_until)
            if orders.ending and all(it.is_settled for it in executors):
                due_at = now
            if now < due_at:
                return math.inf  # the engine wakes often enough for this
            if not self._is_dirty():
                self._cut_at = now
                return math.inf
        if now < due_at:
            return due_at
        self._cut(now)
        return math.inf

    # What other workers and the disk do

    def arrived(self, batch: Batch) -> None:
        if self._part and batch.from_worker in self._unmarked:
            self._picture.add(self._part, batch)

    def marked(self, marker: Marker, now: float) -> None:
        if marker.number > self._number:
            self._count(now)  # the sender has heard from all, though this worker may not have
            self._cut(now)
        self._unmarked.discard(marker.sender)
        self._store_if_whole(now)

    def stored(self, news: PartStored, now: float) -> None:
        if news.number == self._number:
            self._unstored.discard(news.sender)
            if not self._unstored:
                self._count(now)

    def own_part_stored(self, now: float) -> None:
        news = PartStored(self._graph.worker, self._number)
        for worker in self._outbox.peers:
            self._outbox.send(worker, news)
        self.stored(news, now)

    def _is_dirty(self) -> bool:
        if self._changes or self._listeners or self._verdicts.letters or self._redriven:
            return True
        if self._had_pieces and self._movement != self._measure_movement():
            return True
        none = TaskRecord()
        return any(self._records.get(key, none) != it for key, it in self._read_records())

    def _measure_movement(self) -> int:
        counts = [it.stats for it in self._graph.executors]
        return self._activity() + sum(it.acked + it.dead + it.timed_out for it in counts)

    def _read_records(self) -> list[tuple[TaskKey, TaskRecord]]:
        graph = self._graph
        return [
            (graph.key_of(task), record)
            for executor in graph.executors
            for task, record in executor.records().items()
        ]

    def _cut(self, now: float) -> None:
        graph, peers = self._graph, self._outbox.peers
        self._number += 1
        self._cut_at, self._movement = now, self._measure_movement()
        for executor in graph.executors:
            executor.cut()
        self._records = dict(self._read_records())
        who = (graph.worker, self._incarnation, len(peers) + 1)
        tasks = [(key, it) for key, it in self._records.items() if it != TaskRecord()]
        letters = self._verdicts.take_letters()
        self._part = Part(self.epoch, self._number, *who, self._changes, letters, {}, [], tasks)
        self._part.redriven, self._redriven = self._redriven, b""
        self._picture.take(self._part, self._shelf, now)
        self._changes, self._bytes, self.is_congested = [], 0, False
        self._cut_listeners, self._listeners = self._listeners, []
        self._unmarked, self._unstored = set(peers), {graph.worker, *peers}
        for worker in peers:
            self._outbox.send(worker, Marker(graph.worker, self._number))
        self._store_if_whole(now)

    def _store_if_whole(self, now: float) -> None:
        if (part := self._part) is None or self._unmarked:
            return
        self._picture.finished(part)
        self._part, self._had_pieces = None, bool(part.pieces)
        size = sum(block.size for block in part.blocks.values())
        listing = _PAUSE_PER_PIECE * len(part.pieces)
        paid_until = (
            max(self._pause_until, now - _SAVED_UP_SECS) + _PAUSE_SECS + _PAUSE_PER_BYTE * size
        )
        self._pause_until = min(paid_until, now + _LONGEST_PAUSE_SECS) + listing
        self._short_pause_until = now + listing * _SHORT_SHARE
        self._outbox.add(SavePart(part))

    def _count(self, now: float) -> None:
        if self._counted == self._number:
            return
        self._counted = self._number
        for executor in self._graph.executors:
            executor.checkpoint_counts(now)
        for spout, incarnation in self._cut_listeners:
            spout.source.position_counts(incarnation)
        self._cut_listeners = []
