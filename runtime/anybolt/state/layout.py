"""What a component was when its state was stored: its kind, and which task holds which keys."""

import json
import shlex
from typing import NamedTuple
from zlib import crc32

from anybolt.state.errors import StateError
from anybolt.topology.model import Component, Input, share_a_key


class Layout(NamedTuple):
    """How a component's tuples are shared among its tasks. Their sources make no difference."""

    tasks: int
    inputs: str  # JSON: each different grouping, with its fields or its class
    keyed: bool = False  # it is a function, whose keys are the values that it is grouped by

    @staticmethod
    def of(component: Component) -> "Layout":
        ways = sorted({(it.grouping, it.by, it.custom or "") for it in component.inputs})
        inputs = [_spelled(*way) for way in ways]
        keyed = component.is_function and share_a_key(component.inputs)
        return Layout(component.tasks, json.dumps(inputs), keyed)

    def places_keys_as(self, other: "Layout") -> bool:
        return self.tasks == other.tasks and (self.tasks == 1 or self.inputs == other.inputs)


class Outline(NamedTuple):
    """What a dump leaves out, and format 1 lacks."""

    kind: str  # as messages name it. A user's program may change freely, even its language
    inputs: list[tuple[str, str, str]]  # the source, the stream and the grouping of each
    definition: int = 0  # a spout's checksum, by which it is known under another name

    @staticmethod
    def of(component: Component) -> "Outline":
        role, use = component.role, component.use
        inputs = [(it.source, it.stream, _grouping(it)) for it in component.inputs]
        runs = (
            component.command or component.node or component.go,
            component.python,
            component.options,
        )
        definition = repr((*runs, component.config, component.env)).encode()
        kind = f"the built-in {role} {use}" if use else f"a {role} of your own"
        return Outline(kind, inputs, crc32(definition) if role == "spout" else 0)


def _spelled(grouping: str, by: tuple[str, ...], custom: str | None) -> list[str]:
    return [grouping, *by, *filter(None, [custom])]


def _grouping(it: Input) -> str:
    return json.dumps(_spelled(it.grouping, it.by, it.custom))


def check_kind(component: Component, outline: Outline | None) -> None:
    """Raise StateError unless the component is of the kind that stored its state."""
    wanted = Outline.of(component).kind
    if outline and outline.kind != wanted:
        problem = f"by {outline.kind}, and it is now {wanted}, which cannot go on from that"
        raise refusal(component, problem)


def check_layout(component: Component, stored: Layout, outline: Outline | None) -> None:
    """Raise StateError unless each key would reach the task that it did."""
    change = regrouping(component, stored, outline) if component.tasks > 1 else None
    if stored.tasks != component.tasks:
        change = f"`tasks: {stored.tasks}`, and it now has {component.tasks}"
    if change:
        problem = f"with {change}, so keys would reach tasks that don't hold them"
        raise refusal(component, problem, _way_back(component, stored))


def refusal(component: Component, problem: str, fix: str = "Change it back") -> StateError:
    name = component.name
    afresh = "start empty"
    if component.role == "spout":
        afresh = "forget its position, so that what it reads again counts again,"
    return StateError(
        f"the state of {name!r} was stored {problem}. {fix}, or have it {afresh} with "
        f"`anybolt state reset FILE {shlex.quote(name)}`, or discard all state with --fresh"
    )


def regrouping(component: Component, stored: Layout, outline: Outline | None) -> str | None:
    """What has changed in how its inputs are grouped, if anything."""
    wanted, inputs = Layout.of(component), outline.inputs if outline else []
    before = {(source, stream): grouping for source, stream, grouping in inputs}
    now = {(it.source, it.stream): _grouping(it) for it in component.inputs}
    for key, grouping in now.items():
        if before.get(key, grouping) != grouping:
            return f"the grouping {before[key]} from {key[0]!r}, and it now has {grouping}"
    only_comes_or_goes = before and (before.keys() <= now.keys() or now.keys() <= before.keys())
    if stored.inputs != wanted.inputs and not only_comes_or_goes:
        return f"the groupings {stored.inputs}, and it now has {wanted.inputs}"
    return None


def _way_back(component: Component, stored: Layout) -> str:
    wanted = Layout.of(component)
    if stored.tasks == wanted.tasks:
        return "Change it back"
    fix = f"Set `tasks: {stored.tasks}` on it (`parallelism` may change freely)"
    by_fields = {each.grouping for each in component.inputs} == {"fields"}
    if by_fields and not component.use and (stored.tasks == 1 or stored.inputs == wanted.inputs):
        fix += ", or, if its keys hold the values that it is grouped by, move them with "
        fix += repartition_command(component.name)
    return fix


def repartition_command(name: str) -> str:
    dump = f"anybolt state dump FILE -c {shlex.quote(name)}"
    return f"`{dump} | anybolt state restore FILE - --repartition`"
