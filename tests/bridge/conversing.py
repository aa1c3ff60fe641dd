"""Sessions for tests, and their events as plain data."""

import json

import numpy as np

from anybolt_bridge import messages as m
from anybolt_bridge.columns import Rows
from anybolt_bridge.framing import JSON_END
from anybolt_bridge.session import Session
from anybolt_bridge.tagged import to_tagged
from anybolt_bridge.terms import Terms
from anybolt_bridge.values import pack


def encode(dialect, *messages):
    if dialect == "msgpack":
        return b"".join(map(pack, messages))
    return b"".join(json.dumps(message).encode() + JSON_END for message in messages)


def pid_reply(dialect, extended=False):
    accept = (
        {"anybolt": {"version": 1, "dialect": dialect}} if extended or dialect == "batch" else {}
    )
    return encode(dialect, {"pid": 1} | accept)


def new_session(dialect, role="bolt", tasks=(3,), **terms):
    session = Session(Terms(role=role, tasks=tasks, dialects=(dialect,), **terms))
    session.take_output()
    return session


def greeted(dialect, role="bolt", extended=False, **terms):
    session = new_session(dialect, role, **terms)
    session.feed(pid_reply(dialect, extended))
    session.take_events()
    return session


def anchors_of(emit):
    def numbers(packed, default):
        return default if packed is None else np.frombuffer(packed, "<u4").tolist()

    if emit.base is None:
        return [[]] * emit.count
    repeats = numbers(emit.repeats, [1] * emit.count)
    sizes = numbers(emit.sizes, [1] * len(repeats))
    parents = iter(numbers(emit.parents, range(sum(sizes))))
    sets = [[emit.base + next(parents) for _ in range(size)] for size in sizes]
    return [anchors for anchors, repeat in zip(sets, repeats) for _ in range(repeat)]


def rows_of(message):
    return [list(row) for row in Rows(message.count, message.columns, 0).tuples()]


def meaning(events):
    """What the events say, whichever way the reads happened to batch them."""
    said = {"emits": [], "verdicts": {}, "syncs": 0, "others": []}
    for event in events:
        if isinstance(event, m.Emit):
            direct = np.frombuffer(event.direct or b"", "<u4").tolist() or [None] * event.count
            for row, (values, anchors) in enumerate(zip(rows_of(event), anchors_of(event))):
                serial = event.first and event.first + row
                emit = (event.stream, to_tagged(values), anchors, serial, direct[row])
                said["emits"].append((*emit, event.need_task_ids, event.reject))
        elif isinstance(event, m.Ack | m.Fail):
            for serial in m.serials_in(event.ranges):
                said["verdicts"].setdefault(serial, []).append(type(event).__name__)
        elif isinstance(event, m.Sync):
            said["syncs"] += event.count
        elif isinstance(event, m.State):
            said["others"].append(to_tagged([event.keys.values(), event.values.values()]))
        else:
            said["others"].append(repr(event))
    said["emits"].sort(key=lambda emit: emit[0])  # streams with no bolt in common may overtake
    return said


def hear(session, *chunks):
    for chunk in chunks:
        session.feed(chunk)
    session.take_questions()
    return session.take_events()
