"""The names that `use:` takes. A spec is imported only when a topology names it."""

from importlib import import_module
from typing import cast

from anybolt.topology.builtin import Builtin
from anybolt.topology.model import Component

# Each name's folder in anybolt/connectors. Its spec.py has the name in capitals.
_FOLDERS = {
    "read_file": "files",
    "write_file": "files",
    "script": "script",
    "read_kafka": "kafka",
    "write_kafka": "kafka",
    "rpc_calls": "rpc",
    "rpc_results": "rpc",
    "join": "join",
    "window": "window",
}
NAMES = tuple(_FOLDERS)


def builtin(name: str) -> Builtin:
    module = import_module(f"anybolt.connectors.{_FOLDERS[name]}.spec")
    return cast(Builtin, getattr(module, name.upper()))


def builtin_of(component: Component) -> Builtin | None:
    return builtin(component.use) if component.use in NAMES else None
