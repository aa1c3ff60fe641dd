"""A valid topology, as plain data. YAML, Flux and TopologyBuilder all give this."""

import os
import re
from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

MAX_SECONDS = 1e9  # over thirty years, so as good as never
PYTHON_RUNNER = ("-P", "-m", "anybolt_client")

Role = Literal["spout", "bolt"]
Dialect = Literal["json", "msgpack", "batch"]
Transport = Literal["stdio", "zmq"]
Grouping = Literal[
    "shuffle",
    "fields",
    "partial_key",
    "all",
    "global",
    "direct",
    "local_or_shuffle",
    "none",
    "custom",
]


class Input(Struct, frozen=True, kw_only=True):
    """A bolt's subscription to one stream."""

    source: str
    stream: str = "default"
    grouping: Grouping = "shuffle"
    by: tuple[str, ...] = ()
    custom: str | None = None  # "file.py:Class" or "package.module:Class"
    custom_options: dict[str, Any] = {}


def share_a_key(inputs: Sequence[Input]) -> bool:
    """Whether each is grouped by fields, and by as many."""
    widths = {len(it.by) if it.grouping == "fields" else 0 for it in inputs}
    return len(widths) == 1 and 0 not in widths


class Attach(Struct, frozen=True, kw_only=True):
    """Where processes that the user starts connect."""

    endpoint: str
    keys: str | None = None


class Function(Struct, frozen=True, kw_only=True):
    """A bolt that is one function. Its component's `python` or `node` holds the file."""

    name: str
    # By source and stream, the fields that make a tuple's key. Empty unless every input is grouped
    # by as many fields. A key of its state is then one field's value, or the list of several.
    keys: dict[str, dict[str, tuple[str, ...]]] = {}
    setup: str | None = None
    concurrency: int | None = None
    timeout: float | None = None
    ordered: bool = True


class GoProgram(Struct, frozen=True):
    """`words.go:split` is the package that has that file, with `split` as its first argument."""

    path: str
    arguments: tuple[str, ...]

    @property
    def package(self) -> str:
        return os.path.dirname(self.path) if self.path.endswith(".go") else self.path


class Component(Struct, frozen=True, kw_only=True):
    """A spout or a bolt. It has one of `command`, `python`, `node`, `go`, `use` and `attach`."""

    name: str
    role: Role
    streams: dict[str, tuple[str, ...]] = {}
    inputs: tuple[Input, ...] = ()
    parallelism: int = 1
    tasks: int = 1

    command: tuple[str, ...] | None = None
    python: tuple[str, ...] | None = None
    node: tuple[str, ...] | None = None
    go: tuple[str, ...] | None = None
    function: Function | None = None
    is_go_function: bool = False  # one with state by key, as its source shows
    interpreter: str | None = None
    use: str | None = None  # `script:` is the built-in "script"
    options: dict[str, Any] = {}  # a built-in's or a function's; they reach that component alone
    attach: Attach | None = None

    env: dict[str, str] = {}
    cwd: str = "."
    config: dict[str, Any] = {}
    stateless: bool = False
    coordinated: bool = False
    dialect: Dialect | None = None  # None lets the client choose between batch and json
    transport: Transport = "stdio"
    send_activate: bool = True
    direct_task_ids: bool = False

    @property
    def is_function(self) -> bool:
        return bool(self.function or self.is_go_function)

    def arguments(self, function_runner: Sequence[str]) -> tuple[str, ...]:
        """What Python or Node is given. A function needs a program of the client's to run it."""
        words = self.python or self.node or ()
        return (*function_runner, f"{words[0]}:{self.function.name}") if self.function else words

    def go_program(self) -> GoProgram:
        assert self.go
        first, *arguments = self.go
        if named := re.fullmatch(r"(.+):([\w-]+)", first):
            return GoProgram(named[1], (named[2], *arguments))
        return GoProgram(first, tuple(arguments))


class Settings(Struct, frozen=True, kw_only=True):
    """The configuration keys that the runtime itself reads."""

    workers: int = 1
    acker_executors: int | None = None
    max_spout_pending: int | None = None
    message_timeout_secs: float = 30
    enable_message_timeouts: bool = True
    subprocess_timeout_secs: float = 30
    subprocess_start_timeout_secs: float = 60
    tick_tuple_freq_secs: float | None = None
    max_retries: int | None = None
    max_outage_secs: float = 120
    max_lag_secs: float = 60
    max_frame_bytes: int = 64 << 20
    max_unsettled_bytes: int = 256 << 20
    serializations: dict[str, int] = {}


def config_key(setting: str) -> str:
    """Storm's spelling of a setting: max_retries is topology.max.retries."""
    return "topology." + setting.replace("_", ".")


def _given_settings(config: dict[str, Any]) -> Settings:
    given = {name: config.get(config_key(name)) for name in Settings.__struct_fields__}
    return Settings(**{name: value for name, value in given.items() if value is not None})


class Secrets(Struct, frozen=True):
    """`topology/secret_uses.py` makes this, and `topology/secrets.py` reads it."""

    listed: tuple[str, ...] = ()  # the top-level `secrets`
    labels: dict[str, str] = {}  # for each value that the topology holds, what stands in for it
    holders: dict[str, tuple[str, ...]] = {}  # for a variable, the only components that get it


def default_name(stem: str) -> str:
    """The name of a topology whose file gives none."""
    return re.sub(r"[^\w-]", "_", stem).lstrip("-")[:100]


class Topology(Struct, frozen=True, kw_only=True):
    name: str
    directory: str  # absolute; every other path is relative to it
    components: dict[str, Component]  # in topological order
    config: dict[str, Any] = {}
    state: str | None = None
    packages: tuple[str, ...] = ()  # pip requirements, for a cluster's nodes
    secrets: Secrets = Secrets()
    warnings: tuple[str, ...] = ()  # from validation
    file: str | None = None  # absolute, with any link kept, so that a reload follows it anew
    flux_file: str | None = None  # as the user named it, if the topology was read from Flux

    def config_for(self, component: Component | None = None) -> dict[str, Any]:
        return self.config | component.config if component else self.config

    def settings(self, component: Component | None = None) -> Settings:
        settings = _given_settings(self.config_for(component))
        if settings.enable_message_timeouts:
            return settings
        return replace(settings, message_timeout_secs=MAX_SECONDS)

    def drain_secs(self) -> float:
        """How long a stop waits: one message time-out, even if tuples never time out."""
        return _given_settings(self.config).message_timeout_secs

    def task_ids(self) -> dict[str, range]:
        """Each component's tasks, numbered from 1 in order of name, as in Storm."""
        ids, first = {}, 1
        for name in sorted(self.components):
            ids[name] = range(first, first + self.components[name].tasks)
            first = ids[name].stop
        return ids

    def subscribers(self, source: str, stream: str | None = None) -> list[tuple[Component, Input]]:
        return [
            (bolt, subscription)
            for bolt in self.components.values()
            for subscription in bolt.inputs
            if subscription.source == source and stream in (None, subscription.stream)
        ]

    def downstream(self, source: str, stream: str | None = None) -> list[str]:
        """Every component that tuples from `source` can reach, in topological order."""
        first = {bolt.name for bolt, _ in self.subscribers(source, stream)}
        reached: list[str] = []
        for bolt in self.components.values():
            if bolt.name in first or any(each.source in reached for each in bolt.inputs):
                reached.append(bolt.name)
        return reached
