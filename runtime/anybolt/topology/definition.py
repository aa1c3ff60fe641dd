"""What a topology file may hold. Validation and the JSON Schema are both made from this."""

from typing import Annotated, Any, get_type_hints

from msgspec import Meta, Struct, field

from anybolt.topology.model import MAX_SECONDS, Dialect, Grouping, Settings, Transport, config_key
from anybolt_bridge.values import USER_CODES

MAX_TASKS = 100_000
MAX_WORKERS = 10_000

Text = Annotated[str, Meta(min_length=1)]
Words = Annotated[list[str], Meta(min_length=1)]
Count = Annotated[int, Meta(ge=1, le=MAX_TASKS)]
Seconds = Annotated[float, Meta(gt=0, le=MAX_SECONDS)]


def _says(description: str) -> Meta:
    return Meta(description=description)


class InputEntry(Struct, kw_only=True, forbid_unknown_fields=True):
    source: Annotated[Text, _says("The component to read from.")] = field(name="from")
    stream: Annotated[Text, _says("Which of its streams.")] = "default"
    grouping: Annotated[Grouping, _says("How tuples are shared among tasks.")] = "shuffle"
    by: Annotated[list[Text], _says("The key's fields, for `fields` and `partial_key`.")] = []
    custom: Annotated[Text | None, _says("For `custom`: file.py:Class or module:Class.")] = field(
        name="class", default=None
    )
    options: Annotated[dict[str, Any], _says("Keyword arguments for that class.")] = field(
        name="with", default={}
    )


class AttachEntry(Struct, kw_only=True, forbid_unknown_fields=True):
    endpoint: Annotated[Text, _says("ipc://PATH or tcp://HOST:PORT.")]
    keys: Annotated[Text | None, _says("What `anybolt keygen` wrote. TCP needs it.")] = None


class SpoutEntry(Struct, kw_only=True, forbid_unknown_fields=True):
    command: Annotated[Text | Words | None, _says("A multilang program. No shell runs.")] = None
    python: Annotated[Text | Words | None, _says("file.py:function, or a Python program.")] = None
    node: Annotated[Text | Words | None, _says("file.js:function, or a Node program.")] = None
    go: Annotated[Text | Words | None, _says("file.go:name. Its package is built.")] = None
    interpreter: Annotated[Text | None, _says("Another Python or Node.")] = None
    script: Annotated[Text | Words | None, _says("A program that reads and writes lines.")] = None
    use: Annotated[Text | None, _says("A connector: a built-in, or one from a package.")] = None
    options: Annotated[dict[str, Any], _says("A connector's or a function's options.")] = field(
        name="with", default={}
    )
    attach: Annotated[Text | AttachEntry | None, _says("Where your own process connects.")] = None

    fields: Annotated[list[Text] | None, _says("The fields of the default stream.")] = None
    streams: Annotated[dict[str, list[Text]], _says("Other streams, with their fields.")] = {}
    parallelism: Annotated[Count, _says("How many processes.")] = 1
    tasks: Annotated[Count | None, _says("How many instances. By default, one a process.")] = None
    env: Annotated[dict[str, str], _says("More environment variables.")] = {}
    cwd: Annotated[Text, _says("The working directory, relative to this file.")] = "."
    config: Annotated[dict[str, Any], _says("Configuration for this component alone.")] = {}
    stateless: Annotated[bool | None, _says("A restart loses nothing that matters.")] = None
    dialect: Annotated[Dialect | None, _says("The wire format. `msgpack` must be named.")] = None
    transport: Annotated[Transport, _says("How messages travel.")] = "stdio"
    send_activate: Annotated[bool, _says("Whether a spout gets activate and deactivate.")] = True
    direct_task_ids: Annotated[bool, _says("Answer direct emits with task ids.")] = False


class BoltEntry(SpoutEntry, kw_only=True, forbid_unknown_fields=True):
    inputs: Annotated[list[InputEntry], _says("The streams that it reads.")] = []
    coordinated: Annotated[bool, _says("Tell it when it has all of a request.")] = False
    setup: Annotated[Text | None, _says("A function in the same file, to call first.")] = None
    concurrency: Annotated[Count | None, _says("How many calls of a function at once.")] = None
    timeout: Annotated[Seconds | None, _says("How many seconds a call may take.")] = None
    ordered: Annotated[bool, _says("Whether a function's output keeps the input's order.")] = True


class TopologyFile(Struct, kw_only=True, forbid_unknown_fields=True):
    name: Annotated[Text | None, _says("By default, the name of the file.")] = None
    config: Annotated[dict[str, Any], _says("Configuration. Every component gets it.")] = {}
    state: Annotated[Text | None, _says("A directory that keeps state across runs.")] = None
    stateless: Annotated[bool, _says("The default for `stateless` on bolts of your own.")] = False
    packages: Annotated[list[Text], _says("pip requirements, for a cluster's nodes.")] = []
    secrets: Annotated[list[Text], _says("More variables whose values are secret.")] = []
    spouts: Annotated[dict[str, SpoutEntry], _says("The sources of tuples, by name.")] = {}
    bolts: Annotated[dict[str, BoltEntry], _says("The steps that process them, by name.")] = {}


_RANGES: dict[str, Any] = {
    "workers": Annotated[int, Meta(ge=1, le=MAX_WORKERS)],
    "acker_executors": Annotated[int, Meta(ge=0)],
    "max_spout_pending": Annotated[int, Meta(ge=1)],
    "max_retries": Annotated[int, Meta(ge=0)],
    "max_frame_bytes": Annotated[int, Meta(ge=1024, le=2**31 - 1)],
    "max_unsettled_bytes": Annotated[int, Meta(ge=1)],
    "serializations": dict[str, Annotated[int, Meta(ge=USER_CODES[0], le=USER_CODES[-1])]],
}
SETTING_TYPES: dict[str, Any] = {
    config_key(name): _RANGES.get(name, Seconds if name.endswith("_secs") else annotation)
    for name, annotation in get_type_hints(Settings).items()
}
# Validation works these three into each component.
MAX_TASK_PARALLELISM = "topology.max.task.parallelism"
SERIALIZER = "topology.multilang.serializer"
ENVIRONMENT = "topology.environment"
SETTING_TYPES |= {
    MAX_TASK_PARALLELISM: Annotated[int, Meta(ge=1)],
    SERIALIZER: Text,
    ENVIRONMENT: dict[str, str],
}
TOPOLOGY_WIDE = (
    *map(config_key, ["workers", "acker_executors", "serializations", "environment"]),
    *map(config_key, ["message_timeout_secs", "enable_message_timeouts"]),
)
RUNNERS = ("command", "python", "node", "go", "script", "use", "attach")
