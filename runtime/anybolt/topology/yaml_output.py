"""Writes YAML that versions 1.1 (Storm's) and 1.2 read alike."""

import re
from typing import Any

import yaml

_PLAIN = re.compile(r"([A-Za-z_/]|\.\.?/|--?[A-Za-z])[A-Za-z0-9_./-]*")


class Unquoted(str):
    """Text that will be replaced by a number or a boolean before anything reads the YAML."""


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

    def represent_list(self, data: Any) -> yaml.SequenceNode:
        is_block = any(isinstance(item, Unquoted) for item in data)  # a `{` would end it in […]
        return self.represent_sequence("tag:yaml.org,2002:seq", data, False if is_block else None)

    def represent_dict(self, data: Any) -> yaml.MappingNode:
        return self.represent_mapping("tag:yaml.org,2002:map", data, flow_style=False)


_Dumper.add_representer(str, _Dumper.represent_str)
_Dumper.add_representer(Unquoted, _Dumper.represent_unquoted)
_Dumper.add_representer(list, _Dumper.represent_list)
_Dumper.add_representer(dict, _Dumper.represent_dict)


def to_yaml(data: Any) -> str:
    """ASCII, with no string folded over lines."""
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=1 << 30)
