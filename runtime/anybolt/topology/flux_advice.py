"""Advice for someone who runs a Flux file, which can hold neither our keys nor our built-ins."""

import re
import shlex

from anybolt.topology.definition import BoltEntry, TopologyFile
from anybolt.topology.model import Role

_IN_FLUX_TOO = {"name", "config", "secrets", "spouts", "bolts", "parallelism"}
_OURS = {*TopologyFile.__struct_encode_fields__, *BoltEntry.__struct_encode_fields__}
_OURS -= _IN_FLUX_TOO
# Without a value, most of the keys are also words of the protocol.
_OUR_KEY = re.compile(
    rf"`(({'|'.join(sorted(_OURS))}):[^`]*|cwd|env|streams|class:[^`]*)`|built-in `window`"
)

# By a part of the class's own name. The first that fits is taken.
_NEAREST: dict[Role, dict[str, str]] = {
    "spout": {
        "Kafka": "read_kafka",
        "DRPC": "rpc_calls",
        "Http|Webhook": "read_http",
        "Hdfs|File|Csv|Tail": "read_file",
    },
    "bolt": {
        "Kafka": "write_kafka",
        "ReturnResults": "rpc_results",
        "Http|Webhook": "write_http",
        "JdbcInsert|Postgres": "write_postgres",
        "Hdfs|File|Csv|AvroGenericRecord": "write_file",
        "Join": "join",
        "Window|Rolling|Sliding|Tumbling": "window",
        "Print|Log(ger|ging)?(?![a-z])": "log",
    },
}
_OTHERWISE: dict[Role, str] = {
    "spout": "The nearest built-in is `script: COMMAND`, which emits a program's lines.",
    "bolt": "No built-in is like it, but a function can take its place: `python: file.py:name`.",
}


def replacement(class_name: str, role: Role) -> str:
    """What can take the place of a Java component, in anybolt's own format."""
    own_name = class_name.rpartition(".")[2]
    for pattern, built_in in _NEAREST[role].items():
        if re.search(pattern, own_name):
            return f"The nearest built-in is `use: {built_in}`."
    return _OTHERWISE[role]


def followable(text: str, flux_file: str | None) -> str:
    """The message, and if it names a key that the topology's file cannot hold, the way to one."""
    if flux_file and _OUR_KEY.search(text):
        command = shlex.join(["anybolt", "import", "flux", flux_file])
        return f"{text}\nA Flux file cannot hold that, so first convert it: {command}"
    return text
