"""Answers a viewer's questions about this worker, as plain data.

A viewer names itself in each request, and what it watches is kept only while it keeps asking.
"""

from functools import partial
from typing import Any

from msgspec import Struct, ValidationError, convert, to_builtins

from anybolt.core.engine import Engine
from anybolt.core.executors.executor import Executor
from anybolt.core.observe.holders import holders
from anybolt.core.observe.limits import Leases, SampleBuffer, time_allowance
from anybolt.core.observe.observers import Observers
from anybolt.core.observe.samples import SAMPLE_SECS
from anybolt.core.observe.tap import TapRequest
from anybolt.core.observe.tracer import TraceRequest
from anybolt.topology.model import Topology
from anybolt.worker.conversation import Wiretap
from anybolt.worker.log import Log
from anybolt.worker.poller import Poller
from anybolt.worker.wire_log import ARROWS, Side, WireReader
from anybolt_bridge.session import Session

_SECS_PER_WIRE_BYTE = 5e-8
_SECS_PER_WIRE_CHARACTER = 3e-7


class WireRequest(Struct):
    viewer: str
    component: str
    task: int | None = None


class WireLine(Struct):
    task: int  # the process's first
    side: Side
    text: str
    gap: bool  # messages before it were left out


class _Leaving(Struct):
    viewer: str


class _WireViewer:
    def __init__(self, request: WireRequest) -> None:
        self.request = request
        self.buffer: SampleBuffer[WireLine] = SampleBuffer()
        self.readers: dict[Executor, tuple[Session, WireReader]] = {}
        self.gap = False

    def wants(self, executor: Executor) -> bool:
        request = self.request
        return executor.name == request.component and request.task in (None, *executor.tasks)

    def reader(self, executor: Executor, session: Session) -> WireReader:
        if executor not in self.readers or self.readers[executor][0] is not session:
            self.readers[executor] = session, WireReader()
        return self.readers[executor][1]


class Inspector:
    def __init__(self, topology: Topology, engine: Engine, poller: Poller, log: Log) -> None:
        self._topology = topology
        self._engine = engine
        self._poller = poller
        self._log = log
        self._observers = Observers(engine)
        self._wire_viewers: Leases[_WireViewer] = Leases()
        self._wire_time = time_allowance()

    def inspect(self, verb: str, arguments: dict[str, Any]) -> Any:
        """Raises ValueError for a wrong request."""
        try:
            return to_builtins(self._answer(verb, arguments, self._poller.now))
        except ValidationError as error:
            raise ValueError(f"a wrong {verb} request: {error}") from None

    def wiretap(self, executor: Executor) -> Wiretap | None:
        """Asked once for each process, before its handshake."""
        if self._topology.config_for(executor.component).get("topology.debug") is True:
            return partial(self._log_wire, executor, WireReader())
        return partial(self._show_wire, executor)

    def _answer(self, verb: str, arguments: dict[str, Any], now: float) -> object:
        match verb:
            case "tap":
                return self._observers.tap(convert(arguments, TapRequest), now)
            case "trace":
                return self._observers.trace(convert(arguments, TraceRequest), now)
            case "holders":
                return holders(self._engine, now)
            case "wire":
                request = convert(arguments, WireRequest)
                make = partial(_WireViewer, request)
                return self._wire_viewers.renew(request.viewer, make, now).buffer.take()[0]
            case "leave":
                viewer = convert(arguments, _Leaving).viewer
                self._observers.leave(viewer, now)
                self._wire_viewers.end(viewer, now)
                return None
        raise ValueError(f"unknown verb {verb!r}")

    def _log_wire(
        self, executor: Executor, reader: WireReader, side: Side, data: bytes, session: Session
    ) -> None:
        for line in reader.read(side, data, session):
            text = f"{ARROWS[side]} {line()}"
            self._log.write("info", text, component=executor.name, task=executor.tasks[0])
        self._show_wire(executor, side, data, session)

    def _show_wire(self, executor: Executor, side: Side, data: bytes, session: Session) -> None:
        if not self._wire_viewers.items:
            return
        now, time = self._poller.now, self._wire_time
        if now > self._wire_viewers.first_end:
            self._wire_viewers.expire(now)
        for viewer in self._wire_viewers.items.values():
            if not viewer.wants(executor):
                continue
            reader = viewer.reader(executor, session)
            # After a gap it saves up, so as to show a stretch of the conversation.
            if time.left(now) < (time.most if viewer.gap else 0):
                reader.skip(side)
                viewer.gap = True
                continue
            time.spend(len(data) * _SECS_PER_WIRE_BYTE)
            for line in reader.read(side, data, session):
                viewer.buffer.put(WireLine(executor.tasks[0], side, text := line(), viewer.gap))
                time.spend(SAMPLE_SECS + len(text) * _SECS_PER_WIRE_CHARACTER)
                viewer.gap = time.left(now) < -time.most
                if viewer.gap:
                    break
