"""Giving a function, a window or a join other tasks: its keys, records and tuples follow."""

import shlex
import time

from msgspec.structs import replace

from anybolt.core.records import InFlight, Origin, TaskRecord, TimeRecord, latest_heard
from anybolt.state import builtin_keys, function_keys
from anybolt.state.compaction import net_effect
from anybolt.state.errors import StateError
from anybolt.state.fitting import MisfitError, regrouped
from anybolt.state.function_keys import Logs, count_keys
from anybolt.state.layout import Layout, Outline, refusal, regrouping, repartition_command
from anybolt.state.revision import Revision
from anybolt.state.unacked import send_unacked
from anybolt.topology.connector import RescaleError
from anybolt.topology.model import Component, Topology
from anybolt.topology.traits import Traits
from anybolt_bridge.errors import BadValueError


def rescale(revision: Revision, topology: Topology, name: str, trusted: bool = False) -> None:
    """Make what is stored for a bolt that `Traits.rescales` suit it, or raise StateError.

    `trusted`: the user says that a function's keys are the values that it is now grouped by.
    """
    bolt, stored = topology.components[name], revision.layouts[name]
    spec, wanted = Traits(topology, bolt).spec, Layout.of(bolt)
    try:
        if not spec:
            _move_function_keys(revision, topology, bolt, trusted)
        elif not stored.places_keys_as(wanted) and (logs := _logs(revision, topology, name)):
            revision.replace_logs(name, builtin_keys.moved(logs, spec, bolt, topology))
            _note_move(revision, bolt, "the state")
    except (RescaleError, BadValueError) as error:
        raise StateError(f"the state of {name!r} cannot move to its new tasks: {error}") from error
    if trusted or not stored.places_keys_as(wanted):
        _route_again(revision, topology, name)
    if not stored.places_keys_as(wanted) and not _merge_records(revision, bolt):
        _forget_as_origin(revision, name)
    revision.set_layout(name, wanted)
    revision.outlines[name] = Outline.of(bolt)


def _logs(revision: Revision, topology: Topology, name: str) -> Logs:
    tasks, now = [task for task in revision.tasks() if task[0] == name], time.time()
    for task in tasks:
        send_unacked(revision, task, topology)
    return {task[1]: net_effect(revision.log(task), now) for task in tasks}


def _note_move(revision: Revision, bolt: Component, what: str) -> None:
    before = revision.layouts[bolt.name].tasks
    whither = f"from {_counted(before, 'task')} to {bolt.tasks}"
    if before == bolt.tasks:
        whither = "to suit its new grouping"
    revision.notes.append(f"moved {what} of {bolt.name!r} {whither}")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _move_function_keys(
    revision: Revision, topology: Topology, bolt: Component, trusted: bool
) -> None:
    stored, wanted = revision.layouts[bolt.name], Layout.of(bolt)
    change = regrouping(bolt, stored, revision.outlines.get(bolt.name))
    if stored.keyed and wanted.keyed and stored.tasks == bolt.tasks and not change:
        return
    if not (count := count_keys(logs := _logs(revision, topology, bolt.name))):
        revision.replace_logs(bolt.name, {})
        return
    if not wanted.keyed:
        raise refusal(
            bolt,
            "under keys, which a function has only if every input has `grouping: fields`, by the "
            "same number of fields",
        )
    by = bolt.inputs[0].by
    fields = " and ".join(f"`{field}`" for field in by)
    keep = (
        f"Change it back, or, if its keys are the values of {fields}, keep them with "
        + repartition_command(bolt.name)
    )
    if change and (stored.keyed or stored.tasks > 1) and not trusted:
        raise refusal(bolt, f"with {change}, so its keys would mean something else", keep)
    if not stored.keyed or change:
        fix = "Change it back"
        try:
            function_keys.check_placed(logs, by, stored.tasks)
            if not (trusted or function_keys.is_convincing(count, stored.tasks)):
                fix = keep
                function_keys.check_no_lists(logs, by)
        except MisfitError as error:
            problem = f"under keys that a function, which goes by {fields}, would not find: {error}"
            raise refusal(bolt, problem, fix) from None
        revision.notes.append(
            f"the function {bolt.name!r} takes over {_counted(count, 'key')} as values of "
            f"{fields}. Any key that is something else stays unused, until "
            f"`anybolt state reset FILE {shlex.quote(bolt.name)}` discards them all"
        )
    if stored.tasks != bolt.tasks:
        try:
            revision.replace_logs(bolt.name, function_keys.moved(logs, by, bolt.tasks))
        except MisfitError as error:
            raise RescaleError(str(error)) from None
        _note_move(revision, bolt, _counted(count, "key"))


def _route_again(revision: Revision, topology: Topology, name: str) -> None:
    """A key's tuples were all with one task, so they keep their order. What it emitted goes on."""
    routed, last = [], topology.components[name].tasks - 1
    for tuples in revision.in_flight:
        sender, receiver = tuples.envelope.sender, tuples.envelope.receiver
        if sender[0] == name and sender[1] > last:
            tuples = InFlight(replace(tuples.envelope, sender=(name, last)), tuples.rows)
        if not (receiver and receiver[0] == name):
            routed.append(tuples)
            continue
        try:  # A number is from a time when the bolt was an exact sink.
            routed += regrouped(InFlight(replace(tuples.envelope, number=0), tuples.rows), topology)
        except MisfitError as error:
            raise StateError(
                f"the tuples in flight to {name!r} no longer fit, since {error}. "
                "Change the topology back, and let them finish first"
            ) from error
    revision.in_flight = routed


def _merge_records(revision: Revision, bolt: Component) -> TimeRecord | None:
    """The first task takes over what all had. Return their times, if they go by event time."""
    tables = revision.records, revision.retired
    old = [it for table in tables for task, it in table.items() if task[0] == bolt.name]
    times = _merged_times([it.times for it in old if it.times])
    revision.clear_records(bolt.name)
    for index in range(bolt.tasks):
        task = bolt.name, index
        record = revision.retired.pop(task, None) or revision.records.get(task, TaskRecord())
        if index == 0:
            record = replace(
                record,
                may_repeat=sum(it.may_repeat for it in old),
                has_memory=any(it.has_memory for it in old),
                times=times,
            )
        elif times:
            record = replace(record, times=TimeRecord(times.watermark, times.greatest))
        if record != TaskRecord():
            revision.records[task] = record
    return times


def _merged_times(records: list[TimeRecord]) -> TimeRecord | None:
    if not records:
        return None
    return TimeRecord(
        max(it.watermark for it in records),
        max(it.greatest for it in records),
        tuple(latest_heard(records).values()),
        sum(it.believed for it in records),
        sum(it.suspected for it in records),
        tuple(sorted({time for it in records for time in it.recent})),
        tuple(sorted((each for it in records for each in it.suspects), key=lambda it: it[1])),
    )


def _forget_as_origin(revision: Revision, name: str) -> None:
    """A task's latest time says nothing of the keys that it has now, whose times may be earlier.

    A bolt that goes by event time needs none of this: windows below it go by its watermark.
    """

    def kept(origin: Origin | None) -> Origin | None:
        return None if origin and origin[0] == name else origin

    for table in revision.records, revision.retired:
        for task, record in table.items():
            if times := record.times:
                heard = tuple(it for it in times.heard if kept(it.origin))
                suspects = tuple((kept(origin), time) for origin, time in times.suspects)
                table[task] = replace(record, times=replace(times, heard=heard, suspects=suspects))
    revision.in_flight = [
        InFlight(replace(it.envelope, origin=kept(it.envelope.origin)), it.rows)
        for it in revision.in_flight
    ]
