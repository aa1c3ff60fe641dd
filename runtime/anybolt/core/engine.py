"""One worker's logic, with no I/O. It hands each event to the part that it concerns.

The worker tells the engine what happened and calls `step`. It then sends each executor's commands,
and carries out what is in the `outbox`.
"""

from collections.abc import Iterable

import numpy as np

from anybolt.core.acking.acker import Acker
from anybolt.core.acking.settler import Settler
from anybolt.core.acking.timeouts import Timeouts
from anybolt.core.acking.verdicts import Losses, RootAcker, Verdicts
from anybolt.core.arrays import u32s
from anybolt.core.batch import Batch
from anybolt.core.dispatcher import Dispatcher
from anybolt.core.effects import Abort, Commit, Level, Notice, WriteDeadLetters
from anybolt.core.executors.executor import Executor
from anybolt.core.executors.graph import LocalGraph
from anybolt.core.executors.roots import Roots
from anybolt.core.failure import Failure
from anybolt.core.lifecycle import Orders, Status
from anybolt.core.outbox import Outbox
from anybolt.core.peers import Acks, Confirmed, Fails, PeerMessage, Renewals, Taken, TreesLost
from anybolt.core.requests.coordinator import Coordinator
from anybolt.core.requests.inbox import new_inbox
from anybolt.core.requests.paths import RequestPaths
from anybolt.core.requests.recovery import Recovery
from anybolt.core.requests.requests import Requests
from anybolt.core.routing.router import CustomFactory
from anybolt.core.routing.sender import Sender
from anybolt.placement.scheduler import Assignment
from anybolt.topology.model import Topology
from anybolt_bridge import messages as m
from anybolt_bridge.columns import Rows

_LOG_LEVELS: dict[int, Level] = {0: "debug", 1: "debug", 3: "warning", 4: "error"}


class Engine:
    def __init__(
        self,
        topology: Topology,
        assignment: Assignment,
        *,
        worker: int = 0,
        incarnation: int = 0,
        randomness: np.random.BitGenerator,
        make_custom: CustomFactory,
    ) -> None:
        timeout, draw = topology.settings().message_timeout_secs, randomness.random_raw
        self._paths = paths = RequestPaths(topology)
        self.outbox = outbox = Outbox(worker, assignment.workers)
        self.graph = LocalGraph(topology, worker, new_inbox, paths.aborts_to, lambda: draw() | 1)
        self.acker: RootAcker = Acker(worker, incarnation, timeout, outbox)
        self._verdicts = Verdicts(self.acker, outbox)
        self._settler = Settler(self.acker, self._verdicts, outbox)
        self._timeouts = Timeouts(self.graph, self.acker, outbox)
        self._sender = Sender(self.graph, self.acker, self._verdicts, outbox, draw, make_custom)
        self._coordinator = Coordinator(paths, self._sender, self.acker, self._verdicts, outbox)
        self._recovery = Recovery(self.graph, self._coordinator, self.acker, outbox)
        self._dispatcher = Dispatcher(self.graph, self._coordinator, self.acker, outbox)
        self._orders = Orders()
        self._other_activity = 0
        if incarnation:
            self._coordinator.worker_replaced()
        self.assign(assignment, 0.0)

    @property
    def activity(self) -> int:
        """It changes whenever a tuple moves or a spout is done."""
        return self._sender.sends + self._other_activity

    @property
    def losses(self) -> Losses:
        return self._verdicts.losses

    def step(self, now: float) -> float:
        """Do all that is due. Return when to step again if nothing happens before."""
        if now >= self._timeouts.wake_at:
            self._timeouts.check(now)
        if self.acker.verdicts:
            self._conclude(now)
        wake_at = min(self._timeouts.wake_at, self._dispatcher.dispatch(self._orders, now))
        return now if self.acker.verdicts else wake_at

    # What processes do

    def greeted(self, executor: Executor, greeting: m.Greeted, now: float) -> None:
        """A process has answered the handshake. This may add executors."""
        executor.process.greeted(greeting.extended)
        if greeting.dialect != "batch":
            self.graph.one_task_each(executor.name, now)

    def start(self, executor: Executor, stored: Iterable[m.State], now: float) -> None:
        executor.process.start(stored, now)

    def received(self, executor: Executor, event: m.Event, now: float) -> None:
        """Raises ProtocolError if the process has to go."""
        executor.said(event)
        if type(event) is m.Emit:
            self._emit(executor, event, now)
        elif type(event) is m.Ack:
            self._settler.ack(executor, event, now)
        elif type(event) is m.Sync:
            executor.answered(event.count, now)
        elif type(event) is m.Fail:
            self._settler.fail(executor, event, now)
        elif type(event) is m.Extend:
            self._settler.extend(executor, event, now)
        elif type(event) is m.State:
            executor.inputs.await_commit()
            self.outbox.add(Commit(executor, event))
        elif type(event) is m.Done:
            self._other_activity += 1
            executor.source.said_done(event.task)
        else:
            self._report(executor, event)

    def lost(self, executor: Executor, reason: str, now: float) -> None:
        """The process has gone. What it held fails at once."""
        self._settler.fail_all(executor, reason, now)
        if executor.component.coordinated:
            self._conclude(now)
            self._recovery.bolt_lost(Failure(f"{executor.title}: {reason}"), now)
        executor.lose_process(reason, now)

    # What the worker has done

    def committed(self, executor: Executor) -> None:
        self._settler.committed(executor)

    def dead_letters_written(self, letters: WriteDeadLetters, now: float) -> None:
        self._verdicts.dead_letters_written(letters, now)

    # What other workers do

    def from_peer(self, message: PeerMessage, now: float) -> None:
        self._other_activity += 1
        match message:
            case Batch() if self._recovery.is_stale(message):
                self.outbox.return_credit(message)
            case Batch():
                message.queued_at = now
                inbox = self.graph.inboxes[message.task]
                expected = inbox.queued + message.rows.count
                inbox.put(message, now)
                if dropped := expected - inbox.queued:  # they were of aborted requests
                    self.outbox.send(message.origin, Taken(message.task, dropped))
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
            case Confirmed():
                self._recovery.confirmed(message)

    def peer_replaced(self, worker: int) -> None:
        """A new worker has taken a lost one's place. Call `peer_lost` next."""
        self._recovery.peer_replaced(worker)

    def peer_lost(self, worker: int, now: float) -> None:
        """A worker or the link to it has gone, and any tree may have had a tuple there."""
        for inbox in self.graph.links:
            if inbox.worker == worker:
                inbox.reset(now)
        self._conclude(now)
        self._recovery.peer_lost(worker, now)

    # What the supervisor asks

    def assign(self, assignment: Assignment, now: float) -> None:
        """Executors that leave the graph should have drained. End their processes next."""
        self.outbox.resize(assignment.workers)
        self.graph.assign(assignment, now)
        self._sender.plan_routes()

    def obey(self, orders: Orders, now: float) -> None:
        if orders.abandon > self._orders.abandon:
            self._abandon(now)
        if orders != self._orders:
            for executor in self.graph.executors:
                executor.wake()
        self._orders = orders
        self._verdicts.set_cleaning_up(orders.clean is not None)

    def status(self, now: float) -> Status:
        return self.graph.status(self._orders, self.activity, now)

    def _emit(self, executor: Executor, emit: m.Emit, now: float) -> None:
        if self._orders.abandon and executor.is_spout:  # too late: its tuples go nowhere
            executor.process.reply([m.TaskIds([])] * emit.count if emit.need_task_ids else [])
            return
        executor.source.emitted(emit, now)
        rows = Rows(emit.count, emit.columns, emit.size / emit.count)
        direct = None if emit.direct is None else u32s(emit.direct)
        choice = self._sender.route(executor, emit, rows, direct)
        coordinated = (executor.name, emit.stream) in self._paths.bolts_below
        if coordinated and emit.base is not None:
            choice = self._coordinator.without_strays(executor, emit, choice)
        if emit.need_task_ids:
            executor.process.reply(list(map(m.TaskIds, choice.tasks_by_row(emit.count))))
        if emit.first is None:
            self._sender.send_anchored(executor, emit, rows, choice, now)
            return
        serials = np.arange(emit.first, emit.first + emit.count)
        incarnation = executor.process.incarnation
        roots = Roots(incarnation, emit.task, emit.stream, serials, rows, direct, now)
        if emit.reject is not None:
            self.outbox.add(WriteDeadLetters(executor, roots, emit.reject, rejected=True))
        elif coordinated and executor.is_spout:
            self._coordinator.open(executor, roots, choice, now)
        else:
            self._sender.send_roots(executor, roots, choice, now)
            if not executor.source.retrier:
                roots.drop_values()

    def _conclude(self, now: float) -> None:
        """Act on the trees that have ended.

        Do this before failing all trees, since a request has none until its next one is opened.
        """
        for (executor, roots), rows, failure in self.acker.take_verdicts():
            executor.wake()
            if isinstance(roots, Requests):
                self._coordinator.tree_ended(roots, rows, failure, now)
            else:
                self._verdicts.tree_ended(executor, roots, rows, failure, now)

    def _abandon(self, now: float) -> None:
        """The time to drain has run out. Drop all that is held, queued or pending."""
        for executor in self.graph.executors:
            if executor.is_cleaning:
                self.outbox.add(Abort(f"{executor.name!r} did not finish its cleanup in time"))
            if count := executor.held.count:
                text = f"still held {count:,} tuples when the time to drain ran out"
                self.outbox.add(Notice("warning", text, executor))
                executor.inputs.drop_all()
            if executor.source.retrier:
                self._verdicts.count_unfinished(executor.source.pending)
                executor.source.stop_retrying(now)
        for batch in [batch for inbox in self.graph.all_inboxes() for batch in inbox.drain()]:
            self._verdicts.count_unfinished(batch.rows.count)
            self.outbox.return_credit(batch)
        waiting, stopped = self._coordinator.give_up(), Failure("the topology was stopped")
        self._conclude(now)
        self.acker.fail_all(stopped)
        for (executor, roots), rows, _ in self.acker.take_verdicts():
            # Skip a request that is being aborted if its spout has been sent the fail already.
            if executor.source.retrier or not (isinstance(roots, Requests) and roots.aborted_by):
                executor.source.abandon(roots.take(rows), stopped.reason, now)
        for request in waiting:
            request.spout.source.abandon(request, stopped.reason, now)

    def _report(self, executor: Executor, event: m.Event) -> None:
        match event:
            case m.Log(task, text, level):
                self.outbox.add(Notice(_LOG_LEVELS.get(level, "info"), text, executor, None, task))
            case m.Error(task, text):
                executor.stats.note_error(text)
                self.outbox.add(Notice("error", text, executor, "error", task))
            case m.Metrics(_, name, value):
                executor.stats.add_metric(name, value)
            case m.Oddity(what, detail):
                self.outbox.add(Notice("warning", f"{what}: {detail}", executor, what))
