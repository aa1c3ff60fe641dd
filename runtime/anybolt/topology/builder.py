"""Writes a topology in Python, in the manner of Storm's TopologyBuilder."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack

from anybolt.topology.model import Dialect, Grouping, Topology, Transport
from anybolt.topology.problems import Keys, Place, Report
from anybolt.topology.validation import validate
from anybolt.topology.variables import Variables

StrPath = str | os.PathLike[str]


class SpoutKeys(TypedDict, total=False):
    """A component's keys in a topology file. `options` stands for `with`."""

    command: StrPath | Sequence[StrPath]
    python: StrPath | Sequence[StrPath] | Callable[..., object]
    node: StrPath | Sequence[StrPath]
    go: StrPath | Sequence[StrPath]
    interpreter: StrPath
    script: str | Sequence[StrPath]
    mode: str
    use: str
    options: Mapping[str, Any]
    attach: str | Mapping[str, StrPath]
    fields: Sequence[str]
    streams: Mapping[str, Sequence[str]]
    parallelism: int
    tasks: int
    env: Mapping[str, StrPath]
    cwd: StrPath
    config: Mapping[str, Any]
    stateless: bool
    dialect: Dialect
    transport: Transport
    send_activate: bool
    direct_task_ids: bool


class BoltKeys(SpoutKeys, total=False):
    coordinated: bool
    setup: str | Callable[..., object]
    concurrency: int
    timeout: float
    ordered: bool


def _caller() -> Place:
    frame = inspect.currentframe()
    assert frame
    while frame.f_globals is globals() and frame.f_back:
        frame = frame.f_back
    return Place(frame.f_code.co_filename, frame.f_lineno)


def _file_of(definition: object) -> str:
    file = getattr(inspect.getmodule(definition), "__file__", None)
    return os.path.abspath(file) if file else ""


def _name_functions(
    entry: dict[str, Any], directory: Path, keys: Keys, report: Report
) -> dict[str, Any]:
    """Another process has to find each by its name, so that replaces it."""
    function, setup = entry.get("python"), entry.get("setup")
    if not (callable(function) or callable(setup)):
        return entry
    module = inspect.getmodule(function if callable(function) else setup)
    file = _file_of(module)
    members = vars(module).items() if os.path.isfile(file) else ()
    if Path(file).is_relative_to(directory):  # A cluster's nodes get a copy of the directory.
        file = os.path.relpath(file, directory / str(entry.get("cwd", ".")))
    for key, given in {"python": function, "setup": setup}.items():
        if not callable(given):
            continue
        if name := next((name for name, value in members if value is given), None):
            entry[key] = f"{file}:{name}" if key == "python" else name
        else:
            where = "a file" if key == "python" else "the file that has the bolt's function"
            fix = "A lambda, an inner function or one from a notebook cannot be imported."
            report.add((*keys, key), f"must be defined at the top level of {where}. {fix}")
            del entry[key]
    return entry


class BoltDeclarer:
    """Subscribes a bolt to streams. Each method returns the declarer, so calls chain."""

    def __init__(self, inputs: list[Any], keys: Keys, places: dict[Keys, Place]) -> None:
        self._inputs, self._keys, self._places = inputs, keys, places

    def shuffle_grouping(self, source: str, stream: str = "default") -> Self:
        return self._subscribe(source, stream, "shuffle")

    def fields_grouping(self, source: str, by: Sequence[str], stream: str = "default") -> Self:
        return self._subscribe(source, stream, "fields", by=by)

    def partial_key_grouping(self, source: str, by: Sequence[str], stream: str = "default") -> Self:
        return self._subscribe(source, stream, "partial_key", by=by)

    def all_grouping(self, source: str, stream: str = "default") -> Self:
        return self._subscribe(source, stream, "all")

    def global_grouping(self, source: str, stream: str = "default") -> Self:
        return self._subscribe(source, stream, "global")

    def direct_grouping(self, source: str, stream: str = "default") -> Self:
        return self._subscribe(source, stream, "direct")

    def local_or_shuffle_grouping(self, source: str, stream: str = "default") -> Self:
        return self._subscribe(source, stream, "local_or_shuffle")

    def none_grouping(self, source: str, stream: str = "default") -> Self:
        return self._subscribe(source, stream, "none")

    def custom_grouping(
        self,
        source: str,
        grouping: type | str,
        stream: str = "default",
        options: Mapping[str, Any] | None = None,
    ) -> Self:
        """`grouping` is a top-level class or "file.py:Class". Each worker loads its file."""
        if isinstance(grouping, type):
            grouping = f"{_file_of(grouping)}:{grouping.__qualname__}"
        return self._subscribe(source, stream, "custom", **{"class": grouping, "with": options})

    def _subscribe(self, source: str, stream: str, kind: Grouping, **more: object) -> Self:
        self._places[(*self._keys, "inputs", len(self._inputs))] = _caller()
        self._inputs.append({"from": source, "stream": stream, "grouping": kind, **more})
        return self


class TopologyBuilder:
    """Paths are relative to `directory`: by default, that of the file that makes the builder."""

    def __init__(
        self,
        name: str | None = None,
        *,
        config: Mapping[str, Any] | None = None,
        state: StrPath | None = None,
        stateless: bool = False,
        packages: Sequence[str] = (),
        secrets: Sequence[str] = (),
        directory: StrPath | None = None,
    ) -> None:
        self._places: dict[Keys, Place] = {(): _caller()}
        self._script = Path(self._places[()].file)
        self._directory = Path(self._script.parent if directory is None else directory).resolve()
        self._top: dict[str, object] = {
            "name": name,
            "config": config,
            "state": state,
            "packages": packages,
            "secrets": secrets,
        }
        self._top["stateless"] = stateless
        self._sections: dict[str, dict[str, dict[str, Any]]] = {"spouts": {}, "bolts": {}}
        self._repeats: list[tuple[Keys, Place]] = []

    def set_spout(self, name: str, **keys: Unpack[SpoutKeys]) -> None:
        self._add("spouts", name, keys)

    def set_bolt(self, name: str, **keys: Unpack[BoltKeys]) -> BoltDeclarer:
        inputs: list[Any] = []
        self._add("bolts", name, {**keys, "inputs": inputs})
        return BoltDeclarer(inputs, ("bolts", name), self._places)

    def _add(self, section: str, name: str, keys: Mapping[str, Any]) -> None:
        if name in self._sections[section]:
            self._repeats.append(((section, name), _caller()))
            return
        self._places[section, name] = _caller()
        entry = {"with" if key == "options" else key: value for key, value in keys.items()}
        self._sections[section][name] = entry

    def build(self) -> Topology:
        """Raises TopologyError with every mistake, and the line of the call that made it."""
        report = Report(dict(self._places))
        for keys, place in self._repeats:
            report.add(
                keys, f"is already set on line {report.place(keys).line}. Rename one.", place
            )
        written = self._top | {
            section: {
                name: _name_functions(dict(entry), self._directory, (section, name), report)
                for name, entry in entries.items()
            }
            for section, entries in self._sections.items()
        }
        return validate(written, report, self._directory, Variables({}, report), self._script.stem)
