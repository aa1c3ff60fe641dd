"""Reads Apache Storm's Flux, and gives the same topology in the shape of `TopologyFile`."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise, product
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from anybolt.topology.definition import TOPOLOGY_WIDE, Count, Text
from anybolt.topology.document import Scalar, plain_value, read_document
from anybolt.topology.problems import Keys, Place, Report, suggest
from anybolt.topology.shapes import BOOLEANS, Unread, conform, leaves, natural
from anybolt.topology.variables import REFERENCE, Variables

SHELL_CLASSES = {
    "spouts": "org.apache.storm.flux.wrappers.spouts.FluxShellSpout",
    "bolts": "org.apache.storm.flux.wrappers.bolts.FluxShellBolt",
}
PARTIAL_KEY_CLASS = "org.apache.storm.grouping.PartialKeyGrouping"
FIELDS_CLASS = "org.apache.storm.tuple.Fields"

_ENVIRONMENT = re.compile(r"\$\{ENV-(?P<name>[^{}]+)\}")
_PROPERTY = re.compile(r"\$\{\w+(\.[\w-]+)+(\[[0-9]+\])?\}")
_METHOD_ARITIES = {
    "setDefaultStream": 1,
    "setNamedStream": 2,
    "addComponentConfig": 2,
    "setEnv": 1,
    "changeChildCWD": 1,
}
_TASKS = "topology.tasks"
_Tasks = Annotated[int, Meta(ge=0)]
_RESOURCES = ("resources", "multilang/resources")  # what Storm makes the working directory


class _Call(Struct, kw_only=True):
    name: Text
    args: list[Unread] = []


class _Property(Struct, kw_only=True):
    name: Text
    value: Unread = field(default_factory=Unread)
    ref: Unread = field(default_factory=Unread)
    reflist: Unread = field(default_factory=Unread)


class _Object(Struct, kw_only=True, rename="camel"):
    class_name: Text
    constructor_args: list[Unread] = []
    config_methods: list[_Call] = []
    properties: list[_Property] = []
    factory: Unread = field(default_factory=Unread)
    factory_args: Unread = field(default_factory=Unread)


class _Bean(_Object, kw_only=True, rename="camel"):
    id: Text


class _Vertex(_Bean, kw_only=True, rename="camel"):
    parallelism: Count = 1
    num_tasks: int = -1
    config: dict[str, Unread] = {}
    on_heap_memory_load: float = -1
    off_heap_memory_load: float = -1
    cpu_load: float = -1


class _Grouping(Struct, kw_only=True, rename="camel"):
    type: Literal[
        "SHUFFLE", "FIELDS", "ALL", "GLOBAL", "NONE", "DIRECT", "LOCAL_OR_SHUFFLE", "CUSTOM"
    ]
    stream_id: Text = "default"
    args: list[Text] = []
    custom_class: _Object | None = None


class _Stream(Struct, kw_only=True):
    source: Text = field(name="from")
    to: Text
    grouping: _Grouping
    name: str = ""


class _Include(Struct, kw_only=True):
    file: Text
    resource: bool = False
    override: bool = False


class _FluxFile(Struct, kw_only=True, rename="camel"):
    name: Text | None = None
    config: dict[str, Unread] = {}
    includes: list[_Include] = []
    components: list[_Bean] = []
    spouts: list[_Vertex] = []
    bolts: list[_Vertex] = []
    streams: list[_Stream] = []
    topology_source: Unread = field(default_factory=Unread)
    worker_hooks: list[Unread] = []
    secrets: list[Text] = []  # anybolt's own


def is_flux(written: Any) -> bool:
    """Flux lists its components, with Java's class names, where anybolt maps names to them."""
    if not isinstance(written, dict):
        return False
    sections = [written.get(key) for key in SHELL_CLASSES]
    entries = [entry for section in sections if isinstance(section, list) for entry in section]
    return bool(written.keys() & {"includes", "topologySource"}) or any(
        isinstance(entry, dict) and entry.keys() & {"id", "className"} for entry in entries
    )


@dataclass(frozen=True)
class _Item:
    """An entry of one of Flux's lists, which may come from an included file."""

    data: dict[str, Any]
    keys: Keys
    report: Report

    def problem(self, message: str, *keys: str | int) -> None:
        self.report.add((*self.keys, *keys), message)

    def place(self, *keys: str | int) -> Place:
        return self.report.place((*self.keys, *keys))


def translate_flux(
    written: Any, report: Report, directory: Path, environ: Mapping[str, str] | None
) -> tuple[dict[str, Any], Report]:
    """Also returns a report that places each translated key at its line in the Flux file."""
    translator = _Translator(report, directory, environ)
    main = translator.absorb(written, report, override=True)
    for include in _items(main, "includes", report):
        if "file" in include.data:
            paths = _include_paths(include.data, Path(report.place(()).file).parent)
            if path := next(filter(os.path.isfile, paths), None):
                translator.absorb(*read_document(path), include.data.get("override", False))
            else:
                include.problem(f"there is no file {paths[0]}.", "file")
    return translator.finish()


def _include_paths(include: dict[str, Any], folder: Path) -> list[Path]:
    """Storm reads a file from the current directory, and a resource from the root of the jar."""
    if not include.get("resource"):
        return [folder / include["file"], Path(include["file"])]
    roots = [parent for parent in folder.resolve().parents if parent.name == "resources"]
    return [root / include["file"].lstrip("/") for root in (folder, *roots)]


def _named_files(command: Any) -> list[str]:
    """What a command may mean to run: a script, a Python module, or either inside `sh -c`."""
    words = [str(natural(word)) for word in command] if isinstance(command, list) else []
    parts = [part for word in words for part in word.split()]
    modules = [name.replace(".", "/") for flag, name in pairwise(parts) if flag == "-m"]
    files = [module + ending for module in modules for ending in (".py", "/__main__.py")]
    return [name for name in (*words, *parts, *files) if not os.path.isabs(name)]


def _items(data: dict[str, Any], section: str, report: Report) -> Iterator[_Item]:
    for index, entry in enumerate(data.get(section, ())):
        yield _Item(entry, (section, index), report)


def _stream_id(stream: _Item) -> Any:
    return stream.data.get("grouping", {}).get("streamId", "default")


def _with_flux_types(value: Any, keys: Keys, report: Report) -> Any:
    """Flux is YAML 1.1, where `no` is false, and it replaces variables before it parses."""
    if isinstance(value, dict):
        return {key: _with_flux_types(item, (*keys, key), report) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_flux_types(item, (*keys, i), report) for i, item in enumerate(value)]
    if not isinstance(value, Scalar):
        return value
    if found := _PROPERTY.search(value.template or value.text):
        report.add(keys, f"{found[0]} needs Flux's --filter. Write its value, or ${{ENV-NAME}}.")
    if value.quoted:
        return value
    return replace(value, value=BOOLEANS.get(value.text.lower(), plain_value(value.text)))


def _warn_of_plain_variables(written: Any, report: Report) -> None:
    """Flux looks at the file's text, so it never sees a `$` that is written as an escape."""
    found = [(keys, it) for keys, value in leaves(written) for it in REFERENCE.finditer(value.text)]
    source = Path(report.place(()).file).read_bytes() if found else b""
    source = source.replace(b"\0", b"")  # it may be UTF-16
    for keys, reference in found:
        name, text = reference["name"], "$" + reference[0].lstrip("$")
        if text.encode() in source:
            fix = f"Write ${{ENV-{name}}} for the variable, or ${name} if a shell is to read it."
            report.warn(keys, f"Flux leaves {text} as text. {fix}")


class _Translator:
    def __init__(self, report: Report, directory: Path, environ: Mapping[str, str] | None) -> None:
        self.directory, self.environ = directory, environ
        self.result: dict[str, Any] = {"name": None, "config": {}, "spouts": {}, "bolts": {}}
        self.report = Report({(): report.place(())}, is_flux=True)
        self.parts: list[Report] = []
        self.by_id: dict[str, dict[str, _Item]] = {"components": {}, "spouts": {}, "bolts": {}}
        self.streams: list[_Item] = []

    def absorb(self, written: Any, report: Report, override: bool) -> dict[str, Any]:
        self.parts.append(report)
        if self.environ is not None:
            _warn_of_plain_variables(written, report)
            written = Variables(self.environ, report, _ENVIRONMENT).substitute(written)
            written = _with_flux_types(written, (), report)
        data = conform(written, _FluxFile, (), report)
        if not isinstance(data, dict):
            return {}
        for key in ("topologySource", "workerHooks"):
            if data.get(key):
                name = natural(data[key].get("className")) if isinstance(data[key], dict) else "it"
                report.add(
                    (key,), f"{name} is Java, which anybolt cannot run. Use shell components."
                )
                self.report.excuse(("spouts",))
        for index, secret in enumerate(data.get("secrets", ())):
            listed = self.result.setdefault("secrets", [])
            self.report.places["secrets", len(listed)] = report.place(("secrets", index))
            listed.append(secret)
        if data.get("name") and (override or not self.result["name"]):
            self.result["name"] = written["name"]
            self.report.places["name",] = report.place(("name",))
        for key, value in data.get("config", {}).items():
            if override or key not in self.result["config"]:
                self.result["config"][key] = value
                self.report.places["config", key] = report.place(("config", key))
        for section, known in self.by_id.items():
            for item in _items(data, section, report):
                if "id" not in item.data:
                    self.report.excuse((section,))
                    continue
                other = known.get(item.data["id"])
                if other and other.report is report:
                    item.problem(f"is already used on line {other.place().line}.", "id")
                elif override or not other:
                    known[item.data["id"]] = item
        self.streams += _items(data, "streams", report)
        return data

    def finish(self) -> tuple[dict[str, Any], Report]:
        joined = {stream.data.get(end) for stream in self.streams for end in ("from", "to")}
        for section in SHELL_CLASSES:
            for name, item in self.by_id[section].items():
                if section == "spouts" or name in joined:
                    self.component(section, name, item)
                else:
                    message = f"no stream names `{name}`, so it is left out, as in Storm."
                    item.report.warn(item.keys, message)
        # As in Storm, a later subscription to a stream replaces an earlier one.
        latest = {(s.data.get("from"), s.data.get("to"), _stream_id(s)): s for s in self.streams}
        for stream in latest.values():
            self.subscribe(stream)
        self.result["config"].pop(_TASKS, None)  # each component has its count by now
        self.report.problems += [problem for part in self.parts for problem in part.problems]
        self.report.warnings += [warning for part in self.parts for warning in part.warnings]
        return self.result, self.report

    def component(self, section: str, name: str, item: _Item) -> None:
        keys, data = (section, name), item.data
        class_name, arguments = data.get("className"), data.get("constructorArgs", [])
        if class_name != SHELL_CLASSES[section]:
            if class_name:
                fix = f"Use {SHELL_CLASSES[section]}, or a built-in in anybolt's own format."
                message = f"`{name}` is the Java class {class_name}, which anybolt cannot run."
                item.problem(f"{message} {fix}", "className")
        elif len(arguments) not in (1, 2):
            item.problem("must be the command and, if it emits, its fields.", "constructorArgs")
        if item.report.troubled(*item.keys, "className") or len(arguments) not in (1, 2):
            self.report.excuse(keys)
            return
        entry: dict[str, Any] = {"command": arguments[0], "streams": {}}
        entry["config"] = dict(data.get("config", {}))
        entry["cwd"] = self.working_directory(arguments[0])
        if len(arguments) == 2:
            entry["streams"]["default"] = arguments[1]
        self.report.places[keys] = item.place()
        self.report.places[*keys, "command"] = item.place("constructorArgs", 0)
        for index, setting in enumerate(data.get("properties", ())):
            if key := setting.get("name"):  # Flux calls the property's setter
                setter = f"set{key[0].upper()}{key[1:]}"
                call = {"name": setter, "args": [setting["value"]] if "value" in setting else []}
                _call(entry, _Item(call, (*item.keys, "properties", index), item.report))
        for index, call in enumerate(data.get("configMethods", ())):
            if "name" in call:
                _call(entry, _Item(call, (*item.keys, "configMethods", index), item.report))
        self.apply_config(entry, item)
        self.result[section][name] = entry

    def working_directory(self, command: Any) -> str:
        for folder, name in product(_RESOURCES, _named_files(command)):
            if os.path.isfile(self.directory / folder / name):
                return folder
        return "."

    def apply_config(self, entry: dict[str, Any], item: _Item) -> None:
        """Storm takes a component's tasks from its configuration, and has no more executors."""
        own, shared, data = entry["config"], self.result["config"], item.data
        tasks = parallelism = data.get("parallelism", 1)
        if natural(given := own.get(_TASKS, shared.get(_TASKS))) is not None:
            report, keys = (item.report, item.keys) if _TASKS in own else (self.report, ())
            given = conform(given, _Tasks, (*keys, "config", _TASKS), report)
        for count in (given, data.get("numTasks")):
            if isinstance(count, int) and count > 0:
                tasks = count
        entry["parallelism"], entry["tasks"] = min(parallelism, tasks), tasks
        own.pop(_TASKS, None)
        for key in [key for key in TOPOLOGY_WIDE if key in own]:
            del own[key]
            message = f"`{key}` is ignored here, as in Storm. Move it to the top-level `config`."
            item.report.warn(item.keys, message)

    def subscribe(self, stream: _Item) -> None:
        target, grouping = stream.data.get("to", ""), stream.data.get("grouping", {})
        if target and target not in self.by_id["bolts"]:
            fix = suggest(target, self.by_id["bolts"])
            stream.problem(f"there is no bolt `{target}`. {fix}", "to")
        entry = {"from": stream.data.get("from"), "stream": _stream_id(stream)}
        kind = grouping.get("type", "").lower()
        if kind == "custom":
            entry |= {"grouping": "partial_key", "by": self.partial_key(stream, entry)}
        elif kind == "fields" and grouping.get("args") == []:
            entry["grouping"] = "global"  # which is how Storm itself writes it
        else:
            entry |= {"grouping": kind, "by": grouping.get("args") if kind == "fields" else None}
        if target not in self.result["bolts"]:
            return
        if stream.report.troubled(*stream.keys):
            self.report.excuse(("bolts", target, "inputs"))
            return
        inputs = self.result["bolts"][target].setdefault("inputs", [])
        keys = ("bolts", target, "inputs", len(inputs))
        self.report.places[keys] = stream.place()
        self.report.places[*keys, "from"] = stream.place("from")
        self.report.places[*keys, "stream"] = stream.place("grouping", "streamId")
        self.report.places[*keys, "by"] = stream.place("grouping", "args")
        inputs.append(entry)

    def partial_key(self, stream: _Item, subscription: dict[str, Any]) -> Any:
        """The key's fields. PartialKeyGrouping is the only custom grouping that can run here."""
        custom = stream.data["grouping"].get("customClass") or {}
        if (name := custom.get("className")) != PARTIAL_KEY_CLASS:
            fix = "In anybolt's own format, a Python class can take its place."
            stream.problem(
                f"the Java grouping {name} cannot run here. {fix}", "grouping", "customClass"
            )
            return None
        match custom.get("constructorArgs", []):
            case []:  # Storm then takes the first field
                sources = self.result["spouts"] | self.result["bolts"]
                streams = sources.get(subscription["from"], {}).get("streams", {})
                fields = streams.get(subscription["stream"])
                return fields[:1] if isinstance(fields, list) else None
            case [{"ref": Scalar(text=name)}] if name in self.by_id["components"]:
                match self.by_id["components"][name].data:
                    case {"className": found, "constructorArgs": [by]} if found == FIELDS_CLASS:
                        return by
        message = f"must be one `ref` to an {FIELDS_CLASS} under `components`."
        stream.problem(message, "grouping", "customClass", "constructorArgs")
        return None


def _call(entry: dict[str, Any], call: _Item) -> None:
    name, arguments = call.data["name"], call.data.get("args", [])
    if name not in _METHOD_ARITIES:
        call.problem(f"shell components have no method `{name}`. {suggest(name, _METHOD_ARITIES)}")
    elif len(arguments) != _METHOD_ARITIES[name]:
        call.problem(f"`{name}` takes {_METHOD_ARITIES[name]}, not {len(arguments)}.", "args")
    elif name == "setDefaultStream":
        entry["streams"]["default"] = arguments[0]
    elif name == "setEnv":
        entry["env"] = arguments[0]
    elif name == "changeChildCWD":
        entry["cwd"] = entry["cwd"] if natural(arguments[0]) else "."
    elif isinstance(key := conform(arguments[0], str, (*call.keys, "args"), call.report), str):
        entry["streams" if name == "setNamedStream" else "config"][key] = arguments[1]
