"""For built-ins that need all tuples of one key to reach one task."""

from collections.abc import Sequence

from anybolt.topology.model import Component


def regrouping(component: Component, key: Sequence[str]) -> str | None:
    """What to tell the user, if the inputs may spread a key over several tasks."""
    routes = {(each.grouping, tuple(each.by)) for each in component.inputs}
    grouping, by = min(routes)
    meets = grouping == "global" or (grouping == "fields" and set(by) <= set(key))
    if component.tasks == 1 or (meets and len(routes) == 1):
        return None
    fix = f"fields, by: [{', '.join(key)}]" if key else "global"
    return f"Give each input `grouping: {fix}`."
