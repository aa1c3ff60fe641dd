"""Puts a checkpoint's tuples back in flight."""

import numpy as np

from anybolt.core.acking.verdicts import Verdicts
from anybolt.core.arrays import DETACHED
from anybolt.core.batch import Batch
from anybolt.core.executors.graph import LocalGraph
from anybolt.core.records import Checkpoint, InFlight
from anybolt.core.requests.coordinator import Coordinator
from anybolt.core.requests.paths import RequestPaths


def restore(
    start: Checkpoint,
    graph: LocalGraph,
    paths: RequestPaths,
    coordinator: Coordinator,
    verdicts: Verdicts,
    with_spouts: bool,
    now: float,
) -> None:
    executors = {graph.key_of(task): it for it in graph.executors for task in it.tasks}
    for key, record in start.tasks:
        executor = executors.get(key)
        if executor and record.may_repeat and (with_spouts or not executor.is_spout):
            text = f"{record.may_repeat:,} of its tuples count twice if it emits them again"
            verdicts.break_promise(executor, f"it was stopped short, and {text}")
    for flight in sorted(start.in_flight, key=_turn):
        it = flight.envelope
        if (executor := executors.get(it.receiver or it.sender)) is None:
            continue
        rows, sender = flight.rows.unpacked(), graph.task_of(it.sender)
        if it.receiver:
            refs = np.full(rows.count, DETACHED)
            addressed = (graph.task_of(it.receiver), it.sender[0], it.stream, sender)
            batch = Batch(*addressed, rows, refs, np.zeros_like(refs), 0, graph.worker, now)
            batch.origin, batch.partly_done, batch.number = it.origin, it.partly_done, it.number
            batch.is_restored = True
            executor.inbox.put(batch, now)
            continue
        direct = it.direct and np.full(rows.count, graph.task_of(it.direct))
        roots = executor.source.adopt(sender, it.stream, rows, direct, now)
        if executor.is_spout and (executor.name, it.stream) in paths.bolts_below:
            coordinator.note_repeat(executor, rows.count, it.partly_done)
            coordinator.open(executor, roots, None, now)
        else:
            coordinator.resend(executor, roots, now)


def _turn(flight: InFlight) -> tuple[bool, bool, int]:
    it = flight.envelope
    return it.unsent, not it.number, it.number
