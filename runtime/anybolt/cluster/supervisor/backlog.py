"""A queue that is seen only by its length: how long its head has waited, and when it will empty."""

from collections import deque

_RATE_SECS = 10.0
_FINEST_SECS = 0.2
_PRECISION = 0.01  # of the wait, so a year's outage takes under 2,000 marks


class Backlog:
    def __init__(self) -> None:
        self.left = self.taken = 0
        # How much had come in all, and when that was first seen.
        self._marks: deque[tuple[int, float]] = deque()
        self._recent: deque[tuple[int, float]] = deque()  # how much was left, and when

    def note(self, left: int, taken: int, now: float) -> None:
        """`taken` is since the last note. What has gone in some other way counts as taken too."""
        self.taken += max(taken, self.left - left, 0)
        self.left, marks, recent = left, self._marks, self._recent
        while marks and marks[0][0] <= self.taken:
            marks.popleft()
        end, grain = self.taken + left, max(_FINEST_SECS, _PRECISION * self.waited_secs(now))
        if marks and now - marks[-1][1] < grain:
            marks[-1] = end, marks[-1][1]
        elif left and not (marks and marks[-1][0] == end):
            marks.append((end, now))
        if not recent or now - recent[-1][1] >= _FINEST_SECS:
            recent.append((left, now))
        # After a rise, the rate counts from the peak.
        while len(recent) > 1 and (now - recent[1][1] >= _RATE_SECS or recent[0][0] < left):
            recent.popleft()

    def waited_secs(self, now: float) -> float:
        return now - self._marks[0][1] if self._marks else 0.0

    def catch_up_secs(self, now: float) -> float | None:
        """None unless it is shrinking."""
        if not self.left:
            return 0.0
        before, then = self._recent[0]
        return self.left * (now - then) / (before - self.left) if before > self.left else None
