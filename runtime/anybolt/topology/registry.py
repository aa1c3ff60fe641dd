"""The names that `use:` takes. Each is an entry point, imported only when a topology names it."""

from functools import cache
from importlib.metadata import entry_points
from typing import cast

from anybolt.topology.connector import Connector
from anybolt.topology.model import Component

GROUP = "anybolt.connectors"


@cache
def connector_names() -> list[str]:
    return list(entry_points(group=GROUP).names)


@cache
def connector(name: str) -> Connector:
    return cast(Connector, entry_points(group=GROUP)[name].load())


def connector_of(component: Component) -> Connector | None:
    return connector(component.use) if component.use in connector_names() else None
