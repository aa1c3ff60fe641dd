"""A running topology, as plain data."""

from msgspec import Struct
from msgspec.structs import replace

from anybolt.core.executors.stats import Totals
from anybolt.core.lifecycle import Stage
from anybolt.placement.scheduler import Assignment
from anybolt.topology.model import Component, Topology
from anybolt.worker.report import WorkerReport


class WorkerPlace(Struct):
    index: int
    pid: int | None  # None while it is down
    host: str | None  # its node's address, on Ray
    restarts: int


class Overview(Struct):
    name: str  # it has a suffix if the topology's own name was taken
    stage: Stage
    active: bool  # False once it has been deactivated
    rebalancing: bool
    started_at: float  # in seconds since the epoch
    pid: int  # of the supervisor
    topology: Topology  # see `without_secrets`
    assignment: Assignment
    workers: list[WorkerPlace]
    reports: list[WorkerReport]  # of the workers that are up; an executor counts from its start
    totals: dict[str, Totals]  # from the topology's start, through restarts and rebalances


def without_secrets(topology: Topology) -> Topology:
    """Leave out all that `${VAR}` may have filled: options, arguments, environment and config."""

    def shown(component: Component) -> Component:
        return replace(
            component,
            command=component.command and component.command[:1],
            python=component.python and component.python[:1],
            inputs=tuple(replace(it, custom_options={}) for it in component.inputs),
            options={},
            env={},
            config={},
        )

    components = {name: shown(component) for name, component in topology.components.items()}
    return replace(topology, components=components, config={}, packages=())
