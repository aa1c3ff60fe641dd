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
        self.last = {it for it in coordinated if coordinated.isdisjoint(topology.downstream(it))}
        self.last_tasks = [task_ids[name] for name in self.last]
        self.repeating: set[str] = set()  # the bolts that see a retried request once for each try
        self.replayed: set[str] = set()  # the bolts below a spout that may replay by itself
        self.unique_ids: set[str] = set()  # the spouts that never use an id twice
        for name, component in components.items() if coordinated else ():
            for stream in component.streams:
                if bolts := [it for it in topology.downstream(name, stream) if it in coordinated]:
                    self.bolts_below[name, stream] = [task_ids[bolt] for bolt in bolts]
            traits, below = Traits(topology, component), topology.downstream(name)
            if component.role != "spout" or coordinated.isdisjoint(below):
                continue
            if traits.max_retries is not None:
                self.retried.update(below)
                self.aborts_to[name] = [bolt for bolt in below if bolt in coordinated]
                self._find_repeating(topology, name)
            elif traits.spec:
                self.unique_ids.add(name)
            else:
                self.replayed.update(below)

    def _find_repeating(self, topology: Topology, spout: str) -> None:
        for bolt in topology.components.values():
            if any(
                (it.source, it.stream) in self.bolts_below
                if it.source == spout
                else it.source in self.repeating - self.last
                for it in bolt.inputs
            ):
                self.repeating.add(bolt.name)
