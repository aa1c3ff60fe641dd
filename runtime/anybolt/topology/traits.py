"""What the runtime needs to know about a component. A built-in answers for itself."""

from pathlib import Path

import msgspec

from anybolt.connectors.rpc.spec import callers
from anybolt.topology.model import Component, Topology
from anybolt.topology.registry import builtin, max_retries


class Traits:
    def __init__(self, topology: Topology, component: Component) -> None:
        self._topology = topology
        self._component = component
        self._spec = spec = builtin(component.use) if component.use else None
        self._options = spec and msgspec.convert(component.options, spec.options, strict=False)

    @property
    def max_retries(self) -> int | None:
        """How often the worker retries this spout's tuples. With None, a fail goes to the spout."""
        return max_retries(self._topology, self._component)

    @property
    def is_finite(self) -> bool:
        """It is a spout that is known to come to an end."""
        return bool(self._spec and self._spec.finite(self._options))

    @property
    def is_sink(self) -> bool:
        """It is a built-in bolt that takes tuples out of the topology."""
        return self._component.use not in (None, "script", "join")

    @property
    def uses_stdio(self) -> bool:
        return bool(self._spec and self._spec.uses_stdio(self._options))

    @property
    def may_start_over(self) -> bool:
        """It is a spout whose next process repeats its input, unless it has stored a position."""
        it = self._component
        return it.role == "spout" and (it.use == "script" or not (it.use or it.stateless))

    @property
    def callers(self) -> list[str]:
        """The spouts that this component's tuples go back to."""
        return callers(self._topology, self._component)

    def irreplaceable(self) -> str | None:
        """Why a new process could not take over from this component's, if so."""
        directory = str(Path(self._topology.directory, self._component.cwd))
        return self._spec.irreplaceable(self._options, directory) if self._spec else None
