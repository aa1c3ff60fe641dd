"""A real worker that moves only while a test waits, with stand-ins for some components."""

import dataclasses
import math
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from anybolt.core.executors.executor import Executor
from anybolt.core.executors.process import Phase
from anybolt.core.lifecycle import Orders
from anybolt.core.records import Checkpoint
from anybolt.placement.scheduler import schedule
from anybolt.state.storage import LocalStorage
from anybolt.state.store import claimed, opened
from anybolt.testing._recorder import RecordedLog, Recorder
from anybolt.testing._step import Row
from anybolt.topology.model import Topology
from anybolt.worker.faults import Fault
from anybolt.worker.site import Site
from anybolt.worker.slot import ExecutorSlot
from anybolt.worker.worker import Worker
from anybolt_bridge.columns import Column
from anybolt_bridge.messages import Ack, Emit, Event, Heartbeat, Sync, Tuples
from anybolt_bridge.terms import SYSTEM, SYSTEM_TASK
from anybolt_bridge.values import pack

_LONGEST_TURN_SECS = 0.05


class ComponentError(AssertionError):
    """A component crashed, ended the run, or did not do in time what the test waited for."""


class _StandIn(ExecutorSlot):
    def tend(self, now: float) -> None:
        self.wake_at = math.inf
        self._context.engine.start(self.executor, (), now)

    def lose(self, fault: Fault | None) -> None:
        raise AssertionError(f"a stand-in always answers, but {fault}")


class Rig(Worker):
    """Stand-in bolts ack all that they get, unless they are `holding`."""

    def __init__(
        self,
        topology: Topology,
        stand_ins: set[str],
        folder: Path,
        site: Site,
        timeout: Callable[[], float],
        holding: bool,
    ) -> None:
        self._stand_ins = stand_ins
        self._timeout = timeout
        self._holding = holding
        self.recorder = Recorder(topology, stand_ins)
        self._log = RecordedLog(self.recorder)
        letters, start = folder / "dead.jsonl", Checkpoint()
        if topology.state is not None:
            with claimed(replace(topology, state=str(folder))), opened(folder) as store:
                start = store.begin_epoch(letters)
            # A stand-in repeats nothing.
            start = replace(start, tasks=[it for it in start.tasks if it[0][0] not in stand_ins])
        storage = LocalStorage(folder, False, letters)
        super().__init__(
            topology, schedule(topology, 1), self._log, site, storage, start, str(folder)
        )
        self.engine.outbox.watch(self.recorder)
        # Spouts are never active, so only the test asks them. With `flushing`, they are heard.
        self.engine.obey(Orders(flushing=holding), self.poller.now)

    def executors_of(self, name: str) -> list[Executor]:
        return self.engine.graph.components[name].executors

    def executors(self, stand_ins: bool) -> Iterator[Executor]:
        return (
            it for it in self.engine.graph.executors if (it.name in self._stand_ins) == stand_ins
        )

    def emit(self, source: str, stream: str, rows: Sequence[Row], direct: int | None) -> None:
        """Emit tracked tuples from a stand-in."""
        executor = self.executors_of(source)[0]
        first = executor.source.next_serial
        packed = [pack(column) for column in zip(*rows)]
        emit = Emit(executor.tasks[0], stream, len(rows), list(map(Column, packed)), first=first)
        emit.size = sum(map(len, packed))
        if direct is not None:
            emit.direct = np.full(len(rows), direct, "<u4").tobytes()
        self.recorder.fed |= {(executor, serial): row for serial, row in enumerate(rows, first)}
        self.say(executor, emit)
        if source == SYSTEM:
            for inbox in self.engine.graph.components[source].downstream:
                inbox.queue[-1].source_task = SYSTEM_TASK

    def restart_processes(self) -> None:
        """As if each had crashed. The worker still has their tuples, and sends those again."""
        real = list(self.executors(stand_ins=False))
        self._dismiss([self._slots.pop(executor) for executor in real], 0)
        for executor in real:
            self.engine.lost(executor, "was restarted by the test", self.poller.now)
            for batch in executor.inputs.retrier.give_up():  # no tuple is to blame for this
                executor.inbox.put(
                    dataclasses.replace(batch, tries=None, cohort=0), self.poller.now
                )
        self._fill_slots()

    def say(self, stand_in: Executor, event: Event) -> None:
        self.engine.received(stand_in, event, self.poller.now)

    def rest(self, until: Callable[[], bool] = lambda: True, hint: str = "") -> None:
        """Work until every request is answered, every queue is empty, and `until` holds."""
        __tracebackhide__ = True
        deadline = time.monotonic() + self._timeout()
        while True:
            if problem := self._log.crash or self._failure:
                raise ComponentError(problem)
            busy = self._busy()
            if not busy and until():
                return
            if self._context.go_builds.is_busy:  # a first build also compiles Go's own library
                deadline = time.monotonic() + self._timeout()
            elif time.monotonic() > deadline:
                said = "".join(f"\n  {line}" for line in self._log.recent)
                said = said and f"\nThe log ends with:{said}"
                raise ComponentError(f"after {self._timeout():g} s, {busy or hint}{said}")
            self.engine.hurry_checkpoint()
            self.turn(self.poller.now + _LONGEST_TURN_SECS, self._play_stand_ins)

    def _busy(self) -> str | None:
        for executor in self.engine.graph.executors:
            if executor.process.phase is Phase.GONE:
                continue
            if executor.process.phase is not Phase.RUNNING:
                return f"{executor.name!r} has not started"
            if any(owed.kind is not Heartbeat for owed in executor.owed):
                return f"{executor.name!r} is still in {executor.process.current_call()}"
            waiting = executor.inputs.waiting or executor.awaits_checkpoint
            if (
                not executor.at_rest
                or executor.source.has_verdicts
                or waiting
                or executor.steps.due_at < math.inf
            ):
                return f"{executor.name!r} still has work waiting"
        holding = any(it.held.count for it in self.engine.graph.executors)  # which stops a sweep
        if not (holding or self.engine.watermarks.is_settled):
            return "a watermark is still on its way"
        unfinished = self.engine.acker.verdicts or self.engine.outbox.effects
        return "the runtime is still busy" if unfinished or not self.engine.is_saved else None

    def _fill_slots(self) -> None:
        for executor in self.executors(stand_ins=True):
            self._slots.setdefault(executor, _StandIn(executor, self._context))
            executor.source.hand_back_fails()
        for executor in self.executors(stand_ins=False):
            executor.feeder.stop_ticks()  # the test sends them
        for executor in self.engine.graph.executors:
            executor.inputs.hand_back_fails()  # so that the test sees each failure as it happens
        super()._fill_slots()

    def _play_stand_ins(self) -> float:
        wake_at = math.inf
        for executor in self.executors(stand_ins=True):
            for request in executor.process.take_outbox():
                if isinstance(request, Tuples) and not self._holding:
                    self.say(executor, Ack([request.first, request.first + request.count]))
                self.say(executor, Sync(1))
                wake_at = self.poller.now
        return wake_at
