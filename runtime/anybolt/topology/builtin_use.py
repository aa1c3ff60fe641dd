"""Checks a component's use of a built-in, and takes its streams from the built-in."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from anybolt.topology.builtins import NAMES, builtin
from anybolt.topology.builtins.spec import Surroundings
from anybolt.topology.definition import BoltEntry
from anybolt.topology.model import Component, Topology
from anybolt.topology.problems import Keys, Report, suggest
from anybolt.topology.shapes import conform, natural, written_keys
from anybolt.topology.variables import Variables
from anybolt.topology.wiring import keys_of, streams_in_doubt


def script_option_keys() -> list[str]:
    """The options that may stand on a component itself, beside `script`."""
    own = written_keys(BoltEntry)
    return [key for key in written_keys(builtin("script").options) if key not in own]


def gather_script_options(written: Any, report: Report) -> None:
    """Move the options that stand beside a `script` under its `with`."""
    for section in ("spouts", "bolts") if isinstance(written, dict) else ():
        entries = written.get(section)
        for name, entry in entries.items() if isinstance(entries, dict) else ():
            if isinstance(entry, dict) and natural(entry.get("script")) is not None:
                _gather(entry, (section, name), report)


def _gather(entry: dict[str, Any], keys: Keys, report: Report) -> None:
    given = natural(entry.get("with")) or {}
    if not isinstance(given, Mapping):
        return
    options, own, movable = dict(given), written_keys(BoltEntry), script_option_keys()
    for key in [key for key in entry if key == "script" or key not in own]:
        if key != "script" and key not in movable:
            report.add((*keys, key), f"unknown key. {suggest(key, [*movable, *own])}")
            del entry[key]
            continue
        if key in options:
            report.add((*keys, key), "is under `with` too. Keep one.")
        options[key] = entry[key] if key == "script" else entry.pop(key)
        report.move((*keys, key), (*keys, "with", key))
    entry["with"] = options


def apply_builtin(
    component: Component, written: Any, topology: Topology, variables: Variables, report: Report
) -> tuple[Component, bool]:
    """The component with its options and streams, and whether its options hold secrets."""
    keys, name = keys_of(component), component.use or ""
    if name not in NAMES:
        report.add((*keys, "use"), f"there is no built-in `{name}`. {suggest(name, NAMES)}")
        report.excuse((*keys, "streams"))
        return component, False
    spec, with_keys, known = builtin(name), (*keys, "with"), len(report.problems)
    if component.role not in spec.roles:
        report.add((*keys, "use"), f"`{name}` is no {component.role}. Put it in {spec.roles[0]}s.")

    given = natural(written.get("with")) or {}
    options = conform(given, spec.options, with_keys, report) if isinstance(given, dict) else {}
    component = replace(component, options=options)
    around = _surroundings(component, topology, report)
    if around is None or report.troubled(*with_keys) or report.troubled(*keys, "use"):
        report.excuse((*keys, "streams"))
    else:
        try:
            typed = msgspec.convert(options, spec.options)
        except msgspec.ValidationError as error:
            report.add(with_keys, f"{error}.")
            report.excuse((*keys, "streams"))
        else:
            for key, message in spec.check(typed, around):
                is_option = key.partition(".")[0] in written_keys(spec.options)
                report.add((*with_keys, key) if is_option else (*keys, key), message)
            component = replace(component, streams=spec.streams(typed, around))
            if natural(written.get("stateless")) is None:
                component = replace(component, stateless=spec.stateless(typed))
    if spec.has_secrets:
        report.problems[known:] = [
            problem._replace(message=variables.conceal(problem.message, with_keys))
            for problem in report.problems[known:]
        ]
    return component, spec.has_secrets


def _surroundings(component: Component, topology: Topology, report: Report) -> Surroundings | None:
    """None if what the built-in would be checked against is itself wrong."""
    input_fields = {}
    for subscription in component.inputs:
        source = topology.components.get(subscription.source)
        if not source or streams_in_doubt(source, report):
            return None
        if subscription.stream not in source.streams:
            return None
        input_fields[source.name, subscription.stream] = source.streams[subscription.stream]
    if streams_in_doubt(component, report) or (component.role == "bolt" and not input_fields):
        return None
    directory = str(Path(topology.directory, component.cwd))
    return Surroundings(component, input_fields, directory, topology.state is not None)
