"""What a topology's built-ins need from the place where they run."""

from pathlib import Path
from typing import Any

import msgspec

from anybolt.topology.builtins import builtin
from anybolt.topology.model import Component, Topology


def options_of(component: Component) -> Any:
    assert component.use
    return msgspec.convert(component.options, builtin(component.use).options, strict=False)


def irreplaceable(topology: Topology, name: str) -> str | None:
    """Why a new process could not take over from this component's, if so."""
    component = topology.components[name]
    if not component.use:
        return None
    directory = str(Path(topology.directory, component.cwd))
    return builtin(component.use).irreplaceable(options_of(component), directory)


def stdio_users(topology: Topology) -> list[str]:
    return [
        name
        for name, it in topology.components.items()
        if it.use and builtin(it.use).uses_stdio(options_of(it))
    ]
