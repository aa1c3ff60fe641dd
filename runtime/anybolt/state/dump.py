"""State as JSON Lines: a line for each component's layout, followed by lines for what it has.

That is its keys and, since version 2, its tasks' records and its tuples in flight.
"""

import json
import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from anybolt.core.records import Change, Envelope, InFlight, Origin, TaskKey, TaskRecord, TimeRecord
from anybolt.state.compaction import net_effect
from anybolt.state.errors import StateError
from anybolt.state.fitting import MisfitError
from anybolt.state.function_keys import Logs, check_placed
from anybolt.state.json_rows import as_json, from_json, joined
from anybolt.state.layout import Layout
from anybolt.state.revision import Revision
from anybolt.state.store import StateStore
from anybolt_bridge.errors import BadValueError
from anybolt_bridge.tagged import from_tagged, to_tagged
from anybolt_bridge.values import SCALARS, check_depth, pack, unpack

VERSION = 2
# These reveal a cut-off dump, whose restore would lose keys. A hand-written one may omit both.
_BEGIN, _END = {"dump": "begin", "version": VERSION}, {"dump": "end"}
_CUT_OFF = f"the dump was cut off before its last line, {json.dumps(_END)}, so keys may be missing"

_Natural = Annotated[int, Meta(ge=0, lt=2**62)]


class _Mark(Struct, forbid_unknown_fields=True):
    dump: Literal["begin", "end"]
    version: int = 1


class _LayoutLine(Struct, forbid_unknown_fields=True):
    component: str
    tasks: Annotated[int, Meta(ge=1, lt=2**31)]
    groupings: list[list[str]]
    keyed: bool = False


class _KeyLine(Struct, forbid_unknown_fields=True):
    component: str
    task: Annotated[int, Meta(ge=0)]
    key: Any
    value: Any
    expires: float | None = None


class _Record(Struct, forbid_unknown_fields=True):
    acked_number: _Natural = 0
    last_number: _Natural = 0
    may_repeat: _Natural = 0


class _RecordLine(Struct, forbid_unknown_fields=True):
    component: str
    task: _Natural
    record: _Record


class _TimesLine(Struct, forbid_unknown_fields=True):
    component: str
    task: _Natural
    times: Any  # a TimeRecord, in which infinities are tagged


class _TupleLine(Struct, forbid_unknown_fields=True):
    """With `from`, it is on its way to this task. Without, this task has emitted it."""

    component: str
    task: _Natural
    stream: str
    fields: tuple[str, ...]
    values: list[Any] = msgspec.field(name="tuple")
    packed: list[int] = []
    sender: tuple[str, _Natural] | None = msgspec.field(name="from", default=None)
    direct: tuple[str, _Natural] | None = None
    number: _Natural = 0
    partly_done: bool = False
    unsent: bool = False
    origin: Origin | None = None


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
    records: dict[int, TaskRecord] = field(default_factory=dict)
    in_flight: list[InFlight] = field(default_factory=list)

    def batches(self) -> list[InFlight]:
        """Its tuples in their order, in which `number` only says that they had one."""
        ordered = sorted(self.in_flight, key=lambda it: it.envelope.number or math.inf)
        return joined(
            InFlight(replace(it.envelope, number=min(it.envelope.number, 1)), it.rows)
            for it in ordered
        )

    def is_unchanged_sink(self, name: str, revision: Revision) -> bool:
        """It is an exact sink with no state, whose numbers are still those that were dumped."""
        numbers = _numbers(self.records.items())
        stored = [(n, it) for (owner, n), it in revision.records.items() if owner == name]
        is_same = revision.layouts.get(name) == self.layout and not self.entries
        return is_same and bool(numbers) and numbers == _numbers(stored)

    def restore(self, name: str, revision: Revision) -> None:
        """The component gets a new id, under which a sink has stored no number yet."""
        revision.forget(name)
        revision.set_layout(name, self.layout)
        shares: dict[int, list[Entry]] = {}
        for entry in self.entries:
            shares.setdefault(entry.task, []).append(entry)
        logs = {}
        for index, entries in shares.items():
            _, keys, values, expires = zip(*entries)
            whole = Change(pack(keys), msgspec.msgpack.encode(values), pack(expires))
            logs[index] = net_effect([whole], time.time())
        if self.layout.keyed:
            _check_keyed(name, logs, self.layout)
        revision.replace_logs(name, logs)
        for index, record in self.records.items():
            revision.records[name, index] = replace(record, acked_number=0, last_number=0)
        for tuples in self.batches():
            if tuples.envelope.number and (task := tuples.envelope.receiver):
                record = revision.records.get(task, TaskRecord())
                tuples.envelope = replace(tuples.envelope, number=record.last_number + 1)
                last = record.last_number + tuples.rows.length
                revision.records[task] = replace(record, last_number=last)
            revision.in_flight.append(tuples)


def _check_keyed(name: str, logs: Logs, layout: Layout) -> None:
    """A key that was put in by hand, with a task that it never reaches, would not be found."""
    try:
        check_placed(logs, json.loads(layout.inputs)[0][1:], layout.tasks)
    except MisfitError as error:
        raise StateError(
            f"in the dump of {name!r}, {error}. To leave the choice of tasks to anybolt, write "
            '`"tasks": 1` in its first line, and `"task": 0` in the others'
        ) from None


def _numbers(records: Iterable[tuple[int, TaskRecord]]) -> dict[int, tuple[int, int]]:
    return {n: (it.acked_number, it.last_number) for n, it in records if it.last_number}


def dump_lines(store: StateStore, names: Iterable[str]) -> Iterator[str]:
    encode = json.JSONEncoder(ensure_ascii=False).encode
    layouts, tasks, checkpoint = store.layouts(), store.tasks(), store.last_checkpoint()
    yield encode(_BEGIN)
    for name in names:
        count, inputs, keyed = layouts[name]
        head = {"component": name, "tasks": count, "groupings": json.loads(inputs)}
        yield encode(head | {"keyed": True} if keyed else head)
        for task in (task for task in tasks if task[0] == name):
            for key, value, expires in _items(store, task):
                line = {"component": name, "task": task[1]}
                line |= {"key": to_tagged(key), "value": to_tagged(value)}
                yield encode(line if expires is None else line | {"expires": expires})
        for task, whole in checkpoint.tasks:
            record = _Record(whole.acked_number, whole.last_number, whole.may_repeat)
            if task[0] == name and record != _Record():
                yield encode({"component": name, "task": task[1], "record": asdict(record)})
            if task[0] == name and whole.times:
                times = to_tagged(msgspec.msgpack.decode(msgspec.msgpack.encode(whole.times)))
                yield encode({"component": name, "task": task[1], "times": times})
        for tuples in checkpoint.in_flight:
            yield from map(json.dumps, _tuple_lines(name, tuples))  # They may hold lone surrogates.
    yield encode(_END)


def _tuple_lines(name: str, tuples: InFlight) -> Iterator[dict[str, Any]]:
    envelope = tuples.envelope
    owner, index = envelope.receiver or envelope.sender
    if owner != name:
        return
    head = {"component": name, "task": index, "stream": envelope.stream, "fields": envelope.fields}
    for at, row in enumerate(as_json(tuples.rows)):
        rest = {
            "from": envelope.receiver and envelope.sender,
            "direct": envelope.direct,
            "number": envelope.number and envelope.number + at,
            "partly_done": envelope.partly_done,
            "unsent": envelope.unsent,
            "origin": envelope.origin,
        }
        yield head | row | {key: value for key, value in rest.items() if value}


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
            record = json.loads(text)
            if not (isinstance(record, dict) and "dump" in record):
                _read_line(record, dump)
                continue
            if (mark := msgspec.convert(record, _Mark)).version > VERSION:
                raise StateError(f"the dump is of version {mark.version}: it needs a newer anybolt")
            if unfinished and mark.dump == "begin":
                raise StateError(_CUT_OFF)
            unfinished = mark.dump == "begin"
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
        if head.keyed and not (head.groupings and head.groupings[0][1:]):
            raise ValueError("`keyed` needs `groupings` with fields")
        dump[head.component] = Dumped(Layout(head.tasks, json.dumps(head.groupings), head.keyed))
        return
    line: _KeyLine | _RecordLine | _TimesLine | _TupleLine
    if isinstance(record, dict) and "tuple" in record:
        line = msgspec.convert(record, _TupleLine)
    elif isinstance(record, dict) and "record" in record:
        line = msgspec.convert(record, _RecordLine)
    elif isinstance(record, dict) and "times" in record:
        line = msgspec.convert(record, _TimesLine)
    else:
        line = msgspec.convert(record, _KeyLine)
    if (dumped := dump.get(line.component)) is None:
        raise ValueError(f"the line with `tasks` for {line.component!r} must come first")
    if line.task >= dumped.layout.tasks:
        raise ValueError(f"`task` must be from 0 to {dumped.layout.tasks - 1}")
    if isinstance(line, _TupleLine):
        dumped.in_flight.append(_in_flight(line))
    elif isinstance(line, _RecordLine):
        known = dumped.records.get(line.task, TaskRecord())
        dumped.records[line.task] = replace(known, **asdict(line.record))
    elif isinstance(line, _TimesLine):
        times = msgspec.convert(from_tagged(line.times), TimeRecord)
        msgspec.msgpack.encode(times)  # It refuses a lone surrogate.
        dumped.records[line.task] = replace(
            dumped.records.get(line.task, TaskRecord()), times=times
        )
    else:
        dumped.entries.append(_entry(line))


def _in_flight(line: _TupleLine) -> InFlight:
    if len(line.values) != len(line.fields):
        raise ValueError("`tuple` and `fields` differ in length")
    task = line.component, line.task
    envelope = Envelope(
        task, line.stream, line.fields, None, line.direct, 0, line.partly_done, line.unsent
    )
    if line.sender:
        envelope = replace(envelope, sender=line.sender, receiver=task, number=line.number)
        envelope = replace(envelope, origin=line.origin)
    msgspec.msgpack.encode(envelope)  # It refuses a lone surrogate.
    return InFlight(envelope, from_json(line.values, line.packed))


def _entry(line: _KeyLine) -> Entry:
    key, value = from_tagged(line.key), from_tagged(line.value)
    check_depth([key, value])
    if not _is_key(key):
        raise ValueError("a key cannot hold a map or a custom type")
    pack(key)  # It refuses a lone surrogate.
    return Entry(line.task, key, msgspec.Raw(pack(value)), line.expires)


def _is_key(key: Any) -> bool:
    return all(map(_is_key, key)) if type(key) is list else type(key) in SCALARS
