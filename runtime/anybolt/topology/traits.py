"""What the runtime needs to know about a component. A connector answers for itself."""

from functools import cached_property
from pathlib import Path

from anybolt.topology.connector import DEFAULT_RETRIES
from anybolt.topology.model import Component, Topology, config_key
from anybolt.topology.registry import connector_of


class Traits:
    def __init__(self, topology: Topology, component: Component) -> None:
        self._topology = topology
        self._component = component
        self.directory = str(Path(topology.directory, component.cwd))
        self.spec = connector_of(component)

    @property
    def max_retries(self) -> int | None:
        """How often the worker retries this spout's tuples. With None, a fail goes to the spout."""
        given = self._topology.settings(self._component).max_retries
        if self.spec and (given is None or self.spec.max_retries is None):
            return self.spec.max_retries
        return DEFAULT_RETRIES if given is None and self._topology.state is not None else given

    @property
    def retry_limit(self) -> int:
        """For what the worker does retry here: the component's own setting, or else its spouts'."""
        topology, own = self._topology, config_key("max_retries")
        if (given := self._component.config.get(own)) is not None:
            return int(given)
        limits = [Traits(topology, spout).max_retries for spout in self._spouts]
        if set_limits := [limit for limit in limits if limit is not None]:
            return max(set_limits)
        shared = topology.settings().max_retries
        return DEFAULT_RETRIES if shared is None else shared

    @property
    def has_finite_input(self) -> bool:
        """A spout that feeds it is known to end, or the user has set a limit to outages."""
        topology, limit = self._topology, config_key("max_outage_secs")
        return any(Traits(topology, spout).is_finite for spout in self._spouts) or any(
            limit in topology.config_for(it) for it in [self._component, *self._spouts]
        )

    @property
    def inexact(self) -> str | None:
        """Why a connector lies outside the promise of exactly once, if it does."""
        return self.spec.inexact(self.spec.parse(self._component)) if self.spec else None

    @cached_property
    def _spouts(self) -> list[Component]:
        """Those whose tuples can reach it. For a spout, that is itself."""
        components, above = self._topology.components, {self._component.name}
        for component in reversed(components.values()):
            if component.name in above:
                above.update(it.source for it in component.inputs)
        return [it for it in components.values() if it.name in above and it.role == "spout"]

    @property
    def is_sink(self) -> bool:
        """It is a connector bolt that takes tuples out of the topology."""
        return bool(self.spec and self.spec.is_sink)

    @property
    def rescales(self) -> bool:
        """The runtime knows its keys, so its state can follow a change of `tasks`."""
        return bool(self._component.is_function or (self.spec and self.spec.rescaler))

    @property
    def never_anchors(self) -> bool:
        return bool(self.spec and not self.spec.anchors(self.spec.parse(self._component)))

    @property
    def uses_stdio(self) -> bool:
        return bool(self.spec and self.spec.uses_stdio(self.spec.parse(self._component)))

    @property
    def may_start_over(self) -> bool:
        """It is a spout whose next process repeats its input, unless it has stored a position."""
        it, spec = self._component, self.spec
        return it.role == "spout" and not (spec.stateless(spec.parse(it)) if spec else it.stateless)

    @property
    def is_finite(self) -> bool:
        """It is a connector that is known to come to the end of its input."""
        return bool(self.spec and self.spec.finite(self.spec.parse(self._component)))

    @property
    def callers(self) -> list[str]:
        """The spouts that this component's tuples go back to."""
        topology, caller = self._topology, self.spec and self.spec.answers_to
        spouts = [it.name for it in topology.components.values() if caller and it.use == caller]
        return [name for name in spouts if self._component.name in topology.downstream(name)]

    def irreplaceable(self) -> str | None:
        """Why a new process could not take over from this component's, if so."""
        spec = self.spec
        return spec.irreplaceable(spec.parse(self._component), self.directory) if spec else None


def outside_the_promise(topology: Topology) -> list[str]:
    """For a topology with `state:`, what a run does not do exactly once."""
    if topology.state is None:
        return []
    if topology.settings().acker_executors == 0:
        return [
            "tracking is off (topology.acker.executors: 0), so a crash may lose or repeat tuples"
        ]
    reasons = [(it, Traits(topology, it).inexact) for it in topology.components.values()]
    return [f"{it.role} {it.name!r} is not exactly once: {why}" for it, why in reasons if why]
