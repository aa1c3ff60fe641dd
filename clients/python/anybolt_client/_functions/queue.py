"""Which of the waiting calls may start, and which of the finished ones may leave. No I/O."""

from collections import deque
from collections.abc import Hashable, Iterator
from typing import Generic, Protocol, TypeVar

# Calls that wait for their key, or for an earlier one to leave, must not keep others from starting.
_HELD_FOR_EACH_SLOT = 20
_LEAST_HELD = 1000
# One key's calls may be about this much work, so that a stop need not wait long for them.
_LINE_SECS = 1.0
_FIRST_GUESS_SECS = 0.25


class Queued(Protocol):
    @property
    def line(self) -> Hashable | None:
        """Calls with the same line run one after another. None shares no line."""


Call = TypeVar("Call", bound=Queued)


class CallQueue(Generic[Call]):
    def __init__(self, concurrency: int, ordered: bool) -> None:
        self._concurrency, self._ordered = concurrency, ordered
        self._usual_secs = _FIRST_GUESS_SECS  # for a call
        self.clear()

    def clear(self) -> None:
        self.held = 0  # added, and not yet taken as finished
        self._running = 0
        self._ready: deque[Call] = deque()
        self._lines: dict[Hashable, deque[Call]] = {}  # those behind one that is ready or running
        self._longest_line: deque[Call] = deque()
        self._arrived: deque[Call] = deque()  # if ordered
        self._finished: dict[Call, None] = {}

    @property
    def has_room(self) -> bool:
        most = max(_LEAST_HELD, _HELD_FOR_EACH_SLOT * self._concurrency)
        line_secs = len(self._longest_line) * self._usual_secs
        return len(self._ready) < self._concurrency and self.held < most and line_secs < _LINE_SECS

    @property
    def has_finished(self) -> bool:
        """Whether `take_finished` would give any."""
        return bool(self._finished) and (not self._ordered or self._arrived[0] in self._finished)

    def add(self, call: Call) -> None:
        self.held += 1
        if self._ordered:
            self._arrived.append(call)
        if (line := self._lines.get(call.line)) is not None:
            line.append(call)
            self._longest_line = max(self._longest_line, line, key=len)
            return
        if call.line is not None:
            self._lines[call.line] = deque()
        self._ready.append(call)

    def take_startable(self) -> Iterator[Call]:
        while self._ready and self._running < self._concurrency:
            self._running += 1
            yield self._ready.popleft()

    def finish(self, call: Call, secs: float) -> None:
        self._usual_secs += (secs - self._usual_secs) / 4
        self._running -= 1
        self._finished[call] = None
        if behind := self._lines.get(call.line):
            self._ready.appendleft(behind.popleft())  # A long line is what takes longest.
        else:
            self._lines.pop(call.line, None)

    def take_finished(self) -> list[Call]:
        if self._ordered:
            taken = []
            while self.has_finished:
                taken.append(call := self._arrived.popleft())
                del self._finished[call]
        else:
            taken, self._finished = list(self._finished), {}
        self.held -= len(taken)
        return taken
