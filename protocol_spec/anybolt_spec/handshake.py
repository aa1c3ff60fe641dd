"""The topology that the client is told it is in, and the judging of its answer."""

from dataclasses import asdict, dataclass, field
from typing import Any

from msgspec import UNSET, Struct, UnsetType

from anybolt_bridge.framing import MAX_FRAME_BYTES
from anybolt_spec.errors import Violation
from anybolt_spec.text import shown
from anybolt_spec.wire.base import Positive, shaped

SOURCE_TASK = 2
OWN_TASK = 3
TARGET_TASKS = [7, 8, 9]
DIRECT_STREAM = "direct"


@dataclass(slots=True)
class Offer:
    dialects: list[str]
    tasks: list[int] = field(default_factory=lambda: [OWN_TASK])
    state: bool = True
    max_frame_bytes: int = MAX_FRAME_BYTES


@dataclass(slots=True)
class Setting:
    """The client's place in the topology. `outputs` is None when its streams are not known."""

    role: str
    inputs: dict[str, dict[str, list[str]]]
    outputs: dict[str, list[str]] | None
    conf: dict[str, Any]
    offer: Offer | None = None
    name: str = "subject"
    unknown_keys: dict[str, Any] = field(default_factory=dict)

    def handshake(self, pid_dir: str) -> dict[str, Any]:
        conf = {
            "topology.name": "conformance",
            "topology.acker.executors": 1,
            "topology.message.timeout.secs": 30,
            "topology.subprocess.timeout.secs": 30,
            **self.conf,
        }
        message = {"pidDir": pid_dir, "conf": conf, "context": self._context(), **self.unknown_keys}
        if self.offer:
            offer = {"version": 1, "role": self.role, **asdict(self.offer)}
            message["anybolt"] = offer | self.unknown_keys
        return message

    def _context(self) -> dict[str, Any]:
        tasks = {1: "__acker", **dict.fromkeys(TARGET_TASKS, "target")}
        tasks |= dict.fromkeys(self.offer.tasks if self.offer else [OWN_TASK], self.name)
        tasks |= dict(zip([SOURCE_TASK, *range(10, 10 + len(self.inputs))], self.inputs))
        context = {
            "taskid": OWN_TASK,
            "componentid": self.name,
            "task->component": {str(task): name for task, name in sorted(tasks.items())},
            "source->stream->fields": self.inputs,
            "source->stream->grouping": {
                source: {stream: {"type": "SHUFFLE"} for stream in streams}
                for source, streams in self.inputs.items()
            },
            **self.unknown_keys,
        }
        if self.outputs is not None:
            context["streams"] = list(self.outputs)
            context["stream->outputfields"] = self.outputs
            context["stream->target->grouping"] = {
                stream: {"target": {"type": "DIRECT" if stream == DIRECT_STREAM else "SHUFFLE"}}
                for stream in self.outputs
            }
        return context


class _Acceptance(Struct):
    version: int
    dialect: str


class _Reply(Struct):
    pid: Positive
    anybolt: _Acceptance | UnsetType = UNSET


def read_reply(message: dict[str, Any], offer: Offer | None) -> tuple[int, str | None]:
    """The client's pid, and the dialect that it chose if it accepted the offer."""
    if "pid" not in message:
        raise Violation("H1", '{"pid": …} before any other message', shown(message))
    reply: _Reply = shaped(message, _Reply, "H1")
    if reply.anybolt is UNSET:
        return reply.pid, None
    if offer is None:
        raise Violation("N1", "no acceptance, since no offer came", shown(message))
    if reply.anybolt.version != 1 or reply.anybolt.dialect not in offer.dialects:
        raise Violation("N1", f"version 1 and one of {offer.dialects}", shown(message))
    return reply.pid, reply.anybolt.dialect
