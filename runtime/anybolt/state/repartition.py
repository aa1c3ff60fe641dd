"""Moving a class's keys to suit a new number of tasks, by what the user says of their form."""

import json
import shlex
from collections.abc import Sequence
from typing import Any

import numpy as np

from anybolt.state.dump import Dumped, Entry
from anybolt.state.errors import StateError
from anybolt.state.fitting import MisfitError, regrouped, shares
from anybolt.state.function_keys import is_convincing, shown
from anybolt.state.layout import Layout
from anybolt.topology.model import Component, Topology, share_a_key
from anybolt_bridge.columns import Column
from anybolt_bridge.values import pack

_RESERVED = "anybolt."  # how the keys of windows and joins begin
_ANYTHING = "*"


class _UnplacedError(Exception):
    """The message says why."""


def repartitioned(
    dumped: Dumped, bolt: Component, topology: Topology, patterns: Sequence[str] = ()
) -> Dumped:
    """Move each key and tuple to the task that the grouping now picks, or raise StateError.

    A pattern says where a key holds the values that it was grouped by.
    """
    try:
        entries = _moved_entries(dumped, bolt, patterns) if dumped.entries else []
        in_flight = [new for old in dumped.batches() for new in regrouped(old, topology)]
    except _UnplacedError as error:
        raise StateError(
            f"cannot repartition {bolt.name!r}: {error}. "
            f"Its keys stay usable as they are with `tasks: {dumped.layout.tasks}`"
        ) from None
    except MisfitError as error:
        raise StateError(
            f"cannot repartition {bolt.name!r}: its tuples in flight no longer fit, since {error}. "
            "Change the topology back, and let them finish first"
        ) from error
    records = {index: it for index, it in dumped.records.items() if index < bolt.tasks}
    return Dumped(Layout.of(bolt), entries, records, in_flight)


def _moved_entries(dumped: Dumped, bolt: Component, patterns: Sequence[str]) -> list[Entry]:
    layout, old = Layout.of(bolt), dumped.layout
    keys = [entry.key for entry in dumped.entries]
    is_known = old.keyed and old.inputs == layout.inputs  # A function stored them.
    for key in () if old.keyed else keys:
        head = key[0] if type(key) is list and key else key
        if type(head) is str and head.startswith(_RESERVED):
            raise _UnplacedError("it holds windows, a join or results that are not yet acked")
    if not share_a_key(bolt.inputs):
        raise _UnplacedError("every input needs `grouping: fields`, by the same number of fields")
    if old.tasks > 1 and old.inputs != layout.inputs:
        raise _UnplacedError(f"its keys belong to the groupings {old.inputs}")
    slots = [f"{{{field}}}" for field in bolt.inputs[0].by]
    plain = slots[0] if len(slots) == 1 else slots
    how = _how_to_describe(plain, slots)
    shapes = [_shape(it, slots, how) for it in patterns if not is_known] or [plain]
    # A bare `{field}` fits any key, so it is last.
    shapes.sort(key=lambda it: type(it) is not list)
    values = [_grouped_values(key, shapes, slots, how) for key in keys]
    for entry, task in zip(dumped.entries, _owners(values, old.tasks)):
        if entry.task != task:
            key = shown(entry.key)
            raise _UnplacedError(f"the key {key} is not a value that it was grouped by. {how}")
    is_shown = is_known or is_convincing(len(keys), old.tasks)
    for key, its_values in zip(keys, values) if layout.tasks > 1 and not is_shown else ():
        # A list is far more often a key with several parts than the value of a field.
        if not patterns or list in map(type, its_values):
            raise _UnplacedError(
                f"nothing shows that the key {shown(key)} is what its tuples are grouped by. {how}"
            )
    owners = _owners(values, layout.tasks)
    return [it._replace(task=task) for it, task in zip(dumped.entries, owners)]


def _how_to_describe(plain: str | list[str], slots: list[str]) -> str:
    whole = plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)
    part = json.dumps([*slots, _ANYTHING], ensure_ascii=False)
    return (
        f"Give each form of key: `--key {shlex.quote(whole)}` for one that is just what it is "
        f"grouped by, unchanged and of the same type, or `--key {shlex.quote(part)}` for a list "
        "with one more item at its end"
    )


def _shape(pattern: str, slots: list[str], how: str) -> Any:
    try:
        shape = json.loads(pattern)
    except (ValueError, RecursionError):
        shape = pattern
    if not all(slot in _leaves(shape) for slot in slots):
        raise _UnplacedError(f"the pattern {pattern} needs the item {' and '.join(slots)}. {how}")
    return shape


def _leaves(shape: Any) -> list[Any]:
    return [leaf for part in shape for leaf in _leaves(part)] if type(shape) is list else [shape]


def _grouped_values(key: Any, shapes: list[Any], slots: list[str], how: str) -> list[Any]:
    for shape in shapes:
        found = dict.fromkeys(slots)
        if _matches(shape, key, found):
            return list(found.values())
    forms = " or ".join(map(shown, shapes))
    raise _UnplacedError(f"the key {shown(key)} does not have the form {forms}. {how}")


def _matches(shape: Any, key: Any, found: dict[str, Any]) -> bool:
    if type(shape) is list:
        fits = type(key) is list and len(key) == len(shape)
        return fits and all(_matches(*pair, found) for pair in zip(shape, key))
    if type(shape) is str and shape in found:
        found[shape] = key
        return True
    return shape in (_ANYTHING, key)


def _owners(values: list[list[Any]], tasks: int) -> list[int]:
    columns = [Column(pack(column)) for column in zip(*values)]
    names = [str(at) for at in range(len(columns))]
    owners = np.zeros(len(values), np.int64)
    for task, rows in shares(columns, names, len(values), tasks):
        owners[rows] = task
    found: list[int] = owners.tolist()
    return found
