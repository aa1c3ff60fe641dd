"""The ways by which tuples reach each window or join."""

from collections.abc import Mapping
from dataclasses import dataclass

from anybolt.topology.model import Topology
from anybolt_bridge.messages import Timing


@dataclass(frozen=True, slots=True)
class Catchment:
    """It reaches up to the spouts, or to other windows, which are the origins of their results."""

    components: list[str]  # in topological order, so the bolt itself is last
    spouts: list[str]
    windows: list[str]  # those that go by event time
    other_windows: list[str]  # those that go by count or by the clock
    floors: list[str]  # the windows whose floors the bolt's watermark must not pass

    @staticmethod
    def of(bolt: str, topology: Topology, timings: Mapping[str, Timing]) -> "Catchment":
        reached = {bolt}
        for name, component in reversed(topology.components.items()):
            if name == bolt or (name in reached and name not in timings):
                reached.update(it.source for it in component.inputs)
        components = [name for name in topology.components if name in reached]
        spouts = [name for name in components if topology.components[name].role == "spout"]
        above = [name for name in components[:-1] if name in timings]
        windows = [name for name in above if timings[name].lateness is not None]
        # Alone below fixed windows, it can go by their results, even in another unit of time.
        is_alone = len(spouts) + len(above) == 1
        floors = [name for name in windows if not (is_alone and timings[name].in_order)]
        others = [name for name in above if name not in windows]
        return Catchment(components, spouts, windows, others, floors)


def catchments(topology: Topology, timings: Mapping[str, Timing]) -> dict[str, Catchment]:
    """For each bolt that goes by event time, in topological order."""
    return {
        name: Catchment.of(name, topology, timings)
        for name in topology.components
        if name in timings and timings[name].lateness is not None
    }


def traced(topology: Topology, timings: Mapping[str, Timing]) -> set[str]:
    """The components whose tuples need origins. A bolt that attaches later may be a window."""
    bolts = [
        name
        for name, it in topology.components.items()
        if (name in timings and timings[name].lateness is not None) or (it.attach and it.inputs)
    ]
    return {name for bolt in bolts for name in Catchment.of(bolt, topology, timings).components}
