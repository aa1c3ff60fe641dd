"""Checks the keys of a `config` map that the runtime itself reads, or that Storm would."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from anybolt.topology.definition import SETTING_TYPES, TOPOLOGY_WIDE, Seconds
from anybolt.topology.problems import Keys, Report
from anybolt.topology.shapes import INVALID, conform, natural
from anybolt.topology.storm_config import objection

_BY_SUFFIX = {key.removeprefix("topology."): key for key in SETTING_TYPES}
_BY_SUFFIX |= {
    "ackers": "topology.acker.executors",
    "tick.secs": "topology.tick.tuple.freq.secs",
    "enable.timeouts": "topology.enable.message.timeouts",
    "message.timeouts.enabled": "topology.enable.message.timeouts",
    "max.tasks": "topology.max.task.parallelism",
    "task.max.parallelism": "topology.max.task.parallelism",
    "serializer": "topology.multilang.serializer",
    "env": "topology.environment",
}
# Without `topology.`, these could hardly be a component's own.
_TELLING_SUFFIXES = (
    *("acker.executors", "enable.message.timeouts", "max.spout.pending", "max.task.parallelism"),
    *("message.timeout.secs", "multilang.serializer", "tick.tuple.freq.secs"),
)
# Storm's own, which only look like one of ours.
_LOOKALIKES = ("topology.tuple.serializer", "topology.worker.timeout.secs")
SUPERVISOR_TIMEOUT = "supervisor.worker.timeout.secs"
_SUBPROCESS_TIMEOUT = "topology.subprocess.timeout.secs"


def checked_config(
    config: dict[str, Any], written: Mapping[str, Any], keys: Keys, report: Report
) -> dict[str, Any]:
    """`config` with each setting converted to its type. `written` has the values as text."""
    result = {}
    for key, value in config.items():
        inner = (*keys, key)
        if key in TOPOLOGY_WIDE and keys != ("config",):
            report.add(inner, "holds for the whole topology. Move it to the top-level `config`.")
        elif why := objection(key, value):
            report.add(inner, why)
        elif key in SETTING_TYPES:
            if natural(value) is not None and not report.troubled(*inner):
                value = conform(written[key], SETTING_TYPES[key], inner, report)
            if value is not INVALID and not report.troubled(*inner):
                result[key] = value
        elif fix := _misspelling(key, value):
            report.add(inner, f"is not a setting. {fix}")
        else:
            result[key] = value
    has_fallback = keys == ("config",) and result.get(SUPERVISOR_TIMEOUT)
    if has_fallback and result.get(_SUBPROCESS_TIMEOUT) is None:  # as in Storm
        seconds = conform(written[SUPERVISOR_TIMEOUT], Seconds, (*keys, SUPERVISOR_TIMEOUT), report)
        if seconds is not INVALID:
            result[_SUBPROCESS_TIMEOUT] = seconds
    _check_codes(result.get("topology.serializations") or {}, keys, report)
    return result


def _misspelling(key: str, value: Any) -> str | None:
    """The fix for a near miss of a setting. Any other key is passed on to the components."""
    if key == "topology" and isinstance(value, dict):
        return "Write each setting as one dotted key, such as `topology.workers`."
    if key.startswith("anybolt."):
        return "Keys that start with `anybolt.` are reserved."
    if key in _LOOKALIKES:
        return None
    if key in _TELLING_SUFFIXES:
        return f"Did you mean `topology.{key}`?"
    dotted = re.sub("[-_ ]|(?<=[a-z])(?=[A-Z])", ".", key[:100]).lower()
    prefix, _, suffix = dotted.removeprefix("storm.").removeprefix("config.").partition(".")
    if (prefix, suffix) in (("topology", "tasks"), ("topology", "task")):
        return "Give the component a `tasks` key, or in Flux `numTasks`."
    if get_close_matches(prefix, ["topology"], cutoff=0.8):
        for close in get_close_matches(suffix, _BY_SUFFIX, n=1, cutoff=0.83):
            return f"Did you mean `{_BY_SUFFIX[close]}`?"
    return None


def _check_codes(codes: dict[str, int], keys: Keys, report: Report) -> None:
    owners: dict[int, str] = {}
    for name, code in codes.items():
        if owners.setdefault(code, name) != name:
            message = f"shares the code {code} with `{owners[code]}`. Give each type its own."
            report.add((*keys, "topology.serializations", name), message)
