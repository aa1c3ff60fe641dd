"""Follows a sample of roots, and of retried roots, through one worker.

A followed tree's reference has the ledger's MARK, which its tuples carry to any worker. So one
array operation shows that a batch has nothing of interest.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from anybolt.core.acking.ledger import MARK, WORKER_SHIFT
from anybolt.core.arrays import Indexes
from anybolt.core.batch import Batch, Outgoing
from anybolt.core.engine import Engine
from anybolt.core.executors.anchoring import Anchoring
from anybolt.core.executors.executor import Executor
from anybolt.core.executors.roots import Roots
from anybolt.core.failure import Failure
from anybolt.core.observe.limits import Allowance, SampleBuffer, sample_allowance
from anybolt.core.observe.samples import SAMPLE_SECS, Sample, opening_cost, sample
from anybolt.core.observe.steps import Concluded, Delivered, Launched, Sent, Settled, Step
from anybolt.core.watcher import Watcher
from anybolt_bridge.columns import Rows
from anybolt_bridge.messages import Emit

MOST_CHILDREN = 12
VALUE_CHARACTERS = 200
_REASON_CHARACTERS = 2_000
_MOST_FOLLOWED = 2_000  # in each table
_MOST_FROM_A_PEER = 100  # of one batch
_SHORT_ARRAY = 256
_SECS_PER_ROW = 1e-8


class TraceRequest(Struct):
    viewer: str
    rate: Annotated[float, Meta(gt=0, le=100)]  # roots a second, for each source


@dataclass(slots=True)
class _Copy:
    """A followed tuple that a bolt holds."""

    edge: int
    delivered_at: float
    lapses: int  # `Tracer._lapses` when it was delivered
    children: int = 0


class Tracer(Watcher):
    def __init__(self, request: TraceRequest, engine: Engine, time: Allowance) -> None:
        self._engine = engine
        self._time = time
        self._quotas: dict[tuple[str, str], Allowance] = defaultdict(
            lambda: sample_allowance(request.rate)
        )
        # For each process, by serial: the root's reference, and when it was sent.
        self._roots: dict[tuple[Executor, int], dict[int, tuple[int, float]]] = {}
        self._held: dict[Executor, dict[int, _Copy]] = {}
        self._expected: dict[int, None] = {}  # the edges of followed copies, oldest first
        self._replaying: set[str] = set()
        self._lapses = 0  # emits that there was no time to look at
        self._unfollowed = 0
        self._visits = 0
        self._buffer: SampleBuffer[Step] = SampleBuffer()

    def visit(self, now: float) -> list[Step]:
        self._visits += 1
        for executor, copies in list(self._held.items()):
            # No hook tells of a time-out, so look for tuples that are no longer held.
            serials = np.fromiter(copies, np.int64)
            gone = serials[executor.held.of_serials(serials) == 0]
            self._settle(executor, gone.tolist(), None, now, timed_out=True)
        return self._buffer.take()[0]

    def launched(self, executor: Executor, roots: Roots, out: Outgoing, now: float) -> None:
        rows, refs, earlier = out.rows, out.refs, roots.tries.failure if roots.tries else None
        # A spout's own replay looks like any root, but it is likely to come first after a fail.
        replaying = executor.name in self._replaying
        kind = "retried" if earlier or replaying else "fresh"
        if not refs[0] or not self._may_start(executor.name, kind, now):
            return
        self._replaying.discard(executor.name)
        row = 0 if replaying else int(now * 1e6) % rows.count
        refs[row : row + 1] = self._engine.acker.ledger.mark(refs[row : row + 1])
        root = int(refs[row])
        followed = self._roots.setdefault((executor, roots.incarnation), {})
        _remember(followed, int(roots.serials[row]), (root, now))
        self._time.spend(opening_cost(rows))
        self._buffer.put(Launched(self._follow(root, out, row), _reason(earlier)))

    def emitted(self, executor: Executor, emit: Emit, out: Outgoing, now: float) -> None:
        copies, rows, refs = self._held.get(executor), out.rows, out.refs
        if not copies or emit.base is None:
            return
        if emit.sizes is None and not np.count_nonzero(refs & MARK):
            return
        if not self._may_go_on(now):
            self._lapses += 1
            return
        anchoring = Anchoring(emit, executor.held)
        opened = False
        for serial in _among(anchoring.parents, copies):
            parent, children = copies[serial], anchoring.children(serial)
            self._time.spend(SAMPLE_SECS + _SECS_PER_ROW * (len(anchoring.parents) + rows.count))
            if emit.sizes is not None:  # a joint is a tree of its own
                tracked = children[refs[children] != 0]
                refs[tracked] = self._engine.acker.ledger.mark(refs[tracked])
            for row in children[: max(MOST_CHILDREN - parent.children, 0)].tolist():
                self._time.spend(0 if opened else opening_cost(rows))
                opened = True
                sent = self._follow(parent.edge, out, row)
                sent.after_secs = now - parent.delivered_at
                sent.anchors = int(anchoring.counts[row])
                self._buffer.put(sent)
            parent.children += len(children)

    def delivered(self, executor: Executor, batch: Batch, first_serial: int, now: float) -> None:
        marks = batch.refs & MARK
        if not np.count_nonzero(marks):
            return
        marked = marks.nonzero()[0]
        if batch.origin == executor.inbox.worker:
            edges = batch.edges[marked]
            marked = marked[np.isin(edges, np.array(_among(edges, self._expected), np.uint64))]
        else:  # only the sender knows which of a large tree's tuples it follows
            marked = marked[: _MOST_FROM_A_PEER * self._may_go_on(now)]
        for row in marked.tolist():
            edge = int(batch.edges[row])
            self._expected.pop(edge, None)
            copies = self._held.setdefault(executor, {})
            _remember(copies, first_serial + row, _Copy(edge, now, self._lapses))
            self._buffer.put(Delivered(edge, now - batch.queued_at))
            self._time.spend(SAMPLE_SECS)

    def settled(
        self, executor: Executor, serials: NDArray[np.int64], failure: Failure | None, now: float
    ) -> None:
        if copies := self._held.get(executor):
            self._settle(executor, _among(serials, copies), failure, now)

    def concluded(
        self, executor: Executor, roots: Roots, rows: Indexes, failure: Failure | None, now: float
    ) -> None:
        process = (executor, roots.incarnation)
        followed = self._roots.get(process)
        serials = _among(roots.serials[rows], followed) if followed else []
        for serial in serials:
            root, sent_at = self._roots[process].pop(serial)
            self._buffer.put(Concluded(root, now - sent_at, _reason(failure)))
        if followed == {}:
            del self._roots[process]
        if failure and not roots.retried:
            self._replaying.add(executor.name)
        last_try = failure and failure.kind == "never"
        if failure and not serials and (last_try or not roots.retried):
            self._notice(executor, roots, int(rows[0]), failure, now)

    def _notice(
        self, executor: Executor, roots: Roots, row: int, failure: Failure, now: float
    ) -> None:
        """A root has failed, and the worker will not send it again. Tell what is known of it."""
        if self._may_start(executor.name, "failed", now):
            self._unfollowed += 1
            name = executor.inbox.worker << int(WORKER_SHIFT) | self._unfollowed
            self._time.spend(opening_cost(roots.rows))
            taken = self._sample((executor.name, roots.task, roots.stream), roots.rows, row)
            self._buffer.put(Launched(Sent(name, taken, []), followed=False))
            self._buffer.put(Concluded(name, now - roots.emitted_at, _reason(failure)))

    def _settle(
        self,
        executor: Executor,
        serials: list[int],
        failure: Failure | None,
        now: float,
        timed_out: bool = False,
    ) -> None:
        copies = self._held[executor]
        for copy in map(copies.pop, serials):
            omitted, partial = max(copy.children - MOST_CHILDREN, 0), copy.lapses != self._lapses
            held_secs = now - copy.delivered_at
            self._buffer.put(
                Settled(copy.edge, held_secs, _reason(failure), omitted, partial, timed_out)
            )
        if not copies:
            del self._held[executor]

    def _may_start(self, source: str, kind: str, now: float) -> bool:
        # Wait for the viewer's second visit, by which every other worker is tracing too.
        quota = self._quotas[source, kind]
        if self._visits < 2 or quota.left(now) < 1 or self._time.left(now) <= 0:
            return False
        quota.spend(1)
        return True

    def _may_go_on(self, now: float) -> bool:
        return self._time.left(now) > -self._time.most

    def _sample(self, sender: tuple[str, int, str], rows: Rows, row: int) -> Sample:
        taken = sample(sender, rows, row, VALUE_CHARACTERS)
        self._time.spend(taken.cost)
        return taken

    def _follow(self, parent: int, out: Outgoing, row: int) -> Sent:
        """Describe this row, and watch for the delivery of its copies."""
        copies = []
        for (task, at), share in zip(out.choice.shares, out.edges):
            if isinstance(at, slice):
                chosen = range(out.rows.count)[at]
                found = [chosen.index(row)] if row in chosen else []
            else:
                found = (at == row).nonzero()[0].tolist()
            for place in found:
                copies.append((task, edge := int(share[place])))
                _remember(self._expected, edge, None)
        taken = self._sample((out.component, out.task, out.stream), out.rows, row)
        return Sent(parent, taken, copies, refused=out.choice.refused.get(row))


def _among(numbers: NDArray[Any], table: Mapping[int, object]) -> list[int]:
    """Those of the numbers that are keys of the table, each once."""
    if len(numbers) > _SHORT_ARRAY:
        numbers = np.unique(numbers[np.isin(numbers, np.fromiter(table, numbers.dtype))])
    return sorted(table.keys() & numbers.tolist())


def _remember(table: dict[int, Any], key: int, value: object) -> None:
    table[key] = value
    if len(table) > _MOST_FOLLOWED:
        del table[next(iter(table))]


def _reason(failure: Failure | None) -> str | None:
    return failure.reason[:_REASON_CHARACTERS] if failure else None
