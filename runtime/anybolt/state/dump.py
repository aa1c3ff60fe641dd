"""State as JSON Lines: a line for each component's layout, followed by a line for each key."""

import json
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta, Struct

from anybolt.core.records import Change, TaskKey
from anybolt.core.routing.groupings import Fields
from anybolt.state.compaction import net_effect
from anybolt.state.errors import StateError
from anybolt.state.layout import Layout
from anybolt.state.store import StateStore
from anybolt.topology.model import Component
from anybolt_bridge.columns import Column, Rows
from anybolt_bridge.errors import BadValueError
from anybolt_bridge.tagged import from_tagged, to_tagged
from anybolt_bridge.values import SCALARS, check_depth, pack, unpack

_RESERVED = "anybolt."  # how the keys of windows and joins begin
# These reveal a cut-off dump, whose restore would lose keys. A hand-written one may omit both.
_BEGIN, _END = {"dump": "begin"}, {"dump": "end"}
_CUT_OFF = f"the dump was cut off before its last line, {json.dumps(_END)}, so keys may be missing"


class _LayoutLine(Struct, forbid_unknown_fields=True):
    component: str
    tasks: Annotated[int, Meta(ge=1, lt=2**31)]
    groupings: list[list[str]]


class _KeyLine(Struct, forbid_unknown_fields=True):
    component: str
    task: Annotated[int, Meta(ge=0)]
    key: Any
    value: Any
    expires: float | None = None


class Entry(NamedTuple):
    task: int
    key: Any
    value: msgspec.Raw
    expires: float | None


@dataclass
class Dumped:
    """One component's part of a dump."""

    layout: Layout
    entries: list[Entry] = field(default_factory=list)

    def changes(self, name: str) -> list[tuple[TaskKey, Change]]:
        shares: dict[int, list[Entry]] = {}
        for entry in self.entries:
            shares.setdefault(entry.task, []).append(entry)
        changes = []
        for task, entries in shares.items():
            _, keys, values, expires = zip(*entries)
            whole = Change(pack(keys), msgspec.msgpack.encode(values), pack(expires))
            changes += [((name, task), part) for part in net_effect([whole], time.time())]
        return changes


def dump_lines(store: StateStore, names: Iterable[str]) -> Iterator[str]:
    encode = json.JSONEncoder(ensure_ascii=False).encode
    layouts, tasks = store.layouts(), store.tasks()
    yield encode(_BEGIN)
    for name in names:
        count, inputs = layouts[name]
        yield encode({"component": name, "tasks": count, "groupings": json.loads(inputs)})
        for task in (task for task in tasks if task[0] == name):
            for key, value, expires in _items(store, task):
                line = {"component": name, "task": task[1]}
                line |= {"key": to_tagged(key), "value": to_tagged(value)}
                yield encode(line if expires is None else line | {"expires": expires})
    yield encode(_END)


def _items(store: StateStore, task: TaskKey) -> Iterator[tuple[Any, Any, float | None]]:
    try:
        for change in net_effect(store.load_counted(task), time.time()):
            keys = unpack(change.keys)
            expires = unpack(change.expires) if change.expires else [None] * len(keys)
            yield from zip(keys, unpack(change.values), expires)
    except BadValueError as error:
        raise StateError(f"cannot show the state of {task[0]!r}: {error}") from error


def read_dump(lines: Iterable[bytes]) -> dict[str, Dumped]:
    dump: dict[str, Dumped] = {}
    unfinished = False
    for number, line in enumerate(lines, 1):
        try:
            if not (text := line.decode("utf-8-sig").strip()):
                continue
            if (record := json.loads(text)) not in (_BEGIN, _END):
                _read_line(record, dump)
            elif unfinished and record == _BEGIN:
                raise StateError(_CUT_OFF)
            else:
                unfinished = record == _BEGIN
        except (ValueError, RecursionError, BadValueError, msgspec.ValidationError) as error:
            raise StateError(f"line {number} of the dump: {error}") from error
    if unfinished:
        raise StateError(_CUT_OFF)
    if not dump:
        raise StateError("the dump is empty")
    return dump


def _read_line(record: Any, dump: dict[str, Dumped]) -> None:
    if isinstance(record, dict) and "tasks" in record:
        head = msgspec.convert(record, _LayoutLine)
        if head.component in dump:
            raise ValueError(f"{head.component!r} has a second line with `tasks`")
        dump[head.component] = Dumped(Layout(head.tasks, json.dumps(head.groupings)))
        return
    line = msgspec.convert(record, _KeyLine)
    if (dumped := dump.get(line.component)) is None:
        raise ValueError(f"the line with `tasks` for {line.component!r} must come first")
    if line.task >= dumped.layout.tasks:
        raise ValueError(f"`task` must be from 0 to {dumped.layout.tasks - 1}")
    key, value = from_tagged(line.key), from_tagged(line.value)
    check_depth([key, value])
    if not _is_key(key):
        raise ValueError("a key cannot hold a map or a custom type")
    pack(key)  # It refuses a lone surrogate.
    dumped.entries.append(Entry(line.task, key, msgspec.Raw(pack(value)), line.expires))


def _is_key(key: Any) -> bool:
    return all(map(_is_key, key)) if type(key) is list else type(key) in SCALARS


def repartitioned(dumped: Dumped, bolt: Component) -> Dumped:
    """Move each key to the task that the fields grouping now picks, or raise StateError."""

    def refusal(why: str) -> StateError:
        return StateError(f"cannot repartition {bolt.name!r}: {why}")

    layout, old = Layout.of(bolt), dumped.layout
    widths = {len(each.by) if each.grouping == "fields" else 0 for each in bolt.inputs}
    if len(widths) != 1 or not (width := widths.pop()):
        raise refusal("every input needs `grouping: fields`, by the same number of fields")
    if old.tasks > 1 and old.inputs != layout.inputs:
        raise refusal(f"its keys belong to the groupings {old.inputs}")
    keys = [entry.key for entry in dumped.entries]
    for key in keys:
        head = key[0] if type(key) is list and key else key
        if type(head) is str and head.startswith(_RESERVED):
            raise refusal("it holds windows, a join or results that are not yet acked")
        if width > 1 and not (type(key) is list and len(key) == width):
            raise refusal(f"the key {key!r:.80} is not a list of {width} values to group by")
    for entry, task in zip(dumped.entries, _owners(keys, width, old.tasks)):
        if entry.task != task:
            raise refusal(f"the key {entry.key!r:.80} is not a value that it was grouped by")
    owners = _owners(keys, width, layout.tasks)
    return Dumped(layout, [it._replace(task=task) for it, task in zip(dumped.entries, owners)])


def _owners(keys: list[Any], width: int, tasks: int) -> list[int]:
    if not keys:
        return []
    columns = [Column(pack(column)) for column in (zip(*keys) if width > 1 else [keys])]
    names = [str(at) for at in range(width)]
    owners = np.zeros(len(keys), np.int64)
    choice = Fields(range(tasks), names, names).choose(Rows(len(keys), columns, 0), 0, None)
    for task, rows in choice.shares:
        owners[rows] = task
    found: list[int] = owners.tolist()
    return found
