"""Decides when requests leave, and what their answers do to the tuples. No I/O."""

import math

from anybolt.connectors.write_http.answers import Answer, Meaning
from anybolt.connectors.write_http.held import Held, Rows, Verdict
from anybolt.connectors.write_http.planner import Planner, Request
from anybolt_client import Batch

_FIRST_PAUSE_SECS, _LONGEST_PAUSE_SECS = 0.05, 2.0
_AHEAD_SECS = 0.1  # of work that is planned early, so that one sync serves many requests
_STREAK = 20  # tuples with an ambiguous answer, and none accepted, that show a wrong address
_SUSPENSE_SECS = 1.0  # how long such a tuple waits for the answers to others


class MisdirectedError(Exception):
    """No request has been accepted, and none will be until an option is changed."""


class Dispatch:
    """A request that may have arrived unheard is in doubt for `doubt_secs`."""

    def __init__(self, planner: Planner, held: Held, doubt_secs: float) -> None:
        self.planner, self.held = planner, held
        self._doubt_secs = doubt_secs
        self._verdicts: list[Verdict] = []
        self._has_accepted = False
        self._pause = 0.0  # in an outage, the least time between tries
        self._resume_at = 0.0
        self._probe: Request | None = None
        self._streak = 0
        self._suspects: list[Request] = []  # refused ambiguously, and still with no verdict
        self._suspense_until = 0.0
        self._recent = self._concluded_at = 0.0  # about how many requests end in _AHEAD_SECS

    @property
    def has_room(self) -> bool:
        return self.planner.has_room(self._recent) or not self.held

    def add(self, batch: Batch, rows: Rows) -> None:
        self._verdicts += self.held.add(batch, rows)

    def take_requests(self, now: float) -> list[Request]:
        """In an outage one goes at a time, and only while a tuple waits to hear of it."""
        planner, requests = self.planner, []
        if not self._pause:
            requests = list(iter(planner.take, None))
        elif self.held and now >= self._resume_at and not planner.in_flight:
            self._probe = planner.take()
            requests = [self._probe] if self._probe else []
        planner.fill_free_place()
        return requests

    def take_verdicts(self, now: float) -> list[Verdict]:
        verdicts, self._verdicts = self._verdicts, []
        if now >= self._suspense_until:
            self._suspects.clear()
            verdicts += self.held.settle(now)
        return verdicts

    def wake_at(self, now: float) -> float:
        times = self._resume_at, self._suspense_until
        return min((it for it in times if it > now), default=math.inf)

    def answered(self, request: Request, answer: Answer, now: float) -> None:
        """Raises MisdirectedError."""
        if answer.leaves_doubt:
            request.doubted_at = now
        meaning = answer.meaning
        if meaning is Meaning.AMBIGUOUS and self._streak >= _STREAK:
            meaning = Meaning.MISDIRECTED
        elif (
            meaning in (Meaning.AMBIGUOUS, Meaning.CONFLICT)
            and now < request.doubted_at + self._doubt_secs
        ):
            meaning = Meaning.OUTAGE  # its halves, or its dead letter, might repeat what arrived
        if meaning is Meaning.MISDIRECTED:
            self._misdirected(request, answer, now)
        elif meaning is Meaning.OUTAGE:
            self._wait(request, answer.reason, answer.wait, now)
        else:
            self._concluded(request, answer, now)

    def give_back(self, reason: str, now: float) -> None:
        """Tell the worker of an outage."""
        self._suspects.clear()
        self._verdicts += self.held.give_back(reason, now)

    def _concluded(self, request: Request, answer: Answer, now: float) -> None:
        self._recent = self._recent * math.exp((self._concluded_at - now) / _AHEAD_SECS) + 1
        self._concluded_at = now
        if request is self._probe:
            self._probe, self._pause = None, 0.0
        if answer.meaning is Meaning.ACCEPTED:
            self.planner.accepted(request)
            self._has_accepted, self._streak, self._suspense_until = True, 0, 0.0
            self._suspects.clear()
            return
        self.planner.refused(request, answer.reason)
        if answer.meaning is Meaning.AMBIGUOUS and request.refusal is not None:
            self._streak += 1
            self._suspects.append(request)
            self._suspense_until = now + _SUSPENSE_SECS

    def _misdirected(self, request: Request, answer: Answer, now: float) -> None:
        """Once it has worked, the fault is more likely the receiver's, and may pass."""
        reason = f"{answer.reason}. {answer.advice}"
        if not self._has_accepted:
            raise MisdirectedError(reason)
        for suspect in self._suspects:
            self.planner.put_back(suspect)
        self._wait(request, reason, 0.0, now)

    def _wait(self, request: Request, reason: str, seconds: float, now: float) -> None:
        self.planner.put_back(request)
        if request is self._probe or not self._pause:
            self._pause = min(2 * self._pause or _FIRST_PAUSE_SECS, _LONGEST_PAUSE_SECS)
        self._probe = None
        self._resume_at = max(self._resume_at, now + max(seconds, self._pause))
        self.give_back(reason, now)
