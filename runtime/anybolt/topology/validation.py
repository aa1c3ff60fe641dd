"""Checks a written topology, in the shape of `TopologyFile`, and makes the model from it."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from anybolt.topology.configuration import checked_config
from anybolt.topology.connector_use import apply_connector, gather_script_options
from anybolt.topology.definition import ENVIRONMENT, MAX_TASKS, RUNNERS, TopologyFile
from anybolt.topology.functions import (
    FUNCTION_KEYS,
    check_function,
    function_from,
    is_go_function,
    split_reference,
)
from anybolt.topology.model import Attach, Component, Input, Role, Secrets, Topology, default_name
from anybolt.topology.problems import Keys, Report, listing
from anybolt.topology.programs import program_problems
from anybolt.topology.secret_uses import find_secrets
from anybolt.topology.secrets import mask_for
from anybolt.topology.shapes import conform
from anybolt.topology.storm_config import configured
from anybolt.topology.variables import Variables
from anybolt.topology.wiring import check_wiring, keys_of, topological_order

_COPIED = (
    *("interpreter", "use", "env", "cwd", "stateless", "coordinated"),
    *("dialect", "transport", "send_activate", "direct_task_ids"),
)
_LANGUAGES = ("python", "node")
_SHELL_OPERATORS = ("|", "||", "&&", ">", ">>", "<", "2>&1")
_CONTROLS = r"\x00-\x1f\x7f-\x9f\ud800-\udfff"
_TOPOLOGY_NAME = re.compile(rf"(?!-)[^/\\.:{_CONTROLS}]{{1,100}}")
_ROLES: tuple[Role, ...] = ("spout", "bolt")


def validate(
    written: Any, report: Report, directory: Path, variables: Variables, stem: str = ""
) -> Topology:
    """Raises TopologyError with every problem, those already in `report` too."""
    gather_script_options(written, report)
    data = conform(written, TopologyFile, (), report)
    if not isinstance(data, dict):
        report.raise_if_any()
    components: dict[str, Component] = {}
    for role in _ROLES:
        for name, entry in data.get(f"{role}s", {}).items():
            if name in components:
                report.add(("bolts", name), "a spout has the same name. Rename one.")
            else:
                as_written = written[f"{role}s"][name]
                if role == "bolt" and data.get("stateless") and entry.get("stateless") is None:
                    entry = entry | {"stateless": True}  # a connector still answers for itself
                reader = _ComponentReader(name, role, entry, as_written, report)
                components[name] = reader.read(directory, variables)
    if not data.get("spouts") and not report.troubled("spouts"):
        report.add(("spouts",), "is missing. A topology needs at least one spout.")

    topology = Topology(
        name=data.get("name") or default_name(stem),
        directory=str(directory),
        components={name: components[name] for name in topological_order(components, report)},
        config=checked_config(data.get("config", {}), written.get("config"), ("config",), report),
        state=data.get("state"),
        packages=tuple(data.get("packages", ())),
    )
    for name, component in topology.components.items():
        as_written = written[f"{component.role}s"][name]
        component = configured(component, topology.config)
        if component.use:
            component = apply_connector(component, as_written, topology, report)
        if is_go_function(component, directory):
            component = replace(component, is_go_function=True)
        topology.components[name] = component
        if not report.troubled(*keys_of(component), "cwd"):
            for key, message in program_problems(component, directory):
                report.add((*keys_of(component), key), message)
    check_wiring(topology, report)
    for component in topology.components.values():
        if component.function:
            check_function(component, topology, report)
    _check_whole(topology, report)
    return _with_secrets(topology, find_secrets(written, data.get("secrets", []), report), report)


def _with_secrets(topology: Topology, secrets: Secrets, report: Report) -> Topology:
    mask = mask_for(secrets)
    report.problems = [it._replace(message=mask(it.message)) for it in report.problems]
    report.raise_if_any()
    return replace(topology, secrets=secrets, warnings=tuple(map(str, report.warnings)))


def _check_whole(topology: Topology, report: Report) -> None:
    if not report.troubled("name") and not _TOPOLOGY_NAME.fullmatch(topology.name):
        message = "must be one line of 1 to 100 characters, with no / \\ . or : and no - first."
        report.add(("name",), message)
    if topology.state and os.path.isfile(Path(topology.directory, topology.state)):
        report.add(("state",), f"`{topology.state}` is a file. Name a directory.")
    if sum(component.tasks for component in topology.components.values()) > MAX_TASKS:
        report.add((), f"a topology may have at most {MAX_TASKS:,} tasks.")
    _check_environment(topology.config.get(ENVIRONMENT) or {}, ("config", ENVIRONMENT), report)
    endpoints: dict[str, str] = {}
    for component in topology.components.values():
        if component.role == "bolt":
            _check_tick(topology, component, report)
        if component.attach:
            owner = endpoints.setdefault(component.attach.endpoint, component.name)
            if owner != component.name:
                message = f"`{owner}` has the same endpoint. Give each its own."
                report.add((*keys_of(component), "attach"), message)


def _check_environment(env: Mapping[str, str], keys: Keys, report: Report) -> None:
    for name, value in env.items():
        if not name or "=" in name or "\0" in name + value:
            report.add((*keys, name), "is not a possible variable. Write NAME: value.")


def _check_tick(topology: Topology, bolt: Component, report: Report) -> None:
    settings, key = topology.settings(bolt), "topology.tick.tuple.freq.secs"
    tick, timeout = settings.tick_tuple_freq_secs, settings.message_timeout_secs
    if report.troubled("config", "topology.message.timeout.secs") or settings.acker_executors == 0:
        return
    if tick is not None and tick >= timeout:
        message = (
            f"tuples held for a tick every {tick:g} s would time out after {timeout:g} s."
            " Tick more often, or raise `topology.message.timeout.secs`."
        )
        report.add((*(keys_of(bolt) if key in bolt.config else ()), "config", key), message)


class _ComponentReader:
    """Makes one component from its entry. Values of the wrong type are already removed from it."""

    def __init__(
        self, name: str, role: Role, entry: dict[str, Any], written: Any, report: Report
    ) -> None:
        self.name, self.role, self.written, self.report = name, role, written, report
        self.entry = {key: value for key, value in entry.items() if value is not None}
        self.keys: Keys = (f"{role}s", name)

    def problem(self, message: str, *keys: str | int) -> None:
        self.report.add((*self.keys, *keys), message)

    def read(self, directory: Path, variables: Variables) -> Component:
        entry = self.entry
        self.check_name(self.name, "component")
        self.check_runner()
        _check_environment(entry.get("env", {}), (*self.keys, "env"), self.report)
        parallelism = entry.get("parallelism", 1)
        tasks = entry.get("tasks", parallelism)
        if parallelism > tasks:
            message = f"{parallelism} processes cannot share {tasks} tasks. Raise `tasks`."
            self.problem(message, "parallelism")
        copied = {key: entry[key] for key in _COPIED if key in entry}
        if "script" in entry:
            copied["use"] = "script"
        if attach := self.attach():
            copied["transport"] = "zmq"
        inputs = tuple(map(_input, entry.get("inputs", ())))
        copied |= self.program(directory / entry.get("cwd", "."), variables, inputs)
        config_keys = (*self.keys, "config")
        return Component(
            name=self.name,
            role=self.role,
            streams=self.streams(),
            inputs=inputs,
            parallelism=parallelism,
            tasks=tasks,
            command=self.words("command", variables),
            go=self.words("go", variables),
            attach=attach,
            config=checked_config(
                entry.get("config", {}), self.written.get("config"), config_keys, self.report
            ),
            **copied,
        )

    def check_name(self, name: str, kind: str, *keys: str) -> None:
        if name.startswith("__"):
            self.problem(f"{kind} names that start with `__` are the system's. Rename it.", *keys)
        elif not name.strip() or re.search(f"[{_CONTROLS}]", name):
            self.problem(f"a {kind} needs a name of printable characters.", *keys)

    def check_runner(self) -> None:
        entry = self.entry
        runners = [key for key in RUNNERS if key in entry]
        in_doubt = any(self.report.troubled(*self.keys, key) for key in RUNNERS)
        if len(runners) > 1:
            self.problem(f"has {listing(runners)}. Keep one.", runners[1])
        elif not runners and not in_doubt:
            self.problem(f"has nothing to run. Add one of {listing(RUNNERS)}.")
        if not runners:
            self.report.excuse((*self.keys, "streams"))
            return
        if "interpreter" in entry and entry.keys().isdisjoint(_LANGUAGES):
            self.problem("goes only with `python` or `node`. Remove it.", "interpreter")
        for key in ("env", "cwd") if runners == ["attach"] else ():
            if key in entry:
                self.problem("cannot reach a process that you start yourself. Remove it.", key)

    def streams(self) -> dict[str, tuple[str, ...]]:
        named = self.entry.get("streams", {})
        streams = {}
        if "fields" in self.entry:
            streams["default"] = self.distinct(self.entry["fields"], "fields")
            if "default" in named:
                self.problem("`fields` already declares it. Keep one.", "streams", "default")
        for stream, fields in named.items():
            self.check_name(stream, "stream", "streams", stream)
            streams[stream] = self.distinct(fields, "streams", stream)
        return streams

    def distinct(self, fields: Iterable[str], *keys: str) -> tuple[str, ...]:
        if repeated := [field for field, count in Counter(fields).items() if count > 1]:
            self.problem(f"has {listing(repeated)} twice. Give each field its own name.", *keys)
        return tuple(fields)

    def attach(self) -> Attach | None:
        given = self.entry.get("attach")
        if given is None or self.report.troubled(*self.keys, "attach"):
            return None
        return Attach(endpoint=given) if isinstance(given, str) else Attach(**given)

    def program(self, cwd: Path, variables: Variables, inputs: Sequence[Input]) -> dict[str, Any]:
        """What `python` or `node` names: a function, or else a program with its arguments."""
        entry, found = self.entry, dict[str, Any]()
        for key in _LANGUAGES:
            given = entry.get(key)
            if isinstance(given, str) and os.path.exists(cwd / given):
                found[key] = (given,)
            elif isinstance(given, str) and (reference := split_reference(given, cwd)):
                function = function_from(reference[1], entry, inputs)
                return {key: reference[:1], "function": function, "options": entry.get("with", {})}
            else:
                found[key] = self.words(key, variables)
        for key in FUNCTION_KEYS if entry.keys() & RUNNERS else ():
            if key in entry:
                self.problem("goes only with a function, as in `python: file.py:name`.", key)
        if "with" in entry and entry.keys() & {*RUNNERS} - {"use", "script"}:
            message = "holds a connector's or a function's options. Give a program's in `config`."
            self.problem(message, "with")
        return found

    def words(self, key: str, variables: Variables) -> tuple[str, ...] | None:
        words = self.entry.get(key)
        if isinstance(words, str):
            written = self.written[key]
            try:
                words = [words] if isinstance(written, os.PathLike) else variables.split(written)
            except ValueError as error:
                self.problem(f"cannot be split into words: {error}. Write it as a list.", key)
                return None
            if operators := [word for word in words if word in _SHELL_OPERATORS]:
                fix = "Write [sh, -c, …], or use `script` for a pipeline of lines."
                self.problem(f"has `{operators[0]}`, but no shell runs it. {fix}", key)
        if words is not None and (not words or not words[0] or "\0" in "".join(words)):
            self.problem("must name a program, and hold no NUL character.", key)
            return None
        return tuple(words) if words else None


def _input(entry: Mapping[str, Any]) -> Input:
    return Input(
        source=entry.get("from", ""),
        stream=entry.get("stream", "default"),
        grouping=entry.get("grouping", "shuffle"),
        by=tuple(entry.get("by", ())),
        custom=entry.get("class"),
        custom_options=entry.get("with", {}),
    )
