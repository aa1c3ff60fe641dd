"""Follows a sample of roots through one worker, and a sample of the tuples that fail.

A followed tree's reference has the ledger's MARK, which its tuples carry to any worker. So one
array operation shows that a batch has nothing of interest.
"""

from collections import defaultdict
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from anybolt.core.acking.ledger import MARK, WORKER_SHIFT
from anybolt.core.arrays import Indexes, Mask, has_tree
from anybolt.core.batch import Batch, Outgoing
from anybolt.core.engine import Engine
from anybolt.core.executors.anchoring import Anchoring
from anybolt.core.executors.executor import Executor
from anybolt.core.executors.roots import Roots
from anybolt.core.failure import Failure
from anybolt.core.observe.copies import MOST_CHILDREN, Copies, Copy, reason_of
from anybolt.core.observe.limits import Allowance, SampleBuffer, sample_allowance
from anybolt.core.observe.origins import origin_of
from anybolt.core.observe.root_values import RootValues
from anybolt.core.observe.samples import BRIEF_CHARACTERS, SAMPLE_SECS, Sample, opening_cost, sample
from anybolt.core.observe.steps import (
    Concluded,
    GivenUp,
    Launched,
    Left,
    Sent,
    Settled,
    Step,
    TakenBack,
)
from anybolt.core.observe.tables import among, remember, rows_among
from anybolt.core.watcher import Watcher
from anybolt_bridge.columns import Rows
from anybolt_bridge.messages import Emit

_MOST_FROM_A_PEER = 100  # of one batch
_SECS_PER_ROW = 1e-8


class TraceRequest(Struct):
    viewer: str
    rate: Annotated[float, Meta(gt=0, le=100)]  # roots a second, for each source


class Tracer(Watcher):
    def __init__(self, request: TraceRequest, engine: Engine, time: Allowance, now: float) -> None:
        self._engine = engine
        self._time = time
        self._quotas: dict[tuple[str, str], Allowance] = defaultdict(
            lambda: sample_allowance(request.rate)
        )
        # For each process, by serial: the root's reference, and when it was sent.
        self._roots: dict[tuple[Executor, int], dict[int, tuple[int, float]]] = {}
        self._values = RootValues()
        self._copies: dict[Executor, Copies] = {}
        # The edges of followed copies, oldest first: until they leave, and until they arrive here.
        self._unsent: dict[int, None] = {}
        self._expected: dict[int, None] = {}
        self._replaying: set[str] = set()
        self._lapses = 0  # emits that there was no time to look at
        # A viewer may still have names from before this worker restarted, or its lease lapsed.
        self._names = int(now * 1e6) % (int(MARK) // 2)
        self._visits = 0
        self._buffer: SampleBuffer[Step] = SampleBuffer()

    def visit(self, now: float) -> list[Step]:
        self._visits += 1
        for executor, copies in list(self._copies.items()):
            copies.forget_finished()
            if not (copies.held or copies.waiting):
                del self._copies[executor]
        return self._buffer.take()[0]

    def launched(self, executor: Executor, roots: Roots, out: Outgoing, now: float) -> None:
        rows, refs, earlier = out.rows, out.refs, roots.tries.failure if roots.tries else None
        self._values.keep(roots)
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
        remember(followed, int(roots.serials[row]), (root, now))
        self._time.spend(opening_cost(rows))
        self._buffer.put(Launched(self._follow(root, out, row), reason_of(earlier)))

    def emitted(self, executor: Executor, emit: Emit, out: Outgoing, now: float) -> None:
        copies, rows, refs = self._copies.get(executor), out.rows, out.refs
        if not (copies and copies.held) or emit.base is None:
            return
        if emit.sizes is None and not np.count_nonzero(refs & MARK):
            return
        if not self._may_go_on(now):
            self._lapses += 1
            return
        anchoring = Anchoring(emit, executor.held)
        opened = False
        for serial in among(anchoring.parents, copies.held):
            parent = copies.held[serial]
            if parent.in_sample is False or parent.settled_at is not None:
                continue
            children = anchoring.children(serial)
            self._time.spend(SAMPLE_SECS + _SECS_PER_ROW * (len(anchoring.parents) + rows.count))
            if emit.sizes is not None:  # a joint is a tree of its own
                tracked = children[has_tree(refs[children])]
                refs[tracked] = self._engine.acker.ledger.mark(refs[tracked])
            for row in children[: max(MOST_CHILDREN - parent.children, 0)].tolist():
                self._time.spend(0 if opened else opening_cost(rows))
                opened = True
                sent = self._follow(parent.name, out, row)
                sent.after_secs = now - parent.since
                sent.anchors = int(anchoring.counts[row])
                self._buffer.put(sent)
            parent.children += len(children)

    def released(self, out: Outgoing, now: float) -> None:
        self._left(out, dropped=False)

    def dropped(self, out: Outgoing, rows: Mask, now: float) -> None:
        self._left(out.only(rows), dropped=True)

    def delivered(self, executor: Executor, batch: Batch, first_serial: int, now: float) -> None:
        if (copies := self._copies.get(executor)) and copies.waiting:
            copies.came_again(batch, first_serial, self._lapses, now)
        marks = batch.refs & MARK
        if batch.tries or not np.count_nonzero(marks):
            return
        marked, sender = marks.nonzero()[0], self._engine.graph.inboxes.get(batch.source_task)
        if is_local := not sender or sender.worker == executor.inbox.worker:
            marked = marked[rows_among(batch.edges[marked], self._expected)]
        else:  # only the sender knows which of a large tree's tuples it follows
            marked = marked[: _MOST_FROM_A_PEER * self._may_go_on(now)]
        for row in marked.tolist():
            copies, edge = self._copies_at(executor), int(batch.edges[row])
            self._expected.pop(edge, None)
            if first_serial + row not in copies.held:
                copy = Copy(edge, now, self._lapses, in_sample=is_local or None)
                copies.add(first_serial + row, copy, now - batch.queued_at)
            self._time.spend(SAMPLE_SECS)

    def settled(
        self, executor: Executor, serials: NDArray[np.int64], failure: Failure | None, now: float
    ) -> None:
        copies = self._copies.get(executor)
        if failure and not (copies and copies.shows_any(serials)):
            self._notice_failure(executor, int(serials[0]), failure, now)
        if copies := self._copies.get(executor):
            copies.settled(serials, failure, self._lapses, now)

    def taking_back(self, executor: Executor, now: float) -> None:
        if copies := self._copies.get(executor):
            copies.taking_back(now)

    def gave_up(self, executor: Executor, batch: Batch, failure: Failure, now: float) -> None:
        is_shown = (copies := self._copies.get(executor)) and copies.gave_up(batch, now)
        if not is_shown and self._may_start(executor.name, "dead", now):
            tree = self._start_alone(batch, 0, name := self._new_name())
            self._buffer.put(Settled(name, None, reason_of(failure), 0, False, failure.timed_out))
            self._buffer.put(TakenBack(name, again := self._new_name(), ""))
            self._buffer.put(GivenUp(again))
            self._buffer.put(Concluded(tree, 0.0, None))

    def concluded(
        self, executor: Executor, roots: Roots, rows: Indexes, failure: Failure | None, now: float
    ) -> None:
        process = (executor, roots.incarnation)
        followed = self._roots.get(process)
        serials = among(roots.serials[rows], followed) if followed else []
        for serial in serials:
            root, sent_at = self._roots[process].pop(serial)
            self._buffer.put(Concluded(root, now - sent_at, reason_of(failure)))
        if followed == {}:
            del self._roots[process]
        if failure and not roots.retried:
            self._replaying.add(executor.name)
        last_try = failure and failure.kind == "never"
        if failure and not serials and (last_try or not roots.retried):
            self._notice(executor, roots, int(rows[0]), failure, now)
        self._values.concluded(roots, len(rows))

    def _notice(
        self, executor: Executor, roots: Roots, row: int, failure: Failure, now: float
    ) -> None:
        """A root has failed, and the worker will not send it again. Tell what is known of it."""
        if self._may_start(executor.name, "failed", now):
            name = self._new_name()
            taken = self._open(
                (executor.name, roots.task, roots.stream), self._values.of(roots), row
            )
            self._buffer.put(Launched(Sent(name, taken, []), followed=False))
            self._buffer.put(Concluded(name, now - roots.emitted_at, reason_of(failure)))

    def _notice_failure(
        self, executor: Executor, serial: int, failure: Failure, now: float
    ) -> None:
        """An input has failed outside the sample. If it is the worker's to retry, follow it."""
        # Most tuples that fail together are innocent, and must not use up the others' quota.
        kind, held = "failed alone" if failure.alone else "failed", executor.held
        if self._quotas[executor.name, kind].left(now) < 1:
            return
        copies, places = self._copies_at(executor), held.of_serials(np.array([serial]))
        for batch, _, rows in held.by_batch(places) if copies.will_retry(serial) else ():
            if self._may_start(executor.name, kind, now):
                if not (copy := copies.held.get(serial)):
                    copy = Copy(self._new_name(), float(held.since[places[0]]), in_sample=False)
                    copies.add(serial, copy, None)
                copy.alone = self._start_alone(batch, int(rows[0]), copy.name), copy.since

    def _start_alone(self, batch: Batch, row: int, name: int) -> int:
        """Return the name of a tree of just this copy."""
        tree = self._new_name()
        taken = self._open((batch.component, batch.source_task, batch.stream), batch.rows, row)
        origin = origin_of(self._engine, batch.refs[row : row + 1])
        above = self._open(*origin) if origin and origin[0][0] != batch.component else None
        earlier = reason_of(batch.tries.failure if batch.tries else None)
        self._buffer.put(Launched(Sent(tree, taken, [(batch.task, name)]), earlier, False, above))
        return tree

    def _left(self, out: Outgoing, dropped: bool) -> None:
        if self._unsent and np.count_nonzero(out.refs & MARK):
            for edge in [edge for share in out.edges for edge in among(share, self._unsent)]:
                del self._unsent[edge]
                self._buffer.put(Left(edge, dropped))

    def _copies_at(self, executor: Executor) -> Copies:
        if executor not in self._copies:
            self._copies[executor] = Copies(executor, self._buffer.put, self._new_name)
        return self._copies[executor]

    def _new_name(self) -> int:
        """No followed root has it, as it lacks the MARK."""
        self._names += 1
        return self._engine.graph.worker << int(WORKER_SHIFT) | self._names

    def _may_start(self, source: str, kind: str, now: float) -> bool:
        # Wait for the viewer's second visit, by which every other worker is tracing too.
        quota = self._quotas[source, kind]
        if self._visits < 2 or quota.left(now) < 1 or self._time.left(now) <= 0:
            return False
        quota.spend(1)
        return True

    def _may_go_on(self, now: float) -> bool:
        return self._time.left(now) > -self._time.most

    def _open(self, sender: tuple[str, int, str], rows: Rows, row: int) -> Sample:
        self._time.spend(opening_cost(rows))
        return self._sample(sender, rows, row)

    def _sample(self, sender: tuple[str, int, str], rows: Rows, row: int) -> Sample:
        taken = sample(sender, rows, row, BRIEF_CHARACTERS)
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
                remember(self._unsent, edge, None)
                remember(self._expected, edge, None)
        taken = self._sample((out.component, out.task, out.stream), out.rows, row)
        return Sent(parent, taken, copies, refused=out.choice.refused.get(row))
