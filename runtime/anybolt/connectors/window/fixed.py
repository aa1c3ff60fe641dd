"""The open tumbling or sliding windows of one task. No I/O."""

import math

import numpy as np

from anybolt.connectors.window.panes import NO_PANE, Panes
from anybolt.connectors.window.sliding import ROWS_AT_ONCE, PaneTree, merged
from anybolt.connectors.window.summary import Columns, Summary
from anybolt.connectors.window.table import Array, Groups, Table, joined, objects

_FAR = 2**58  # beyond the number of any window
_FAN_IN = 8


class FixedWindows:
    """Rows wait in runs, each in order of pane. Runs of like size are merged now and then.

    So adding a batch costs the same however much is open. The mark is the first open window.
    """

    def __init__(self, summary: Summary, panes: Panes) -> None:
        self._summary, self._panes = summary, panes
        self.reset(None, [])

    def reset(self, mark: float | None, stored: list[Table]) -> None:
        self.mark = -_FAR if mark is None else int(mark)
        self._runs: list[Table] = []
        panes = self._panes
        self._tree = PaneTree(self._summary, panes.stride, panes.width) if panes.width > 1 else None
        if stored:
            rows = joined(stored)
            if len(rows := rows[rows.place[0] >= self.mark * panes.stride]):
                self.add(self.fold(rows))

    def __len__(self) -> int:
        return sum(map(len, self._runs)) + (len(self._tree) if self._tree is not None else 0)

    def place(self, times: Array) -> tuple[list[Array], Array, Array]:
        panes = self._panes.of(times)
        return [panes], panes == NO_PANE, panes < self._end_pane(self.mark - 1)

    def fold(self, rows: Table) -> Table:
        return merged(self._summary, rows)

    def add(self, rows: Table) -> None:
        runs, newer = self._runs, 0
        runs.append(rows)
        first = len(runs)
        for at in reversed(range(len(runs))):
            if len(runs[at]) * (_FAN_IN - 1) <= newer:
                first = at
            newer += len(runs[at])
        self._merge_runs(first)

    def _merge_runs(self, first: int) -> None:
        if len(self._runs) > first + 1:
            self._runs[first:] = [merged(self._summary, joined(self._runs[first:]), consume=True)]

    def everything(self) -> list[Table]:
        self._merge_runs(0)
        return [*(self._tree.panes() if self._tree is not None else ()), *self._runs]

    def mark_at(self, watermark: float) -> int:
        if math.isinf(watermark):
            return _FAR if watermark > 0 else -_FAR
        return self._panes.first_open_at(watermark)

    def mark_past(self, time: float) -> int:
        pane = int(self._panes.of(objects([time]))[0])
        return self.mark if pane == NO_PANE else pane // self._panes.stride + 1

    def close(self, mark: float) -> Columns | None:
        limit, tree = self._end_pane(int(mark) - 1), self._tree
        if tree is None:
            rows, self.mark = self._take(limit)
        else:
            if tree.reach < self._end_pane(self.mark):
                tree.extend(*self._take(limit))
            rows, self.mark = tree.windows_from(self.mark)
        if rows is None:
            return None
        windows = Groups.of_equal(rows.place[0])
        bounds = zip(*map(self._panes.bounds, rows.place[0][windows.starts].tolist()))
        starts, ends = (objects(each)[windows.of_row].tolist() for each in bounds)
        return self._summary.results(rows, starts, ends)

    def _take(self, limit: int) -> tuple[Table | None, int]:
        """Remove the first panes before `limit`, as many as suit a call. Say where they stop."""
        for run in self._runs:
            if len(run) > ROWS_AT_ONCE:
                limit = min(limit, int(run.place[0][ROWS_AT_ONCE]) + 1)
        taken = []
        for at, run in enumerate(self._runs):
            if count := int(run.place[0].searchsorted(limit)):
                taken.append(run[:count])
                self._runs[at] = run[count:]
        self._runs = [run for run in self._runs if len(run)]
        if len(taken) > 1:
            return merged(self._summary, joined(taken), consume=True), limit
        return taken[0] if taken else None, limit

    def _end_pane(self, number: int) -> int:
        return number * self._panes.stride + self._panes.width

    def floor(self, mark: float) -> float:
        return -math.inf if mark == -_FAR else self._panes.bounds(int(mark))[0]

    def on_time_from(self) -> float:
        return -math.inf if self.mark == -_FAR else self._panes.bounds(self.mark - 1)[1]

    def next_end(self) -> float:
        held = [*self._runs, *(self._tree.panes() if self._tree is not None else ())]
        pane = int(np.min([rows.place[0][0] for rows in held]))
        number = (pane - self._panes.width) // self._panes.stride + 1
        return self._panes.bounds(max(number, self.mark))[1]
