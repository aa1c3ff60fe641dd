"""State belongs to a name. This notices a component that may have a new one, and moves it there."""

import shlex
from typing import Any

from msgspec.structs import replace

from anybolt.core.records import InFlight, TaskRecord
from anybolt.state.errors import StateError
from anybolt.state.layout import Outline
from anybolt.state.revision import Revision
from anybolt.topology.model import Component, Topology


def check_not_renamed(revision: Revision, topology: Topology) -> None:
    """Raise StateError if a component with something to lose has gone, and one like it has come."""
    new = [it for name, it in topology.components.items() if name not in revision.layouts]
    for old in sorted(_with_something_to_lose(revision) - topology.components.keys()):
        if heirs := [it for it in new if _could_be(it, old, revision)]:
            raise _refusal(old, heirs)


def _with_something_to_lose(revision: Revision) -> set[str]:
    envelopes = [tuples.envelope for tuples in revision.in_flight]
    tasks = [task for it in envelopes for task in (it.sender, it.receiver) if task]
    return {name for name, _ in (*revision.tasks(), *tasks)} & revision.layouts.keys()


def _could_be(component: Component, old: str, revision: Revision) -> bool:
    outline, now = revision.outlines.get(old), Outline.of(component)
    if old in revision.absent:  # A run has done without it, so only the very same spout is suspect.
        return component.role == "spout" and outline == now
    if outline:
        return outline.kind == now.kind
    was_spout = revision.layouts[old].inputs == "[]"
    return was_spout == (component.role == "spout")


def _refusal(old: str, heirs: list[Component]) -> StateError:
    role, names = heirs[0].role, [shlex.quote(it.name) for it in heirs]
    harm = "start over, and its input would count twice" if role == "spout" else "start empty"
    return StateError(
        f"the {role} {old!r} has stored state but is gone from the topology, and "
        f"{' or '.join(repr(it.name) for it in heirs)} may be its new name. It would then {harm}. "
        "If it was renamed, move its state with `anybolt state rename FILE "
        f"{shlex.quote(old)} {names[0] if len(names) == 1 else 'NEW'}`. If not, say what is new "
        f"with `anybolt state reset FILE {' '.join(names)}`"
    )


def rename(revision: Revision, old: str, new: str) -> None:
    """Give all that is stored under one name to another, or raise StateError."""
    if old not in revision.layouts:
        known = ", ".join(sorted(revision.layouts))
        raise StateError(f"no component {old!r} has run on this state; there are {known}")
    if any(name == new for name, _ in revision.tasks()):
        raise StateError(
            f"{new!r} has state of its own. To replace that, first discard it with "
            f"`anybolt state reset FILE {shlex.quote(new)}`"
        )
    if new in _with_something_to_lose(revision):
        raise StateError(f"{new!r} has tuples in flight of its own. Let a run finish them first")

    def named(it: tuple[Any, ...] | None) -> Any:
        """A task, an origin and an input each start with a component's name."""
        return (new, *it[1:]) if it and it[0] == old else it

    def record_of(record: TaskRecord) -> TaskRecord:
        if not (times := record.times):
            return record
        heard = tuple(it._replace(origin=named(it.origin)) for it in times.heard)
        suspects = tuple((named(origin), time) for origin, time in times.suspects)
        return replace(record, times=replace(times, heard=heard, suspects=suspects))

    def tuples_of(tuples: InFlight) -> InFlight:
        places = ("sender", "receiver", "direct", "origin")
        names = {place: named(getattr(tuples.envelope, place)) for place in places}
        return InFlight(replace(tuples.envelope, **names), tuples.rows)

    revision.forget(new)
    revision.move(old, new)
    revision.records = {named(task): record_of(it) for task, it in revision.records.items()}
    revision.retired = {named(task): record_of(it) for task, it in revision.retired.items()}
    revision.in_flight = list(map(tuples_of, revision.in_flight))
    for name, outline in revision.outlines.items():
        revision.outlines[name] = outline._replace(inputs=list(map(named, outline.inputs)))
