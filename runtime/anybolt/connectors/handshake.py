"""What the built-ins work out from their handshake."""

from collections.abc import Mapping
from typing import Any, TypeVar

from msgspec import convert

from anybolt.topology.builtin import OPTIONS_KEY
from anybolt.topology.model import Settings, config_key

Options = TypeVar("Options")


def options_in(conf: Mapping[str, Any], kind: type[Options]) -> Options:
    return convert(conf[OPTIONS_KEY], kind)


def setting(conf: Mapping[str, Any], name: str) -> Any:
    """One of `Settings`, which a host other than anybolt may leave out."""
    return conf.get(config_key(name)) or getattr(Settings(), name)


def place_among_tasks(context: Mapping[str, Any]) -> tuple[int, int]:
    """This task's index among those of its component, and how many they are."""
    owners = context["task->component"]
    tasks = sorted(int(task) for task, owner in owners.items() if owner == context["componentid"])
    return tasks.index(context["taskid"]), len(tasks)
