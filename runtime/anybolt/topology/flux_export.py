"""Writes a topology as Flux, for Apache Storm, and names what Storm cannot do."""

import json
import math
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from anybolt.topology.definition import SERIALIZER
from anybolt.topology.document import is_flux, read_document
from anybolt.topology.flux import FIELDS_CLASS, LOG_CLASS, PARTIAL_KEY_CLASS, SHELL_CLASSES
from anybolt.topology.loader import load_topology
from anybolt.topology.model import PYTHON_RUNNER, Component, Function, Input, Topology
from anybolt.topology.registry import connector_of
from anybolt.topology.templates import MARK, load_template
from anybolt.topology.yaml_output import Unquoted, to_yaml

_WHOLE_SECONDS = (
    "topology.message.timeout.secs",
    "topology.subprocess.timeout.secs",
    "topology.tick.tuple.freq.secs",
)
_NODE_RUNNER = "node_modules/anybolt-client/lib/main.js"
_NOT_IN_STORM = {
    "topology.max.retries": "Storm neither retries nor keeps dead letters. Spouts must replay.",
    "topology.max.outage.secs": "Storm does not pause for an outage.",
    "topology.max.lag.secs": "Storm does not judge a topology's health.",
    "topology.subprocess.start.timeout.secs": "Storm does not time a start.",
    "topology.max.frame.bytes": "Storm has no such limit.",
    "topology.max.unsettled.bytes": "Storm has no such limit.",
    "topology.serializations": "Storm's JSON cannot carry custom types.",
}


@dataclass
class FluxExport:
    text: str = ""  # empty if there are obstacles
    obstacles: list[str] = field(default_factory=list)  # what cannot run on Storm at all
    differences: list[str] = field(default_factory=list)  # what runs, but not the same


def export_file(path: Path) -> FluxExport:
    """The text names each variable, and has the value of none. Raises TopologyError."""
    if is_flux(read_document(path)[0]):
        load_topology(path)
        source = path.read_bytes()
        return FluxExport(source.decode(json.detect_encoding(source)))
    topology, places = load_template(path)
    export = export_flux(topology)
    export.obstacles += [
        f"{it}: Flux cannot fill in a variable here. Write its value." for it in places
    ]
    if export.obstacles:
        export.text = ""
    elif "${ENV-" in export.text:
        export.differences.append("variables: Flux fills them in only if it is given --env-filter.")
    return export


def export_flux(topology: Topology) -> FluxExport:
    export = FluxExport()
    flux: dict[str, Any] = {"name": topology.name, "config": _config(topology.config, "", export)}
    flux |= {"components": [], "spouts": [], "bolts": [], "streams": []}
    if topology.state:
        export.differences.append("state: Storm keeps none for shell components.")
    if topology.secrets.listed:
        export.differences.append("secrets: Storm masks none.")
    if topology.packages:
        export.differences.append("packages: install them on each of Storm's supervisors.")
    for component in topology.components.values():
        _note_storm_limits(component, SERIALIZER in topology.config_for(component), export)
        flux[f"{component.role}s"].append(_vertex(component, export))
        for subscription in component.inputs:
            grouping = _grouping(subscription, flux["components"])
            stream = {"from": subscription.source, "to": component.name, "grouping": grouping}
            flux["streams"].append(stream)
    if not export.obstacles:
        # Flux would substitute any ${…}. Such text is always in double quotes, so escape the $.
        text = to_yaml({key: value for key, value in flux.items() if value})
        lines = text.replace("${", r"\x24{").splitlines(keepends=True)
        export.text = "".join(map(_with_variables, lines))
    return export


def _with_variables(line: str) -> str:
    """Flux fills in one variable a line, and takes all up to the line's last `}` for its name.

    So where more follows, the line is broken. In double quotes, `\\` joins it to the next.
    """
    if not (mark := MARK.search(line)):
        return line
    head, rest = f"{line[: mark.start()]}${{ENV-{mark[1]}}}", line[mark.end() :]
    if "}" not in rest and not MARK.search(rest):
        return head + rest
    indent = " " * (len(line) - len(line.lstrip(" -")) + 2)
    escape = "\\" if rest.startswith(" ") else ""  # or it would count as indentation
    return f"{head}\\\n{_with_variables(indent + escape + rest)}"


def _note_storm_limits(component: Component, has_serializer: bool, export: FluxExport) -> None:
    groupings = {subscription.grouping for subscription in component.inputs}
    spec, function = connector_of(component), component.function
    is_log = component.use == "log"
    obstacles = {
        f"the built-in `{component.use}` needs anybolt's worker. Put a component of your own, or"
        " one of Storm's, in its place.": spec and not (spec.storm_command or is_log),
        "Storm starts every component itself. Replace `attach` with `command`.": component.attach,
        "Storm's custom groupings are Java classes.": "custom" in groupings,
        "Storm cannot coordinate a shell bolt.": component.coordinated,
        "Storm speaks only JSON without a Java serializer.": (
            component.dialect == "msgpack" and not has_serializer
        ),
        "Storm gives a function no `with`, `setup`, `concurrency`, `timeout` or `ordered`.": (
            function
            and (component.options or function != Function(name=function.name, keys=function.keys))
        ),
        "Flux cannot declare a stream with no fields.": () in component.streams.values(),
    }
    differences = {
        "Flux cannot give LogInfoBolt a `config`.": is_log and component.config,
        "Storm uses standard input and output, not ZeroMQ.": component.transport == "zmq",
        "Storm keeps no `state` for a function.": function and function.keys,
        "Storm always sends activate and deactivate.": not component.send_activate,
        "Storm sends no task ids after a direct emit.": component.direct_task_ids,
        "Storm 2.6 to 2.8 crash on a shell component's direct emit.": "direct" in groupings,
    }
    if component.go:
        binary = _go_binary(component)
        differences[f"Storm builds nothing. Put it at {binary} with `go build -o main`."] = True
    if spec and (difference := spec.storm_differences.get(component.role)):
        differences[difference] = True
    export.obstacles += [f"{component.name}: {text}" for text, holds in obstacles.items() if holds]
    export.differences += [
        f"{component.name}: {text}" for text, holds in differences.items() if holds
    ]


def _config(config: dict[str, Any], owner: str, export: FluxExport) -> dict[str, Any]:
    result = {}
    for key, value in config.items():
        if value is None:
            continue
        if key in _NOT_IN_STORM:
            export.differences.append(f"{owner}{key} is left out. {_NOT_IN_STORM[key]}")
            continue
        is_seconds = key in _WHOLE_SECONDS and not isinstance(value, Unquoted)
        result[key] = math.ceil(value) if is_seconds else value
        if result[key] != value:
            export.differences.append(f"{owner}{key} is {result[key]}: Storm takes whole seconds.")
    return result


def _command(component: Component) -> list[str]:
    if component.python:
        command = [component.interpreter or "python3", *component.arguments(PYTHON_RUNNER)]
    elif component.node:
        command = [component.interpreter or "node", *component.arguments([_NODE_RUNNER])]
    elif component.go:  # Storm unpacks a jar's files without their modes
        start = ["sh", "-c", 'chmod +x "$0" && exec "$0" "$@"']
        command = [*start, _go_binary(component), *component.go_program().arguments]
    elif (spec := connector_of(component)) and spec.storm_command:
        # Not `parse`, since a variable's mark may stand for a number.
        given = {
            k: tuple(it) if isinstance(it, list) else it for k, it in component.options.items()
        }
        command = spec.storm_command(spec.options(**given), component.streams)
    else:
        command = list(component.command or ())
    if component.cwd != ".":  # Storm starts every component in resources/
        return ["sh", "-c", 'cd -- "$0" && exec "$@"', component.cwd, *command]
    return command


def _go_binary(component: Component) -> str:
    return os.path.join(".", Path(component.go_program().package, "main"))


def _vertex(component: Component, export: FluxExport) -> dict[str, Any]:
    vertex: dict[str, Any] = {"id": component.name}
    vertex |= {"className": LOG_CLASS} if component.use == "log" else _shell(component, export)
    vertex["parallelism"] = component.parallelism
    if component.tasks != component.parallelism:
        vertex["numTasks"] = component.tasks
    return vertex


def _shell(component: Component, export: FluxExport) -> dict[str, Any]:
    streams = {name: list(fields) for name, fields in component.streams.items()}
    default = [streams.pop("default")] if "default" in streams else []
    config = _config(component.config, f"{component.name}: ", export)
    calls: list[tuple[str, Any]] = [("setNamedStream", item) for item in streams.items()]
    calls += [("addComponentConfig", item) for item in config.items()]
    if component.env:
        calls.append(("setEnv", [component.env]))
    shell: dict[str, Any] = {
        "className": SHELL_CLASSES[f"{component.role}s"],
        "constructorArgs": [_command(component), *default],
    }
    if calls:
        shell["configMethods"] = [{"name": name, "args": list(args)} for name, args in calls]
    return shell


def _grouping(subscription: Input, beans: list[dict[str, Any]]) -> dict[str, Any]:
    grouping: dict[str, Any] = {"type": subscription.grouping.upper()}
    if subscription.stream != "default":
        grouping["streamId"] = subscription.stream
    if subscription.grouping == "fields":
        grouping["args"] = list(subscription.by)
    elif subscription.grouping == "partial_key":
        name, fields = f"key{len(beans) + 1}", list(subscription.by)
        beans.append({"id": name, "className": FIELDS_CLASS, "constructorArgs": [fields]})
        custom = {"className": PARTIAL_KEY_CLASS, "constructorArgs": [{"ref": name}]}
        grouping |= {"type": "CUSTOM", "customClass": custom}
    return grouping
