"""Which of the waiting calls may start, and which of the finished ones may leave. No I/O."""

from collections import deque
from collections.abc import Hashable, Iterator
from typing import Generic, Protocol, TypeVar

# Calls that wait for their key, or for an earlier one to leave, must not keep others from starting.
_HELD_FOR_EACH_SLOT = 20
_LEAST_HELD = 1000


class Queued(Protocol):
    @property
    def line(self) -> Hashable | None:
        """Calls with the same line run one after another. None shares no line."""


Call = TypeVar("Call", bound=Queued)


class CallQueue(Generic[Call]):
    def __init__(self, concurrency: int, ordered: bool) -> None:
        self.held = 0  # added, and not yet taken as finished
        self._concurrency, self._ordered = concurrency, ordered
        self._running = 0
        self._ready: deque[Call] = deque()
        self._lines: dict[Hashable, deque[Call]] = {}  # those behind one that is ready or running
        self._arrived: deque[Call] = deque()  # if ordered
        self._finished: dict[Call, None] = {}

    @property
    def has_room(self) -> bool:
        most = max(_LEAST_HELD, _HELD_FOR_EACH_SLOT * self._concurrency)
        return len(self._ready) < self._concurrency and self.held < most

    @property
    def has_finished(self) -> bool:
        """Whether `take_finished` would give any."""
        return bool(self._finished) and (not self._ordered or self._arrived[0] in self._finished)

    def add(self, call: Call) -> None:
        self.held += 1
        if self._ordered:
            self._arrived.append(call)
        if call.line in self._lines:
            self._lines[call.line].append(call)
            return
        if call.line is not None:
            self._lines[call.line] = deque()
        self._ready.append(call)

    def take_startable(self) -> Iterator[Call]:
        while self._ready and self._running < self._concurrency:
            self._running += 1
            yield self._ready.popleft()

    def finish(self, call: Call) -> None:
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
