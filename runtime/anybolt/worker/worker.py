"""One worker: the engine, with the processes, disk and clock that it needs."""

import copy
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from anybolt.core.effects import Abort, Commit, Effect, Kill, Notice, SavePart, WriteDeadLetters
from anybolt.core.executors.executor import Executor
from anybolt.core.records import Checkpoint
from anybolt.placement.scheduler import Assignment
from anybolt.state.storage import Storage
from anybolt.topology.model import Topology
from anybolt.topology.secrets import mask_for
from anybolt.worker.attached import Attached
from anybolt.worker.context import WorkerContext
from anybolt.worker.custom_grouping import make_custom
from anybolt.worker.disk import Disk
from anybolt.worker.endpoints import Endpoints
from anybolt.worker.errors import StartError
from anybolt.worker.faults import Fault
from anybolt.worker.go_builds import GoBuilds
from anybolt.worker.inspection import Inspector
from anybolt.worker.log import Log
from anybolt.worker.masking import MaskedEngine, MaskedLog, masked_answer, masked_letters
from anybolt.worker.report import WorkerReport
from anybolt.worker.site import Site
from anybolt.worker.slot import ExecutorSlot
from anybolt.worker.spawned import Spawned
from anybolt_bridge.guardian import GRACE_SECS

_GOODBYE_SECS = 3.0  # a classic client can only clean up once its input has ended
_LEAVING_POLL_SECS = 0.002


class Worker:
    """Call `turn` in a loop, and `close` at the end. Other threads use the site's mailbox."""

    def __init__(
        self,
        topology: Topology,
        assignment: Assignment,
        log: Log,
        site: Site,
        storage: Storage,
        start: Checkpoint,
        state_directory: str,
        *,
        index: int = 0,
        incarnation: int = 0,
        spouts: bool = True,
    ) -> None:
        self.aborted = False
        self._failure: str | None = None
        self._disk_outage: str | None = None
        self.poller = poller = site.poller
        self._saved_until = poller.read_clock()  # a checkpoint has all that was done by then
        self._mask = mask = mask_for(topology.secrets)
        log = MaskedLog(log, mask)
        self.engine = MaskedEngine(
            mask,
            topology,
            assignment,
            worker=index,
            incarnation=incarnation,
            start=start,
            spouts=spouts,
            clock_zero=time.time() - poller.read_clock(),
            randomness=np.random.SFC64(),
            make_custom=partial(make_custom, topology),
        )
        self._slots: dict[Executor, ExecutorSlot] = {}
        with ExitStack() as resources:
            disk = Disk(storage, site.mailbox, self.abort, self._on_disk_outage)
            resources.enter_context(closing(disk))
            inspector = Inspector(topology, self.engine, poller, log)
            self._context = WorkerContext(
                topology,
                self.engine,
                poller,
                log,
                disk,
                inspector,
                site.guardian,
                site.scratch,
                site.head_start,
                resources.enter_context(closing(GoBuilds(site.scratch, site.guardian))),
                self.abort,
                self._flush_writes,
                replace(start, in_flight=[]),
                state_directory,
            )
            self._note_lost_memory(start)
            self._endpoints = Endpoints(self._context)
            resources.callback(self._endpoints.close_all)
            try:
                self._fill_slots()
            except OSError as error:
                raise StartError(mask(str(error))) from None
            self._resources = resources.pop_all()

    def turn(self, until: float, before_waiting: Callable[[], float] | None = None) -> None:
        """Do what is due, then wait for input, at most until then on the poller's clock.

        `before_waiting` is called in between, and returns the latest time to wake up.
        """
        engine, now = self.engine, self.poller.read_clock()
        until = min(until, engine.step(now))
        if len(self._slots) != len(engine.graph.executors):
            self._fill_slots()
        # Bolts first, so that a tuple on its way does not wait while a spout is asked for more.
        for slot in reversed(self._slots.values()):
            if conversation := slot.conversation:
                if conversation.send():
                    until = now
                elif conversation.due_at < until:
                    until = conversation.due_at
            if now >= slot.wake_at:
                slot.tend(now)
                until = now
            elif slot.wake_at < until:
                until = slot.wake_at
        if engine.outbox.effects:
            self._perform_effects()
            until = now
        if before_waiting:
            until = min(until, before_waiting())
        if self._endpoints.open:
            self.poller.wait(now if self._endpoints.have_input() else until)
            self._endpoints.pump()
        else:
            self.poller.wait(until)

    def assign(self, assignment: Assignment, start: Checkpoint) -> None:
        """End the executors that have no place here any more, and start the new ones."""
        self.engine.assign(assignment, start, self.poller.now)
        staying = set(self.engine.graph.executors)
        leaving = [it for it in self._slots if it not in staying]
        self._dismiss([self._slots.pop(executor) for executor in leaving], _GOODBYE_SECS)
        self._fill_slots()

    def abort(self, failure: str | None) -> None:
        self.aborted = True
        self._failure = self._failure or (failure and self._mask(failure))

    def inspect(self, verb: str, arguments: dict[str, Any]) -> Any:
        return masked_answer(self._context.inspector.inspect(verb, arguments), self._mask)

    def report(self) -> WorkerReport:
        executors = [slot.report() for slot in self._slots.values()]
        losses, lost_memory = copy.copy(self.engine.losses), sorted(self._context.lost_memory)
        marks = {
            bolt: replace(it, held_by=it.held_by and self._mask(it.held_by))
            for bolt, it in self.engine.watermarks.marks(self.poller.now).items()
        }
        return WorkerReport(
            executors,
            losses,
            lost_memory,
            self.aborted,
            self._failure,
            self.engine.broken_promises,
            marks,
            self._checkpoint_age(),
            self._disk_outage,
        )

    def close(self) -> None:
        with self._resources:
            self._perform_effects()
            self._dismiss(list(self._slots.values()), 0 if self.aborted else _GOODBYE_SECS)

    def _checkpoint_age(self) -> float | None:
        """An idle run takes none, so one that still has everything counts as new."""
        if self._context.topology.state is None:
            return None
        if self.engine.is_saved:
            self._saved_until = self.poller.now
        return max(self.poller.now - self._saved_until, 0.0)

    def _on_part_saved(self, cut_at: float) -> None:
        self._saved_until = cut_at
        self.engine.part_saved(self.poller.now)

    def _note_lost_memory(self, start: Checkpoint) -> None:
        """That of bolts whose processes were ended, before their cleanup, in an earlier run."""
        forgetful = {name for (name, _), record in start.tasks if record.has_memory}
        for executor in self.engine.graph.executors:
            if executor.name in forgetful and not executor.component.stateless:
                self._context.note_lost_memory(executor)

    def _fill_slots(self) -> None:
        for executor in self.engine.graph.executors:
            if executor not in self._slots:
                self._slots[executor] = (
                    Attached(executor, self._context)
                    if executor.component.attach
                    else Spawned(executor, self._context, self._endpoints)
                )
        self._endpoints.set_attached(
            [it for it in self._slots.values() if isinstance(it, Attached)]
        )

    def _perform_effects(self) -> None:
        while effects := self.engine.outbox.take_effects():
            for effect in effects:
                self._perform(effect)

    def _flush_writes(self) -> None:
        for effect in self.engine.outbox.take_effects(only=(Commit, SavePart)):
            self._perform(effect)

    def _perform(self, effect: Effect) -> None:
        context, engine = self._context, self.engine
        match effect:
            case Notice():
                context.notify(effect)
            case SavePart(part):
                part.letters = [masked_letters(it, self._mask) for it in part.letters]
                context.disk.save(part, partial(self._on_part_saved, self.poller.now))
            case Commit(changes):
                context.disk.commit(changes, engine.committed)
            case WriteDeadLetters(_, letters):
                context.disk.write_dead_letters(
                    masked_letters(letters, self._mask),
                    lambda: engine.dead_letters_written(effect, self.poller.now),
                )
            case Kill(executor, reason, is_hung):
                slot = self._slots[executor]
                slot.lose(slot.explain_hang(reason) if is_hung else Fault(reason))
            case Abort(reason):
                self.abort(reason)

    def _on_disk_outage(self, reason: str | None) -> None:
        self._disk_outage = reason and self._mask(reason)
        self.engine.disk_outage(reason, self.poller.now)
        if reason:
            self._context.log.write("warning", f"outage: pausing until there is room. {reason}")
        else:
            self._context.log.write("info", "the disk has room again; resuming")

    def _dismiss(self, slots: list[ExecutorSlot], patience: float) -> None:
        """End of input, then TERM, then KILL, without waiting for anyone to close a pipe."""
        if patience:  # a client cleans up at the end of its input, which an abort must not cause
            for slot in slots:
                slot.say_goodbye()
            self._wait_for_exits(slots, patience)
            for slot in [slot for slot in slots if not slot.has_left()]:
                text = f"did not exit within {patience:g} s of the end of its input; ending it"
                rule = "F5" if slot.executor.at_rest else None  # or it has not read that far
                self._context.notify(Notice("warning", text, slot.executor, rule=rule))
        for slot in slots:
            slot.terminate()
        self._wait_for_exits(slots, GRACE_SECS)
        for slot in slots:
            slot.close()

    def _wait_for_exits(self, slots: list[ExecutorSlot], patience: float) -> None:
        deadline = self.poller.read_clock() + patience
        while self.poller.now < deadline and not all(slot.has_left() for slot in slots):
            self.poller.wait(self.poller.now + _LEAVING_POLL_SECS)
