"""Reads Apache Storm's Flux, and gives the same topology in the shape of `TopologyFile`."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from anybolt.topology.definition import TOPOLOGY_WIDE, Count, Text
from anybolt.topology.document import Scalar, read_document
from anybolt.topology.flux_advice import replacement
from anybolt.topology.flux_layout import Layout
from anybolt.topology.problems import Keys, Place, Problem, Report, suggest
from anybolt.topology.shapes import Unread, conform, flux_value, leaves, natural
from anybolt.topology.variables import REFERENCE, Variables

SHELL_CLASSES = {
    "spouts": "org.apache.storm.flux.wrappers.spouts.FluxShellSpout",
    "bolts": "org.apache.storm.flux.wrappers.bolts.FluxShellBolt",
}
LOG_CLASS = "org.apache.storm.flux.wrappers.bolts.LogInfoBolt"
PARTIAL_KEY_CLASS = "org.apache.storm.grouping.PartialKeyGrouping"
FIELDS_CLASS = "org.apache.storm.tuple.Fields"
FLUX_VARIABLE = re.compile(r"\$\{ENV-(?P<name>[^{}]+)\}")

FLUX_PROPERTY = re.compile(r"\$\{\w+(\.[\w-]+)+(\[[0-9]+\])?\}")
_METHOD_ARITIES = {
    "setDefaultStream": 1,
    "setNamedStream": 2,
    "addComponentConfig": 2,
    "setEnv": 1,
    "changeChildCWD": 1,
}
_TASKS = "topology.tasks"
_Tasks = Annotated[int, Meta(ge=0)]
# Below a list's index, the keys whose variables are kept by name, or have no effect.
_NOT_SPENT = [(it,) for it in ("parallelism", "numTasks", "name", "cpuLoad")]
_NOT_SPENT += [("onHeapMemoryLoad",), ("offHeapMemoryLoad",)]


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


@dataclass(frozen=True)
class _Item:
    """An entry of one of Flux's lists, which may come from an included file."""

    data: dict[str, Any]
    keys: Keys
    report: Report
    written: Any = None  # `data`, before it was made plain

    def problem(self, message: str, *keys: str | int) -> None:
        self.report.add((*self.keys, *keys), message)

    def place(self, *keys: str | int) -> Place:
        return self.report.place((*self.keys, *keys))


def translate_flux(
    written: Any, report: Report, directory: Path, environ: Mapping[str, str] | None
) -> tuple[dict[str, Any], Report]:
    """Also returns a report that places each translated key at its line in the Flux file."""
    translator = Translator(directory, environ)
    result, translated = translator.translate(written, report)
    translated.problems += translator.java
    return result, translated


def _include_paths(include: dict[str, Any], folder: Path) -> list[Path]:
    """Storm reads a file from the current directory, and a resource from the root of the jar."""
    if not include.get("resource"):
        return [folder / include["file"], Path(include["file"])]
    roots = [parent for parent in folder.resolve().parents if parent.name == "resources"]
    return [root / include["file"].lstrip("/") for root in (folder, *roots)]


def _items(data: dict[str, Any], written: Any, section: str, report: Report) -> Iterator[_Item]:
    for index, entry in enumerate(data.get(section, ())):
        yield _Item(entry, (section, index), report, written[section][index])


def _kept(count: int, written: Any) -> Any:
    return written if isinstance(written, Scalar) and written.variables else count


def _stream_id(stream: _Item) -> Any:
    return stream.data.get("grouping", {}).get("streamId", "default")


def _with_flux_types(value: Any, keys: Keys, report: Report) -> Any:
    """Flux replaces variables before it parses, so their values have types."""
    if isinstance(value, dict):
        return {key: _with_flux_types(item, (*keys, key), report) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_flux_types(item, (*keys, i), report) for i, item in enumerate(value)]
    if not isinstance(value, Scalar):
        return value
    if found := FLUX_PROPERTY.search(value.template or value.text):
        fix = "Write its value or ${ENV-NAME}, or let `anybolt import flux` make it a variable."
        report.add(keys, f"{found[0]} needs Flux's --filter. {fix}")
    if value.quoted:
        return value
    return replace(value, value=flux_value(value.text))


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


class Translator:
    """`java` has the problems with classes that something in our own format can replace.

    `spent` has each variable whose name is not in the result, since the translation took its value.
    """

    def __init__(self, directory: Path, environ: Mapping[str, str] | None) -> None:
        self.layout, self.environ = Layout(directory), environ
        self.result: dict[str, Any] = {"name": None, "config": {}, "spouts": {}, "bolts": {}}
        self.report = Report({}, is_flux=True)
        self.java: list[Problem] = []
        self.spent: list[tuple[Place, str]] = []
        self.parts: list[Report] = []
        self.by_id: dict[str, dict[str, _Item]] = {"components": {}, "spouts": {}, "bolts": {}}
        self.streams: list[_Item] = []

    def translate(self, written: Any, report: Report) -> tuple[dict[str, Any], Report]:
        self.report.places[()] = report.place(())
        for include in self.absorb(written, report, override=True):
            if "file" in include.data:
                paths = _include_paths(include.data, Path(report.place(()).file).parent)
                if path := next(filter(os.path.isfile, paths), None):
                    self.absorb(*read_document(path), include.data.get("override", False))
                else:
                    include.problem(f"there is no file {paths[0]}.", "file")
        return self.finish()

    def prepare(self, written: Any) -> Any:
        """A subclass may alter each file before its variables are put in."""
        return written

    def spend(self, value: Any, place: Place) -> None:
        if isinstance(value, Scalar):
            self.spent += [(place, name) for name in value.variables]

    def absorb(self, written: Any, report: Report, override: bool) -> list[_Item]:
        """Returns the file's includes."""
        self.parts.append(report)
        if self.environ is not None:
            _warn_of_plain_variables(written, report)
            written = self.prepare(written)
            written = Variables(self.environ, report, FLUX_VARIABLE).substitute(written)
            written = _with_flux_types(written, (), report)
        data = conform(written, _FluxFile, (), report)
        if not isinstance(data, dict):
            return []
        plain = {keys for keys, value in leaves(data) if not isinstance(value, Scalar)}
        for keys, value in leaves(written):
            if keys in plain and keys != ("name",) and keys[2:] not in _NOT_SPENT:
                self.spend(value, report.place(keys))
        for key in ("topologySource", "workerHooks"):
            if data.get(key):
                classes = [it.text for keys, it in leaves(data[key]) if keys[-1:] == ("className",)]
                name = classes[0] if classes else "it"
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
            for item in _items(data, written, section, report):
                if "id" not in item.data:
                    self.report.excuse((section,))
                    continue
                other = known.get(item.data["id"])
                if other and other.report is report:
                    item.problem(f"is already used on line {other.place().line}.", "id")
                elif override or not other:
                    known[item.data["id"]] = item
        self.streams += _items(data, written, "streams", report)
        return list(_items(data, written, "includes", report))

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
        entry: dict[str, Any] = {"config": dict(data.get("config", {}))}
        self.report.places[keys] = item.place()
        if class_name == SHELL_CLASSES[section]:
            if len(arguments) not in (1, 2):
                item.problem("must be the command and, if it emits, its fields.", "constructorArgs")
                self.report.excuse(keys)
                return
            self.report.places[*keys, "command"] = item.place("constructorArgs", 0)
            self.shell(entry, item)
        elif class_name == LOG_CLASS and section == "bolts":
            entry["use"] = "log"
            for key in filter(data.get, ("constructorArgs", "configMethods", "properties")):
                item.problem("LogInfoBolt has none. Remove it.", key)
        else:
            self.report.excuse((*keys, "command"))
            if class_name:
                self.other_class(section, name, item)
        self.apply_config(entry, item)
        self.result[section][name] = entry

    def other_class(self, section: str, name: str, item: _Item) -> None:
        class_name, shell = item.data["className"], SHELL_CLASSES[section]
        message = f"`{name}` is the Java class {class_name}, which anybolt cannot run."
        if "FluxShell" in class_name:
            item.problem(f"{message} Did you mean {shell}?", "className")
            return
        fix = replacement(class_name, "spout" if section == "spouts" else "bolt")
        keys = (*item.keys, "className")
        self.java.append(Problem(item.place("className"), f"{message} {fix}", keys))

    def shell(self, entry: dict[str, Any], item: _Item) -> None:
        command, *fields = item.data["constructorArgs"]
        words = [str(natural(word)) for word in command] if isinstance(command, list) else []
        entry |= {"command": command, "cwd": self.layout.working_directory(words)}
        entry["streams"] = {"default": fields[0]} if fields else {}
        for index, setting in enumerate(item.data.get("properties", ())):
            if key := setting.get("name"):  # Flux calls the property's setter
                setter = f"set{key[0].upper()}{key[1:]}"
                call = {"name": setter, "args": [setting["value"]] if "value" in setting else []}
                self.call(entry, _Item(call, (*item.keys, "properties", index), item.report))
        for index, call in enumerate(item.data.get("configMethods", ())):
            if "name" in call:
                self.call(entry, _Item(call, (*item.keys, "configMethods", index), item.report))

    def call(self, entry: dict[str, Any], call: _Item) -> None:
        name, arguments = call.data["name"], call.data.get("args", [])
        if name not in _METHOD_ARITIES:
            fix = suggest(name, _METHOD_ARITIES)
            call.problem(f"shell components have no method `{name}`. {fix}")
        elif len(arguments) != _METHOD_ARITIES[name]:
            call.problem(f"`{name}` takes {_METHOD_ARITIES[name]}, not {len(arguments)}.", "args")
        elif any(isinstance(it, dict) and list(it) in (["ref"], ["reflist"]) for it in arguments):
            call.problem("a reference stands for a Java object. Write its value instead.", "args")
        elif name == "setDefaultStream":
            entry["streams"]["default"] = arguments[0]
        elif name == "setEnv":
            entry["env"] = arguments[0]
        elif name == "changeChildCWD":
            self.spend(arguments[0], call.place("args"))
            entry["cwd"] = entry["cwd"] if natural(arguments[0]) else "."
        elif isinstance(key := conform(arguments[0], str, (*call.keys, "args"), call.report), str):
            self.spend(arguments[0], call.place("args"))
            entry["streams" if name == "setNamedStream" else "config"][key] = arguments[1]

    def apply_config(self, entry: dict[str, Any], item: _Item) -> None:
        """Storm takes a component's tasks from its configuration, and has no more executors."""
        own, shared, data = entry["config"], self.result["config"], item.data
        tasks = parallelism = (data.get("parallelism", 1), item.written.get("parallelism"))
        if natural(count := (given := own.get(_TASKS, shared.get(_TASKS)))) is not None:
            report, keys = (item.report, item.keys) if _TASKS in own else (self.report, ())
            count = conform(given, _Tasks, (*keys, "config", _TASKS), report)
        for each in (count, given), (data.get("numTasks"), item.written.get("numTasks")):
            if isinstance(each[0], int) and each[0] > 0:
                tasks = each
            else:
                self.spend(each[1], item.place())
        if parallelism[0] > tasks[0]:
            for _, written in parallelism, tasks:
                self.spend(written, item.place())
            parallelism = tasks = (tasks[0], None)
        entry["parallelism"], entry["tasks"] = _kept(*parallelism), _kept(*tasks)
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
        custom = grouping.get("customClass") or {}
        if kind == "custom" and custom.get("className") != PARTIAL_KEY_CLASS:
            entry["grouping"], at = "custom", ("grouping", "customClass")
            message = (
                f"the Java grouping {custom.get('className')} cannot run here."
                " A Python class can take its place: `class: file.py:Class`."
            )
            self.java.append(Problem(stream.place(*at), message, (*stream.keys, *at)))
        elif kind == "custom":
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
        if entry["grouping"] == "custom":
            self.report.excuse((*keys, "class"))
        inputs.append(entry)

    def partial_key(self, stream: _Item, subscription: dict[str, Any]) -> Any:
        """The key's fields. PartialKeyGrouping is the only custom grouping that can run here."""
        match stream.data["grouping"]["customClass"].get("constructorArgs", []):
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
