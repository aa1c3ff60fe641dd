"""The names that `use:` takes. Each is an entry point, imported only when a topology names it."""

from contextlib import suppress
from functools import cache
from importlib.metadata import EntryPoint, EntryPoints, entry_points

from anybolt.topology.connector import Connector
from anybolt.topology.model import Component
from anybolt.topology.option_types import check_option_types
from anybolt.topology.problems import suggest

GROUP = "anybolt.connectors"


class ConnectorError(Exception):
    """A name gives no connector. The message says why, and what to do."""


@cache
def _installed() -> EntryPoints:
    return entry_points(group=GROUP)


def connector_names() -> list[str]:
    return sorted(_installed().names)


@cache
def connector(name: str) -> Connector:
    """Raises ConnectorError."""
    match list(_installed().select(name=name)):
        case [only]:
            return _load(only)
        case [] if not _installed():
            raise ConnectorError("anybolt's own connectors are not registered. Install it again.")
        case []:
            raise ConnectorError(
                f"there is no connector `{name}`. {suggest(name, connector_names())} If it is in"
                " a package of its own, install that beside anybolt."
            )
        case rivals:  # taking either could write to the wrong place
            packages = " and ".join(sorted(map(_package, rivals)))
            raise ConnectorError(f"{packages} each have a connector `{name}`. Uninstall one.")


def find_connector(name: str | None) -> Connector | None:
    """For after validation has reported any error."""
    with suppress(ConnectorError):
        return connector(name) if name else None
    return None


def connector_of(component: Component) -> Connector | None:
    return find_connector(component.use)


def _load(entry: EntryPoint) -> Connector:
    try:
        found = entry.load()
        if not isinstance(found, Connector):
            raise TypeError("it is not an `anybolt.Connector`")
        check_option_types(found.options)
    except (Exception, SystemExit) as error:
        raise ConnectorError(
            f"the connector `{entry.name}` of {_package(entry)} cannot be loaded from"
            f" {entry.value}: {type(error).__name__}: {error}"
        ) from error
    return found


def _package(entry: EntryPoint) -> str:
    return f"the package {entry.dist.name}" if entry.dist else "a package"
