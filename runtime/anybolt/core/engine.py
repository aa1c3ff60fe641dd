"""One worker's logic, with no I/O. It hands each event to the part that it concerns.

The worker tells the engine what happened and calls `step`. It then sends each executor's commands,
and carries out what is in the `outbox`.
"""

from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from anybolt.core.acking.acker import Acker
from anybolt.core.acking.settler import Settler
from anybolt.core.acking.timeouts import Timeouts
from anybolt.core.acking.verdicts import Losses, RootAcker, Verdicts
from anybolt.core.batch import Batch
from anybolt.core.checkpoints.checkpointer import Checkpointer
from anybolt.core.checkpoints.redrive import Redriven, Redriver, RedriveStatus
from anybolt.core.checkpoints.restore import restore
from anybolt.core.checkpoints.saver import Positions
from anybolt.core.dispatcher import Dispatcher
from anybolt.core.effects import Abort, Level, Notice, WriteDeadLetters
from anybolt.core.executors.executor import Executor
from anybolt.core.executors.graph import LocalGraph
from anybolt.core.executors.roots import Roots
from anybolt.core.failure import Failure
from anybolt.core.lifecycle import Orders, Status
from anybolt.core.outbox import Outbox
from anybolt.core.peers import (
    Acks,
    Confirmed,
    Fails,
    Marker,
    PartStored,
    PeerMessage,
    Renewals,
    Taken,
    TimeMail,
    TimeMailRead,
    TreesLost,
)
from anybolt.core.records import Change, Checkpoint, InFlight, TaskKey
from anybolt.core.requests.coordinator import Coordinator
from anybolt.core.requests.inbox import new_inbox
from anybolt.core.requests.paths import RequestPaths
from anybolt.core.requests.recovery import Recovery
from anybolt.core.requests.requests import Requests
from anybolt.core.routing.router import CustomFactory
from anybolt.core.routing.sender import Sender
from anybolt.core.steps.intake import Intake
from anybolt.core.steps.releaser import STOPPED, Releaser
from anybolt.core.watermarks.watermarks import Watermarks
from anybolt.placement.scheduler import Assignment
from anybolt.topology.model import Topology
from anybolt_bridge import messages as m

_LOG_LEVELS: dict[int, Level] = {0: "debug", 1: "debug", 3: "warning", 4: "error"}


class Engine:
    """It begins with the tuples in flight at `start`. Without `spouts`, it gets no others."""

    def __init__(
        self,
        topology: Topology,
        assignment: Assignment,
        *,
        worker: int = 0,
        incarnation: int = 0,
        start: Checkpoint | None = None,
        spouts: bool = True,
        clock_zero: float = 0.0,  # the Unix time at which `now` was 0
        randomness: np.random.BitGenerator,
        make_custom: CustomFactory,
    ) -> None:
        timeout, draw = topology.settings().message_timeout_secs, randomness.random_raw
        start, has_state = start or Checkpoint(), topology.state is not None
        self._paths = paths = RequestPaths(topology)
        self.outbox = outbox = Outbox(worker, assignment.workers)
        self.graph = graph = LocalGraph(
            topology, worker, new_inbox, paths.aborts_to, lambda: draw() | 1
        )
        self.acker: RootAcker = Acker(worker, incarnation, timeout, outbox)
        acker = self.acker
        self._verdicts = verdicts = Verdicts(graph, acker, outbox)
        self._settler = settler = Settler(acker, outbox)
        self._timeouts = Timeouts(graph, acker, settler, outbox)
        self._sender = sender = Sender(graph, acker, verdicts, outbox, draw, make_custom)
        self._coordinator = coordinator = Coordinator(
            paths, sender, acker, verdicts, outbox, has_state
        )
        self._recovery = Recovery(graph, coordinator, acker, outbox)
        self._redriver = Redriver(graph, paths, coordinator, acker, draw)
        self._positions = Positions(graph, outbox)
        self._checkpointer = Checkpointer(
            graph, verdicts, outbox, start, incarnation, lambda: self.activity
        )
        self._saver = saver = self._checkpointer if has_state else self._positions
        self._releaser = releaser = Releaser(
            graph, paths, sender, coordinator, acker, settler, verdicts, saver, outbox
        )
        self._intake = Intake(
            topology, paths, sender, coordinator, settler, releaser, verdicts, outbox
        )
        self._dispatcher = Dispatcher(
            graph, coordinator, acker, verdicts, saver, outbox, paths.repeating
        )
        self.watermarks = Watermarks(graph, outbox, incarnation, spouts, clock_zero)
        self._orders = Orders(starting=bool(start.in_flight))
        self._other_activity = 0
        self._unrestored: Checkpoint | None = start
        self._with_spouts = spouts
        if incarnation and not has_state:
            coordinator.worker_replaced()
        self._place(assignment, start, 0.0)

    @property
    def activity(self) -> int:
        """It changes whenever a tuple moves or a spout is done."""
        return self._sender.sends + self._other_activity

    @property
    def losses(self) -> Losses:
        """Until its input has ended, a spout may yet replay what has failed."""
        spouts = self.graph.unreplayed.values() if self._orders.exhausted else ()
        return replace(self._verdicts.losses, unreplayed=sum(it.count for it in spouts))

    @property
    def broken_promises(self) -> list[str]:
        return list(self._verdicts.broken_promises.values())

    @property
    def is_saved(self) -> bool:
        return self._saver.is_saved() and not (self._verdicts.unwritten or self._unrestored)

    def step(self, now: float) -> float:
        """Do all that is due. Return when to step again if nothing happens before."""
        self._restore(now)
        if now >= self._timeouts.wake_at:
            self._timeouts.check(now)
        wake_at = min(self._timeouts.wake_at, self._releaser.release_due(now))
        if self.acker.verdicts:
            self._conclude(now)
        self._positions.step(self._orders, now)
        wake_at = min(wake_at, self.watermarks.step(now))
        wake_at = min(wake_at, self._dispatcher.dispatch(self._orders, now))
        if self.acker.verdicts:
            return now
        if self._saver is self._checkpointer:  # after the dispatch, which fills sinks' outboxes
            wake_at = min(wake_at, self._checkpointer.step(self._orders, now))
        return wake_at

    def unsaved(self, task: TaskKey) -> list[Change]:
        """What a new process needs on top of what the store has, or has been asked to take."""
        return self._saver.unsaved(task)

    # What processes do

    def greeted(self, executor: Executor, greeting: m.Greeted, now: float) -> None:
        """A process has answered the handshake. This may add executors."""
        if greeting.dialect != "batch":
            self.graph.one_task_each(executor.name, now)
            self.watermarks.start_over(now)
        executor.greeted(greeting)

    def start(self, executor: Executor, stored: Iterable[m.State], now: float) -> None:
        if self._intake.needs_values(executor.name):
            executor.inputs.keep_all_values()
        executor.process.start(stored, now)

    def received(self, executor: Executor, event: m.Event, now: float) -> None:
        """Raises ProtocolError if the process has to go."""
        if executor.process.condemned:
            return
        if type(event) is m.Question:  # it changes nothing, so no step need follow
            self._intake.answer(executor, event.rows)
            return
        executor.said(event)
        if type(event) is m.Emit:
            if self._orders.abandon and executor.is_spout:
                self._ignore(executor, event, now)
            else:
                self._intake.emit(executor, event, now)
        elif type(event) is m.Ack:
            self._settler.ack(executor, event, now)
        elif type(event) is m.Sync:
            executor.answered(event.count, now)
        elif type(event) is m.Fail:
            self._settler.fail(executor, event, now)
        elif type(event) is m.Extend:
            self._settler.extend(executor, event, now)
        elif type(event) is m.State:
            if not executor.process.is_cut_off:
                self._intake.state(executor, event, now)
        elif type(event) is m.Step:
            if not executor.process.is_cut_off:
                self._intake.step(executor, event, now)
        elif type(event) is m.Done:
            self._other_activity += 1
            executor.source.said_done(event.task)
        elif type(event) is m.Wake:
            executor.source.said_wake(event.task)
        elif isinstance(event, m.TimeMessage):
            self.watermarks.received(executor, event, now)
        else:
            self._report(executor, event)

    def lost(self, executor: Executor, reason: str, now: float) -> None:
        """The process has gone. What it held goes again, or fails at once."""
        self._releaser.process_lost(executor, reason, now)
        if executor.component.coordinated:
            self._conclude(now)
            self._recovery.bolt_lost(Failure(f"{executor.title}: {reason}"), now)
        executor.lose_process(reason, now)

    # What the worker has done

    def committed(self) -> None:
        self._positions.committed()

    def part_saved(self, now: float) -> None:
        self._checkpointer.own_part_stored(now)

    def dead_letters_written(self, letters: WriteDeadLetters, now: float) -> None:
        self._verdicts.dead_letters_written(letters, now)

    def disk_outage(self, reason: str | None, now: float) -> None:
        """With no reason, it is over."""
        self._dispatcher.set_disk_outage(reason, now)

    # What other workers do

    def from_peer(self, message: PeerMessage, now: float) -> None:
        if self._checkpointer.is_halted:
            return
        self._restore(now)
        self._other_activity += not isinstance(message, Marker | PartStored)
        match message:
            case Batch() if self._recovery.is_stale(message):
                self.outbox.return_credit(message)
            case Batch():
                message.queued_at = now
                self._checkpointer.arrived(message)
                inbox = self.graph.inboxes[message.task]
                expected = inbox.queued + message.rows.count
                inbox.put(message, now)
                if dropped := expected - inbox.queued:  # they were of aborted requests
                    self.outbox.send(message.from_worker, Taken(message.task, dropped))
            case Taken(task, count):
                if (inbox := self.graph.inboxes[task]).worker != self.graph.worker:
                    inbox.was_read(count, now)
            case Acks(refs, edges):
                self.acker.ack(refs, edges)
            case Fails(refs, failure):
                self.acker.fail(refs, failure)
            case Renewals(refs):
                self.acker.extend(refs, now)
            case TreesLost():
                self._conclude(now)
                self._recovery.hear(message, now)
                if self._saver is self._positions:
                    self.watermarks.tuples_lost(now)
            case Confirmed():
                self._recovery.confirmed(message)
            case Marker():
                self._conclude(now)
                self._checkpointer.marked(message, now)
            case PartStored():
                self._checkpointer.stored(message, now)
            case TimeMail() | TimeMailRead():
                self.watermarks.from_peer(message, now)

    def peer_replaced(self, worker: int) -> None:
        """A new worker has taken a lost one's place. Call `peer_lost` next."""
        self._recovery.peer_replaced(worker)

    def peer_lost(self, worker: int, now: float) -> None:
        """A worker or the link to it has gone, and any tree may have had a tuple there."""
        if self._saver is self._checkpointer:
            self._checkpointer.halt()
            return
        for inbox in self.graph.links:
            if inbox.worker == worker:
                inbox.reset(now)
        self._conclude(now)
        self._recovery.peer_lost(worker, now)
        self.watermarks.tuples_lost(now)

    # What the supervisor asks

    def assign(self, assignment: Assignment, start: Checkpoint, now: float) -> None:
        """Executors that leave the graph should have drained. End their processes next.

        New ones begin at `start`, so nothing may have moved since that.
        """
        if self._saver is self._checkpointer and not (
            self.status(now).settled and self._checkpointer.is_at(start)
        ):
            self._checkpointer.halt()
        self._place(assignment, start, now)

    def redrive(
        self, number: int, epoch: int, tuples: list[InFlight], marks: bytes, now: float
    ) -> bool:
        """Take back dead letters that were in the file in this epoch. Return False if it cannot."""
        self._restore(now)
        if epoch != self._redrive_epoch() or not self._redriver.take(number, tuples, now):
            return False
        self._other_activity += 1
        if self._saver is self._checkpointer:
            self._checkpointer.note_redriven(marks)
        return True

    def redrive_status(self, numbers: list[int]) -> RedriveStatus:
        is_stored = self._checkpointer.has_stored_redriven()
        return RedriveStatus(self._redrive_epoch(), is_stored, self._redriver.unsettled(numbers))

    def hurry_checkpoint(self) -> None:
        """For test harnesses, which wait for one."""
        self._checkpointer.hurry()

    def obey(self, orders: Orders, now: float) -> None:
        if orders.abandon > self._orders.abandon:
            self._abandon(now)
        if orders != self._orders:
            for executor in self.graph.executors:
                executor.wake()
        self._orders = orders
        self.watermarks.obey(orders, now)
        self._verdicts.set_cleaning_up(orders.clean is not None)

    def status(self, now: float) -> Status:
        status = self.graph.status(self._orders, self.activity, now)
        halted = self._checkpointer.is_halted
        settled = status.settled and not halted and self.is_saved and self.watermarks.is_settled
        return replace(
            status, settled=settled, lost_tuples=halted, timings=self.watermarks.declared
        )

    def _redrive_epoch(self) -> int | None:
        orders = self._orders
        is_shut = orders.abandon or orders.frozen or orders.clean or self._checkpointer.is_halted
        return None if is_shut else self._checkpointer.epoch

    def _place(self, assignment: Assignment, start: Checkpoint, now: float) -> None:
        self.outbox.resize(assignment.workers)
        self.graph.take_records(start.tasks)
        self.graph.assign(assignment, now)
        self._positions.forget_departed(now)
        self._sender.plan_routes()
        self.watermarks.start_over(now)
        for executor in self.graph.executors:
            if executor.is_spout and not self._with_spouts:
                executor.stay_away()

    def _ignore(self, spout: Executor, emit: m.Emit, now: float) -> None:
        """The time to drain has run out, so its tuples go nowhere."""
        if emit.need_task_ids:
            spout.process.choices.take(emit.task, emit.stream, emit.count)
        if spout.process.marks_steps:
            self._releaser.cut_off(spout, now)

    def _restore(self, now: float) -> None:
        """Not in the constructor, which has no clock."""
        if (start := self._unrestored) is None:
            return
        self._unrestored = None
        restore(
            start,
            self.graph,
            self._paths,
            self._coordinator,
            self._verdicts,
            self._with_spouts,
            now,
        )

    def _conclude(self, now: float) -> None:
        """Act on the trees that have ended.

        Do this before failing all trees, since a request has none until its next one is opened.
        """
        for (executor, roots), rows, failure in self.acker.take_verdicts():
            executor.wake()
            if isinstance(roots, Requests):
                self._coordinator.tree_ended(roots, rows, failure, now)
            elif isinstance(roots, Redriven):
                roots.lot.ended(len(rows), failed=failure is not None)
            else:
                self._verdicts.tree_ended(executor, roots, rows, failure, now)

    def _abandon(self, now: float) -> None:
        """The time to drain has run out, so all that is in flight is left to the next run."""
        self._restore(now)
        left: list[Batch] = []
        for executor in self.graph.executors:
            if executor.is_cleaning:
                self.outbox.add(Abort(f"{executor.name!r} did not finish its cleanup in time"))
            if count := executor.held.count:
                text = f"still held {count:,} tuples when the time to drain ran out"
                self.outbox.add(Notice("warning", text, executor))
                executor.inputs.drop_untracked(executor.inputs.ignores_untracked)
                self._releaser.withdraw_inputs(executor, now)
            left += executor.give_up()
        left += [batch for inbox in self.graph.links for batch in inbox.drain()]
        for batch in left:
            self.outbox.return_credit(batch)
        self._saver.shelve(left)
        self._verdicts.count_unfinished(sum(batch.count for batch in left))
        waiting = self._coordinator.give_up()
        self._conclude(now)
        self.acker.fail_all(STOPPED)
        for (executor, roots), rows, _ in self.acker.take_verdicts():
            if isinstance(roots, Redriven):
                roots.lot.ended(len(rows), failed=True)
            # Skip a request that is being aborted if its spout has been sent the fail already.
            elif roots.retried or not (isinstance(roots, Requests) and roots.aborted_by):
                self._leave(executor, roots.take(rows), now)
        for executor in self.graph.executors:
            for roots in executor.source.retrier.give_up():
                self._leave(executor, roots, now)
        for request in waiting:
            self._leave(request.spout, request, now)

    def _leave(self, executor: Executor, roots: Roots, now: float) -> None:
        if roots.retried and (roots.tries or not roots.is_retried_in_place):
            self._verdicts.count_unfinished(roots.count)
        executor.source.abandon(roots, STOPPED.reason, now)

    def _report(self, executor: Executor, event: m.Event) -> None:
        match event:
            case m.Log(task, text, level):
                self.outbox.add(Notice(_LOG_LEVELS.get(level, "info"), text, executor, None, task))
            case m.Error(task, text):
                executor.stats.note_error(text)
                self.outbox.add(Notice("error", text, executor, "error", task))
            case m.Metrics(_, name, value):
                executor.stats.add_metric(name, value)
            case m.Oddity(what, detail, rule):
                self.outbox.add(Notice("warning", f"{what}: {detail}", executor, what, rule=rule))
