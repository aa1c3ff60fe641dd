"""Whether a topology can deliver tuples that were stored under another, and to which task."""

from collections.abc import Callable, Sequence
from functools import cache

from msgspec.structs import replace

from anybolt.core.records import Envelope, InFlight, TaskKey
from anybolt.core.routing.groupings import Fields
from anybolt.topology.model import Input, Topology
from anybolt_bridge.columns import EVERY_ROW, Column, PackedRows, Rows, Selection

_ANY_TASK = ("shuffle", "local_or_shuffle", "none", "partial_key")


class MisfitError(Exception):
    """The message says what has changed."""


def fitted(envelope: Envelope, topology: Topology) -> Envelope:
    """The same, from a task that the sender still has. Raises MisfitError."""
    name, index = envelope.sender
    _check_stream(envelope, topology)
    if target := envelope.receiver or envelope.direct:
        _subscription(envelope, target, topology)
        if target[1] >= topology.components[target[0]].tasks:
            raise MisfitError(f"{target[0]!r} has no task {target[1]}")
    if not envelope.receiver:
        for _, subscription in topology.subscribers(name, envelope.stream):
            if (subscription.grouping == "direct") != bool(envelope.direct):
                now = "no longer" if envelope.direct else "now"
                raise MisfitError(f"{_stream(envelope)} is {now} direct")
    return replace(envelope, sender=(name, min(index, topology.components[name].tasks - 1)))


def regrouped(tuples: InFlight, topology: Topology) -> list[InFlight]:
    """Fit them, each to the task that its receiver's grouping now picks. Raises MisfitError."""
    return regrouper(tuples.envelope, topology)(tuples.rows)


def regrouper(envelope: Envelope, topology: Topology) -> Callable[[PackedRows], list[InFlight]]:
    """`regrouped` for any rows with this envelope. Both may raise MisfitError."""
    if not envelope.receiver:
        return _all_in(fitted(envelope, topology))
    _check_stream(envelope, topology)
    subscription = _subscription(envelope, envelope.receiver, topology)
    name, index = envelope.receiver
    tasks = topology.components[name].tasks

    @cache
    def to(task: int) -> Envelope:
        return fitted(replace(envelope, receiver=(name, task)), topology)

    def by_key(packed: PackedRows) -> list[InFlight]:
        rows = packed.unpacked()
        keys = [rows.columns[envelope.fields.index(field)] for field in subscription.by]
        chosen = shares(keys, subscription.by, rows.count, tasks)
        return [InFlight(to(task), PackedRows.of(rows.take(at))) for task, at in chosen]

    if subscription.grouping == "fields":
        return by_key
    if subscription.grouping in _ANY_TASK:
        return _all_in(to(index % tasks))
    return _all_in(to(0 if subscription.grouping == "global" else index))


def _all_in(envelope: Envelope) -> Callable[[PackedRows], list[InFlight]]:
    return lambda rows: [InFlight(envelope, rows)]


def shares(
    keys: Sequence[Column], by: Sequence[str], count: int, tasks: int
) -> list[tuple[int, Selection]]:
    """Each task that `fields` picks by these columns, with its rows. Raises MisfitError."""
    if tasks == 1:
        return [(0, EVERY_ROW)]
    choice = Fields(range(tasks), by, by).choose(Rows(count, list(keys), 0), 0, None)
    if choice.refused:
        raise MisfitError(next(iter(choice.refused.values())))
    return choice.shares


def _check_stream(envelope: Envelope, topology: Topology) -> None:
    if not (sender := topology.components.get(envelope.sender[0])):
        raise MisfitError(f"the topology has no {envelope.sender[0]!r}")
    if (fields := sender.streams.get(envelope.stream)) is None:
        raise MisfitError(f"{sender.name!r} has no stream {envelope.stream!r}")
    if fields != envelope.fields:
        had = list(envelope.fields)
        raise MisfitError(f"{_stream(envelope)} had the fields {had}, and now has {list(fields)}")


def _subscription(envelope: Envelope, target: TaskKey, topology: Topology) -> Input:
    if not (bolt := topology.components.get(target[0])):
        raise MisfitError(f"the topology has no {target[0]!r}")
    for subscription in bolt.inputs:
        if (subscription.source, subscription.stream) == (envelope.sender[0], envelope.stream):
            return subscription
    raise MisfitError(f"{bolt.name!r} does not read {_stream(envelope)}")


def _stream(envelope: Envelope) -> str:
    return f"the stream {envelope.stream!r} of {envelope.sender[0]!r}"
