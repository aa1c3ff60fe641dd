"""Writes topologies, as YAML that versions 1.1 (Storm's) and 1.2 read alike."""

import re
from typing import Any

import yaml

from anybolt.topology.document import TYPED

_PLAIN = re.compile(r"([A-Za-z_/]|\.\.?/|--?[A-Za-z])[A-Za-z0-9_./-]*")
_WIDTH = 1 << 30
_ORDER = ("command", "use", "cwd", "dialect", "parallelism", "tasks", "config", "fields", "streams")
_DEFAULTS = [("cwd", "."), ("parallelism", 1), ("stream", "default"), ("grouping", "shuffle")]


class Unquoted(str):
    """Text that will be replaced by a number or a boolean before anything reads the YAML."""


class Typed(str):
    """Text with a variable, whose value may be a number or a boolean."""


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def represent_str(self, data: str) -> yaml.ScalarNode:
        plain = _PLAIN.fullmatch(data) and data.lower() not in ("true", "false", "null")
        return self.represent_scalar("tag:yaml.org,2002:str", data, None if plain else '"')

    def represent_unquoted(self, data: Unquoted) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", str(data))

    def represent_typed(self, data: Typed) -> yaml.ScalarNode:
        return self.represent_scalar(TYPED, str(data), '"')

    def represent_list(self, data: Any) -> yaml.SequenceNode:
        is_block = any(isinstance(item, Unquoted) for item in data)  # a `{` would end it in […]
        return self.represent_sequence("tag:yaml.org,2002:seq", data, False if is_block else None)

    def represent_dict(self, data: Any) -> yaml.MappingNode:
        return self.represent_mapping("tag:yaml.org,2002:map", data, flow_style=False)


_Dumper.add_representer(str, _Dumper.represent_str)
_Dumper.add_representer(Unquoted, _Dumper.represent_unquoted)
_Dumper.add_representer(Typed, _Dumper.represent_typed)
_Dumper.add_representer(list, _Dumper.represent_list)
_Dumper.add_representer(dict, _Dumper.represent_dict)


class _OwnDumper(_Dumper):
    def represent_list(self, data: Any) -> yaml.SequenceNode:
        is_flat = not any(isinstance(item, dict | list) for item in data)
        return self.represent_sequence("tag:yaml.org,2002:seq", data, is_flat)


_OwnDumper.add_representer(list, _OwnDumper.represent_list)


def to_yaml(data: Any) -> str:
    """For Flux: ASCII, with no string folded over lines."""
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=_WIDTH)


def to_own_yaml(data: Any) -> str:
    """For anybolt's own format, which people go on to edit."""
    return yaml.dump(data, Dumper=_OwnDumper, sort_keys=False, allow_unicode=True, width=_WIDTH)


def tidy(entry: dict[str, Any]) -> dict[str, Any]:
    """A component that was translated from Flux, as a person would write it."""
    streams = dict(entry.get("streams", {}))
    entry = entry | {
        "fields": streams.pop("default", None),
        "streams": streams,
        "tasks": None if entry["tasks"] == entry["parallelism"] else entry["tasks"],
        "inputs": list(map(_without_defaults, entry.get("inputs", ()))) or None,
    }
    return _without_defaults({key: entry.get(key) for key in (*_ORDER, "env", "inputs")})


def _without_defaults(entry: dict[str, Any]) -> dict[str, Any]:
    return {k: it for k, it in entry.items() if it not in (None, {}) and (k, it) not in _DEFAULTS}
