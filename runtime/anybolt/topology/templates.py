"""A topology for export, in which each variable stands as a mark of its name and has no value."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from anybolt.topology.configuration import SUPERVISOR_TIMEOUT
from anybolt.topology.definition import MAX_TASK_PARALLELISM, SERIALIZER, SETTING_TYPES
from anybolt.topology.document import Scalar, read_document
from anybolt.topology.functions import FUNCTION_KEYS
from anybolt.topology.loader import load_with
from anybolt.topology.model import Component, Topology
from anybolt.topology.problems import Keys, TopologyError
from anybolt.topology.shapes import leaves, natural
from anybolt.topology.variables import REFERENCE, STAND_IN, Variables
from anybolt.topology.yaml_output import Unquoted

# YAML writes a mark as it is, and its random part is in no text of the user's.
_EDGE = f"x{os.urandom(8).hex()}"
MARK = re.compile(rf"{_EDGE}=(\w+)={_EDGE}")
_NOT_EXPORTED = ("state", "packages", "stateless", "transport", "send_activate", "direct_task_ids")
# Validation has worked their values into other keys.
_APPLIED = (MAX_TASK_PARALLELISM, SERIALIZER, SUPERVISOR_TIMEOUT)
_WORDS = ("command", "python", "node", "go")
_TEXTS = ("interpreter", "cwd")
_COUNTS = ("parallelism", "tasks")
_INPUT_KEYS = {"from": "source", "stream": "stream", "by": "by"}


def load_template(path: Path) -> tuple[Topology, list[str]]:
    """Also returns the places of variables that Flux could not fill in. Raises TopologyError.

    The result is only for export. A variable that is not set takes its default, if it has one.
    """
    written, report = read_document(path)
    topology, needed = load_with_stand_ins(path)
    names = needed | {it["name"] for it in _references(written) if os.environ.get(it["name"])}
    variables = Variables({name: f"{_EDGE}={name}={_EDGE}" for name in names}, report)
    places = []
    for keys, scalar in leaves(variables.substitute(written)):
        if MARK.search(scalar.text) and not _is_left_out(keys):
            if marked := _marked(topology, keys, scalar, variables):
                topology = marked
            else:
                places.append(".".join(map(str, keys)))
    return _without_copies(topology, written), places


def load_with_stand_ins(path: Path) -> tuple[Topology, set[str]]:
    """For a topology that runs elsewhere or later. Also returns the variables that it needs."""
    references = _references(read_document(path)[0])
    needed = {it["name"] for it in references if it["default"] is None and not it["escaped"]}
    try:
        return load_with(path, os.environ), needed
    except TopologyError as error:
        try:
            return load_with(path, dict.fromkeys(needed, STAND_IN) | dict(os.environ)), needed
        except TopologyError:
            raise error from None


def _references(written: Any) -> list[re.Match[str]]:
    texts = [scalar.text for keys, scalar in leaves(written) if "script" not in keys[2:4]]
    return [found for text in texts for found in REFERENCE.finditer(text)]


def _without_copies(topology: Topology, written: Any) -> Topology:
    """Validation has copied `topology.environment` to `env`, and `parallelism` to `tasks`."""
    components = {}
    for name, it in topology.components.items():
        entry = {key: natural(value) for key, value in written[f"{it.role}s"][name].items()}
        env = {key: it.env[key] for key in entry.get("env") or ()}
        tasks = it.parallelism if entry.get("tasks") is None else it.tasks
        components[name] = replace(it, env=env, tasks=tasks)
    return replace(topology, components=components)


def _is_left_out(keys: Keys) -> bool:
    return (keys[2] if keys[0] in ("spouts", "bolts") else keys[0]) in _NOT_EXPORTED


def _marked(
    topology: Topology, keys: Keys, scalar: Scalar, variables: Variables
) -> Topology | None:
    if keys[-1] in _APPLIED or (scalar.typed and len(scalar.variables) > 1):
        return None
    if keys == ("name",):
        return replace(topology, name=scalar.text)
    if keys[0] == "config":
        return replace(topology, config=_in_config(topology.config, keys[1:], scalar))
    name = str(keys[1])
    component = _marked_component(topology.components[name], keys[2:], scalar, variables)
    if component is None:
        return None
    return replace(topology, components=topology.components | {name: component})


def _marked_component(
    component: Component, keys: Keys, scalar: Scalar, variables: Variables
) -> Component | None:
    key, inner, text = str(keys[0]), keys[1:], scalar.text
    value: Any
    if component.function and key in (*_WORDS, *FUNCTION_KEYS):
        return None
    if key in _WORDS and not inner:
        is_one_file = key != "command" and len(getattr(component, key) or ()) == 1
        value = (text,) if is_one_file else tuple(variables.split(scalar))
    elif key in (*_WORDS, *_TEXTS, "env", "streams"):
        value = _put(getattr(component, key), inner, text)
    elif key in _COUNTS:
        value = Unquoted(text)
    elif key == "fields" and component.use is None:
        key, value = "streams", _put(component.streams, ("default", *inner), text)
    elif key == "config":
        value = _in_config(component.config, inner, scalar)
    elif key == "inputs" and inner[1] in _INPUT_KEYS:
        old, field = component.inputs[int(inner[0])], _INPUT_KEYS[str(inner[1])]
        new = replace(old, **{field: _put(getattr(old, field), inner[2:], text)})
        value = _put(component.inputs, inner[:1], new)
    else:  # a built-in's option, which may stand beside `script`
        place = inner if key == "with" else keys
        if place[0] not in component.options or isinstance(component.options[str(place[0])], bool):
            return None
        key, value = "options", _put(component.options, place, text)
    return replace(component, **{key: value})


def _in_config(config: dict[str, Any], keys: Keys, scalar: Scalar) -> Any:
    is_setting = keys[0] in SETTING_TYPES and not keys[1:]
    return _put(config, keys, Unquoted(scalar.text) if is_setting or scalar.typed else scalar.text)


def _put(whole: Any, keys: Keys, value: Any) -> Any:
    """A copy, with another value at that place."""
    if not keys:
        return value
    key = keys[0]
    item = _put(whole[key], keys[1:], value)
    if isinstance(whole, Mapping):
        return {**whole, key: item}
    return type(whole)(item if index == key else old for index, old in enumerate(whole))
