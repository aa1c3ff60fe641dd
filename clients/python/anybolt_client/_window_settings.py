"""The mistakes that can be made in setting up a `WindowBolt`. No I/O."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from anybolt_client._mutables import copy_of
from anybolt_client.tuples import Tuple

_MOST_OVERLAP = 10_000
_TO_ANY_TASK = ("SHUFFLE", "LOCAL_OR_SHUFFLE", "NONE")


class Input(NamedTuple):
    source: str
    stream: str
    fields: list[str]
    grouping: Mapping[str, Any]

    @property
    def goes_to_any_task(self) -> bool:
        return self.grouping["type"] in _TO_ANY_TASK


def inputs_in(context: Mapping[str, Any]) -> Iterator[Input]:
    for source, streams in context["source->stream->grouping"].items():
        for stream, grouping in streams.items():
            yield Input(source, stream, context["source->stream->fields"][source][stream], grouping)


def mistake_in(by: str, size: float, slide: float, lateness: float, idle_secs: float) -> str | None:
    if by not in ("clock", "count", "time"):
        return f'`by` must be "clock", "count" or "time", not {by!r}'
    for name, value in (("size", size), ("slide", slide)):
        if not (_is_number(value) and 0 < value < math.inf):
            return f"`{name}` must be a positive number, not {value!r}"
        if by == "count" and type(value) is not int:
            return f"`{name}` counts tuples, so it must be a whole number, not {value!r}"
    if slide > size:
        return "`slide` cannot exceed `size`: tuples between windows would be dropped"
    if size / slide > _MOST_OVERLAP:
        return f"`size` can be at most {_MOST_OVERLAP} times `slide`"
    if not (_is_number(lateness) and 0 <= lateness < math.inf):
        return f"`lateness` must be a number from 0, not {lateness!r}"
    if lateness and by != "time":
        return '`lateness` needs `by` to be "time"'
    if not (_is_number(idle_secs) and idle_secs > 0):
        return f"`idle_secs` must be a positive number, not {idle_secs!r}"
    return None


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and value == value


def field_outside_key(key_of: Callable[[Tuple], Any], tup: Tuple, fields: list[str]) -> str | None:
    """One of these fields that can change while the key stays the same."""
    key, names = key_of(tup), tup.values._fields
    for field in fields:
        values, at = copy_of(list(tup.values)), names.index(field)
        values[at] = _other_than(values[at])
        probe = Tuple("probe", tup.component, tup.stream, tup.task, type(tup.values)(values))
        with suppress(Exception):  # It has read the field, and could not use that value.
            if key_of(probe) == key:
                return field
    return None


def _other_than(value: Any) -> Any:
    if type(value) is bool:
        return not value
    if type(value) in (int, float):
        return -2 * value - 1000
    return f"~{value}~"
