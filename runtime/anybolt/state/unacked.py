"""Durable emits as format 1 kept them: under keys in their task's state, until they were acked."""

import time

import msgspec

from anybolt.core.records import Change, Envelope, InFlight, TaskKey
from anybolt.state.compaction import net_effect
from anybolt.state.errors import StateError
from anybolt.state.json_rows import joined
from anybolt.state.layout import refusal
from anybolt.state.revision import Revision
from anybolt.topology.model import Topology
from anybolt_bridge.columns import PackedRows

_NAME = "anybolt.unacked"

_pack = msgspec.msgpack.Encoder().encode
_split = msgspec.msgpack.Decoder(list[msgspec.Raw]).decode
_decode_key = msgspec.msgpack.Decoder(tuple[str, int]).decode
_decode_emit = msgspec.msgpack.Decoder(tuple[str, list[msgspec.Raw], int | None]).decode


def send_unacked(revision: Revision, task: TaskKey, topology: Topology) -> None:
    """Put a task's emits in flight. A function's key of the same form is a user's, and stays."""
    log, component = revision.log(task), topology.components.get(task[0])
    if not (component and _has_any(log)):
        return
    if not (task[0] in revision.layouts and revision.layouts[task[0]].keyed):
        emits, rest = _take(task, log, topology)
        revision.in_flight += emits
        revision.replace_log(task, rest)
    elif not component.is_function:
        key = f'a key ["{_NAME}", N]'
        raise refusal(component, f"by a function, with {key}, which in a class is the library's")


def _has_any(log: list[Change]) -> bool:
    if not any(_NAME.encode() in change.keys for change in log):
        return False
    keys = (key for change in net_effect(log, time.time()) for key in _split(change.keys))
    return any(_serial(bytes(key)) is not None for key in keys)


def _take(
    task: TaskKey, log: list[Change], topology: Topology
) -> tuple[list[InFlight], list[Change]]:
    """A task's emits in their order, and its log without them."""
    log, found = net_effect(log, time.time()), {}
    for change in log:
        for key, value in zip(_split(change.keys), _split(change.values)):
            if (serial := _serial(bytes(key))) is not None:
                found[serial] = _emit(task, value, topology)
    deletion = Change(_pack([]), _pack([]), None, _pack([(_NAME, serial) for serial in found]))
    emits = joined(found[serial] for serial in sorted(found))
    return emits, net_effect([*log, deletion], time.time())


def _serial(key: bytes) -> int | None:
    try:
        name, serial = _decode_key(key) if _NAME.encode() in key else ("", 0)
    except (msgspec.DecodeError, ValueError):
        return None
    return serial if name == _NAME else None


def _emit(task: TaskKey, value: msgspec.Raw, topology: Topology) -> InFlight:
    try:
        stream, values, target = _decode_emit(value)
    except (msgspec.DecodeError, ValueError) as error:
        raise StateError(f"a key {_NAME!r} of {task[0]!r} holds no emit: {error}") from error
    fields = topology.components[task[0]].streams.get(stream)
    if fields is None or len(fields) != len(values):  # Their names were not stored.
        fields = tuple(map(str, range(len(values))))
    direct = None if target is None else _task(target, topology)
    rows = PackedRows(1, [_pack([each]) for each in values])
    return InFlight(Envelope(task, stream, fields, direct=direct), rows)


def _task(task_id: int, topology: Topology) -> TaskKey:
    for name, ids in topology.task_ids().items():
        if task_id in ids:
            return name, ids.index(task_id)
    return f"task {task_id}", 0  # No component has this name, so the tuple will not fit.
