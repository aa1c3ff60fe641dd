"""Which origin's block is read next, when a window is below. No I/O."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence

SAMPLE_SIZE = 16 << 10  # enough for a window to tell where in time an origin is


class Turns:
    """It follows the host's advice, so that a backlog keeps few windows open.

    A file that grows as quickly as it is read could then starve the others. So the advice counts
    only for an origin's quota, which is what it had when it joined. After that it is `_spent`, and
    those that are share every other turn.
    """

    def __init__(self) -> None:
        self._quotas: dict[str, int] = {}  # in bytes; the one that has waited longest is first
        self._advice: Sequence[str] | None = None
        self._samples: dict[str, int] = {}  # how much is yet to be read at once
        # An origin that no longer belongs in a queue is passed over when it comes to the front.
        self._at_once: deque[str] = deque()
        self._unranked: deque[str] = deque()
        self._ranked: deque[str] = deque()
        self._spent: deque[str] = deque()
        self._was_spent = False
        self._offered: deque[str] = deque()

    def offer(self, unread: Mapping[str, int]) -> None:
        """These are all that have something to read. One that joins is prompted."""
        self._quotas = {origin: left for origin, left in self._quotas.items() if origin in unread}
        if all(left <= 0 for left in self._quotas.values()):
            self._quotas = {origin: unread[origin] for origin in self._quotas}
        joined = {origin: size for origin, size in unread.items() if origin not in self._quotas}
        self._quotas |= joined
        self._advice, self._offered = None, deque(unread)
        self.prompt(joined)

    def prompt(self, origins: Iterable[str]) -> None:
        """Have a little of each read at once, so that the windows hear from it."""
        for origin in origins:
            if origin in self._quotas and origin not in self._samples:
                self._samples[origin] = SAMPLE_SIZE
                self._at_once.append(origin)

    def choose(self, advice: Sequence[str] | None) -> str | None:
        """Until the first advice there may be no window below, so each is read to its end."""
        if advice is None:
            return self._first_offered()
        if advice is not self._advice:
            self._arrange(advice)
        while self._at_once:
            if (origin := self._at_once[0]) in self._quotas and self._samples[origin] > 0:
                return origin
            del self._samples[self._at_once.popleft()]
        while self._spent and self._spent[0] not in self._quotas:
            self._spent.popleft()
        for queue in self._unranked, self._ranked:
            while queue and self._quotas.get(queue[0], 0) <= 0:
                queue.popleft()
        advised = self._unranked or self._ranked
        self._was_spent = bool(self._spent) and not (advised and self._was_spent)
        if not (queue := self._spent if self._was_spent else advised):
            return None
        origin = queue[0]
        if queue is not self._ranked:
            queue.rotate(-1)
        return origin

    def note_read(self, origin: str, size: int) -> None:
        if origin in self._samples:
            self._samples[origin] -= size
        left = self._quotas.pop(origin)
        self._quotas[origin] = left - size
        if left - size <= 0 < left:
            self._spent.append(origin)

    def drop(self, origin: str) -> None:
        """It has nothing more, until it is offered again."""
        del self._quotas[origin]

    def _first_offered(self) -> str | None:
        self._samples.clear()
        self._at_once.clear()
        while self._offered and self._offered[0] not in self._quotas:
            self._offered.popleft()
        return self._offered[0] if self._offered else None

    def _arrange(self, advice: Sequence[str]) -> None:
        self._advice, ranked = advice, set(advice)
        self._ranked = deque(advice)
        self._unranked = deque(origin for origin in self._quotas if origin not in ranked)
        self._spent = deque(origin for origin, left in self._quotas.items() if left <= 0)
