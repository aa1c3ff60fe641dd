"""An exact sink's queue. Its tuples are numbered, wait for a checkpoint, and go in order."""

import math
from collections import deque
from collections.abc import Mapping
from operator import attrgetter

from anybolt.core.batch import Batch
from anybolt.core.executors.retries import COHORTS, OUTAGE_STREAK, Outage, back_off
from anybolt.core.failure import Failure
from anybolt.core.records import TaskRecord

_FEWEST_TUPLES = 1024
_CREDITS = 4  # about 0.4 s of the sink's work
_MOST_BYTES = 8 << 20
_FEW_BATCHES = 4
_SMALL_BATCH = 1024


def _take_joined(batches: deque[Batch], most: int) -> Batch:
    """The first, with those that follow on it, since a sink may commit once for each batch."""
    first, others = batches.popleft(), []
    end = first.number + first.count
    while batches and (it := batches[0]).number == end and end + it.count - first.number <= most:
        if it.join_key() != first.join_key():
            break
        others.append(batches.popleft())
        end += it.count
    return first.join(others) if others else first


def _turn(batch: Batch) -> tuple[int, float]:
    """Restored tuples go first, in their order: their keys may have moved to another sender."""
    return batch.task, -math.inf if batch.is_restored else batch.source_task


class SinkOutbox:
    """No tuple may pass another, so a failure stops the sink until all that it holds is back."""

    def __init__(self, records: Mapping[int, TaskRecord], max_retries: int) -> None:
        self._max_retries = max_retries
        self._acked = {task: record.acked_number for task, record in records.items()}
        self._written = {task: record.written_number for task, record in records.items()}
        self._sent = self._acked.copy()
        self._last = {task: record.last_number for task, record in records.items()}
        self._last_at_start, self._last_sent = self._last.copy(), self._last.copy()
        self._uncut: list[Batch] = []
        self._cut: list[Batch] = []  # in the checkpoint that is being stored
        self._ready: deque[Batch] = deque()
        self._returned: list[tuple[Batch, Failure]] = []
        # A refused tuple's number may be passed only once its dead letter is stored.
        self._letter_uncut = self._letter_cut = False
        self._resume_at = 0.0
        self._fruitless = self._strikes = 0  # rounds of failure, and retries alone, since an ack
        self._suspects = self._cohort_size = 0  # how many tuples go apart, and how many at a time
        self._streak = 0  # tuples that have run out of retries since an ack
        self._bytes = 0.0
        self.waiting = 0
        self.outage: Outage | None = None

    @property
    def awaits_checkpoint(self) -> bool:
        return bool(self._uncut) or self._letter_uncut

    @property
    def waits_for_verdicts(self) -> bool:
        """Nothing more goes to the sink while it holds any tuple."""
        return bool(self._returned or self._suspects)

    def is_full(self, credit: int) -> bool:
        return self.waiting > max(_CREDITS * credit, _FEWEST_TUPLES) or self._bytes > _MOST_BYTES

    def record(self, task: int, holding: bool) -> TaskRecord:
        """For a checkpoint. With no tuple left, any later numbers are those of dead letters."""
        is_empty = not (holding or self.waiting)
        acked = (self._last if is_empty else self._acked)[task]
        return TaskRecord(acked, self._last[task], written_number=self._written[task])

    def seen(self, task: int) -> TaskRecord:
        """With only the numbers that the sink may have seen."""
        return TaskRecord(
            self._acked[task], self._last_sent[task], written_number=self._written[task]
        )

    def put(self, batch: Batch) -> None:
        self._count(batch, 1)
        (self._ready if batch.number else self._uncut).append(
            batch
        )  # one from a checkpoint has one

    def cut(self) -> None:
        """Number the new tuples. Many small batches go by sender, so that they can be joined."""
        batches, self._uncut = deque(self._uncut), []
        if len(batches) > _FEW_BATCHES:
            batches = deque(sorted(batches, key=_turn))
        for batch in batches:
            batch.number = self._last[batch.task] + 1
            self._last[batch.task] += batch.count
        while batches:
            self._cut.append(_take_joined(batches, _SMALL_BATCH))
        self._letter_cut, self._letter_uncut = self._letter_uncut, False

    def checkpoint_counts(self) -> None:
        self._ready += self._cut
        self._cut, self._letter_cut = [], False

    def acked(self, task: int, last_number: int, count: int) -> None:
        self._acked[task] = max(self._acked[task], last_number)
        self._written[task] = max(self._written[task], last_number)
        self._suspects = max(self._suspects - count, 0)
        self._fruitless = self._strikes = self._streak = 0
        if not self._returned:
            self.outage = None

    def failed(self, batch: Batch, failure: Failure, now: float) -> bool:
        """Return whether the tuples are dead letters."""
        dead = failure.kind == "never"
        is_retry_alone = self._suspects > 0 and self._cohort_size == 1
        if failure.kind == "unavailable" or (self._streak >= OUTAGE_STREAK and not dead):
            self.outage = self.outage or Outage(failure, now)
        elif (is_retry_alone or failure.alone) and not (self.outage or dead):
            self._strikes += is_retry_alone
            dead = self._strikes >= self._max_retries
            self._streak += dead * batch.count
        if dead:
            self._letter_uncut, self.outage = True, None
            self._suspects = self._strikes = 0
            self._returned.append((batch.take(slice(0)), failure))
        else:
            self._count(batch, 1)
            self._returned.append((batch, failure))
        return dead

    def handed_back(self) -> None:
        """In a test harness, what the sink has failed does not come again."""
        self._sent = self._acked.copy()

    def peek(self, holding: bool, now: float) -> Batch | None:
        """What may go next. `holding`: the sink has tuples that it has not settled."""
        if holding and self.waits_for_verdicts:
            return None
        if self._returned:
            self._start_over(now)
        if self._letter_uncut or self._letter_cut or now < self._resume_at or not self._ready:
            return None
        return self._ready[0]

    def was_sent(self, batch: Batch) -> bool:
        return self._last_at_start[batch.task] < batch.number <= self._last_sent[batch.task]

    def take(self, most: int) -> tuple[Batch, int]:
        """The start of what `peek` gave, and the number of the tuple before it."""
        most = min(most, self._cohort_size) if self._suspects else most
        batch = _take_joined(self._ready, min(most, _SMALL_BATCH))
        if batch.count > most:
            self._ready.appendleft(batch.take(slice(most, None)))
            batch = batch.take(slice(most))
        self._count(batch, -1)
        sent = self._sent[batch.task]
        self._sent[batch.task] = max(sent, batch.number + batch.count - 1)
        self._last_sent[batch.task] = max(self._last_sent[batch.task], self._sent[batch.task])
        return batch, min(sent, batch.number - 1)

    def wake_at(self, now: float) -> float:
        return self._resume_at if now < self._resume_at else math.inf

    def items(self) -> list[Batch]:
        returned = [batch for batch, _ in self._returned if batch.count]
        return [*returned, *self._ready, *self._cut, *self._uncut]

    def give_up(self) -> list[Batch]:
        items = self.items()
        self._returned, self._ready, self._cut, self._uncut = [], deque(), [], []
        self.waiting, self._bytes, self.outage = 0, 0.0, None
        return items

    def _start_over(self, now: float) -> None:
        failures = [failure for _, failure in self._returned]
        batches = [batch for batch, _ in self._returned if batch.count]
        self._ready.extendleft(sorted(batches, key=attrgetter("number"), reverse=True))
        self._returned, self._sent = [], self._acked.copy()
        self._fruitless += 1
        is_down = self._streak >= OUTAGE_STREAK or any(it.kind == "unavailable" for it in failures)
        if self.outage and is_down:
            self._resume_at = now + self.outage.pause
            self.outage.probes += 1
            self._suspects = self._cohort_size = 1
            return
        self.outage = None
        if self._letter_uncut or self._letter_cut:  # that is why the others failed
            self._fruitless = 0
        elif any(failure.alone for failure in failures) or self._strikes:
            self._suspects = self._cohort_size = 1
            self._resume_at = now + back_off(self._strikes)
        elif self._suspects or self._fruitless > 1:
            self._suspects = sum(batch.count for batch in batches)
            self._cohort_size = -(-self._suspects // COHORTS)

    def _count(self, batch: Batch, sign: int) -> None:
        self.waiting += sign * batch.count
        self._bytes = self._bytes + sign * batch.rows.size if self.waiting else 0.0
