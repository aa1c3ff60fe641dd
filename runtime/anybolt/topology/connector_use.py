"""Checks a component's use of a connector, and expands the `script:` shorthand."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from anybolt.topology.connector import Connector, Surroundings
from anybolt.topology.definition import BoltEntry
from anybolt.topology.functions import FUNCTION_KEYS
from anybolt.topology.model import Component, Topology
from anybolt.topology.problems import Keys, Report, suggest
from anybolt.topology.registry import ConnectorError, connector, connector_of, find_connector
from anybolt.topology.shapes import conform, natural, written_keys
from anybolt.topology.wiring import keys_of, streams_in_doubt


def _component_keys() -> list[str]:
    return [key for key in written_keys(BoltEntry) if key not in FUNCTION_KEYS]


def script_option_keys() -> list[str]:
    """The options that may stand on a component itself, beside `script`."""
    own, spec = _component_keys(), find_connector("script")
    return [key for key in written_keys(spec.options) if key not in own] if spec else []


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
    options, own, movable = dict(given), _component_keys(), script_option_keys()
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


def apply_connector(
    component: Component, written: Any, topology: Topology, report: Report
) -> Component:
    """The component with its options and streams."""
    keys, name = keys_of(component), component.use or ""
    try:
        spec, with_keys = connector(name), (*keys, "with")
    except ConnectorError as error:
        report.add((*keys, "use"), str(error))
        report.excuse((*keys, "streams"))
        return component
    if component.role not in spec.modules:
        [role] = spec.modules
        report.add((*keys, "use"), f"`{name}` is no {component.role}. Put it in {role}s.")

    given = natural(written.get("with")) or {}
    options = conform(given, spec.options, with_keys, report) if isinstance(given, dict) else {}
    component = replace(component, options=options)
    around = _surroundings(component, topology, report)
    inputs_known = all((i.source, i.stream) in around.input_fields for i in component.inputs)
    inputs_known &= bool(component.inputs) or component.role == "spout"
    sound = not any(report.troubled(*keys, key) for key in ("with", "use", "fields", "streams"))
    if sound and (inputs_known or not spec.check_needs_inputs):
        component = _check_options(spec, around, natural(written.get("stateless")), report)
    if not sound or not inputs_known:
        report.excuse((*keys, "streams"))
    return component


def mistakes_in(component: Component, topology: Topology) -> list[str]:
    """What its connector has against a component that has been changed since it was valid."""
    if not (spec := connector_of(component)):
        return []

    # Its streams are now those that the connector gave it, which `check` may take for the user's.
    def found(it: Component) -> list[str]:
        around = _surroundings(it, topology, Report({}))
        return [message for _, message in spec.check(spec.parse(it), around)]

    before = found(topology.components[component.name])
    return [message for message in found(component) if message not in before]


def _check_options(
    spec: Connector, around: Surroundings, stateless: Any, report: Report
) -> Component:
    component, keys = around.component, keys_of(around.component)
    try:
        options = spec.parse(component)
    except msgspec.ValidationError as error:
        report.add((*keys, "with"), f"{error}.")
        report.excuse((*keys, "streams"))
        return component
    for key, message in spec.check(options, around):
        is_option = key.partition(".")[0] in written_keys(spec.options)
        report.add((*keys, "with", key) if is_option else (*keys, key), message)
    if spec.is_sink and component.streams and not report.troubled(*keys, "fields"):
        fix = "Move it under `with`." if "fields" in written_keys(spec.options) else "Remove it."
        report.warn((*keys, "fields"), f"has no effect, since a sink emits nothing. {fix}")
        around = dataclasses.replace(around, component=replace(component, streams={}))
    restarts = spec.stateless(options) and (around.has_state or not spec.needs_state_to_restart)
    return replace(
        component,
        streams=spec.streams(options, around),
        stateless=restarts if stateless is None else component.stateless,
    )


def _surroundings(component: Component, topology: Topology, report: Report) -> Surroundings:
    """Inputs and upstream components that have problems of their own are left out."""
    input_fields = {}
    for each in component.inputs:
        source = topology.components.get(each.source)
        if source and each.stream in source.streams and not streams_in_doubt(source, report):
            input_fields[source.name, each.stream] = source.streams[each.stream]

    def directory(owner: Component) -> str:
        return str(Path(topology.directory, owner.cwd))

    feeders, upstream = {each.source for each in component.inputs}, []
    for other in reversed(topology.components.values()):
        if other.name in feeders:
            feeders.update(each.source for each in other.inputs)
            if not report.troubled(*keys_of(other)):
                upstream.append((other, directory(other)))
    has_state = topology.state is not None
    return Surroundings(component, input_fields, directory(component), has_state, upstream[::-1])
