"""Retrying a source's failed roots, and telling poison from bad luck and from an outage.

A root's first failure earns a plain retry. Roots that then fail together are suspects: they are
split into cohorts, each kept apart from other tuples, until one fails alone. Only that counts.
In an outage nothing counts: failed roots are parked, and single probes find out when it is over.
"""

import heapq
import itertools
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from anybolt.core.executors.roots import Roots
from anybolt.core.failure import Failure
from anybolt.topology.model import Component, Topology, config_key
from anybolt.topology.traits import Traits

OUTAGE_STREAK = 20  # different roots that fail alone at a bolt which acks nothing meanwhile
_SUSPICIOUS_STREAK = 3
_BOLT_MAX_RETRIES = 10
_FIRST_DELAY_SECS = 0.01
_LONGEST_DELAY_SECS = 4.0
_FIRST_PROBE_SECS = 0.1
_LONGEST_PROBE_SECS = 2.0
_MOST_FRESH_PROBES = 4096
_COHORTS = 8
_COHORT_PATIENCE_SECS = 0.25
_BENEFIT_OF_DOUBT = 10  # extra retries while it is still unclear whether this is an outage
_MOST_WAITING = 100_000
_MOST_WAITING_BYTES = 32 << 20


@dataclass(slots=True)
class Outage:
    failure: Failure
    since: float
    next_probe: float
    probes: int = 0
    fresh: int = 0  # new tuples that the source may be asked for

    @property
    def declared(self) -> bool:
        """A bolt said so. Otherwise it may yet prove to be a long run of poison."""
        return self.failure.kind == "unavailable"

    def is_disproved_by(self, roots: Roots, failure: Failure) -> bool:
        cause = self.failure
        if failure.kind == "unavailable":
            return False
        if roots.probe and (self.declared or failure.kind == "never" or failure.bolt != cause.bolt):
            return True
        return (
            not self.declared
            and _same_bolt(failure, cause)
            and (failure.newest_ack > cause.newest_ack)
        )


def _same_bolt(one: Failure, other: Failure) -> bool:
    return (one.bolt, one.worker) == (other.bolt, other.worker)


class Retrier:
    def __init__(
        self, max_retries: int, patient: bool, finite: bool, new_cohort: Callable[[], int]
    ) -> None:
        self.finite = finite  # too long an outage ends the run
        self._max_retries = max_retries
        self._patient = patient  # the user has not said how many retries there should be
        self._new_cohort = new_cohort
        self._delayed: list[tuple[float, int, bool, Roots]] = []  # (due, order, suspect, roots)
        self._order = itertools.count()
        self._suspects: deque[Roots] = deque()
        self._parked: deque[Roots] = deque()
        self._cohort = self._cohort_left = 0
        self._cohort_sent = 0.0
        self._streaks: dict[tuple[str | None, int], tuple[int, int]] = {}  # (newest ack, length)
        self._waiting_bytes = 0.0
        self.waiting = 0
        self.outage: Outage | None = None

    def allowance(self, wanted: int) -> int:
        """How many new tuples the source may be asked for."""
        if self.waiting > _MOST_WAITING or self._waiting_bytes > _MOST_WAITING_BYTES:
            return 0
        return min(wanted, self.outage.fresh) if self.outage else wanted

    def emitted(self, count: int) -> None:
        if self.outage:
            self.outage.fresh = max(self.outage.fresh - count, 0)

    def acked(self, roots: Roots, count: int, now: float) -> None:
        self._came_back(roots, count)
        if roots.probe and self.outage:
            self._end_outage(now)

    def failed(self, roots: Roots, failure: Failure, may_show_outage: bool, now: float) -> bool:
        """Return whether the roots are dead letters. Otherwise `release` gives them back."""
        self._came_back(roots, roots.count)
        if self.outage and self.outage.is_disproved_by(roots, failure):
            self._end_outage(now)
        if failure.kind == "never":
            return True
        alone = failure.alone or roots.sent_alone
        first, is_retry = roots.first_failure or failure, roots.first_failure is not None
        roots.first_failure = first if _same_bolt(first, failure) else failure
        # No later tuple has got through that bolt, so the fault may be the bolt's.
        unproven = failure.newest_ack < roots.first_failure.position
        counts = alone and (is_retry or self._max_retries == 0)
        streak = self._lengthen_streak(roots, failure) if counts and unproven else 0
        if not self.outage and (failure.kind == "unavailable" or streak >= OUTAGE_STREAK):
            self._begin_outage(failure, now)
        if counts and not self.outage:
            roots.strikes += 1
            suspicious = may_show_outage or (self._patient and streak >= _SUSPICIOUS_STREAK)
            doubt = _BENEFIT_OF_DOUBT if unproven and suspicious else 0
            if roots.strikes >= self._max_retries + doubt:
                return True
        self._count_waiting(roots, 1)
        if self.outage:
            self._parked.append(roots)
        elif alone or not is_retry:
            self._delay(roots, now, suspect=roots.sent_alone and not failure.alone)
        else:
            size = -(-roots.count // _COHORTS)
            starts = reversed(range(0, roots.count, size))
            self._suspects.extendleft(roots.take(slice(at, at + size)) for at in starts)
        return False

    def release(self, now: float) -> Iterator[Roots]:
        """The roots to send again now."""
        if self.outage:
            if self._parked and now >= self.outage.next_probe:
                yield self._probe(self.outage, now)
            return
        kin: dict[object, list[Roots]] = {}
        while self._delayed and self._delayed[0][0] <= now:
            _, _, suspect, roots = heapq.heappop(self._delayed)
            (self._suspects if suspect else kin.setdefault(roots.join_key(), [])).append(roots)
        for first, *others in kin.values():
            yield self._leaving(first.join(others) if others else first, 0)
        if self._suspects and now >= self._next_cohort_at():
            roots = self._leaving(self._suspects.popleft(), self._new_cohort())
            self._cohort, self._cohort_left, self._cohort_sent = roots.cohort, roots.count, now
            yield roots

    def wake_at(self) -> float:
        if self.outage:
            return self.outage.next_probe if self._parked else float("inf")
        delayed = self._delayed[0][0] if self._delayed else float("inf")
        return min(delayed, self._next_cohort_at()) if self._suspects else delayed

    def give_up(self) -> list[Roots]:
        waiting = self._take_waiting()
        self.waiting, self._waiting_bytes, self.outage = 0, 0.0, None
        return waiting

    def _take_waiting(self) -> list[Roots]:
        waiting = [*self._parked, *self._suspects, *(entry[3] for entry in sorted(self._delayed))]
        self._parked, self._suspects, self._delayed = deque(), deque(), []
        return waiting

    def _delay(self, roots: Roots, now: float, suspect: bool) -> None:
        delay = min(_FIRST_DELAY_SECS * 2 ** min(roots.strikes, 20), _LONGEST_DELAY_SECS)
        # On a grid, so that roots which fail at about the same time go again as one batch.
        due = (now + delay) // _FIRST_DELAY_SECS * _FIRST_DELAY_SECS + _FIRST_DELAY_SECS
        heapq.heappush(self._delayed, (due, next(self._order), suspect, roots))

    def _next_cohort_at(self) -> float:
        return self._cohort_sent + _COHORT_PATIENCE_SECS if self._cohort_left else 0.0

    def _came_back(self, roots: Roots, count: int) -> None:
        if roots.cohort == self._cohort != 0:
            self._cohort_left -= count

    def _count_waiting(self, roots: Roots, sign: int) -> None:
        self.waiting += sign * roots.count
        self._waiting_bytes = self._waiting_bytes + sign * roots.rows.size if self.waiting else 0.0

    def _leaving(self, roots: Roots, cohort: int) -> Roots:
        self._count_waiting(roots, -1)
        roots.cohort, roots.probe = cohort, False
        roots.sent_alone = cohort != 0 and roots.count == 1
        return roots

    def _lengthen_streak(self, roots: Roots, failure: Failure) -> int:
        newest_ack, length = self._streaks.get((failure.bolt, failure.worker), (0, 0))
        length = length if newest_ack == failure.newest_ack else 0
        if not roots.in_streak:
            roots.in_streak = True
            length += roots.count
        self._streaks[failure.bolt, failure.worker] = (failure.newest_ack, length)
        return length

    def _begin_outage(self, failure: Failure, now: float) -> None:
        self.outage = Outage(failure, now, now + _FIRST_PROBE_SECS)
        self._parked = deque(self._take_waiting())

    def _probe(self, outage: Outage, now: float) -> Roots:
        outage.probes += 1
        growth = 2 ** min(outage.probes, 20)
        outage.next_probe = now + min(_FIRST_PROBE_SECS * growth, _LONGEST_PROBE_SECS)
        outage.fresh = 0 if outage.declared else min(growth, _MOST_FRESH_PROBES)
        roots = self._parked.popleft()
        if roots.count > 1:
            self._parked.append(roots.take(slice(1, None)))
        probe = self._leaving(roots.take(slice(1)), self._new_cohort())
        probe.probe = True
        return probe

    def _end_outage(self, now: float) -> None:
        assert self.outage
        for roots in self._take_waiting():
            roots.in_streak = False
            if not self.outage.declared:  # its strikes may be the outage's, from before it was seen
                roots.strikes = 0
            self._delay(roots, now, suspect=False)
        self.outage = None
        self._streaks.clear()


def retrier_for(
    topology: Topology, component: Component, new_cohort: Callable[[], int]
) -> Retrier | None:
    """None for a spout that hears its own fails."""
    traits, given = Traits(topology, component), topology.settings(component).max_retries
    finite, retries = config_key("max_outage_secs") in topology.config_for(component), given
    if component.role == "spout":
        finite, retries = finite or traits.is_finite, traits.max_retries
    elif given is None:
        retries = _BOLT_MAX_RETRIES
    return None if retries is None else Retrier(retries, given is None, finite, new_cohort)
