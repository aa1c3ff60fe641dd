"""All that leaves the engine, other than commands for its executors' processes."""

from collections.abc import Callable

from anybolt.core.batch import Batch
from anybolt.core.effects import Effect
from anybolt.core.peers import PeerMessage, Taken
from anybolt.core.watcher import Watcher


class Outbox:
    def __init__(self, worker: int, workers: int) -> None:
        self._worker = worker
        self.effects: list[Effect] = []  # for this worker to carry out
        self.messages: list[tuple[int, PeerMessage]] = []  # each with the worker that it is for
        self.watcher: Watcher | None = None  # it is shown tuples as they move
        self.resize(workers)

    def resize(self, workers: int) -> None:
        self.peers = [worker for worker in range(workers) if worker != self._worker]

    def watch(self, watcher: Watcher | None) -> None:
        self.watcher = watcher

    def add(self, effect: Effect) -> None:
        self.effects.append(effect)

    def send(self, worker: int, message: PeerMessage) -> None:
        self.messages.append((worker, message))

    def return_credit(self, batch: Batch) -> None:
        """The batch has left this worker's queue, so the worker that sent it may send more."""
        if batch.from_worker != self._worker:
            self.send(batch.from_worker, Taken(batch.task, batch.rows.count))
            batch.from_worker = self._worker  # so that a retry returns none

    def withdraw(self, worker: int, unwanted: Callable[[PeerMessage], bool]) -> None:
        self.messages = [(to, it) for to, it in self.messages if to != worker or not unwanted(it)]

    def take_effects(self, only: tuple[type, ...] = (object,)) -> list[Effect]:
        effects = self.effects
        self.effects = [effect for effect in effects if not isinstance(effect, only)]
        return [effect for effect in effects if isinstance(effect, only)]

    def take_messages(self) -> list[tuple[int, PeerMessage]]:
        messages, self.messages = self.messages, []
        return messages
