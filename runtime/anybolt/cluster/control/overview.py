"""A running topology, as plain data."""

from msgspec import Struct
from msgspec.structs import replace

from anybolt.cluster.control.health import Health
from anybolt.cluster.control.progress import Lag, Watermark
from anybolt.core.executors.stats import Totals
from anybolt.core.lifecycle import Stage
from anybolt.placement.scheduler import Assignment
from anybolt.topology.model import Attach, Component, Topology
from anybolt.topology.secrets import mask_for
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
    # The defaults are for a supervisor that was started before an upgrade.
    reloading: bool = False
    health: Health = Health("unknown", "it was started by an older version of anybolt")
    dead_letters: int = 0  # that wait, from this run and earlier ones
    lags: dict[str, Lag] = {}  # by spout
    watermarks: dict[str, Watermark] = {}  # by bolt, for those that go by event time
    checkpoint_age_secs: float | None = None  # 0 if it has everything; None without `state:`


def without_secrets(topology: Topology) -> Topology:
    """Its shape alone. Viewers need none of the commands, paths, options or config."""

    def shown(component: Component) -> Component:
        return replace(
            component,
            command=component.command and (),
            python=component.python and (),
            node=component.node and (),
            function=None,
            interpreter=None,
            attach=component.attach and Attach(endpoint=""),
            inputs=tuple(replace(it, custom=None, custom_options={}) for it in component.inputs),
            options={},
            env={},
            cwd=".",
            config={},
        )

    return Topology(
        name=topology.name,
        directory=topology.directory,
        components={name: shown(component) for name, component in topology.components.items()},
        state=topology.state and mask_for(topology.secrets)(topology.state),
    )
