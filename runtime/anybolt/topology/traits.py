"""What the runtime needs to know about a component. A built-in answers for itself."""

from pathlib import Path

from anybolt.topology.model import Component, Topology
from anybolt.topology.registry import builtin_of


class Traits:
    def __init__(self, topology: Topology, component: Component) -> None:
        self._topology = topology
        self._component = component
        self.directory = str(Path(topology.directory, component.cwd))
        self.spec = builtin_of(component)

    @property
    def max_retries(self) -> int | None:
        """How often the worker retries this spout's tuples. With None, a fail goes to the spout."""
        given = self._topology.settings(self._component).max_retries
        if self.spec and (given is None or self.spec.max_retries is None):
            return self.spec.max_retries
        return given

    @property
    def is_finite(self) -> bool:
        """It is a spout that is known to come to an end."""
        return bool(self.spec and self.spec.finite(self.spec.parse(self._component)))

    @property
    def is_sink(self) -> bool:
        """It is a built-in bolt that takes tuples out of the topology."""
        return bool(self.spec and self.spec.is_sink)

    @property
    def uses_stdio(self) -> bool:
        return bool(self.spec and self.spec.uses_stdio(self.spec.parse(self._component)))

    @property
    def may_start_over(self) -> bool:
        """It is a spout whose next process repeats its input, unless it has stored a position."""
        it = self._component
        return it.role == "spout" and (self.spec.starts_over if self.spec else not it.stateless)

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
