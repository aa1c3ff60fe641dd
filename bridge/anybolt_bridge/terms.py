"""What a host knows about a component before the first byte."""

from dataclasses import dataclass, field
from typing import Any, Literal

from anybolt_bridge.framing import MAX_FRAME_BYTES
from anybolt_bridge.messages import Fail, Tuples

SYSTEM = "__system"
SYSTEM_TASK = -1
VERSION = 1
SHARED_LANE = "__shared"


@dataclass(frozen=True, kw_only=True)
class Terms:
    role: Literal["spout", "bolt"]
    tasks: tuple[int, ...]
    conf: dict[str, Any] = field(default_factory=dict)
    context: dict[str, Any] = field(default_factory=dict)
    pid_directory: str = "."
    dialects: tuple[str, ...] = ("batch", "json")
    state: bool = False
    steps: bool = False
    event_time: bool = False
    interleaved: bool = False  # its rows may travel with those of other streams
    supervised: bool = False  # the host started the process, and will end it
    directory: dict[str, Any] | None = None
    sinks: dict[str, dict[str, Any]] | None = None
    max_frame_bytes: int = MAX_FRAME_BYTES
    tick_seconds: float | None = None
    send_activate: bool = True
    direct_task_ids: bool = False

    def handshake(self) -> dict[str, Any]:
        offer: dict[str, Any] = {
            "version": VERSION,
            "role": self.role,
            "dialects": self.dialects,
            "tasks": self.tasks,
            "state": self.state,
            "max_frame_bytes": self.max_frame_bytes,
        }
        extras = {"steps": self.steps, "directory": self.directory, "sinks": self.sinks}
        extras["supervised"] = self.supervised
        extras["event_time"] = self.event_time and "batch" in self.dialects
        extras["interleaved"] = self.interleaved and "batch" in self.dialects
        extras["wake"] = self.role == "spout" and "batch" in self.dialects
        offer |= {name: value for name, value in extras.items() if value}
        return {
            "conf": self.conf,
            "context": self.context,
            "pidDir": self.pid_directory,
            "anybolt": offer,
        }

    def lanes(self) -> dict[str, str]:
        """Emits keep their order within a lane: a stream, or all streams that share a reader."""
        targets = self.context.get("stream->target->grouping", {})
        bolts = [bolt for subscribers in targets.values() for bolt in subscribers]
        return {
            stream: SHARED_LANE
            for stream, subscribers in targets.items()
            if any(bolts.count(bolt) > 1 for bolt in subscribers)
        }

    def input_fields(self, tuples: Tuples) -> list[str]:
        named = self.context.get("source->stream->fields", {}).get(tuples.comp, {})
        return named.get(tuples.stream) or [str(index) for index in range(len(tuples.columns))]

    def output_fields(self, stream: str, width: int) -> list[str]:
        named = self.context.get("stream->outputfields", {}).get(stream, ())
        return named if len(named) == width else [str(index) for index in range(width)]


def undeliverable(tuples: Tuples, refused: dict[int, str]) -> list[Fail]:
    """Fail, on the receiver's behalf, the rows that its dialect cannot carry."""
    return [
        Fail([tuples.first + row, tuples.first + row + 1], reason, "never", alone=True)
        for row, reason in refused.items()
    ]
