"""Keeps what is left of an aborted request from a coordinated bolt.

Such tuples would bring the request's state back, to leak or to be counted with its retry.
"""

import numpy as np

from anybolt.core.acking.ledger import opener_of
from anybolt.core.arrays import SLOT_MASK, Refs
from anybolt.core.batch import Batch
from anybolt.core.executors.inbox import Inbox
from anybolt.topology.model import Component
from anybolt_bridge.columns import Column, Rows

FINISH = "__finish"
ABORT = "__abort"
ABORTED = "__aborted"  # trees that were aborted before a worker started; only its inboxes read it

REMEMBERED = 100_000  # aborted requests


def ids_of(requests: Rows) -> Rows:
    return Rows(requests.count, requests.columns[:1], 0)


def abort_rows(requests: Rows, trees: Refs) -> Rows:
    """Each request's id, and its failed tree. The inbox takes the second off."""
    return Rows(requests.count, [*requests.columns[:1], Column(values=trees.tolist())], 0)


def new_inbox(component: Component, worker: int) -> Inbox:
    return (CoordinatedInbox if component.coordinated else Inbox)(component.name, worker)


class CoordinatedInbox(Inbox):
    def __init__(self, component: str, worker: int) -> None:
        super().__init__(component, worker)
        self._aborted: set[int] = set()
        self._older: set[int] = set()
        self._incarnations: dict[int, int] = {}  # each worker's latest, as far as it is known

    def put(self, batch: Batch, now: float) -> None:
        rows = batch.rows
        if batch.stream == ABORTED:
            self._remember(rows.columns[0])
            return
        if batch.stream == ABORT and len(rows.columns) > 1:
            self._remember(rows.columns[1])
            batch.rows = ids_of(rows)
        elif batch.stream == ABORT:
            # One that names no tree ends all tries from before its worker's last restart.
            worker, incarnation = opener_of(int(batch.refs[0]))
            self._incarnations[worker] = incarnation
        elif self._aborted or self._incarnations:
            live = list(map(self._is_live, batch.refs.tolist()))
            if not any(live):
                return
            if not all(live):
                batch = batch.take(np.flatnonzero(live))
        super().put(batch, now)

    def _remember(self, trees: Column) -> None:
        if len(self._aborted) > REMEMBERED:
            self._older, self._aborted = self._aborted, set()
        self._aborted.update(trees.values())

    def _is_live(self, tree: int) -> bool:
        worker, incarnation = opener_of(tree)
        orphaned = (
            tree & int(SLOT_MASK) and self._incarnations.get(worker, incarnation) != incarnation
        )
        return not (orphaned or tree in self._aborted or tree in self._older)
