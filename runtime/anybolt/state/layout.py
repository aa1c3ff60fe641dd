"""Which task holds which keys."""

import json
from typing import NamedTuple

from anybolt.state.errors import StateError
from anybolt.topology.model import Component


class Layout(NamedTuple):
    """How a component's tuples are shared among its tasks. Their sources make no difference."""

    tasks: int
    inputs: str  # JSON: each different grouping, with its fields or its class

    @staticmethod
    def of(component: Component) -> "Layout":
        ways = sorted({(it.grouping, it.by, it.custom or "") for it in component.inputs})
        inputs = [[grouping, *by, *filter(None, [custom])] for grouping, by, custom in ways]
        return Layout(component.tasks, json.dumps(inputs))


def check_layout(component: Component, stored: Layout) -> None:
    wanted = Layout.of(component)
    if stored.tasks != wanted.tasks:
        change = f"{stored.tasks} tasks, and it now has {wanted.tasks}"
        fix = f"Set `tasks: {stored.tasks}` on it (`parallelism` may change freely)"
    elif stored != wanted:
        change = f"the groupings {stored.inputs}, and it now has {wanted.inputs}"
        fix = "Change it back"
    else:
        return
    if {each.grouping for each in component.inputs} == {"fields"}:
        fix += (
            ", or, if its keys are the values that it is grouped by, move them with "
            "`anybolt state dump FILE | anybolt state restore FILE - --repartition`"
        )
    raise StateError(
        f"the state of {component.name!r} was stored with {change}, so keys would reach tasks that "
        f"don't hold them. {fix}, or rename the component, or discard all state with --fresh"
    )
