"""Tuples that were failed to a user's spout, and that it has not emitted again."""

from collections import Counter


class Unreplayed:
    """One spout's fails less its later emits, in one worker. It outlives the spout's processes.

    Any emit may be a replay. Ids cannot tell, since a replay may have a new one.
    """

    def __init__(self) -> None:
        self._by_task: Counter[int] = Counter()

    @property
    def count(self) -> int:
        """A lower bound."""
        return self._by_task.total()

    def failed(self, task: int, count: int) -> None:
        self._by_task[task] += count

    def emitted(self, task: int, count: int, first_turn: bool) -> None:
        """Tasks that share a queue replay each other's tuples, but not as they all start."""
        if not self._by_task:
            return
        for owner in [task] if first_turn else [task, *self._by_task]:
            owed = self._by_task.pop(owner, 0)
            if owed > count:
                self._by_task[owner] = owed - count
            if (count := count - owed) <= 0:
                return
