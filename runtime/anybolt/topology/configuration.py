"""Checks the keys of a `config` map that the runtime itself reads."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from anybolt.topology.definition import SETTING_TYPES, TOPOLOGY_WIDE
from anybolt.topology.problems import Keys, Report
from anybolt.topology.shapes import INVALID, conform, natural

_BY_SUFFIX = {key.removeprefix("topology."): key for key in SETTING_TYPES}
_BY_SUFFIX |= {"ackers": "topology.acker.executors", "tick.secs": "topology.tick.tuple.freq.secs"}


def checked_config(
    config: dict[str, Any], written: Mapping[str, Any], keys: Keys, report: Report
) -> dict[str, Any]:
    """`config` with each setting converted to its type. `written` has the values as text."""
    result = {}
    for key, value in config.items():
        inner = (*keys, key)
        if key in TOPOLOGY_WIDE and keys != ("config",):
            report.add(inner, "holds for the whole topology. Move it to the top-level `config`.")
        elif key in SETTING_TYPES:
            if natural(value) is not None and not report.troubled(*inner):
                value = conform(written[key], SETTING_TYPES[key], inner, report)
            if value is not INVALID and not report.troubled(*inner):
                result[key] = value
        elif fix := _misspelling(key, value):
            report.add(inner, f"is not a setting. {fix}")
        else:
            result[key] = value
    _check_codes(result.get("topology.serializations") or {}, keys, report)
    return result


def _misspelling(key: str, value: Any) -> str | None:
    """The fix for a near miss of a setting. Any other key is passed on to the components."""
    if key == "topology" and isinstance(value, dict):
        return "Write each setting as one dotted key, such as `topology.workers`."
    if key == "topology.tasks":
        return "Give the component a `tasks` key."
    if key.startswith("anybolt."):
        return "Keys that start with `anybolt.` are reserved."
    prefix, _, suffix = re.sub("[-_ ]", ".", key[:100].lower()).partition(".")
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
