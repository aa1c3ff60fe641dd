"""`${VAR}` and `${VAR:-default}`. They are replaced after parsing, so no value is read as YAML."""

import re
import shlex
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from anybolt.topology.document import Scalar
from anybolt.topology.problems import Keys, Report

_NAME_AND_DEFAULT = r"\{(?P<name>[A-Za-z_][A-Za-z0-9_]*)(:-(?P<default>[^{}]*))?\}"
REFERENCE = re.compile(r"\$(?P<escaped>\$)?" + _NAME_AND_DEFAULT)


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
        self._uses: dict[str, list[Keys]] = defaultdict(list)

    def substitute(self, value: Any, keys: Keys = ()) -> Any:
        if isinstance(value, list):
            return [self.substitute(item, (*keys, index)) for index, item in enumerate(value)]
        if isinstance(value, dict):
            return {
                key: item if _is_script(keys, key) else self.substitute(item, (*keys, key))
                for key, item in value.items()
            }
        if not isinstance(value, Scalar) or not self._reference.search(value.text):
            return value
        text = self._reference.sub(lambda match: self._use(match, keys), value.text)
        return Scalar(text, text, template=value.text, quoted=value.quoted)

    def _use(self, match: re.Match[str], keys: Keys) -> str:
        name, groups = match["name"], match.groupdict()
        if not groups.get("escaped"):
            self._uses[name].append(keys)
            if name not in self._environ and groups.get("default") is None:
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

    def used_only_under(self, places: list[Keys]) -> tuple[str, ...]:
        return tuple(
            name
            for name, uses in sorted(self._uses.items())
            if all(any(_under(use, place) for place in places) for use in uses)
        )

    def conceal(self, message: str, place: Keys) -> str:
        """Replace the value of each variable that is used under `place` by its name."""
        names = {
            spelling: name
            for name, uses in self._uses.items()
            if (value := self._environ.get(name)) and any(_under(use, place) for use in uses)
            for spelling in (value, repr(value)[1:-1])
        }
        if not names:
            return message
        # A short value is hidden only as a word of its own, or it would garble the message.
        pattern = "|".join(
            re.escape(value) if len(value) > 3 else rf"(?<!\w){re.escape(value)}(?!\w)"
            for value in sorted(names, key=len, reverse=True)
        )
        return re.sub(pattern, lambda match: f"${{{names[match[0]]}}}", message)


def _under(keys: Keys, place: Keys) -> bool:
    return keys[: len(place)] == place


def _is_script(keys: Keys, key: str) -> bool:
    """Variables are not replaced in a script, where `$` belongs to the shell."""
    in_component = len(keys) >= 2 and keys[0] in ("spouts", "bolts") and keys[2:] in ((), ("with",))
    return key == "script" and in_component
