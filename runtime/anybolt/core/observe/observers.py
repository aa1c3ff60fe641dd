"""All the taps and traces of one worker. It is the watcher only while it has any."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from anybolt.core.arrays import Indexes, Mask
from anybolt.core.batch import Batch, Outgoing
from anybolt.core.engine import Engine
from anybolt.core.executors.executor import Executor
from anybolt.core.executors.roots import Roots
from anybolt.core.failure import Failure
from anybolt.core.observe.limits import Leases, time_allowance
from anybolt.core.observe.samples import Sample
from anybolt.core.observe.steps import Step
from anybolt.core.observe.tap import Tap, TapRequest
from anybolt.core.observe.tracer import Tracer, TraceRequest
from anybolt.core.watcher import Watcher
from anybolt_bridge.messages import Emit

_Kind = TypeVar("_Kind", bound=Watcher)


class Observers(Watcher):
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._leases: Leases[Watcher] = Leases()
        self._tapping_time, self._tracing_time = time_allowance(), time_allowance()

    def tap(self, request: TapRequest, now: float) -> tuple[list[Sample], int]:
        """The samples since the viewer's last visit, and how many tuples were left out."""
        tap = self._renew(request.viewer, Tap, lambda: Tap(request, self._tapping_time), now)
        return tap.buffer.take()

    def trace(self, request: TraceRequest, now: float) -> list[Step]:
        make = partial(Tracer, request, self._engine, self._tracing_time, now)
        return self._renew(request.viewer, Tracer, make, now).visit(now)

    def leave(self, viewer: str, now: float) -> None:
        self._leases.end(viewer, now)
        self._engine.outbox.watch(self if self._leases.items else None)

    def launched(self, executor: Executor, roots: Roots, out: Outgoing, now: float) -> None:
        for watcher in self._present(now):
            watcher.launched(executor, roots, out, now)

    def emitted(self, executor: Executor, emit: Emit, out: Outgoing, now: float) -> None:
        for watcher in self._present(now):
            watcher.emitted(executor, emit, out, now)

    def released(self, out: Outgoing, now: float) -> None:
        for watcher in self._present(now):
            watcher.released(out, now)

    def dropped(self, out: Outgoing, rows: Mask, now: float) -> None:
        for watcher in self._present(now):
            watcher.dropped(out, rows, now)

    def delivered(self, executor: Executor, batch: Batch, first_serial: int, now: float) -> None:
        for watcher in self._present(now):
            watcher.delivered(executor, batch, first_serial, now)

    def settled(
        self, executor: Executor, serials: NDArray[np.int64], failure: Failure | None, now: float
    ) -> None:
        for watcher in self._present(now):
            watcher.settled(executor, serials, failure, now)

    def taking_back(self, executor: Executor, now: float) -> None:
        for watcher in self._present(now):
            watcher.taking_back(executor, now)

    def gave_up(self, executor: Executor, batch: Batch, failure: Failure, now: float) -> None:
        for watcher in self._present(now):
            watcher.gave_up(executor, batch, failure, now)

    def concluded(
        self, executor: Executor, roots: Roots, rows: Indexes, failure: Failure | None, now: float
    ) -> None:
        for watcher in self._present(now):
            watcher.concluded(executor, roots, rows, failure, now)

    def _renew(
        self, viewer: str, kind: type[_Kind], make: Callable[[], _Kind], now: float
    ) -> _Kind:
        watcher = self._leases.renew(viewer, make, now)
        self._engine.outbox.watch(self)
        if not isinstance(watcher, kind):
            raise ValueError(f"the viewer {viewer!r} is looking at something else")
        return watcher

    def _present(self, now: float) -> Iterable[Watcher]:
        if now > self._leases.first_end:
            self._leases.expire(now)
            self._engine.outbox.watch(self if self._leases.items else None)
        return self._leases.items.values()
