"""Other numbers of workers and executors for a topology that is running."""

from collections.abc import Mapping
from contextlib import suppress

from msgspec.structs import replace

from anybolt.topology.connector_use import mistakes_in
from anybolt.topology.definition import MAX_TASKS
from anybolt.topology.model import Component, Topology, config_key
from anybolt.topology.registry import connector_of

_ANY_TASK = ("shuffle", "local_or_shuffle", "none")
_BY_TASK = ("all", "direct", "custom")


def resized(topology: Topology, workers: int | None, executors: Mapping[str, int]) -> Topology:
    """A bolt gets more tasks if it needs them. Raises ValueError, with a message for the user."""
    components = dict(topology.components)
    for name, count in executors.items():
        if name not in components:
            raise ValueError(f"there is no component {name!r}; there are {', '.join(components)}")
        if count < 1:
            raise ValueError(f"{name!r} needs at least 1 executor, not {count}")
        if count > components[name].tasks:
            components[name] = _grown(components[name], count, topology)
        components[name] = replace(components[name], parallelism=count)
    if sum(it.tasks for it in components.values()) > MAX_TASKS:
        raise ValueError(f"a topology may have at most {MAX_TASKS:,} tasks")
    config = topology.config | ({config_key("workers"): workers} if workers else {})
    return replace(topology, components=components, config=config)


def with_size(topology: Topology, name: str, tasks: int, executors: int) -> Topology:
    """One component gets at least that many tasks. Raises ValueError, as `resized` does."""
    return resized(resized(topology, None, {name: tasks}), None, {name: executors})


def with_sizes_of(running: Topology, written: Topology, new: Topology) -> Topology:
    """`new`, with what rebalances have made of each number that it leaves as it was `written`."""
    workers = running.settings().workers
    if workers != written.settings().workers == new.settings().workers:
        new = resized(new, workers, {})
    for name in new.components.keys() & written.components.keys():
        size = _size(running, name)
        if size != _size(written, name) == _size(new, name):
            with suppress(ValueError):  # it has become something that cannot have as many
                new = with_size(new, name, *size)
    return new


def _size(topology: Topology, name: str) -> tuple[int, int]:
    return topology.components[name].tasks, topology.components[name].parallelism


def _grown(component: Component, tasks: int, topology: Topology) -> Component:
    grown = replace(_grouped_by_its_keys(component), tasks=tasks, parallelism=tasks)
    if why := _why_fixed(component) or " ".join(mistakes_in(grown, topology)):
        raise ValueError(
            f"{component.name!r} cannot have {tasks} executors, only up to {component.tasks}: {why}"
        )
    return grown


def _why_fixed(component: Component) -> str | None:
    """Where more tasks could give other results, that has to be written in the topology."""
    if component.role == "spout":
        return "a spout's `tasks` decides how its input is shared out"
    fix = "To give it more, set its `tasks` in the topology and reload"
    if component.coordinated:
        return f"each task of a coordinated bolt finishes every request. {fix}"
    if component.attach:
        return f"you start its processes yourself. {fix}"
    for it in component.inputs:
        if it.grouping in _BY_TASK:
            return f"with `grouping: {it.grouping}`, more tasks may give other results. {fix}"
    return None


def _grouped_by_its_keys(component: Component) -> Component:
    """One task needs no grouping, so its inputs may have none."""
    spec = connector_of(component)
    if not spec or component.tasks > 1:
        return component
    inputs, options = list(component.inputs), spec.parse(component)
    for at, it in enumerate(inputs):
        if it.grouping in _ANY_TASK and (key := spec.key_fields(options, at)):
            inputs[at] = replace(it, grouping="fields", by=tuple(key))
    return replace(component, inputs=tuple(inputs))
