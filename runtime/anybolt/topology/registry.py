"""The components that `use:` and `script:` name."""

from importlib import import_module

from anybolt.topology.builtin import Builtin
from anybolt.topology.model import Component, Topology

_MODULES = {
    "read_file": "files",
    "write_file": "files",
    "script": "script",
    "read_kafka": "kafka",
    "write_kafka": "kafka",
    "rpc_calls": "rpc",
    "rpc_results": "rpc",
    "join": "join",
}
NAMES = tuple(_MODULES)


def builtin(name: str) -> Builtin:
    found: Builtin = getattr(
        import_module(f"anybolt.connectors.{_MODULES[name]}.spec"), name.upper()
    )
    return found


def max_retries(topology: Topology, spout: Component) -> int | None:
    """How often the worker retries this spout's tuples. With None, a fail goes to the spout."""
    given = topology.settings(spout).max_retries
    if spout.use not in NAMES:
        return given
    default = builtin(spout.use).max_retries
    return default if given is None or default is None else given
