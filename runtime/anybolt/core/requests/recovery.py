"""Fails every open request when a coordinated bolt may have lost its part of them.

No finish from before then may reach the bolt's next process, which would answer from nothing.
"""

from anybolt.core.acking.acker import Acker
from anybolt.core.acking.verdicts import Concluder
from anybolt.core.batch import Batch
from anybolt.core.executors.graph import Network
from anybolt.core.executors.roots import Roots
from anybolt.core.failure import Failure
from anybolt.core.peers import Confirmed, Forgotten, PeerMessage
from anybolt.core.requests.inbox import FINISH
from anybolt.core.routing.sender import Traffic


class Forgetting:
    def __init__(
        self, network: Network, acker: Acker[Roots], traffic: Traffic, concluder: Concluder
    ) -> None:
        self._network = network
        self._acker = acker
        self._traffic = traffic
        self._concluder = concluder
        self._losses = 0
        self._replaced: set[int] = set()
        self._unconfirmed: dict[int, Forgotten] = {}  # by the worker that has yet to hear of it

    def bolt_lost(self, failure: Failure, workers: int, now: float) -> None:
        self._losses += 1
        news = Forgotten(failure, self._network.worker, self._losses)
        self._unconfirmed = {it: news for it in range(workers) if it != self._network.worker}
        self._acker.outgoing += self._unconfirmed.items()
        self._fail_requests(failure, now)

    def peer_replaced(self, worker: int) -> None:
        self._replaced.add(worker)
        self._traffic.lost_a_worker = True

    def peer_lost(self, worker: int, now: float) -> None:
        self._fail_requests(Failure(f"worker {worker}, or the link to it, was lost"), now)
        outgoing = self._acker.outgoing
        outgoing[:] = [(to, it) for to, it in outgoing if to != worker or not _is_finish(it)]
        if news := self._unconfirmed.get(worker):
            outgoing.append((worker, news))
        if worker in self._replaced and (trees := list(self._concluder.aborted_trees)):
            stations = self._network.stations
            tasks = [
                task
                for task, inbox in self._network.inboxes.items()
                if inbox.worker == worker and stations[inbox.component].component.coordinated
            ]
            self._traffic.tell_aborted(trees, tasks, now)

    def hear(self, news: Forgotten, now: float) -> None:
        self._fail_requests(news.failure, now)
        if news.number:
            self._acker.outgoing.append((news.sender, Confirmed(self._network.worker, news.number)))

    def confirmed(self, reply: Confirmed) -> None:
        if reply.number == self._losses:
            self._unconfirmed.pop(reply.sender, None)

    def is_stale(self, batch: Batch) -> bool:
        """It is a finish from a worker that will fail its request when it hears."""
        return batch.origin in self._unconfirmed and _is_finish(batch)

    def _fail_requests(self, failure: Failure, now: float) -> None:
        self._concluder.conclude(now)  # a request that is between two stages has no tree to fail
        self._acker.fail_all(failure)
        for inbox in set(self._network.inboxes.values()):
            for batch in inbox.discard(self._is_failed_finish, now):
                self._traffic.return_credit(batch)

    def _is_failed_finish(self, batch: Batch) -> bool:
        return self.is_stale(batch) or (batch.origin == self._network.worker and _is_finish(batch))


def _is_finish(message: PeerMessage) -> bool:
    return isinstance(message, Batch) and message.stream == FINISH
