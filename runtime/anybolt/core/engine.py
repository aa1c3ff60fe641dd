"""One worker's logic, with no I/O.

The worker tells the engine what happened and calls `step`. It then sends what is in each executor's
outbox and in `outgoing`, and carries out `effects`.
"""

import math
from collections.abc import Iterable

import numpy as np

from anybolt.core.acker import Acker
from anybolt.core.batch import Batch
from anybolt.core.conductor import Orders, Status
from anybolt.core.effects import Abort, Bury, Commit, Effect, Level, Notice
from anybolt.core.executor import Executor, Phase
from anybolt.core.failure import Failure
from anybolt.core.inbox import Inbox
from anybolt.core.network import Network, Node, Station
from anybolt.core.peers import Acks, Fails, Forgotten, PeerMessage, Renewals, Taken
from anybolt.core.retries import Outage
from anybolt.core.roots import Roots
from anybolt.core.router import CustomFactory
from anybolt.core.scheduler import Assignment
from anybolt.core.sweeper import Sweeper
from anybolt.core.traffic import Traffic
from anybolt.topology.model import Topology
from anybolt_bridge import messages
from anybolt_bridge.messages import Cleanup, Event, Next, Start, State, Tuples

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
        self._orders = Orders()
        self._outages: dict[Executor, Outage] = {}
        self.effects: list[Effect] = []
        self.acker: Acker[Roots] = Acker(worker, incarnation, settings.message_timeout_secs)
        self.outgoing = self.acker.outgoing  # (worker, message)
        self.network = Network(topology, worker, make_custom, lambda: randomness.random_raw() | 1)
        tracking = settings.acker_executors != 0
        self.traffic = Traffic(self.network, self.acker, worker, tracking, randomness, self.effects)
        self._sweeper = Sweeper(
            self.network, self.acker, self.traffic, settings.message_timeout_secs, self.effects
        )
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
        executor.progressed |= isinstance(event, _PROGRESS)
        if type(event) is messages.Emit:
            if not (self._orders.abandon and executor.component.role == "spout"):
                self.traffic.emit(node, event, now)
            elif event.need_task_ids:
                executor.outbox += [messages.TaskIds([])] * event.count
        elif type(event) is messages.Ack:
            self.traffic.ack(executor, event, now)
        elif type(event) is messages.Sync:
            self._answered(node, event.count, now)
        elif type(event) is messages.Fail:
            self.traffic.fail(executor, event, now)
        elif type(event) is messages.Extend:
            self.traffic.extend(executor, event, now)
        elif type(event) is State:
            executor.uncommitted.append([])
            self.effects.append(Commit(executor, event))
        elif type(event) is messages.Done:
            node.source.said_done(event.task)
        else:
            self._report(executor, event)

    def lost(self, executor: Executor, reason: str, now: float) -> None:
        """The process has gone. What it held fails at once."""
        node, held = self.network.nodes[executor], executor.held
        if held.count:
            places = held.everything()
            failure = self.traffic.blame(executor, places, Failure(reason, alone=held.count == 1))
            self.traffic.fail_held(executor, places, failure, now)
        if executor.component.coordinated:
            failure = Failure(f"bolt {executor.name!r}: {reason}")
            self._fail_requests(failure, now)
            peers = [worker for worker in range(self._workers) if worker != self._worker]
            self.outgoing += [(worker, Forgotten(failure)) for worker in peers]
        finished = executor.component.role == "spout" and node.source.done
        executor.lose(now)
        if finished and not node.source.pending:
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
            case Forgotten(failure):
                self._fail_requests(failure, now)

    def peer_lost(self, worker: int, now: float) -> None:
        """A worker or the link to it has gone, and any tree may have had a tuple there."""
        for inbox in self.network.links:
            if inbox.worker == worker:
                inbox.reset(now)
        self._fail_requests(Failure(f"worker {worker}, or the link to it, was lost"), now)

    # The life cycle

    def obey(self, orders: Orders, now: float) -> None:
        if orders.abandon > self._orders.abandon:
            self._abandon(now)
        self._orders = orders
        self.traffic.cleaning = orders.clean is not None

    def status(self, now: float) -> Status:
        nodes, orders = self.network.nodes.values(), self._orders
        spouts = [node.source for node in nodes if node.executor.component.role == "spout"]
        to_clean = self.network.stations[orders.clean].nodes if orders.clean else []
        cleaned = all(it.executor.cleaned and not it.executor.is_cleaning for it in to_clean)
        active_at = max((now if it.pending else it.active_at for it in spouts), default=-math.inf)
        return Status(
            ready=all(it.executor.phase is Phase.RUNNING or _is_excused(it) for it in nodes),
            done=all(source.done for source in spouts),
            starved=all(source.starved for source in spouts),
            settled=all(map(_is_settled, nodes))
            and not any(inbox.queued or inbox.unread for inbox in self.network.links),
            idle_secs=now - active_at,
            activity=self.traffic.activity,
            cleaned=orders.clean if cleaned else None,
            abandoned=orders.abandon,
        )

    def step(self, now: float) -> float:
        """Do all that is due. Return when to step again if nothing happens before."""
        if now >= self._sweeper.wake_at:
            self._sweeper.sweep(now)
        if self.acker.verdicts:
            self.traffic.conclude(now)
        wake_at = self._sweeper.wake_at
        self._feed_links()
        # From the last bolt back, so that room made downstream is used in this same step.
        for station in reversed(self.network.stations.values()):
            jammed = any(inbox.full for inbox in station.downstream)
            flooded = jammed and any(inbox.flooded for inbox in station.downstream)
            for node in station.nodes:
                wake_at = min(wake_at, self._drive(node, now, jammed, flooded))
        if self._orders.flushing:
            wake_at = min(wake_at, self._flush(now))
        return now if self.acker.verdicts else wake_at

    def _drive(self, node: Node, now: float, jammed: bool, flooded: bool) -> float:
        executor, source, orders = node.executor, node.source, self._orders
        is_spout = executor.component.role == "spout"
        running = executor.phase is Phase.RUNNING
        executor.count_busy(now)
        executor.paused = running and (flooded or (is_spout and not self._may_emit(orders)))
        if is_spout and (jammed or not (running or _is_excused(node))):
            source.active_at = now  # it has had no chance to emit, so it is not idle
        wake_at = math.inf
        if source.retrier and (source.retrier.waiting or executor in self._outages):
            wake_at = self._retry(node, now, jammed)
        if not running:
            executor.cleaned |= orders.clean == executor.name and _is_excused(node)
            return wake_at
        if source.has_verdicts:
            source.send_verdicts(now)
        if is_spout:
            if executor.inbox.queued:
                self._hand_back(executor, now)
            source.ask_for_tuples(now, orders.active, jammed)
            wake_at = min(wake_at, source.wake_at)
        else:
            stopping = orders.ending and not orders.active
            for batch, first_serial in node.feeder.feed(now, jammed, stopping):
                self._return_credit(batch)
                if self.traffic.watcher:
                    self.traffic.watcher.delivered(executor, batch, first_serial, now)
            wake_at = min(wake_at, node.feeder.wake_at)
        if orders.clean == executor.name and not executor.cleaned:
            executor.cleaned = True
            executor.ask(Cleanup(orders.exhausted), now)
        return wake_at

    def _hand_back(self, spout: Executor, now: float) -> None:
        """An answer keeps its tree open until here, so it reaches the spout before the ack."""
        for batch in spout.inbox.drain():
            self._return_credit(batch)
            self.acker.ack(batch.refs, batch.edges)
            if (rows := batch.rows.take(np.flatnonzero(batch.refs))).count:
                sender = (batch.component, batch.stream, batch.source_task)
                spout.ask(Tuples(batch.task, *sender, 1, rows.count, rows.columns), now)

    def _may_emit(self, orders: Orders) -> bool:
        """Until all have started, even a spout that emits unprompted moves no tuple."""
        return orders.active or orders.flushing

    def _retry(self, node: Node, now: float, jammed: bool) -> float:
        executor, source, retrier = node.executor, node.source, node.source.retrier
        assert retrier
        before, outage = self._outages.pop(executor, None), retrier.outage
        if before and before is not outage:
            text = f"the outage is over after {now - before.since:.1f} s; resuming"
            self.effects.append(Notice("info", text, executor, "outage over"))
        if outage:
            self._outages[executor] = outage
            reason, limit = outage.failure.reason, executor.settings.max_outage_secs
            if outage is not before:
                text = f"outage: pausing and probing, with no retries counted. {reason}"
                self.effects.append(Notice("warning", text, executor, "outage"))
            if now - outage.since > limit and (
                source.finite or source.done or self._orders.bounded
            ):
                text = f"an outage has lasted over {limit:g} s (topology.max.outage.secs). {reason}"
                self.effects.append(Abort(text))
        if jammed:
            return math.inf
        wake_at = math.inf
        for roots in retrier.release(now):
            self.traffic.resend(roots, now)
            wake_at = now
        return min(wake_at, retrier.wake_at())

    def _feed_links(self) -> None:
        for inbox in self.network.links:
            while inbox.can_send:
                batch = inbox.take()
                self._return_credit(batch)  # only after a rebalance is it another worker's
                batch.origin = self._worker
                self.outgoing.append((inbox.worker, batch))

    def _return_credit(self, batch: Batch) -> None:
        if batch.origin != self._worker:
            self.outgoing.append((batch.origin, Taken(batch.task, batch.rows.count)))

    def _flush(self, now: float) -> float:
        """In topological order: a bolt's turn comes once everything above it is at rest."""
        busy: set[str] = set()
        wake_at = math.inf
        for name, station in self.network.stations.items():
            if not any(subscription.source in busy for subscription in station.component.inputs):
                for node in station.nodes:
                    executor, feeder = node.executor, node.feeder
                    if (
                        (executor.held.count or (feeder.unflushed and self._orders.ending))
                        and executor.phase is Phase.RUNNING
                        and executor.at_rest
                    ):
                        if executor.cleaned:
                            feeder.unflushed = False
                        else:
                            feeder.flush(now)
                            wake_at = min(wake_at, feeder.wake_at)
                if _is_at_rest(station):
                    continue
            busy.add(name)
        return wake_at

    def _answered(self, node: Node, count: int, now: float) -> None:
        executor = node.executor
        executor.count_busy(now)
        for _ in range(min(count, len(executor.owed))):
            owed = executor.owed.popleft()
            if owed.kind is Tuples:
                executor.inbox.was_read(owed.count, now)
            elif owed.kind is Next:
                node.source.answered_next(owed.task, now)
            elif owed.kind is Start:
                executor.phase = Phase.RUNNING
                executor.inbox.pace.start(now)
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

    def _fail_requests(self, failure: Failure, now: float) -> None:
        self.traffic.conclude(now)  # a request that is between two stages has no tree to fail
        self._fail_all(failure)

    def _fail_all(self, failure: Failure) -> None:
        self.acker.fail(self.acker.ledger.due_by(math.inf), failure)

    def _requeue(self, inboxes: Iterable[Inbox], now: float) -> None:
        for batch in [batch for inbox in inboxes for batch in inbox.drain()]:
            self.network.inboxes[batch.task].put(batch, now)

    def _abandon(self, now: float) -> None:
        """The time for draining is over."""
        for executor, node in self.network.nodes.items():
            if executor.is_cleaning:
                self.effects.append(Abort(f"{executor.name!r} did not finish its cleanup in time"))
            if executor.held.count:
                text = f"still held {executor.held.count:,} tuples when the time to drain ran out"
                self.effects.append(Notice("warning", text, executor))
                executor.held.remove(executor.held.everything())
                executor.forgetful = not executor.stats.acked
            if retrier := node.source.retrier:
                self.traffic.losses.unfinished += node.source.pending
                for roots in retrier.give_up():
                    node.source.drop(roots, roots.count, now)
        for inbox in set(self.network.inboxes.values()):
            for batch in inbox.drain():
                self.traffic.losses.unfinished += batch.rows.count
                self._return_credit(batch)
        self.traffic.conclude(now)
        self._fail_all(Failure("the topology was stopped"))
        for roots, rows, failure in self.acker.verdicts:
            if roots.source.retrier:
                roots.source.drop(roots, len(rows), now)
            elif failure:
                roots.source.conclude(roots, roots.serials[rows], failure.reason, now)
        self.acker.verdicts.clear()


def _is_excused(node: Node) -> bool:
    """The run does not wait for a process that has ended for good, or that the user starts."""
    executor = node.executor
    return executor.phase is Phase.GONE or (
        executor.phase is Phase.DOWN and executor.component.attach is not None
    )


def _is_settled(node: Node) -> bool:
    executor = node.executor
    return (
        executor.at_rest
        and not node.source.pending
        and not node.source.has_verdicts
        and not (node.feeder.unflushed and executor.phase is Phase.RUNNING)
        and (not executor.held.count or executor.forgetful)
    )


def _is_at_rest(station: Station) -> bool:
    return all(node.executor.at_rest for node in station.nodes) and not any(
        inbox.queued or inbox.unread for inbox in station.inboxes
    )
