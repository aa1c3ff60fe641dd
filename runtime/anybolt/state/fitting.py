"""Whether a topology can deliver tuples that were stored under another, and to which task."""

from msgspec.structs import replace

from anybolt.core.records import Envelope, InFlight, TaskKey
from anybolt.core.routing.groupings import Fields
from anybolt.topology.model import Input, Topology
from anybolt_bridge.columns import PackedRows

_ANY_TASK = ("shuffle", "local_or_shuffle", "none")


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
    envelope = tuples.envelope
    if not envelope.receiver:
        return [InFlight(fitted(envelope, topology), tuples.rows)]
    _check_stream(envelope, topology)
    subscription = _subscription(envelope, envelope.receiver, topology)
    name, index = envelope.receiver
    tasks = topology.components[name].tasks
    shares = [(index, tuples.rows)]
    if subscription.grouping in _ANY_TASK:
        shares = [(index % tasks, tuples.rows)]
    elif subscription.grouping == "global":
        shares = [(0, tuples.rows)]
    elif subscription.grouping == "fields":
        rows = tuples.rows.unpacked()
        choice = Fields(range(tasks), envelope.fields, subscription.by).choose(rows, 0, None)
        if choice.refused:
            raise MisfitError(next(iter(choice.refused.values())))
        shares = [(task, PackedRows.of(rows.take(chosen))) for task, chosen in choice.shares]
    return [
        InFlight(fitted(replace(envelope, receiver=(name, task)), topology), share)
        for task, share in shares
    ]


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
