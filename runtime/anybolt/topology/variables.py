"""`${VAR}` and `${VAR:-default}`. They are replaced after parsing, so no value is read as YAML."""

import re
import shlex
from collections.abc import Mapping
from typing import Any

from anybolt.topology.document import Scalar
from anybolt.topology.problems import Keys, Report
from anybolt.topology.shapes import flux_value

_NAME_AND_DEFAULT = r"\{(?P<name>[A-Za-z_][A-Za-z0-9_]*)(:-(?P<default>[^{}]*))?\}"
REFERENCE = re.compile(r"\$(?P<escaped>\$)?" + _NAME_AND_DEFAULT)
STAND_IN = "1"  # for a variable that is not set: it passes for a text, a count or a time


def escape(text: str) -> str:
    """How to write `text` in a topology file so that no variable in it is replaced."""
    return re.sub(r"\$" + _NAME_AND_DEFAULT, r"$\g<0>", text)


class Variables:
    def __init__(
        self, environ: Mapping[str, str], report: Report, reference: re.Pattern[str] = REFERENCE
    ) -> None:
        self._environ = environ
        self._report = report
        self._reference = reference

    def substitute(self, value: Any, keys: Keys = ()) -> Any:
        if isinstance(value, list):
            return [self.substitute(item, (*keys, index)) for index, item in enumerate(value)]
        if isinstance(value, dict):
            return {
                key: item if _is_literal(keys, key) else self.substitute(item, (*keys, key))
                for key, item in value.items()
            }
        if not isinstance(value, Scalar) or not self._reference.search(value.text):
            return value
        text = self._reference.sub(lambda match: self._use(match, keys), value.text)
        found = [match.groupdict() for match in self._reference.finditer(value.text)]
        names = tuple(it["name"] for it in found if not it.get("escaped"))
        meaning = flux_value(text) if value.typed else text
        return Scalar(text, meaning, value.text, names, value.quoted, value.typed)

    def _use(self, match: re.Match[str], keys: Keys) -> str:
        name, groups = match["name"], match.groupdict()
        is_needed = not groups.get("escaped") and groups.get("default") is None
        if is_needed and name not in self._environ:
            fix = f", give a default as ${{{name}:-value}}, or write ${match[0]} for the text"
            message = f"the variable {name} is not set. Set it"
            self._report.add(keys, message + (f"{fix}." if "default" in groups else "."))
        return self._value(match)

    def _value(self, match: re.Match[str]) -> str:
        groups = match.groupdict()
        if groups.get("escaped"):
            return match[0][1:]
        if groups.get("default") is None:
            return self._environ.get(match["name"], match[0])
        return self._environ.get(match["name"]) or match["default"]

    def split(self, command: Scalar | str) -> list[str]:
        """Split as a shell would, but a variable's value is never split or unquoted."""
        if isinstance(command, str) or command.template is None:
            return shlex.split(command if isinstance(command, str) else command.text)
        values = map(self._value, self._reference.finditer(command.template))
        words = shlex.split(self._reference.sub("\0", command.template))
        return [re.sub("\0", lambda _: next(values, "\0"), word) for word in words]


def _is_literal(keys: Keys, key: str) -> bool:
    """In a script, `$` belongs to the shell. And `secrets` must never come to hold a value."""
    in_component = len(keys) >= 2 and keys[0] in ("spouts", "bolts") and keys[2:] in ((), ("with",))
    return (key == "script" and in_component) or (key == "secrets" and not keys)
