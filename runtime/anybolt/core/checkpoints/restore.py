"""Puts a checkpoint's tuples back in flight."""

import numpy as np

from anybolt.core.acking.verdicts import Verdicts
from anybolt.core.arrays import DETACHED, Edges, Refs
from anybolt.core.batch import Batch
from anybolt.core.executors.executor import Executor
from anybolt.core.executors.graph import LocalGraph
from anybolt.core.executors.roots import Progress
from anybolt.core.records import Checkpoint, InFlight, TaskKey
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
    executors = executors_by_task(graph)
    for key, record in start.tasks:
        executor = executors.get(key)
        if executor and record.may_repeat and (with_spouts or not executor.is_spout):
            text = f"{record.may_repeat:,} of its tuples count twice if it emits them again"
            verdicts.break_promise(executor, f"it was stopped short, and {text}")
    for flight in sorted(start.in_flight, key=_turn):
        if (executor := executors.get(flight.envelope.holder)) is None:
            continue
        if flight.envelope.receiver:
            refs = np.full(flight.rows.length, DETACHED)
            batch = as_batch(flight, graph, refs, np.zeros_like(refs), now)
            batch.is_restored = True
            executor.inbox.put(batch, now)
        else:
            resend_roots(flight, executor, graph, paths, coordinator, None, now)


def executors_by_task(graph: LocalGraph) -> dict[TaskKey, Executor]:
    return {graph.key_of(task): it for it in graph.executors for task in it.tasks}


def as_batch(flight: InFlight, graph: LocalGraph, refs: Refs, edges: Edges, now: float) -> Batch:
    it = flight.envelope
    addressed = (graph.task_of(it.holder), it.sender[0], it.stream, graph.task_of(it.sender))
    batch = Batch(*addressed, flight.rows.unpacked(), refs, edges, 0, graph.worker, now)
    batch.origin, batch.partly_done, batch.number = it.origin, it.partly_done, it.number
    return batch


def resend_roots(
    flight: InFlight,
    executor: Executor,
    graph: LocalGraph,
    paths: RequestPaths,
    coordinator: Coordinator,
    progress: Progress | None,
    now: float,
) -> None:
    it, rows = flight.envelope, flight.rows.unpacked()
    direct = it.direct and np.full(rows.count, graph.task_of(it.direct))
    roots = executor.source.adopt(graph.task_of(it.sender), it.stream, rows, direct, now)
    if progress:
        roots.count_towards(progress)
    if executor.is_spout and (executor.name, it.stream) in paths.bolts_below:
        coordinator.note_repeat(executor, rows.count, it.partly_done)
        coordinator.open(executor, roots, None, now)
    else:
        coordinator.resend(executor, roots, now)


def _turn(flight: InFlight) -> tuple[bool, bool, int]:
    it = flight.envelope
    return it.unsent, not it.number, it.number
