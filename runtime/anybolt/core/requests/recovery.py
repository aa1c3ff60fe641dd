"""Fails open trees when a coordinated bolt is lost or, with no `state:`, a worker or a link.

A bolt that restarts has forgotten its part of each request. If a finish from before the crash
reached its next process, that would answer from nothing. So such finishes are dropped: this
worker's at once, and another's until that worker confirms that it has failed its requests.
"""

from anybolt.core.acking.verdicts import RootAcker
from anybolt.core.batch import Batch
from anybolt.core.executors.graph import LocalGraph
from anybolt.core.failure import Failure
from anybolt.core.outbox import Outbox
from anybolt.core.peers import Confirmed, PeerMessage, TreesLost
from anybolt.core.requests.coordinator import Coordinator
from anybolt.core.requests.inbox import FINISH


class Recovery:
    def __init__(
        self, graph: LocalGraph, coordinator: Coordinator, acker: RootAcker, outbox: Outbox
    ) -> None:
        self._graph = graph
        self._coordinator = coordinator
        self._acker = acker
        self._outbox = outbox
        self._bolts_lost = 0
        self._replaced: set[int] = set()
        self._unconfirmed: dict[int, TreesLost] = {}  # by the worker that has yet to confirm it

    def bolt_lost(self, failure: Failure, now: float) -> None:
        self._bolts_lost += 1
        news = TreesLost(failure, self._graph.worker, self._bolts_lost)
        self._unconfirmed = dict.fromkeys(self._outbox.peers, news)
        for worker in self._unconfirmed:
            self._outbox.send(worker, news)
        self._fail_all(failure, now, retried_too=False)

    def peer_replaced(self, worker: int) -> None:
        self._replaced.add(worker)
        self._coordinator.worker_replaced()

    def peer_lost(self, worker: int, now: float) -> None:
        self._fail_all(Failure(f"worker {worker}, or the link to it, was lost"), now)
        self._outbox.withdraw(worker, _is_finish)
        if news := self._unconfirmed.get(worker):
            self._outbox.send(worker, news)
        if worker in self._replaced:
            components = self._graph.topology.components
            tasks = [
                task
                for task, inbox in self._graph.inboxes.items()
                if inbox.worker == worker and components[inbox.component].coordinated
            ]
            self._coordinator.tell_of_aborts(tasks, now)

    def hear(self, news: TreesLost, now: float) -> None:
        self._fail_all(news.failure, now, retried_too=not news.number)
        if news.number:
            self._outbox.send(news.sender, Confirmed(self._graph.worker, news.number))

    def confirmed(self, reply: Confirmed) -> None:
        if reply.number == self._bolts_lost:
            self._unconfirmed.pop(reply.sender, None)

    def is_stale(self, batch: Batch) -> bool:
        """It is a finish from a worker that has not yet heard of a bolt's crash here."""
        return batch.from_worker in self._unconfirmed and _is_finish(batch)

    def _fail_all(self, failure: Failure, now: float, retried_too: bool = True) -> None:
        self._acker.fail_all(failure, retried_too)
        for inbox in self._graph.all_inboxes():
            for batch in inbox.discard(self._is_failed_finish, now):
                self._outbox.return_credit(batch)

    def _is_failed_finish(self, batch: Batch) -> bool:
        return self.is_stale(batch) or (
            batch.from_worker == self._graph.worker and _is_finish(batch)
        )


def _is_finish(message: PeerMessage) -> bool:
    return isinstance(message, Batch) and message.stream == FINISH
