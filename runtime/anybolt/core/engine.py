"""One worker's logic, with no I/O.

The worker tells the engine what happened and calls `step`. It then sends what is in each executor's
outbox and in `outgoing`, and carries out `effects`.
"""

from collections.abc import Iterable

import numpy as np

from anybolt.core.acking.acker import Acker
from anybolt.core.acking.settler import Settler
from anybolt.core.acking.timeouts import Sweeper
from anybolt.core.acking.verdicts import Concluder
from anybolt.core.batch import Batch
from anybolt.core.dispatcher import Dispatcher
from anybolt.core.draining import abandon, status_of
from anybolt.core.effects import Bury, Commit, Effect, Level, Notice
from anybolt.core.executors.executor import Executor, Phase
from anybolt.core.executors.graph import Network, Node
from anybolt.core.executors.inbox import Inbox
from anybolt.core.executors.roots import Roots
from anybolt.core.failure import Failure
from anybolt.core.lifecycle import Orders, Status
from anybolt.core.peers import Acks, Confirmed, Fails, Forgotten, PeerMessage, Renewals, Taken
from anybolt.core.requests.recovery import Forgetting
from anybolt.core.routing.router import CustomFactory
from anybolt.core.routing.sender import Traffic
from anybolt.placement.scheduler import Assignment
from anybolt.topology.model import Topology
from anybolt_bridge import messages
from anybolt_bridge.messages import Event, Next, Start, State, Tuples

_LOG_LEVELS: dict[int, Level] = {0: "debug", 1: "debug", 3: "warning", 4: "error"}
_PROGRESS = (messages.Emit, messages.Ack, messages.Sync, messages.Fail, messages.Extend)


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
        settings = topology.settings()
        self._worker = worker
        self._workers = 0
        self.effects: list[Effect] = []
        self.acker: Acker[Roots] = Acker(worker, incarnation, settings.message_timeout_secs)
        self.outgoing = self.acker.outgoing  # (worker, message)
        self.network = Network(topology, worker, make_custom, lambda: randomness.random_raw() | 1)
        tracking = settings.acker_executors != 0
        self.traffic = Traffic(
            self.network, self.acker, worker, incarnation > 0, tracking, randomness, self.effects
        )
        self._settler = Settler(self.acker, self.traffic, self.effects)
        self._concluder = Concluder(self.acker, self.traffic, self.effects)
        self._forgetting = Forgetting(self.network, self.acker, self.traffic, self._concluder)
        self._sweeper = Sweeper(
            self.network, self.acker, settings.message_timeout_secs, self.effects
        )
        self._dispatcher = Dispatcher(self.network, self.acker, self.traffic, self.effects)
        self.assign(assignment, 0.0)

    def assign(self, assignment: Assignment, now: float) -> None:
        """Executors that leave `network.nodes` should have drained, and their processes ended."""
        self._workers = assignment.workers
        self.acker.has_peers = assignment.workers > 1
        self._requeue(self.network.assign(assignment), now)

    # What processes do

    def greeted(self, executor: Executor, greeting: messages.Greeted, now: float) -> None:
        """A process has answered the handshake. This may add executors."""
        executor.extended = greeting.extended
        if greeting.dialect != "batch" and self.network.one_task_each(executor.name):
            self._requeue(self.network.stations[executor.name].inboxes, now)

    def start(self, executor: Executor, stored: Iterable[State], now: float) -> None:
        executor.phase = Phase.STARTING
        executor.outbox += stored
        executor.ask(Start(), now)

    def received(self, executor: Executor, event: Event, now: float) -> None:
        """Raises ProtocolError if the process has to go."""
        node = self.network.nodes[executor]
        node.source.has_news = True
        if isinstance(event, _PROGRESS):
            executor.progressed, executor.overdue_since = True, None
        if type(event) is messages.Emit:
            if not (self._dispatcher.orders.abandon and executor.is_spout):
                self.traffic.emit(node, event, now)
            elif event.need_task_ids:
                executor.outbox += [messages.TaskIds([])] * event.count
        elif type(event) is messages.Ack:
            self._settler.ack(executor, event, now)
        elif type(event) is messages.Sync:
            self._answered(node, event.count, now)
        elif type(event) is messages.Fail:
            self._settler.fail(executor, event, now)
        elif type(event) is messages.Extend:
            self._settler.extend(executor, event, now)
        elif type(event) is State:
            executor.saved_state = True
            executor.uncommitted.append([])
            self.effects.append(Commit(executor, event))
        elif type(event) is messages.Done:
            self.traffic.activity += 1
            node.source.said_done(event.task)
        else:
            self._report(executor, event)

    def lost(self, executor: Executor, reason: str, now: float) -> None:
        """The process has gone. What it held fails at once."""
        node, held = self.network.nodes[executor], executor.held
        if held.count:
            places = held.everything()
            failure = executor.blame(places, Failure(reason, alone=held.count == 1))
            self._settler.fail_held(executor, places, failure, now)
        if executor.component.coordinated:
            self._forgetting.bolt_lost(Failure(f"{executor.title}: {reason}"), self._workers, now)
        node.wake_at = 0.0
        executor.lose(now)
        if node.source.is_finished:
            executor.phase = Phase.GONE
        else:
            node.source.forget_process()

    # What the worker has done

    def committed(self, executor: Executor) -> None:
        for refs, edges in executor.uncommitted.popleft():
            self.acker.ack(refs, edges)

    def buried(self, burial: Bury, now: float) -> None:
        roots = burial.roots
        roots.source.executor.stats.dead += roots.count
        self.traffic.losses.dead_letters += roots.count
        roots.source.conclude(roots, roots.serials, None, now)

    # What other workers do

    def from_peer(self, message: PeerMessage, now: float) -> None:
        self.traffic.activity += 1
        match message:
            case Batch() if self._forgetting.is_stale(message):
                self.traffic.return_credit(message)
            case Batch():
                message.queued_at = now
                inbox = self.network.inboxes[message.task]
                expected = inbox.queued + message.rows.count
                inbox.put(message, now)
                if dropped := expected - inbox.queued:
                    self.outgoing.append((message.origin, Taken(message.task, dropped)))
            case Taken(task, count):
                if (inbox := self.network.inboxes[task]).worker != self._worker:
                    inbox.was_read(count, now)
            case Acks(refs, edges):
                self.acker.ack(refs, edges)
            case Fails(refs, failure):
                self.acker.fail(refs, failure)
            case Renewals(refs):
                self.acker.extend(refs, now)
            case Forgotten():
                self._forgetting.hear(message, now)
            case Confirmed():
                self._forgetting.confirmed(message)

    def peer_replaced(self, worker: int) -> None:
        """A new worker has taken a lost one's place. Call `peer_lost` next."""
        self._forgetting.peer_replaced(worker)

    def peer_lost(self, worker: int, now: float) -> None:
        """A worker or the link to it has gone, and any tree may have had a tuple there."""
        for inbox in self.network.links:
            if inbox.worker == worker:
                inbox.reset(now)
        self._forgetting.peer_lost(worker, now)

    # The life cycle

    def obey(self, orders: Orders, now: float) -> None:
        if orders.abandon > self._dispatcher.orders.abandon:
            abandon(self.network, self.acker, self.traffic, self._concluder, self.effects, now)
        if orders != self._dispatcher.orders:
            self._wake_all()
        self._dispatcher.orders = orders
        self.traffic.cleaning = orders.clean is not None

    def status(self, now: float) -> Status:
        return status_of(self.network, self._dispatcher.orders, self.traffic.activity, now)

    def step(self, now: float) -> float:
        """Do all that is due. Return when to step again if nothing happens before."""
        if now >= self._sweeper.wake_at:
            self._sweeper.sweep(now)
            self._wake_all()
        if self.acker.verdicts:
            self._concluder.conclude(now)
        wake_at = min(self._sweeper.wake_at, self._dispatcher.dispatch(now))
        return now if self.acker.verdicts else wake_at

    def _answered(self, node: Node, count: int, now: float) -> None:
        executor = node.executor
        executor.count_busy(now)
        for _ in range(min(count, len(executor.owed))):
            owed = executor.owed.popleft()
            if owed.kind is Tuples:
                executor.inbox.was_read(owed.count, now)
                executor.read_until = owed.first + owed.count
            elif owed.kind is Next:
                node.source.answered_next(owed.task, now)
            elif owed.kind is Start:
                executor.phase = Phase.RUNNING
                executor.inbox.pace.start(now)
            elif owed.kind is messages.Ack or owed.kind is messages.Fail:
                node.source.active_at = now
            elif owed.kind is messages.Activate and executor.component.send_activate:
                executor.opening, node.source.active_at = False, now
            executor.answered_at = now

    def _report(self, executor: Executor, event: Event) -> None:
        match event:
            case messages.Log(task, text, level):
                self.effects.append(
                    Notice(_LOG_LEVELS.get(level, "info"), text, executor, None, task)
                )
            case messages.Error(task, text):
                executor.stats.last_error = text
                self.effects.append(Notice("error", text, executor, "error", task))
            case messages.Metrics(_, name, value):
                executor.stats.add_metric(name, value)
            case messages.Oddity(what, detail):
                self.effects.append(Notice("warning", f"{what}: {detail}", executor, what))

    def _wake_all(self) -> None:
        for node in self.network.nodes.values():
            node.wake_at = 0.0

    def _requeue(self, inboxes: Iterable[Inbox], now: float) -> None:
        for batch in [batch for inbox in inboxes for batch in inbox.drain()]:
            self.network.inboxes[batch.task].put(batch, now)
