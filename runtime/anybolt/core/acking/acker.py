"""Storm's acker, a batch at a time.

Every tuple belongs to one tree. A tuple with several anchors hangs from a joint: a tree of its own
that holds an edge in each parent's tree, and passes its verdict, or more time, up to them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from anybolt.core.acking.ledger import NEVER, WORKER_SHIFT, Ledger
from anybolt.core.arrays import Edges, Indexes, Refs, has_tree, is_retried, spans, split_by
from anybolt.core.failure import Failure
from anybolt.core.outbox import Outbox
from anybolt.core.peers import Acks, Fails, Renewals

Owner = TypeVar("Owner")


@dataclass(slots=True)
class _Joints:
    refs: Refs
    edges: Edges
    starts: Indexes
    sizes: Indexes

    def parents(self, rows: Indexes) -> Indexes:
        return spans(self.starts[rows], self.sizes[rows])


class Acker(Generic[Owner]):
    """Trees that end gather in `verdicts`. Updates for other workers' trees go to the outbox."""

    def __init__(self, worker: int, incarnation: int, timeout: float, outbox: Outbox) -> None:
        self._worker = worker
        self._timeout = timeout
        self.ledger: Ledger[Owner | _Joints] = Ledger(worker, incarnation)
        self._outbox = outbox
        self.verdicts: list[tuple[Owner, Indexes, Failure | None]] = []

    def open(self, roots: Owner, edges: Edges, now: float, retried: bool = False) -> Refs:
        """Start a tree for each root, given the XOR of the edges to its first recipients."""
        refs = self.ledger.open(roots, edges, NEVER if retried else now + self._timeout)
        if np.count_nonzero(edges) != len(edges):
            unsent = edges == 0
            self.ack(refs[unsent], edges[unsent])
        return refs

    def skip(self, roots: Owner, count: int) -> Refs:
        """With tracking off, roots get no trees, and count as acked at once."""
        self.verdicts.append((roots, np.arange(count), None))
        return np.zeros(count, np.uint64)

    def refuse(self, roots: Owner, count: int, failure: Failure) -> None:
        """These roots get no trees, and fail at once."""
        self.verdicts.append((roots, np.arange(count), failure))

    def take_verdicts(self) -> Iterator[tuple[Owner, Indexes, Failure | None]]:
        """This includes those that come up while the caller acts on earlier ones."""
        yield from self.verdicts
        self.verdicts.clear()

    def join(
        self, parents: Refs, parent_edges: Edges, sizes: Indexes, edges: Edges, now: float
    ) -> Refs:
        """Start a joint for each run of `sizes` parents. No entry of `edges` may be 0."""
        joints = _Joints(parents, parent_edges, sizes.cumsum() - sizes, sizes)
        due = NEVER if is_retried(parents).any() else now + self._timeout
        return self.ledger.open(joints, edges, due)

    def ack(self, refs: Refs, edges: Edges) -> None:
        # A loop, since joints can hang from joints to any depth.
        updates = [(refs, edges)]
        for refs, edges in updates:
            for worker, at in self._elsewhere(refs):
                self._outbox.send(worker, Acks(refs[at].copy(), edges[at].copy()))
            for owner, rows in self.ledger.xor(refs, edges):
                if isinstance(owner, _Joints):
                    parents = owner.parents(rows)
                    updates.append((owner.refs[parents], owner.edges[parents]))
                else:
                    self.verdicts.append((owner, rows, None))

    def fail(self, refs: Refs, failure: Failure) -> None:
        updates = [(refs, failure)]
        for refs, failure in updates:
            for worker, at in self._elsewhere(refs):
                self._outbox.send(worker, Fails(refs[at].copy(), failure))
            for owner, rows in self.ledger.close(refs):
                if isinstance(owner, _Joints):
                    updates.append((owner.refs[owner.parents(rows)], failure.shared()))
                else:
                    self.verdicts.append((owner, rows, failure))

    def fail_all(self, failure: Failure, retried_too: bool = True) -> None:
        self.fail(self.ledger.due_by(NEVER if retried_too else NEVER / 2), failure)

    def extend(self, refs: Refs, now: float) -> None:
        updates = [refs]
        for trees in updates:
            refs = trees[~is_retried(trees)]
            for worker, at in self._elsewhere(refs):
                self._outbox.send(worker, Renewals(np.unique(refs[at])))
            for owner, rows in self.ledger.renew(refs, now + self._timeout):
                if isinstance(owner, _Joints):
                    updates.append(owner.refs[owner.parents(rows)])

    def with_ancestors(self, refs: Refs) -> Refs:
        """These trees, and those of this worker that they hang from."""
        found = [refs]
        for refs in found:
            for owner, rows in self.ledger.find(refs):
                if isinstance(owner, _Joints):
                    found.append(owner.refs[owner.parents(rows)])
        return np.concatenate(found)

    def _elsewhere(self, refs: Refs) -> list[tuple[int, slice | Indexes]]:
        if not self._outbox.peers or not len(refs):
            return []
        workers = (refs >> WORKER_SHIFT).astype(np.uint16)
        workers[~has_tree(refs)] = self._worker
        return [(worker, at) for worker, at in split_by(workers) if worker != self._worker]
