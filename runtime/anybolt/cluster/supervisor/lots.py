"""A lot is the dead letters that one worker is handed at one time."""

import itertools
from collections.abc import Generator

from msgspec import convert

from anybolt.cluster.supervisor.pool import WorkerPool
from anybolt.core.checkpoints.redrive import RedriveStatus
from anybolt.state.letter_queue import Share


class Lots:
    """Those that have not settled. They outlive a request, so that the next waits its turn."""

    def __init__(self) -> None:
        self._numbers = itertools.count(1)
        self._open: dict[int, list[bytes]] = {}  # with their marks
        self._settled: list[bytes] = []
        # As of the last `review`:
        self.epoch: int | None = None  # None unless every worker takes letters in the same
        self.are_stored = True
        self.unsettled = 0

    def hand_over(
        self, pool: WorkerPool, shares: dict[int, Share], epoch: int, now: float
    ) -> Generator[float | None, None, set[int]]:
        """Return the workers that have refused theirs."""
        calls = {}
        for worker, share in shares.items():
            self._open[number := next(self._numbers)] = share.marks
            letters = {"tuples": share.tuples, "marks": b"".join(share.marks)}
            arguments = {"number": number, "epoch": epoch} | letters
            calls[worker] = pool.slots[worker].ask("redrive", arguments, now)
        while not all(call.over for call in calls.values()):
            yield None
        return {worker for worker, call in calls.items() if call.value is False}

    def review(self, pool: WorkerPool) -> Generator[float | None, None, None]:
        """One that no worker knows has been refused or lost, and is forgotten."""
        calls = pool.ask_all("redrive_status", numbers=list(self._open))
        while not all(call.over for call in calls):
            yield None
        statuses = [convert(call.value, RedriveStatus) for call in calls if call.answered]
        epochs = {it.epoch for it in statuses}
        has_all = len(statuses) == len(calls) == len(pool.slots)
        self.epoch = epochs.pop() if has_all and len(epochs) == 1 else None
        self.are_stored = all(it.is_stored for it in statuses)
        unsettled = {number: count for it in statuses for number, count in it.unsettled.items()}
        self.unsettled = sum(unsettled.values())
        for number in [it for it in self._open if not unsettled.get(it)]:
            marks = self._open.pop(number)
            if number in unsettled:
                self._settled += marks

    def take_settled(self) -> list[bytes]:
        """The marks of the letters whose tuples have all settled."""
        marks, self._settled = self._settled, []
        return marks
