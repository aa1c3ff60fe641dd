"""What the built-ins work out from their handshake."""

from bisect import bisect_left
from collections.abc import Mapping
from typing import Any, TypeVar

from msgspec import convert

from anybolt.topology.connector import OPTIONS_KEY
from anybolt.topology.model import Settings, config_key

Options = TypeVar("Options")


def options_in(conf: Mapping[str, Any], kind: type[Options]) -> Options:
    return convert(conf[OPTIONS_KEY], kind)


def setting(conf: Mapping[str, Any], name: str) -> Any:
    """One of `Settings`, which a host other than anybolt may leave out."""
    return conf.get(config_key(name)) or getattr(Settings(), name)


def place_among_tasks(context: Mapping[str, Any]) -> tuple[int, int]:
    """This task's index among those of its component, and how many they are.

    Their ids are consecutive. A scan by each of thousands of tasks would grow with their square.
    """
    owners, task = context["task->component"], context["taskid"]

    def count_beside(step: int) -> int:
        ids = range(task + step, task + step * (len(owners) + 1), step)
        return bisect_left(ids, True, key=lambda it: owners.get(str(it)) != context["componentid"])

    before = count_beside(-1)
    return before, before + 1 + count_beside(1)


def first_input_fields(context: dict[str, Any]) -> list[str]:
    """For a bolt whose validation has made sure that the others have the same, in some order."""
    source, streams = next(iter(context["source->stream->grouping"].items()))
    return list(context["source->stream->fields"][source][next(iter(streams))])
