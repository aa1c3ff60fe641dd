"""The ways by which tuples reach each window or join."""

from collections.abc import Container, Mapping
from dataclasses import dataclass

from anybolt.topology.model import Topology
from anybolt.topology.traits import Traits
from anybolt_bridge.messages import Timing


@dataclass(frozen=True, slots=True)
class Catchment:
    """It reaches up to the spouts, or to other windows, which are the origins of their results."""

    components: list[str]  # in topological order, so the bolt itself is last
    spouts: list[str]
    hidden: set[str]  # spouts whose tuples all get another origin on the way
    windows: list[str]  # those that go by event time
    task_origins: list[str]  # bolts of which each task is an origin, even before it has emitted
    floors: list[str]  # the windows whose floors the bolt's watermark must not pass

    @staticmethod
    def of(
        bolt: str, topology: Topology, timings: Mapping[str, Timing], is_awaited: bool
    ) -> "Catchment":
        """`is_awaited`: a bolt below waits for its floor, so it may borrow that one's times."""
        known = topology.components
        components = _above(bolt, topology, timings)
        spouts = [name for name in components if known[name].role == "spout"]
        above = [name for name in components[:-1] if name in timings]
        windows = [name for name in above if timings[name].lateness is not None]
        loose = [name for name in components if Traits(topology, known[name]).never_anchors]
        coordinated = [name for name in components if known[name].coordinated]
        hidden = set(spouts).difference(_above(bolt, topology, [*above, *loose, *coordinated]))
        others = [name for name in above if name not in windows] + loose
        # Alone below fixed windows, it can go by their results, even in another unit of time.
        is_alone = len(spouts) + len(above) == 1 and not is_awaited
        floors = [name for name in windows if not (is_alone and timings[name].in_order)]
        return Catchment(components, spouts, hidden, windows, others, floors)


def catchments(topology: Topology, timings: Mapping[str, Timing]) -> dict[str, Catchment]:
    """For each bolt that goes by event time, in topological order."""
    found: dict[str, Catchment] = {}
    for name in reversed(topology.components):
        if name in timings and timings[name].lateness is not None:
            is_awaited = any(name in it.floors for it in found.values())
            found[name] = Catchment.of(name, topology, timings, is_awaited)
    return dict(reversed(found.items()))


def traced(topology: Topology, timings: Mapping[str, Timing]) -> set[str]:
    """The components whose tuples need origins. A bolt that attaches later may be a window."""
    bolts = [
        name
        for name, it in topology.components.items()
        if (name in timings and timings[name].lateness is not None) or (it.attach and it.inputs)
    ]
    return {name for bolt in bolts for name in _above(bolt, topology, timings)}


def _above(bolt: str, topology: Topology, ends: Container[str]) -> list[str]:
    """The bolt and all that feeds it, as far up as any of `ends`."""
    reached = {bolt}
    for name, component in reversed(topology.components.items()):
        if name == bolt or (name in reached and name not in ends):
            reached.update(it.source for it in component.inputs)
    return [name for name in topology.components if name in reached]
