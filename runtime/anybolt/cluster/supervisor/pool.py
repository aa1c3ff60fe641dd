"""A topology's workers: starting them, hearing from them, and replacing those that are lost."""

import math
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec import convert

from anybolt.cluster.control.overview import WorkerPlace
from anybolt.cluster.control.result import Result
from anybolt.cluster.errors import ControlError
from anybolt.cluster.hosting.agent import Agent
from anybolt.cluster.hosting.hosting import Hosting
from anybolt.cluster.hosting.messages import WorkerConfig, WorkerStatus
from anybolt.cluster.supervisor.epochs import Epochs
from anybolt.cluster.supervisor.history import History
from anybolt.cluster.supervisor.loop import Loop
from anybolt.cluster.supervisor.loss import Loss
from anybolt.cluster.supervisor.slot import Call, WorkerSlot
from anybolt.core.executors.restarts import GiveUpError, Life, Restarts
from anybolt.core.executors.stats import Totals
from anybolt.core.lifecycle import Lifecycle, Orders, Stage, Status
from anybolt.core.records import TaskKey
from anybolt.placement.changes import assign
from anybolt.placement.scheduler import Assignment
from anybolt.state.errors import StateError
from anybolt.topology.model import Topology
from anybolt.worker.log import Log
from anybolt.worker.report import ExecutorReport, WorkerReport


class WorkerPool:
    def __init__(
        self,
        topology: Topology,
        epochs: Epochs,
        hosting: Hosting,
        lifecycle: Lifecycle,
        loop: Loop,
        log: Log,
    ) -> None:
        self.topology = topology
        self.written = topology  # as it was given, before any rebalance
        self.written_at = 0.0  # code from before then is known to start
        self.assignment = assign(topology, hosting.pinned)
        self.hosting = hosting
        self._history = History(topology)
        self.aborted = False
        self.setback: str | None = None  # what would have ended the run, but for a handover
        self.slots: list[WorkerSlot] = []
        self._epochs = epochs
        self._lifecycle = lifecycle
        self._loop, self._poller = loop, loop.poller
        self._log = log
        self._incarnations: dict[int, int] = {}  # the last of each dismissed worker
        self._roster_version = 0
        self._rollback_due = False
        self._add_slots()

    def start_here(self) -> None:
        """Run the only worker in this process. Raises StartError."""
        agent = Agent(self._config(self.slots[0]), self._log, self._loop.site)
        self.slots[0].handle = agent
        self._loop.share(agent)

    def abort(self, failure: str | None) -> None:
        self.aborted = True
        self._history.fail(failure)

    def reports(self) -> list[WorkerReport]:
        return [slot.report for slot in self.slots if slot.report]

    def executor_reports(self) -> list[ExecutorReport]:
        return [executor for report in self.reports() for executor in report.executors]

    def totals(self) -> dict[str, Totals]:
        return self._history.totals(self.executor_reports())

    def result(self, seconds: float) -> Result:
        return self._history.result(seconds, self._lifecycle.stopping)

    def places(self) -> list[WorkerPlace]:
        return [slot.place for slot in self.slots]

    def tasks_with_state(self) -> set[TaskKey]:
        try:
            return self._epochs.tasks_with_state()
        except StateError as error:
            raise ControlError(str(error)) from None

    def close_accounts(self) -> None:
        """At the end. The store knows better than the workers' reports, if any was rolled back."""
        if self._lifecycle.never_ran:
            self._history.add_unfinished(self._epochs.tuples_at_start)
        if self._epochs.has_checkpoints:
            with suppress(StateError):  # a worker has reported that, and ended the run
                self._history.set_dead_letters(self._epochs.new_letters())

    def reassign(self, topology: Topology, assignment: Assignment) -> list[Call]:
        """End the executors and workers that have no place any more. Call `resume` after that."""
        self._epochs.catch_up()
        self.topology, self.assignment = topology, assignment
        calls = self.dismiss(assignment.workers)
        for slot in self.slots[: assignment.workers]:
            start = self._epochs.start_of(slot.index, assignment)
            note = partial(self._note_ended, slot)
            arguments = {"assignment": assignment, "start": start}
            calls.append(slot.ask("assign", arguments, self._poller.now, note))
        return calls

    def restart_all(self, topology: Topology, assignment: Assignment) -> None:
        """In place of `reassign`. Tuples in flight move by way of the last checkpoint."""
        self.topology, self.assignment = topology, assignment
        self.remove(assignment.workers)
        self._roll_back()
        self._add_slots()

    def start_again(self, topology: Topology) -> None:
        """All workers have been removed."""
        self.topology, self.assignment = topology, assign(topology, self.hosting.pinned)
        self._history.follow(topology)
        self.setback, self._rollback_due = None, False
        self._add_slots()

    def note_written(self, topology: Topology, at: float) -> None:
        self.written, self.written_at = topology, at

    def resume(self) -> None:
        self.remove(self.assignment.workers)
        self.ask_all("resume")
        self._add_slots()

    def dismiss(self, first: int, abort: bool = False) -> list[Call]:
        """Ask the workers from this one on to finish. `remove` them once they have, or are late."""
        calls = []
        # A worker in this process is the first, and the call returns only once it has finished.
        for slot in [slot for slot in reversed(self.slots[first:]) if not slot.dismissed]:
            slot.dismissed = True
            hear = partial(self._hear, slot)
            calls.append(slot.ask("finish", {"abort": abort}, self._poller.now, hear))
        return calls

    def remove(self, first: int) -> None:
        while len(self.slots) > first:
            slot = self.slots.pop()
            slot.dismissed = True  # so that late news of its end is no loss
            self._vacate(slot)
            self._incarnations[slot.index] = slot.incarnation
            self.hosting.release(slot.index)

    def ask_all(self, verb: str, /, **arguments: object) -> list[Call]:
        now = self._poller.now
        return [slot.ask(verb, arguments, now) for slot in self.slots if not slot.dismissed]

    def poll(self, orders: Orders, with_reports: bool) -> list[Call]:
        """Give the orders to each worker that is not still busy with the last ones."""
        calls, now, roster = [], self._poller.now, None
        if self._rollback_due and not (self.aborted or self.setback):
            self._roll_back()
        for slot in self.slots:
            if slot.dismissed:
                continue
            if slot.calls and now - slot.calls[0].sent_at > self.hosting.patience_secs:
                what = f"hung: it answered nothing for {self.hosting.patience_secs:g} s"
                self._lose(slot, slot.incarnation, what)
            if not (slot.handle or self._rollback_due or self.setback) and now >= slot.start_at:
                self._start(slot)
            if slot.handle and (slot.review is None or slot.review.over):
                with_report = with_reports or slot.report is None
                arguments: dict[str, Any] = {"orders": orders, "with_report": with_report}
                if slot.roster_sent != self._roster_version:
                    slot.roster_sent = self._roster_version
                    arguments["roster"] = roster = roster or [it.peer for it in self.slots]
                slot.review = slot.ask("review", arguments, now, partial(self._hear, slot))
                calls.append(slot.review)
        return calls

    def take_statuses(self) -> list[Status]:
        statuses = [Status() if self._rollback_due else it.status or Status() for it in self.slots]
        for slot in self.slots:
            slot.status = None
        return statuses

    def _fail(self, failure: str | None) -> None:
        if failure and self._lifecycle.is_handing_over:
            self.setback = self.setback or failure
        else:
            self.abort(failure)

    def _add_slots(self) -> None:
        for index in range(len(self.slots), self.assignment.workers):
            restarts = Restarts(False, self.topology.settings().max_outage_secs)
            incarnation = self._incarnations.get(index, -1) + 1
            self.slots.append(WorkerSlot(index, incarnation, restarts, start_at=self._poller.now))
        self._roster_version += 1

    def _note_ended(self, slot: WorkerSlot, answer: object) -> None:
        self._history.add_executors(ended := convert(answer, list[ExecutorReport]))
        if report := slot.report:
            tasks = {it.tasks for it in ended}
            report.executors = [it for it in report.executors if it.tasks not in tasks]

    def _start(self, slot: WorkerSlot) -> None:
        def begun(answer: object) -> None:
            if isinstance(answer, ControlError):
                self._fail(str(answer))

        on_loss = partial(self._lose, slot, slot.incarnation)
        try:
            slot.handle = self.hosting.start(slot.index, self.assignment.workers, on_loss)
        except OSError as error:
            on_loss(f"could not be started: {error}")
            return
        slot.ask("begin", {"config": self._config(slot)}, self._poller.now, begun)

    def _config(self, slot: WorkerSlot) -> WorkerConfig:
        who, directory = (slot.index, slot.incarnation), str(self._epochs.directory)
        start = self._epochs.start_of(slot.index, self.assignment)
        return WorkerConfig(
            self.topology, self.assignment, *who, directory, start, self._lifecycle.spouts
        )

    def _hear(self, slot: WorkerSlot, answer: object) -> None:
        latest = convert(answer, WorkerStatus)
        for level, text, tags in latest.log:
            self._log.write(level, text, **tags)
        if latest.address != slot.peer.address:
            self._roster_version += 1
        slot.latest, slot.status = latest, latest.status
        if latest.status.lost_tuples and not (self._rollback_due or slot.dismissed):
            self._note_loss(f"worker {slot.index} has lost tuples with a link", self.slots)
        if report := latest.report:
            slot.report = report
            if report.failure or (report.aborted and not slot.dismissed):
                self._fail(report.failure)

    def _vacate(self, slot: WorkerSlot) -> None:
        if report := slot.vacate():
            self._history.add(report)

    def _lose(self, slot: WorkerSlot, incarnation: int, what: str) -> None:
        if incarnation != slot.incarnation:
            return
        was_up, now, what = slot.latest is not None, self._poller.now, f"worker {slot.index} {what}"
        if not (slot.dismissed or self.aborted):
            lived, slot.losses = now - slot.start_at, slot.losses + 1
            try:
                slot.start_at = now + slot.restarts.delay(Life(lived, was_up, held=was_up), now)
            except GiveUpError:
                slot.start_at = math.inf
                self._fail(f"{what}, and cannot be started again")
            if not self._rollback_due:
                self._note_loss(what, self.slots if self._epochs.has_checkpoints else [slot])
        self._replace(slot)

    def _note_loss(self, what: str, slots: list[WorkerSlot]) -> None:
        """These workers are about to be replaced."""
        stage = self._lifecycle.stage
        workers = {slot.index for slot in slots if slot.latest and stage is not Stage.STARTING}
        names = [it.component for it in self.assignment.executors if it.worker in workers]
        if self._lifecycle.is_handing_over and stage is not Stage.STARTING:
            self._history.count_restarts(names)
            self._fail(what)  # all are about to be replaced
            return
        loss = Loss(self.topology, what, names)
        if failure := loss.failure(stage):
            self.abort(failure)
        if not self.aborted:
            self._rollback_due = loss.rolls_back
            for line in loss.log_lines(self._history.count_restarts(names)):
                self._log.write(
                    "error", line, kind="worker_lost", workers=[it.index for it in slots]
                )

    def _replace(self, slot: WorkerSlot) -> None:
        slot.incarnation += 1  # links take no frame that is meant for another incarnation
        self._roster_version += 1
        self._vacate(slot)

    def _roll_back(self) -> None:
        """Not during a turn of a worker in this process. That is the first, so it goes last."""
        for slot in reversed(self.slots):
            if not slot.dismissed:
                self._replace(slot)
        self._rollback_due = False
        self._lifecycle.roll_back()
        try:
            self._epochs.begin()
        except StateError as error:
            self._rollback_due = True
            self.abort(str(error))
