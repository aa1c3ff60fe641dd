"""Finds the secrets in a topology as it was written, and the components that it gives them to."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from anybolt.topology.definition import ENVIRONMENT
from anybolt.topology.document import Scalar
from anybolt.topology.mask import DISTINCT, is_maskable
from anybolt.topology.model import Secrets
from anybolt.topology.option_types import option_names
from anybolt.topology.problems import Keys, Report
from anybolt.topology.registry import find_connector
from anybolt.topology.secrets import is_secret, labels_for, names_credential
from anybolt.topology.shapes import leaves
from anybolt.topology.variables import REFERENCE

_VARIABLE_NAME = re.compile(r"[^\s=${}]+")
_HIDDEN_OPTION = "[hidden]"
_SECTIONS = ("spouts", "bolts")
_HANDED_OVER = ("env", "config", "with", "command", "python", "node", "go")


def find_secrets(written: Mapping[str, Any], listed: list[str], report: Report) -> Secrets:
    """`written` has the shape of `TopologyFile`, but may be invalid."""
    texts = {keys: it for keys, it in leaves(written) if keys[0] != "secrets"}
    uses = _uses(texts, listed)
    names = [
        name
        for name, places in uses.items()
        if is_secret(name, listed)
        or all(_secret_options(written, it) for it in places)
        or any(_is_named_as_credential(written, it) for it in places)
    ]
    labels: dict[str, str] = {}
    for keys, value in texts.items():
        if isinstance(value, Scalar) and value.variables and value.text == value.template:
            continue  # the variable is not set, and the error has to show its name
        if (name := _variable_set_at(keys)) and is_secret(name, listed):
            labels |= labels_for([(name, _text(value))])
        elif _is_named_as_credential(written, keys) or _is_secret_option(written, keys):
            labels[_text(value)] = _HIDDEN_OPTION
        labels |= labels_for([it for it in _defaults(value) if is_secret(it[0], listed)])
    labels |= labels_for([it for it in os.environ.items() if it[0] in names])
    _check_listed(listed, {*os.environ, *uses, *map(_variable_set_at, texts)}, report)
    for name in names:
        value = os.environ.get(name, "")
        if ("name",) in uses[name] and value in labels and is_maskable(value):
            message = f"would show the secret {name} to all. Use a variable that is no secret."
            report.add(("name",), message)
    holders = {name: _holders(name, uses[name], texts) for name in sorted(names)}
    return Secrets(tuple(listed), labels, {name: it for name, it in holders.items() if it})


def _defaults(value: Any) -> list[tuple[str, str]]:
    """Each variable in it that has a default, with that default."""
    template = value.template if isinstance(value, Scalar) else None
    found = REFERENCE.finditer(template or "")
    return [(it["name"], it["default"]) for it in found if it["default"] and not it["escaped"]]


def _text(value: Any) -> str:
    return value.text if isinstance(value, Scalar) else str(value)


def _uses(texts: Mapping[Keys, Any], listed: list[str]) -> dict[str, list[Keys]]:
    """Where each variable is put in. Python does that itself, so there it is known by its value."""
    uses = defaultdict(list)
    known = {it: value for it, value in os.environ.items() if is_secret(it, listed)}
    for keys, value in texts.items():
        place = keys[2:] if keys[0] in _SECTIONS else keys
        if isinstance(value, Scalar):
            names = list(value.variables)
        elif place and place[0] in _HANDED_OVER:
            names = [name for name, secret in known.items() if _holds(str(value), secret)]
        else:
            continue
        for name in names:
            uses[name].append(keys)
    return uses


def _holds(text: str, secret: str) -> bool:
    return is_maskable(secret) and (secret in text if len(secret) >= DISTINCT else secret == text)


def _holders(name: str, uses: list[Keys], texts: Mapping[Keys, Any]) -> tuple[str, ...]:
    """Empty if it is given to no component or to all, since then it is taken from none."""
    given = {str(keys[1]) for keys in uses if keys[0] in _SECTIONS and keys[1:]}
    if not given or any(keys[0] == "config" for keys in uses):
        return ()
    # A script or a command that names it, as in `sh -c 'curl -u $TOKEN'`, reads it for itself.
    mention = re.compile(rf"\b{re.escape(name)}\b")
    for keys, value in texts.items():
        is_code = keys[0] in _SECTIONS and keys[2:3] in (("script",), ("command",))
        if (is_code or keys[2:4] == ("with", "script")) and mention.search(_text(value)):
            given.add(str(keys[1]))
    return tuple(sorted(given))


def _variable_set_at(keys: Keys) -> str | None:
    place = keys[2:-1] if keys[0] in _SECTIONS else keys[:-1]
    return str(keys[-1]) if place in (("env",), ("config", ENVIRONMENT)) else None


def _use(written: Mapping[str, Any], keys: Keys) -> str | None:
    """The connector's name, if the value is among a connector's options."""
    if keys[0] not in _SECTIONS or keys[2:3] != ("with",) or not keys[3:]:
        return None
    use = written[str(keys[0])][keys[1]].get("use")
    return None if use is None else _text(use)


def _secret_options(written: Mapping[str, Any], keys: Keys) -> str | None:
    spec = find_connector(_use(written, keys))
    return spec.secret_options if spec else None


def _is_secret_option(written: Mapping[str, Any], keys: Keys) -> bool:
    pattern = _secret_options(written, keys)
    key = next(it for it in reversed(keys) if isinstance(it, str))  # a list's key, for its items
    return bool(pattern and re.search(pattern, key))


def _is_named_as_credential(written: Mapping[str, Any], keys: Keys) -> bool:
    """A deeper key counts only if the connector names it, since others are often users' fields."""
    if (use := _use(written, keys)) is None:
        return False
    deeper = {it for it in map(str, keys[4:]) if names_credential(it)}
    spec = find_connector(use) if deeper else None
    return names_credential(str(keys[3])) or bool(spec and deeper & option_names(spec.options))


def _check_listed(listed: list[str], known: set[str | None], report: Report) -> None:
    for index, name in enumerate(listed):
        if not _VARIABLE_NAME.fullmatch(name):
            report.add(("secrets", index), "must be a variable's name alone, as in [DATABASE_URL].")
        elif name not in known:
            report.warn(("secrets", index), "names no variable that is set here. Is it misspelt?")
