"""The ways through a topology that lead to coordinated bolts."""

from anybolt.topology.model import Topology
from anybolt.topology.traits import Traits


class RequestPaths:
    def __init__(self, topology: Topology) -> None:
        components, task_ids = topology.components, topology.task_ids()
        coordinated = {name for name, it in components.items() if it.coordinated}
        # For each component and stream that reaches any: the coordinated bolts' tasks, in order.
        self.bolts_below: dict[tuple[str, str], list[range]] = {}
        self.retried: set[str] = set()  # the bolts below a spout that the worker retries
        self.aborts_to: dict[str, list[str]] = {}  # for such a spout, the coordinated ones
        for name, component in components.items() if coordinated else ():
            for stream in component.streams:
                if bolts := [it for it in topology.downstream(name, stream) if it in coordinated]:
                    self.bolts_below[name, stream] = [task_ids[bolt] for bolt in bolts]
            if component.role == "spout" and Traits(topology, component).max_retries is not None:
                self.retried.update(below := topology.downstream(name))
                self.aborts_to[name] = [bolt for bolt in below if bolt in coordinated]
