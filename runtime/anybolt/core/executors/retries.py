"""Retrying failed tuples, and telling poison from bad luck and from an outage.

A first failure earns a plain retry. Tuples that then fail together are split into cohorts, each
kept apart from other tuples, until one fails alone. Only that counts. In an outage nothing counts:
failed tuples are parked, and single probes find out when it is over.
"""

import heapq
import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, Self, TypeVar

from msgspec.structs import replace

from anybolt.core.failure import Failure, Tries
from anybolt_bridge.columns import Rows, Selection

OUTAGE_STREAK = 20  # different tuples that fail alone, with no later tuple acked
_DOWN = "unavailable"
COHORTS = 8  # only the one with the bad tuple fails, so this takes fewer crashes than halves do
_FIRST_DELAY_SECS = 0.01
_LONGEST_DELAY_SECS = 4.0
_LAST_TRY_SECS = 0.5
_FIRST_PROBE_SECS = 0.1
_LONGEST_PROBE_SECS = 2.0
_MOST_FRESH_PROBES = 4096
_MOST_WAITING = 100_000
_MOST_WAITING_BYTES = 32 << 20


class Retriable(Protocol):
    """A batch of a bolt's inputs, or some roots."""

    rows: Rows
    tries: Tries | None
    cohort: int

    @property
    def count(self) -> int: ...

    def take(self, rows: Selection) -> Self: ...

    def join_key(self) -> tuple[object, ...]: ...

    def join(self, others: Sequence[Self]) -> Self: ...


Item = TypeVar("Item", bound=Retriable)


def back_off(strikes: int) -> float:
    return float(min(_FIRST_DELAY_SECS * 2 ** min(strikes, 20), _LONGEST_DELAY_SECS))


def _part(item: Item, start: int, stop: int) -> Item:
    assert item.tries
    part = item.take(slice(start, stop))
    part.tries = replace(item.tries, position=item.tries.position + start)
    return part


@dataclass(slots=True)
class Outage:
    failure: Failure
    since: float
    position: int = 0  # the ack of a tuple that was sent after this ends it
    probes: int = 0
    fresh: int = 0  # how many new tuples may be tried

    @property
    def declared(self) -> bool:
        """A bolt said so. Otherwise it may yet prove to be a long run of poison."""
        return self.failure.kind == "unavailable"

    @property
    def pause(self) -> float:
        """Before the next probe."""
        return float(min(_FIRST_PROBE_SECS * 2 ** min(self.probes, 20), _LONGEST_PROBE_SECS))


class Retrier(Generic[Item]):
    """A bolt has one for its inputs. A source has one for the roots that go again as a whole."""

    def __init__(self, max_retries: int, new_cohort: Callable[[], int]) -> None:
        self._max_retries = max_retries
        self._new_cohort = new_cohort
        self._due: deque[Item] = deque()
        self._returned: list[Item] = []  # these go ahead of all that is due, in this order
        self._delayed: list[tuple[float, int, Item]] = []
        self._rested: deque[Item] = deque()  # their delay is over
        self._has_turn = True
        self._order = itertools.count()
        self._parked: deque[Item] = deque()
        self._probe_at = 0.0
        self._sent = self._sent_by_recovery = self._streak_length = 0
        self._streak = 1
        self._waiting_bytes = 0.0
        self.newest_ack = -1  # a position
        self.waiting = 0
        self.outage: Outage | None = None

    @property
    def counts_first_failures(self) -> bool:
        return self.outage is not None or not self._max_retries

    def allowance(self, wanted: int) -> int:
        """How many new tuples may be sent."""
        if self.waiting > _MOST_WAITING or self._waiting_bytes > _MOST_WAITING_BYTES:
            return 0
        return min(wanted, self.outage.fresh) if self.outage else wanted

    def sending(self, count: int, fresh: bool) -> int:
        """Return the position of the first of these tuples."""
        self._has_turn |= fresh
        if self.outage and fresh:
            self.outage.fresh = max(self.outage.fresh - count, 0)
        self._sent += count
        return self._sent - count

    def acked(self, position: int) -> None:
        if position > self.newest_ack:
            self.newest_ack, self._streak, self._streak_length = position, self._streak + 1, 0
        if self.outage and position >= self.outage.position:
            self._end_outage()

    def failed(self, item: Item, failure: Failure, position: int, now: float) -> bool:
        """Return whether the tuples are dead letters. Otherwise `take` gives them back."""
        is_retry = item.tries is not None
        tries = item.tries or Tries(failure, position)
        others_pass = self.newest_ack > tries.position
        if failure.inferred and (others_pass or not (is_retry or self.counts_first_failures)):
            failure = replace(failure, kind="retry")
        elif self.outage and tries.probe and failure.kind not in (self.outage.failure.kind, _DOWN):
            self._end_outage()
        if failure.kind == "never":
            return True
        alone, strikes, streak = failure.alone or tries.alone, tries.strikes, tries.streak
        if alone and not others_pass and streak != self._streak:
            self._streak_length, streak = self._streak_length + item.count, self._streak
        if not self.outage and (failure.kind == _DOWN or self._streak_length >= OUTAGE_STREAK):
            self._begin_outage(failure, now)
        if alone and not self.outage and position >= self._sent_by_recovery:
            may_be_outage = not others_pass and self.waiting + item.count >= OUTAGE_STREAK
            strikes += is_retry and not may_be_outage
            if strikes >= self._max_retries:
                return True
        item.tries, item.cohort = Tries(failure, tries.position, strikes, streak), 0
        self._count(item, 1)
        # Before a last try, other tuples get the time to show whose fault it is.
        pause = _LAST_TRY_SECS if strikes + 1 >= self._max_retries and not others_pass else 0.0
        if self.outage:
            self._parked.append(item)
        elif alone:
            until = now + max(back_off(strikes), pause)
            self._delay(item if failure.alone else self._isolated(item), until)
        elif is_retry:
            size = -(-item.count // COHORTS)
            for at in range(0, item.count, size):
                part = self._isolated(item.take(slice(at, at + size)))
                if part.count == 1 and pause:
                    self._delay(part, now + pause)
                else:
                    self._returned.append(part)
        else:
            self._returned.append(item)
        return False

    def peek(self, now: float, others_wait: bool = False) -> Item | None:
        """What is to go again next, if that is due.

        Retries after a delay take turns with new tuples, which show whether the bolt is at fault.
        """
        if self.outage:
            if self._parked and not self._due and now >= self._probe_at:
                self._due.append(self._probe(self.outage, now))
        elif self._returned:
            self._due.extendleft(reversed(self._returned))
            self._returned.clear()
        elif not self._due and (self._has_turn or not others_wait) and self.wake_at() <= now:
            self._rested += self._take_delayed(now)
            self._due.append(self._rested.popleft())
            self._has_turn = False
        return self._due[0] if self._due else None

    def take(self, most: int) -> Item:
        """The start of what `peek` gave."""
        item = self._due.popleft()
        if item.count > most:
            self._due.appendleft(item.take(slice(most, None)))
            item = item.take(slice(most))
        self._count(item, -1)
        return item

    def wake_at(self) -> float:
        if self._due:  # it waits for room, not for a time
            return math.inf
        if self.outage:
            return self._probe_at if self._parked else math.inf
        return 0.0 if self._rested else self._delayed[0][0] if self._delayed else math.inf

    def items(self) -> list[Item]:
        delayed = [item for _, _, item in sorted(self._delayed)]
        return [*self._returned, *self._due, *self._parked, *self._rested, *delayed]

    def take_for_poison(self) -> None:
        """End an outage that no other tuple is left to disprove. Each gets one last try alone."""
        self._end_outage()
        for item in self._returned:
            assert item.tries
            item.tries = replace(item.tries, strikes=self._max_retries, streak=self._streak)

    def give_up(self) -> list[Item]:
        self.waiting, self._waiting_bytes, self.outage = 0, 0.0, None
        return self._take_all()

    def _take_all(self) -> list[Item]:
        items = self.items()
        self._returned, self._due, self._parked, self._delayed = [], deque(), deque(), []
        self._rested.clear()
        return items

    def _isolated(self, item: Item, probe: bool = False) -> Item:
        assert item.tries
        item.tries = replace(item.tries, alone=item.count == 1, probe=probe)
        item.cohort = self._new_cohort()
        return item

    def _delay(self, item: Item, until: float) -> None:
        # On a grid, so that tuples which fail at about the same time go again as one batch.
        due = (until // _FIRST_DELAY_SECS + 1) * _FIRST_DELAY_SECS
        heapq.heappush(self._delayed, (due, next(self._order), item))

    def _take_delayed(self, now: float) -> list[Item]:
        items = []
        while self._delayed and self._delayed[0][0] <= now:
            items.append(heapq.heappop(self._delayed)[2])
        return self._joined(items)

    def _joined(self, items: Iterable[Item]) -> list[Item]:
        kin: dict[object, list[Item]] = {}
        for item in items:
            tries = item.tries
            assert tries
            history = (tries.strikes, tries.streak, tries.position < self.newest_ack)
            kin.setdefault((item.join_key(), item.cohort, history), []).append(item)
        return [first.join(others) if others else first for first, *others in kin.values()]

    def _count(self, item: Item, sign: int) -> None:
        self.waiting += sign * item.count
        self._waiting_bytes = self._waiting_bytes + sign * item.rows.size if self.waiting else 0.0

    def _begin_outage(self, failure: Failure, now: float) -> None:
        self.outage = Outage(failure, now, self._sent)
        self._probe_at = now + self.outage.pause
        self._parked = deque(self._take_all())

    def _probe(self, outage: Outage, now: float) -> Item:
        outage.probes += 1
        self._probe_at = now + outage.pause
        if outage.failure.inferred or not outage.declared:
            outage.fresh = min(2 ** min(outage.probes, 20), _MOST_FRESH_PROBES)
        # The rest goes in halves, so that probes come from all over, in case only some fail.
        item = self._parked.popleft()
        middle = item.count // 2 + 1
        rest = [(1, middle), (middle, item.count)]
        self._parked += [_part(item, start, stop) for start, stop in rest if start < stop]
        return self._isolated(_part(item, 0, 1), probe=True)

    def _end_outage(self) -> None:
        items = sorted(self._take_all(), key=lambda item: item.tries.position if item.tries else 0)
        for item in items:
            assert item.tries
            # Its strikes may be the outage's, from before that was seen.
            item.tries, item.cohort = Tries(item.tries.failure, item.tries.position), 0
        self._returned = self._joined(items)
        self.outage, self._streak_length, self._sent_by_recovery = None, 0, self._sent
