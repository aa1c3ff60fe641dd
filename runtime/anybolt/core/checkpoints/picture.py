"""A worker's tuples in flight, as they go into its part of a checkpoint."""

import itertools

import numpy as np
from msgspec.structs import replace

from anybolt.core.arrays import Indexes, is_retried, packed_u32s, runs
from anybolt.core.batch import Batch
from anybolt.core.executors.executor import Executor
from anybolt.core.executors.graph import LocalGraph
from anybolt.core.executors.roots import Roots
from anybolt.core.records import Part, Piece
from anybolt_bridge.columns import PackedRows

_WORTH_CUTTING = 4  # a batch is written whole, unless it has this many times the rows in flight


class Picture:
    def __init__(self, graph: LocalGraph) -> None:
        self._graph = graph
        self._block_ids = itertools.count(1)
        self._kept: set[int] = set()  # the blocks that the store has: those of the last part

    def take(self, part: Part, shelf: list[Batch], now: float) -> None:
        """Add all that this worker has, each task's tuples in the order in which they are due."""
        graph = self._graph
        for batch in shelf:
            unsent = graph.inboxes[batch.task].worker != graph.worker
            self.add(part, batch, partly_done=batch.partly_done, unsent=unsent)
        for executor in graph.executors:
            for batch, rows, partly_done in executor.inputs.in_flight():
                self.add(part, batch, rows, partly_done)
            for batch, rows in executor.inbox.waiting():
                self.add(part, batch, rows, batch.partly_done)
            for roots, partly_done in executor.source.open_requests:
                self._add_requests(part, executor, roots, partly_done)
        for inbox in graph.links:
            for batch, rows in inbox.waiting():
                self.add(part, batch, rows, unsent=True)
        for executor in graph.executors:
            for out in executor.steps.accepted():
                for batch in out.batches(graph.worker, now):
                    self.add(part, batch, unsent=True)

    def add(
        self,
        part: Part,
        batch: Batch,
        rows: Indexes | None = None,
        partly_done: bool = False,
        unsent: bool = False,
    ) -> None:
        """Leave out calls and the pieces of requests, which mean nothing after a restart."""
        rows = np.arange(batch.count) if rows is None else rows
        if not batch.number:
            rows = rows[is_retried(batch.refs[rows])]
        if not len(rows):
            return
        block, places = self._stored(part, batch, rows)
        envelope = self._graph.envelope_of(batch)
        envelope = replace(envelope, partly_done=partly_done, unsent=unsent, origin=batch.origin)
        for run in runs(rows) if batch.number else [rows]:
            numbered = replace(envelope, number=batch.number and batch.number + int(run[0]))
            part.pieces.append(Piece(numbered, block, packed_u32s(places[run])))

    def finished(self, part: Part) -> None:
        self._kept = {piece.block for piece in part.pieces}

    def _stored(self, part: Part, batch: Batch, rows: Indexes) -> tuple[int, Indexes]:
        """The block with these rows, and the place of each of the batch's rows in it."""
        if batch.stored and (batch.stored[0] in self._kept or batch.stored[0] in part.blocks):
            return batch.stored
        block, places, kept = next(self._block_ids), np.arange(batch.count), batch.rows
        if batch.count > _WORTH_CUTTING * len(rows):
            kept, places[rows] = kept.take(rows), np.arange(len(rows))
        part.blocks[block] = PackedRows.of(kept)
        batch.note_stored(block, places)
        return block, places

    def _add_requests(self, part: Part, spout: Executor, roots: Roots, partly_done: bool) -> None:
        graph, block = self._graph, next(self._block_ids)
        direct = None if roots.direct is None else graph.key_of(int(roots.direct[0]))
        envelope = graph.envelope(spout.name, roots.task, roots.stream, None)
        part.blocks[block] = PackedRows.of(roots.rows)
        part.pieces.append(
            Piece(replace(envelope, direct=direct, partly_done=partly_done), block, None)
        )
