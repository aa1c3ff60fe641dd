"""Where rows will go, as a process was told when it asked for task ids.

The answer leaves at once, and the rows are sent later with others. By then a grouping such as
shuffle would choose other tasks, so the choice is kept.
"""

from collections import defaultdict, deque

import numpy as np

from anybolt.core.batch import Choice
from anybolt_bridge.columns import EVERY_ROW, Selection

_Fate = tuple[list[int], str | None, str | None]  # a row's tasks, or why it has none, and the rule


class Choices:
    def __init__(self) -> None:
        self._given: defaultdict[tuple[int, str], deque[_Fate]] = defaultdict(deque)

    def add(self, task: int, stream: str, choice: Choice, count: int) -> list[list[int]]:
        """Return each row's tasks."""
        tasks, given = choice.tasks_by_row(count), self._given[task, stream]
        for row, targets in enumerate(tasks):
            given.append((targets, choice.refused.get(row), choice.rule))
        return tasks

    def take(self, task: int, stream: str, count: int) -> Choice:
        """For the next rows of that stream."""
        given, joined = self._given[task, stream], Choice([])
        rows_of: dict[int, list[int]] = {}
        for row in range(count):
            targets, refusal, rule = given.popleft()
            for target in targets:
                rows_of.setdefault(target, []).append(row)
            if refusal:
                joined.refused[row], joined.rule = refusal, rule
        for target, rows in rows_of.items():
            at: Selection = EVERY_ROW if len(rows) == count else np.array(rows, np.intp)
            joined.shares.append((target, at))
        return joined

    def clear(self) -> None:
        self._given.clear()
