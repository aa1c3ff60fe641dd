"""Event time, and the watermark that says how far it has come. No I/O."""

import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from typing import Any

from anybolt_client.errors import NeverRetry

UpstreamTask = tuple[str, str, int]  # A component, its stream, and a task's index within it.

_ISO_8601 = (
    r"(?a)\d{4}-\d\d-\d\d([T ]([01]\d|2[0-3]):\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d(:?[0-5]\d)?)?)?"
)
_compiled = cache(re.compile)  # Compiling at import would slow the start of every component.
_LARGEST_TIME = 1e30
# A gap in all input counts as at most this share of `idle_secs`, so that it makes no source idle.
_PAUSE_SHARE = 0.25


def as_time(value: Any) -> float:
    """A number as it is, or ISO 8601 text as Unix seconds. Text with no offset is UTC."""
    if isinstance(value, str):
        try:
            if _compiled(_ISO_8601).fullmatch(value):
                moment = datetime.fromisoformat(value)
                return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        except ValueError:
            pass
    elif isinstance(value, int | float) and type(value) is not bool and abs(value) < _LARGEST_TIME:
        return float(value)
    raise NeverRetry(f"{value!r:.80} is not a time: use a number or ISO 8601 text")


class Watermark:
    """The event time that every upstream task has reached, leaving out those that are idle."""

    def __init__(self, context: Mapping[str, Any], idle_secs: float) -> None:
        self._idle_secs = idle_secs
        self._sources: dict[UpstreamTask, UpstreamTask] = {}
        owners = {int(task): owner for task, owner in context["task->component"].items()}
        for component, streams in context["source->stream->grouping"].items():
            tasks = sorted(task for task, owner in owners.items() if owner == component)
            for stream in streams:
                for index, task in enumerate(tasks):
                    self._sources[component, stream, task] = (component, stream, index)
        self.latest = dict.fromkeys(self._sources.values(), -math.inf)
        self._heard = dict.fromkeys(self.latest, 0.0)
        self._busy_secs = 0.0
        self._last_arrival = math.inf

    def observe(self, component: str, stream: str, task: int, time: float, now: float) -> None:
        """Note a tuple's time. `now` is a steady clock, in seconds."""
        gap, self._last_arrival = max(now - self._last_arrival, 0), now
        self._busy_secs += min(gap, self._idle_secs * _PAUSE_SHARE)
        source = self._sources[component, stream, task]
        self._heard[source] = self._busy_secs
        if time > self.latest[source]:
            self.latest[source] = time

    @property
    def time(self) -> float:
        """It can go back, when an idle source speaks again."""
        since, heard = self._busy_secs - self._idle_secs, self._heard
        return min([time for source, time in self.latest.items() if heard[source] >= since])
