"""Assignments for a running topology, and what a change of one costs."""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from anybolt.placement.scheduler import Assignment, PlacedExecutor, schedule
from anybolt.topology.model import Attach, Topology
from anybolt.topology.traits import Traits


def assign(
    topology: Topology, pinned: Collection[str] = (), previous: Assignment | None = None
) -> Assignment:
    """The `pinned` components go to worker 0."""
    workers = topology.settings().workers
    if workers > 1:
        pinned = {*pinned, *_sharing_request_ids(topology)}
    if pinned:
        # The scheduler leaves an attached component in the worker that has it.
        fixed = {
            name: replace(topology.components[name], attach=Attach(endpoint="")) for name in pinned
        }
        topology = replace(topology, components=topology.components | fixed)
        if previous is None:
            spread = schedule(topology, 1).executors
            previous = Assignment(1, tuple(it for it in spread if it.component in pinned))
    return schedule(topology, workers, previous)


def _sharing_request_ids(topology: Topology) -> list[str]:
    """Spouts whose tasks must share a worker, where requests with one id can take turns."""
    coordinated = {name for name, it in topology.components.items() if it.coordinated}
    return [
        name
        for name, it in topology.components.items()
        if it.role == "spout"
        and it.parallelism > 1
        and coordinated.intersection(topology.downstream(name))
    ]


def ended(
    old: Assignment, new: Assignment, classic: Collection[tuple[str, int]]
) -> list[PlacedExecutor]:
    """The executors that a move from `old` to `new` ends.

    `classic` has the components, each with a worker, whose processes host one task each.
    """
    kept = set(new.executors)
    places = {(task, it.worker) for it in kept for task in it.tasks}
    gone = []
    for executor in old.executors:
        if (executor.component, executor.worker) in classic:
            moving = [task for task in executor.tasks if (task, executor.worker) not in places]
            gone += [replace(executor, tasks=(task,)) for task in moving]
        elif executor not in kept:
            gone.append(executor)
    return gone


def starting_over(
    topology: Topology, gone: Iterable[PlacedExecutor], with_state: Collection[tuple[str, int]]
) -> list[str]:
    """The spouts among `gone` whose successors cannot know how far they had come.

    `with_state` has the tasks with stored state, as a component and an index within it.
    """
    names, task_ids = set(), topology.task_ids()
    for executor in gone:
        spout = topology.components[name := executor.component]
        if Traits(topology, spout).may_start_over:
            keys = [(name, task - task_ids[name].start) for task in executor.tasks]
            if not all(key in with_state for key in keys):
                names.add(name)
    return sorted(names)
