"""Sending tuples: from an emit into inboxes and trees."""

import numpy as np
from msgspec import Struct

from anybolt.core.acking.acker import Acker
from anybolt.core.acking.anchors import anchor, strays, u32s
from anybolt.core.arrays import Edges, Indexes, Refs
from anybolt.core.batch import Batch
from anybolt.core.effects import Bury, Effect, Notice
from anybolt.core.executors.executor import Executor
from anybolt.core.executors.graph import Network, Node
from anybolt.core.executors.roots import Roots, Route
from anybolt.core.failure import Failure
from anybolt.core.peers import Taken
from anybolt.core.requests.id_queue import Turns
from anybolt.core.requests.inbox import ABORT, ABORTED, FINISH, ids_of
from anybolt.core.routing.groupings import Choice
from anybolt.core.watcher import Watcher
from anybolt_bridge.columns import EVERY_ROW, Column, Rows
from anybolt_bridge.errors import ProtocolError
from anybolt_bridge.messages import Emit, TaskIds
from anybolt_bridge.terms import SYSTEM, SYSTEM_TASK

SETTLED = "a tuple that it had already settled, or that had timed out"


class Losses(Struct):
    """What the run's exit status has to own up to."""

    tuples: int = 0  # undeliverable, and nobody can replay them
    unfinished: int = 0  # still queued, or being retried, when the time to drain ran out
    dead_letters: int = 0


class Traffic:
    def __init__(
        self,
        network: Network,
        acker: Acker[Roots],
        worker: int,
        restarted: bool,
        tracking: bool,
        randomness: np.random.BitGenerator,
        effects: list[Effect],
    ) -> None:
        self._network = network
        self._acker = acker
        self._worker = worker
        self._tracking = tracking
        self._draw_edges = randomness.random_raw
        self._effects = effects
        self.turns = Turns()
        self.lost_a_worker = restarted
        self.losses = Losses()
        self.activity = 0  # see `Status`
        self.cleaning = False  # spouts are past replaying
        self.watcher: Watcher | None = None

    def emit(self, node: Node, emit: Emit, now: float) -> None:
        executor, source = node.executor, node.source
        rows = Rows(emit.count, emit.columns, emit.size / emit.count)
        direct = None if emit.direct is None else u32s(emit.direct)
        executor.emitted_direct = direct is not None
        executor.stats.add_emitted(emit.task, emit.count)
        if emit.first is not None:
            if emit.first < source.next_serial:
                raise ProtocolError(f"it used the serial {emit.first} for a second tracked tuple")
            source.next_serial = emit.first + emit.count
        if emit.first is not None or executor.is_spout:
            source.emitted(emit.task, emit.count, emit.first is not None, emit.size, now)
        station = self._network.stations[executor.name]
        choice = Choice([(task, EVERY_ROW) for task in station.callers])
        if emit.reject is None and not station.callers:
            choice = station.router.route(emit.stream, rows, emit.task, direct, emit.refused)
        if emit.base is not None and emit.stream in station.coordinated:
            choice = self._without_strays(executor, emit, choice, station.retried)
        if emit.need_task_ids:
            executor.outbox += _task_ids(choice, emit.count)
        if emit.first is None:
            self._send_anchored(executor, emit, rows, choice, now)
            return
        serials = np.arange(emit.first, emit.first + emit.count)
        roots = Roots(
            source, executor.incarnation, emit.task, emit.stream, serials, rows, direct, now
        )
        if emit.reject is not None:
            self._effects.append(Bury(roots, emit.reject, rejected=True))
        elif roots.stages:
            roots.route = Route(choice, range(emit.first, source.next_serial))
            self._begin_requests(self.turns.begin(roots), now)
        else:
            self._send_roots(roots, choice, now)

    def resend(self, roots: Roots, now: float) -> None:
        roots.source.executor.stats.retried += roots.count
        if roots.stages:
            self._begin_requests(self.turns.begin(roots), now)
        else:
            self.launch(roots, now)

    def end_requests(self, roots: Roots, now: float) -> None:
        for request in self.turns.end(roots):
            self._begin_requests(request, now)

    def launch(self, roots: Roots, now: float) -> None:
        if roots.route:
            choice, roots.route = roots.route.of(roots.serials), None
        else:
            router = self._network.stations[roots.source.executor.name].router
            choice = router.route(roots.stream, roots.rows, roots.task, roots.direct)
        self._send_roots(roots, choice, now)

    def tell_coordinated(
        self, roots: Roots, stream: str, rows: Rows, bolts: list[range], now: float
    ) -> None:
        """Send a system tuple for each request to every task of these bolts."""
        choice = Choice([(task, EVERY_ROW) for tasks in bolts for task in tasks])
        edges, sent = self._draw(choice, roots.count)
        refs = self._acker.open(roots, sent, now)
        if stream == FINISH:
            roots.trees = refs
        self._enqueue((SYSTEM, stream, SYSTEM_TASK), rows, choice, refs, edges, roots.cohort, now)

    def tell_aborted(self, trees: list[int], tasks: list[int], now: float) -> None:
        rows = Rows(len(trees), [Column(values=trees)], 0)
        untracked = np.zeros(len(trees), np.uint64)
        choice, edges = Choice([(task, EVERY_ROW) for task in tasks]), [untracked] * len(tasks)
        self._enqueue((SYSTEM, ABORTED, SYSTEM_TASK), rows, choice, untracked, edges, 0, now)

    def fail(self, refs: Refs, failure: Failure) -> None:
        if failure.kind != "retry" or self.cleaning:
            self.losses.tuples += len(refs) - int(np.count_nonzero(refs))
        self._acker.fail(refs, failure)

    def return_credit(self, batch: Batch) -> None:
        """The batch has left this worker's queue."""
        if batch.origin != self._worker:
            self._acker.outgoing.append((batch.origin, Taken(batch.task, batch.rows.count)))

    def _begin_requests(self, roots: Roots, now: float) -> None:
        if not roots.count:
            return
        if self.lost_a_worker and roots.source.retrier:
            # Part of an earlier try may have reached a bolt with no abort behind it.
            roots.clearing = True
            self.tell_coordinated(roots, ABORT, ids_of(roots.rows), roots.stages, now)
        else:
            self.launch(roots, now)

    def _without_strays(
        self, executor: Executor, emit: Emit, choice: Choice, retried: bool
    ) -> Choice:
        """An abort stops only tuples of the request's own tree. Others would join its retry."""
        mixed, lost = retried and emit.sizes is not None, executor.stats.timed_out > 0
        if not (mixed or lost):
            return choice
        stray, trees = strays(emit, executor.held, mixed, lost)
        if not stray.any():
            return choice
        if trees.any():
            text = "anchored a tuple to several requests, above a coordinated bolt"
            self._effects.append(Notice("warning", f"{text}. They fail", executor, "requests"))
            self._acker.fail(trees, Failure(f"{executor.title}: {text}"))
        rows = np.arange(emit.count)
        shares = [(task, rows[at][~stray[at]]) for task, at in choice.shares]
        return Choice([(task, at) for task, at in shares if len(at)], choice.refused)

    def _send_anchored(
        self, executor: Executor, emit: Emit, rows: Rows, choice: Choice, now: float
    ) -> None:
        edges, sent = self._draw(choice, emit.count)
        if emit.base is None:
            refs = np.zeros(emit.count, np.uint64)
        else:
            refs, all_held = anchor(emit, sent, executor.held, self._acker, self._draw_edges, now)
            if not all_held:
                text = f"anchored to {SETTLED}. The new tuple is not tracked through it"
                self._effects.append(Notice("warning", text, executor, "anchor"))
        if self.watcher:
            self.watcher.emitted(executor, emit, rows, choice, refs, edges, now)
        sender = (executor.name, emit.stream, emit.task)
        self._enqueue(sender, rows, choice, refs, edges, executor.cohort, now)
        if choice.refused:
            self._refuse(executor, emit.stream, choice, refs)

    def _send_roots(self, roots: Roots, choice: Choice, now: float) -> None:
        source, rows = roots.source, roots.rows
        edges, sent = self._draw(choice, roots.count)
        if not (source.retrier or roots.stages):
            roots.rows = Rows(rows.count, [], 0)
        if self._tracking:
            refs = self._acker.open(roots, sent, now)
            roots.trees = refs if roots.stages else None
        else:
            refs = np.zeros(roots.count, np.uint64)
            self._acker.verdicts.append((roots, np.arange(roots.count), None))
        if self.watcher:
            self.watcher.launched(roots, rows, choice, refs, edges, now)
        sender = (source.executor.name, roots.stream, roots.task)
        self._enqueue(sender, rows, choice, refs, edges, roots.cohort, now)
        if choice.refused:
            self._refuse(source.executor, roots.stream, choice, refs)

    def _draw(self, choice: Choice, count: int) -> tuple[list[Edges], Edges]:
        """Return an edge for each row of each share, and for each row the XOR of its edges."""
        shares = choice.shares
        if len(shares) == 1 and isinstance(shares[0][1], slice):
            return [only := self._draw_edges(count)], only
        sent = np.zeros(count, np.uint64)
        edges = []
        for _, at in shares:
            before = sent[at]
            edges.append(self._draw_edges(len(before)))
            sent[at] = before ^ edges[-1]
        if choice.refused:  # an edge that nobody will ack keeps the tree open for its fail
            sent[list(choice.refused)] = self._draw_edges(len(choice.refused))
        return edges, sent

    def _enqueue(
        self,
        sender: tuple[str, str, int],
        rows: Rows,
        choice: Choice,
        refs: Refs,
        edges: list[Edges],
        cohort: int,
        now: float,
    ) -> None:
        self.activity += 1
        for (task, at), share in zip(choice.shares, edges):
            batch = Batch(task, *sender, rows.take(at), refs[at], share, cohort, self._worker, now)
            self._network.inboxes[task].put(batch, now)

    def _refuse(self, executor: Executor, stream: str, choice: Choice, refs: Refs) -> None:
        by_reason: dict[str, list[int]] = {}
        for row, reason in choice.refused.items():
            by_reason.setdefault(reason, []).append(row)
        for reason, rows in by_reason.items():
            text = executor.stats.last_error = f"a bad emit on stream {stream!r}: {reason}"
            self._effects.append(Notice("error", text, executor, "emit"))
            self.fail(refs[rows], Failure(f"{executor.title}: {text}", "never", alone=True))


def _task_ids(choice: Choice, count: int) -> list[TaskIds]:
    replies = [TaskIds([]) for _ in range(count)]
    for task, at in choice.shares:
        rows: range | Indexes = range(count)[at] if isinstance(at, slice) else at
        for row in rows:
            replies[row].tasks.append(task)
    return replies
