"""What is lost when executors restart, for a request that has to ask first."""

from collections.abc import Sequence

from anybolt.cluster.errors import RefusedError
from anybolt.cluster.supervisor.jobs import JobContext
from anybolt.placement.changes import starting_over
from anybolt.placement.scheduler import PlacedExecutor
from anybolt.topology.traits import Traits


def check_restart(run: JobContext, ended: Sequence[PlacedExecutor], drop_state: bool) -> None:
    """Raises RefusedError."""
    topology = run.pool.topology
    components = [topology.components[name] for name in {it.component: 0 for it in ended}]
    for component in components:
        if why := Traits(topology, component).irreplaceable():
            raise RefusedError(f"this would restart the spout {component.name!r}, and {why}")
    if drop_state:
        return
    costs = [
        f"restart the spout {name!r}, which has stored no position and may repeat its input"
        for name in starting_over(topology, ended, run.pool.tasks_with_state())
    ]
    forgetful = [repr(it.name) for it in components if it.role == "bolt" and not it.stateless]
    if forgetful:
        costs.append(f"restart {', '.join(forgetful)} and lose what is held in memory there")
    if costs:
        raise RefusedError(
            f"this would {'; and '.join(costs)}. Add --drop-state to accept that, or set "
            "`stateless: true` on a component of your own whose restart loses nothing"
        )
