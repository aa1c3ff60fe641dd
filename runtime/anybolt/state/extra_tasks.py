"""A rebalance may have given a bolt more tasks than the topology's file does.

If that run was killed, tuples wait for those tasks. An exact sink's have their task's numbers, and
cannot move to another.
"""

from contextlib import suppress
from pathlib import Path

from anybolt.state.database import exists
from anybolt.state.errors import StateError
from anybolt.state.store import Tell, opened
from anybolt.topology.model import Topology
from anybolt.topology.resizing import with_size
from anybolt.topology.traits import Traits


def with_tasks_in_use(topology: Topology, tell: Tell) -> Topology:
    """Bolts with no state keep their extra tasks, for as long as a run starts with such tuples."""
    for name, tasks in _in_use(topology).items():
        executors = topology.components[name].parallelism
        with suppress(ValueError):  # no rebalance made those, and the check of the state says so
            topology = with_size(topology, name, tasks, executors)
            tell(f"{name!r} keeps its {tasks} tasks for this run, since tuples wait for them")
    return topology


def _in_use(topology: Topology) -> dict[str, int]:
    if topology.state is None or not exists(directory := Path(topology.directory, topology.state)):
        return {}
    with suppress(StateError, OSError), opened(directory, read_only=True) as store:
        layouts, with_state = store.layouts(), {name for name, _ in store.tasks()}
        shrunk = {
            name: layouts[name].tasks
            for name, it in topology.components.items()
            if name in layouts
            and name not in with_state
            and layouts[name].tasks > it.tasks
            and not Traits(topology, it).rescales
        }
        tuples = store.last_checkpoint().in_flight if shrunk else []
        awaited = {it.envelope.holder[0] for it in tuples if it.envelope.receiver}
        return {name: tasks for name, tasks in shrunk.items() if name in awaited}
    return {}  # claiming the directory reports what is wrong with it
