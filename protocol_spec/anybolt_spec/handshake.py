"""The topology that the client is told it is in, and the judging of its answer."""

from dataclasses import asdict, dataclass, field
from secrets import token_hex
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
UNNAMED = "subject"


@dataclass(slots=True)
class Sink:
    id: str
    acked: int = 0
    last: int = 0


@dataclass(slots=True)
class Offer:
    """What is None is left out of the handshake."""

    dialects: list[str]
    tasks: list[int] = field(default_factory=lambda: [OWN_TASK])
    state: bool = True
    max_frame_bytes: int = MAX_FRAME_BYTES
    steps: bool | None = None
    directory: dict[str, Any] | None = None
    sinks: dict[str, Sink] | None = None
    event_time: bool | None = None
    wake: bool | None = None

    def add_checkpoints(self, role: str) -> None:
        """Offer all that a topology with a state directory does. Set `tasks` first."""
        self.steps = True
        # New each time, since a real sink's store outlasts the run.
        id = token_hex(8)
        self.directory = {"id": id, "fresh": False}
        if role == "bolt":
            self.sinks = {str(task): Sink(f"{id}-{at}") for at, task in enumerate(self.tasks)}


@dataclass(slots=True)
class Setting:
    """The client's place in the topology. `outputs` is None when its streams are not known."""

    role: str
    inputs: dict[str, dict[str, list[str]]]
    outputs: dict[str, list[str]] | None
    conf: dict[str, Any]
    offer: Offer | None = None
    name: str = UNNAMED
    target: str = "target"
    unknown_keys: dict[str, Any] = field(default_factory=dict)
    unread_stream: str | None = None  # among `inputs`, though the client does not subscribe to it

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
            terms = {key: value for key, value in asdict(self.offer).items() if value is not None}
            offer = {"version": 1, "role": self.role, **terms}
            message["anybolt"] = offer | self.unknown_keys
        return message

    def _context(self) -> dict[str, Any]:
        tasks = {1: "__acker", **dict.fromkeys(TARGET_TASKS, self.target)}
        tasks |= dict.fromkeys(self.offer.tasks if self.offer else [OWN_TASK], self.name)
        tasks |= dict(zip([SOURCE_TASK, *range(10, 10 + len(self.inputs))], self.inputs))
        context = {
            "taskid": OWN_TASK,
            "componentid": self.name,
            "task->component": {str(task): name for task, name in sorted(tasks.items())},
            "source->stream->fields": self.inputs,
            "source->stream->grouping": {
                source: {it: {"type": "SHUFFLE"} for it in streams if it != self.unread_stream}
                for source, streams in self.inputs.items()
            },
            **self.unknown_keys,
        }
        if self.outputs is not None:
            context["streams"] = list(self.outputs)
            context["stream->outputfields"] = self.outputs
            context["stream->target->grouping"] = {
                stream: {self.target: {"type": "DIRECT" if stream == DIRECT_STREAM else "SHUFFLE"}}
                for stream in self.outputs
            }
        return context


class _Acceptance(Struct):
    version: int
    dialect: str
    steps: bool = False
    exact: bool = False
    origins: bool = False


class _Reply(Struct):
    pid: Positive
    anybolt: _Acceptance | UnsetType = UNSET


@dataclass(frozen=True, slots=True)
class Reply:
    """`dialect` is None unless the client accepted the offer."""

    pid: int
    dialect: str | None = None
    steps: bool = False
    exact: bool = False
    origins: bool = False


def read_reply(message: dict[str, Any], offer: Offer | None) -> Reply:
    if "pid" not in message:
        raise Violation("H1", '{"pid": …} before any other message', shown(message))
    reply: _Reply = shaped(message, _Reply, "H1")
    if reply.anybolt is UNSET:
        return Reply(reply.pid)
    if offer is None:
        raise Violation("N1", "no acceptance, since no offer came", shown(message))
    if reply.anybolt.version != 1 or reply.anybolt.dialect not in offer.dialects:
        raise Violation("N1", f"version 1 and one of {offer.dialects}", shown(message))
    terms = reply.anybolt
    return Reply(reply.pid, terms.dialect, terms.steps, terms.exact, terms.origins)
