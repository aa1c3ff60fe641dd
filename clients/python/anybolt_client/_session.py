"""The handshake, and then the host's events in order."""

import json
import os
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from anybolt_bridge.framing import JSON_END, MAX_FRAME_BYTES, JsonFrames, MsgpackFrames
from anybolt_bridge.values import pack
from anybolt_client._batch_wire import BatchWire
from anybolt_client._signals import outlive_term
from anybolt_client._transport import Transport
from anybolt_client._wire import Event, Wire
from anybolt_client.values import Codec

VERSION = 1


class HostGone(SystemExit):
    """The input has ended. It is no Exception, since it may pass through user code in `emit`."""


class Session:
    def __init__(
        self,
        transport: Transport,
        classic: str,
        extensions_for: Callable[[dict[str, Any], dict[str, Any]], list[str]],
    ) -> None:
        self.transport = transport
        self.events: deque[Event] = deque()
        self._awaited: deque[list[list[int]]] = deque()
        self._reading = threading.Lock()

        frames: Any = (MsgpackFrames if classic == "msgpack" else JsonFrames)(sys.maxsize)
        messages: list[Any] = []
        while not messages:
            if not (data := transport.read()):
                raise HostGone
            if classic == "msgpack":
                messages = frames.feed(data)
            else:
                messages = [json.loads(frame) for frame in frames.feed(data, most=1)]
        hello = messages.pop(0)
        self.conf: dict[str, Any] = hello["conf"]
        self.context: dict[str, Any] = hello["context"]

        offer = hello.get("anybolt") or {}
        offered = offer.get("dialects", ())
        dialect = next((name for name in offered if name in ("batch", classic)), None)
        if dialect is None:
            offer = {}
            self.events.append({"type": "start", "syncs": 0})  # Storm sends none.
        if offer.get("supervised"):
            outlive_term(transport.host_has_hung_up)
        task = self.context["taskid"]
        self.role: str | None = offer.get("role")
        self.tasks: list[int] = offer["tasks"] if dialect == "batch" else [task]
        self.has_state = bool(offer.get("state"))
        self.has_event_time = dialect == "batch" and bool(offer.get("event_time"))
        self.may_interleave = dialect == "batch" and bool(offer.get("interleaved"))
        self.takes_wake = dialect == "batch" and bool(offer.get("wake"))
        self.directory: dict[str, Any] | None = offer.get("directory")
        accepted = dict.fromkeys(extensions_for(offer, self.conf), True)
        if self.may_interleave:
            accepted["interleaved"] = True
        self.marks_steps = "steps" in accepted
        self.sinks: dict[str, Any] | None = offer["sinks"] if "exact" in accepted else None

        codes = self.conf.get("topology.serializations")
        is_json = dialect != "batch" and classic != "msgpack"
        codec = Codec(codes if isinstance(codes, dict) else {}, decodes=not is_json)
        limit = offer.get("max_frame_bytes", MAX_FRAME_BYTES)
        self.wire: Wire
        if dialect == "batch":
            self.wire = BatchWire(codec, limit)
        else:
            from anybolt_client._classic_wire import ClassicWire, JsonWire  # for a quicker start

            wire_class = JsonWire if is_json else ClassicWire
            self.wire = wire = wire_class(codec, limit, bool(offer), task, frames)
            self._accept(wire.translate(messages))

        reply: dict[str, Any] = {"pid": os.getpid()}
        if offer:
            reply["anybolt"] = {"version": VERSION, "dialect": dialect, **accepted}
        # An attached component may be on a machine that has no such directory.
        with suppress(OSError, KeyError):
            open(os.path.join(hello["pidDir"], str(os.getpid())), "w").close()
        if classic == "msgpack":
            transport.write(pack(reply))
        else:
            transport.write(json.dumps(reply).encode() + JSON_END)
            # A JsonWire goes on with the same buffer.
            self._accept(self.wire.feed(b"" if is_json else bytes(frames.unread)))

    def wait(self, timeout: float | None) -> None:
        """Read once, unless there are events already."""
        with self._reading:
            if not self.events:
                self._read(timeout)

    def expect_task_ids(self, reply: list[list[int]]) -> None:
        self._awaited.append(reply)

    def task_ids(self, reply: list[list[int]]) -> list[int]:
        """Wait for the answer to an emit. Another thread may be the one that reads it."""
        while not reply:
            if self._reading.acquire(timeout=0.001):
                try:
                    if not reply:
                        self._read(None)
                finally:
                    self._reading.release()
        return reply[0]

    def _read(self, timeout: float | None) -> None:
        data = self.transport.read(timeout)
        if data == b"":
            raise HostGone
        if data:
            self._accept(self.wire.feed(data))

    def _accept(self, events: list[Event]) -> None:
        for event in events:
            if event["type"] != "task_ids":
                self.events.append(event)
            elif self._awaited:
                self._awaited.popleft().append(event["tasks"])
