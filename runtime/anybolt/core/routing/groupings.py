"""The groupings: which tasks of a bolt get which rows of a batch."""

from collections.abc import Callable, Sequence
from itertools import repeat
from operator import itemgetter
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from anybolt.core.arrays import Indexes, split_by
from anybolt.core.batch import Choice
from anybolt.core.routing.keys import Hashes, hash_column, hash_key, hash_keys
from anybolt_bridge.columns import EVERY_ROW, Column, Rows, Selection
from anybolt_bridge.errors import BadValueError

# Shuffle leaves a batch whole, and so packed, once a task has had this many times as many rows.
_SHUFFLE_TOLERANCE = 200
_LEVELLING_PASSES = 3
_FEW_ROWS = 8  # so few that Python hashes them sooner than numpy
_FEW_TASKS = 4  # so few that a pass over the rows for each is quicker than a sort


class Grouping(Protocol):
    def choose(self, rows: Rows, source_task: int, direct: Indexes | None) -> Choice: ...


class CustomGrouping(Protocol):
    """The user's class."""

    def choose_tasks(self, source_task: int, values: list[Any]) -> Sequence[int]: ...


class Everyone:
    """`all`, and `global` or any other grouping when there is one task to choose."""

    def __init__(self, tasks: Sequence[int]) -> None:
        self._choice = Choice.all_to(tasks)

    def choose(self, rows: Rows, source_task: int, direct: Indexes | None) -> Choice:
        return self._choice


class Shuffle:
    def __init__(self, tasks: Sequence[int], credit: Callable[[int], int]) -> None:
        self._tasks = tasks
        self._credit = credit
        self._sent = [0] * len(tasks)
        self._cursor = 0

    def choose(self, rows: Rows, source_task: int, direct: Indexes | None) -> Choice:
        sent, tasks, count = self._sent, self._tasks, rows.count
        if count > 1 and count * _SHUFFLE_TOLERANCE <= sent[0]:
            least = sent.index(min(sent))
            if 2 * count <= self._credit(tasks[least]):
                sent[least] += count
                return Choice([(tasks[least], EVERY_ROW)])
        share, extra = divmod(count, len(tasks))
        shares: list[tuple[int, Selection]] = []
        start = 0
        for turn in range(min(count, len(tasks))):
            index, size = (self._cursor + turn) % len(tasks), share + (turn < extra)
            shares.append((tasks[index], slice(start, start + size)))
            sent[index] += size
            start += size
        self._cursor = (self._cursor + extra) % len(tasks)
        return Choice(shares)


class Fields:
    def __init__(self, tasks: Sequence[int], fields: Sequence[str], by: Sequence[str]) -> None:
        self._tasks = tasks
        self._by = by
        at = [fields.index(name) for name in by]
        self._key_columns: Callable[[list[Column]], Sequence[Column]] = (
            itemgetter(*at) if at[1:] else itemgetter(slice(at[0], at[0] + 1))
        )
        self._index_type = np.min_scalar_type(len(tasks) ** 2)  # small integers sort fastest

    def choose(self, rows: Rows, source_task: int, direct: Indexes | None) -> Choice:
        keys = self._key_columns(rows.columns)
        try:
            if rows.count == 1:
                index = self._index(hash_key(map(Column.keys, keys), 0))
                return Choice([(self._tasks[index], EVERY_ROW)], {})
            if rows.count <= _FEW_ROWS:
                values = list(map(Column.keys, keys))
                return self._one_by_one(list(map(hash_key, repeat(values), range(rows.count))))
            hashes = hash_keys(keys)
        except BadValueError:
            return Choice([], Rows(rows.count, list(keys), 0).refusals(self._by, hash_column))
        indexes = self._indexes(hashes).astype(self._index_type)
        if len(self._tasks) > _FEW_TASKS:
            return Choice([(self._tasks[index], at) for index, at in split_by(indexes)])
        shares: list[tuple[int, Selection]] = []
        for index, task in enumerate(self._tasks):
            if count := len(at := (indexes == index).nonzero()[0]):
                shares.append((task, EVERY_ROW if count == rows.count else at))
        return Choice(shares)

    def _one_by_one(self, hashes: list[int]) -> Choice:
        indexes = list(map(self._index, hashes))
        if indexes.count(indexes[0]) == len(indexes):
            return Choice([(self._tasks[indexes[0]], EVERY_ROW)])
        rows: dict[int, list[int]] = {index: [] for index in sorted(indexes)}
        for row, index in enumerate(indexes):
            rows[index].append(row)
        return Choice([(self._tasks[index], np.array(at)) for index, at in rows.items()])

    def _index(self, hashed: int) -> int:
        return _scaled(hashed, len(self._tasks))

    def _indexes(self, hashes: NDArray[np.uint64]) -> NDArray[Any]:
        return _scaled(hashes, len(self._tasks))


class PartialKey(Fields):
    """Each key has two tasks. Its rows go to them so as to level what each has had."""

    def __init__(self, tasks: Sequence[int], fields: Sequence[str], by: Sequence[str]) -> None:
        super().__init__(tasks, fields, by)
        self._sent = [0] * len(tasks)

    def _pair(self, hashes: Hashes) -> tuple[Hashes, Hashes]:
        count = len(self._tasks)
        low_half: Any = (hashes & 0xFFFFFFFF) << 32
        first = _scaled(hashes, count)
        second: Any = (first + 1 + _scaled(low_half, count - 1)) % count
        return first, second

    def _index(self, hashed: int) -> int:
        first, second = pair = self._pair(hashed)
        return first if self._level([pair], [1])[0] else second

    def _indexes(self, hashes: NDArray[np.uint64]) -> NDArray[Any]:
        count = len(self._tasks)
        first, second = self._pair(hashes)
        pairs = (first * count + second).astype(self._index_type)
        order = pairs.argsort(kind="stable")
        present, starts, sizes = np.unique(pairs[order], return_index=True, return_counts=True)
        quotas = self._level([divmod(pair, count) for pair in present.tolist()], sizes.tolist())
        overflow = order[np.arange(len(order)) >= (starts + quotas).repeat(sizes)]
        first[overflow] = second[overflow]
        return first

    def _level(self, pairs: list[tuple[int, int]], sizes: list[int]) -> list[int]:
        """How many of each pair's rows go to its first task."""
        sent, quotas = self._sent, list(sizes)
        for (one, _), size in zip(pairs, sizes):
            sent[one] += size
        for _ in range(_LEVELLING_PASSES if sum(sizes) > 10 * len(pairs) else 1):
            for at, (one, other) in enumerate(pairs):
                moved = min(max((sent[one] - sent[other]) // 2, quotas[at] - sizes[at]), quotas[at])
                quotas[at] -= moved
                sent[one] -= moved
                sent[other] += moved
        return quotas


class Direct:
    def __init__(self, tasks: Sequence[int]) -> None:
        self._tasks = tasks

    def choose(self, rows: Rows, source_task: int, direct: Indexes | None) -> Choice:
        assert direct is not None
        return Choice([(task, at) for task, at in split_by(direct) if task in self._tasks])


class Custom:
    def __init__(self, tasks: Sequence[int], fields: Sequence[str], user: CustomGrouping) -> None:
        self._tasks = tasks
        self._fields = fields
        self._user = user

    def choose(self, rows: Rows, source_task: int, direct: Indexes | None) -> Choice:
        try:
            tuples = rows.tuples()
        except BadValueError:
            return Choice([], rows.refusals(self._fields, Column.values))
        chosen: dict[int, list[int]] = {task: [] for task in self._tasks}
        refused = {}
        choose_tasks, name = self._user.choose_tasks, type(self._user).__name__
        for row, values in enumerate(map(list, tuples)):
            try:
                for task in choose_tasks(source_task, values):
                    if task not in chosen:
                        refused[row] = f"{name} chose task {task!r}, not one of {list(chosen)}"
                    elif not (taken := chosen[task]) or taken[-1] != row:
                        taken.append(row)
            except Exception as error:
                refused[row] = f"{name}.choose_tasks raised {error!r}"
        return Choice([(task, np.array(at)) for task, at in chosen.items() if at], refused)


def _scaled(hashes: Hashes, count: int) -> Hashes:
    """The top 32 bits, mapped evenly onto range(count) without a division."""
    return (hashes >> 32) * count >> 32  # type: ignore[return-value]  # it stays unsigned
