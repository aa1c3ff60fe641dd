"""The components that `use:` and `script:` name."""

from importlib import import_module

from anybolt.topology.builtins.spec import Builtin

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
    found: Builtin = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name.upper())
    return found
