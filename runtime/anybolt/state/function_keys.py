"""A function bolt's keys. Each is the value that its tuples are grouped by, or the list of several.

They are users' data, so none is the library's, whatever it starts with.
"""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from anybolt.core.records import Change
from anybolt.state.fitting import MisfitError, shares
from anybolt_bridge.columns import Column

Logs = Mapping[int, list[Change]]  # by task, with each key set once

# Keys show that they are the grouped values by being with those values' tasks. Keys that are
# something else must have less than one chance in this many of doing so too.
_CONVINCING_ODDS = 1_000_000

_pack = msgspec.msgpack.Encoder().encode
_split_lists = msgspec.msgpack.Decoder(list[list[msgspec.Raw]]).decode


def is_convincing(keys: int, tasks: int) -> bool:
    """Whether it is beyond chance that so many keys are each with the task that it would reach."""
    return bool(tasks ** min(keys, _CONVINCING_ODDS.bit_length()) >= _CONVINCING_ODDS)


def shown(key: Any) -> str:
    return f"{json.dumps(key, ensure_ascii=False, default=repr):.80}"


def count_keys(logs: Logs) -> int:
    return sum(Column(change.keys).checked_length() for log in logs.values() for change in log)


def check_placed(logs: Logs, by: Sequence[str], tasks: int) -> None:
    """Raise MisfitError unless each key is with the task that it reaches as the values of `by`."""
    for index, log in logs.items():
        for change in log:
            count, columns = _grouped_values(change, len(by))
            for task, rows in shares(columns, by, count, tasks):
                if task != index:
                    key = Column(change.keys).values()[np.arange(count)[rows][0]]
                    raise MisfitError(f"the key {shown(key)} is not a value that reached its task")


def check_no_lists(logs: Logs, by: Sequence[str]) -> None:
    """A list is far more often a class's key with several parts than the value of a field."""
    for change in (change for log in logs.values() for change in log):
        for key in Column(change.keys).values():
            if list in map(type, key if len(by) > 1 else [key]):
                raise MisfitError(f"the key {shown(key)} seems to have parts of its own")


def moved(logs: Logs, by: Sequence[str], tasks: int) -> Logs:
    """Each key with the task that it now reaches. Values stay packed."""
    new = defaultdict(list)
    for change in (change for log in logs.values() for change in log):
        count, columns = _grouped_values(change, len(by))
        whole = [Column(packed) for packed in change if packed]
        for task, rows in shares(columns, by, count, tasks):
            new[task].append(Change(*(column.take(rows).packed() for column in whole)))
    return new


def _grouped_values(change: Change, width: int) -> tuple[int, list[Column]]:
    """How many keys it has, and a column for each field."""
    keys = Column(change.keys)
    if width == 1:
        return keys.checked_length(), [keys]
    try:
        lists = _split_lists(change.keys)
    except msgspec.ValidationError:
        lists = []
    if set(map(len, lists)) != {width}:
        key = next(it for it in keys.values() if type(it) is not list or len(it) != width)
        raise MisfitError(f"the key {shown(key)} is not a list of {width} values")
    return len(lists), [Column(_pack(values)) for values in zip(*lists)]
