"""What a topology's built-ins need from the place where they run."""

from typing import Any

import msgspec

from anybolt.topology.model import Component
from anybolt.topology.registry import builtin


def options_of(component: Component) -> Any:
    assert component.use
    return msgspec.convert(component.options, builtin(component.use).options, strict=False)
