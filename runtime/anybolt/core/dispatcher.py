"""Decides, on each step, what every executor and every link is sent."""

import math

import numpy as np

from anybolt.core.acking.acker import Acker
from anybolt.core.effects import Abort, Effect, Notice
from anybolt.core.executors.executor import Executor, Phase
from anybolt.core.executors.graph import Network, Node
from anybolt.core.executors.retries import Outage
from anybolt.core.executors.roots import Roots
from anybolt.core.lifecycle import Orders
from anybolt.core.routing.sender import Traffic
from anybolt_bridge.messages import Cleanup, Tuples


class Dispatcher:
    def __init__(
        self, network: Network, acker: Acker[Roots], traffic: Traffic, effects: list[Effect]
    ) -> None:
        self._network = network
        self._acker = acker
        self._traffic = traffic
        self._effects = effects
        self._outages: dict[Executor, Outage] = {}  # those that the user has been told of
        self.orders = Orders()

    def dispatch(self, now: float) -> float:
        """Return when there will next be something to send, if nothing happens before."""
        wake_at = math.inf
        self._feed_links()
        # From the last bolt back, so that room made downstream is used in this same step.
        for station in reversed(self._network.stations.values()):
            jammed = flooded = False
            for inbox in station.downstream:
                if inbox.queued and inbox.full:
                    jammed, flooded = True, flooded or inbox.flooded
            for node in station.nodes:
                # Most nodes have had no news since the last step.
                if (
                    jammed
                    or now >= node.wake_at
                    or node.executor.inbox.queued
                    or node.source.has_news
                ):
                    node.wake_at = self._drive(node, now, jammed, flooded)
                    node.source.has_news = jammed  # so that it is driven when the jam clears
                if node.wake_at < wake_at:
                    wake_at = node.wake_at
        if self.orders.flushing:
            wake_at = min(wake_at, self._flush(now))
        return wake_at

    def _drive(self, node: Node, now: float, jammed: bool, flooded: bool) -> float:
        executor, source, orders = node.executor, node.source, self.orders
        is_spout, running = executor.is_spout, executor.phase is Phase.RUNNING
        executor.count_busy(now)
        # Until all have started, even a spout that emits unprompted moves no tuple.
        too_early = is_spout and not (orders.active or orders.flushing)
        executor.paused = running and (flooded or too_early)
        if is_spout:
            source.hold_back(jammed or executor.is_awaited, now)
        wake_at = math.inf
        if source.retrier and (source.retrier.waiting or executor in self._outages):
            wake_at = self._retry(node, now, jammed)
        if not running:
            executor.cleaned |= orders.clean == executor.name and executor.is_excused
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
                self._traffic.return_credit(batch)
                if self._traffic.watcher:
                    self._traffic.watcher.delivered(executor, batch, first_serial, now)
            wake_at = min(wake_at, node.feeder.wake_at)
        if orders.clean == executor.name and not executor.cleaned:
            executor.cleaned = True
            executor.ask(Cleanup(orders.exhausted), now)
        return wake_at

    def _hand_back(self, spout: Executor, now: float) -> None:
        """An answer keeps its tree open until here, so it reaches the spout before the ack."""
        for batch in spout.inbox.drain():
            self._traffic.return_credit(batch)
            self._acker.ack(batch.refs, batch.edges)
            if (rows := batch.rows.take(np.flatnonzero(batch.refs))).count:
                sender = (batch.component, batch.stream, batch.source_task)
                spout.ask(Tuples(batch.task, *sender, 1, rows.count, rows.columns), now)

    def _retry(self, node: Node, now: float, jammed: bool) -> float:
        executor, source, retrier = node.executor, node.source, node.source.retrier
        assert retrier
        before, outage = self._outages.pop(executor, None), retrier.outage
        if before and before is not outage:
            text = f"the outage is over after {now - before.since:.1f} s; resuming"
            self._effects.append(Notice("info", text, executor, "outage over"))
        if outage:
            self._outages[executor] = outage
            reason, limit = outage.failure.reason, executor.settings.max_outage_secs
            if outage is not before:
                text = f"outage: pausing and probing, with no retries counted. {reason}"
                self._effects.append(Notice("warning", text, executor, "outage"))
            if now - outage.since > limit and (source.finite or source.done or self.orders.bounded):
                text = f"an outage has lasted over {limit:g} s (topology.max.outage.secs). {reason}"
                if not outage.declared:
                    text += ". If the tuples are bad and not the bolt, fail them as `never`"
                self._effects.append(Abort(text))
        if jammed:
            return math.inf
        wake_at = math.inf
        for roots in retrier.release(now):
            self._traffic.resend(roots, now)
            wake_at = now
        return min(wake_at, retrier.wake_at())

    def _feed_links(self) -> None:
        for inbox in self._network.links:
            while inbox.can_send:
                batch = inbox.take()
                self._traffic.return_credit(batch)  # only after a rebalance is it another worker's
                batch.origin = self._network.worker
                self._acker.outgoing.append((inbox.worker, batch))

    def _flush(self, now: float) -> float:
        """In topological order: a bolt's turn comes once everything above it is at rest."""
        busy: set[str] = set()
        wake_at = math.inf
        for name, station in self._network.stations.items():
            if not any(subscription.source in busy for subscription in station.component.inputs):
                for node in station.nodes:
                    executor, feeder = node.executor, node.feeder
                    if (
                        (executor.held.count or (feeder.unflushed and self.orders.ending))
                        and executor.phase is Phase.RUNNING
                        and executor.at_rest
                    ):
                        if executor.cleaned:
                            feeder.unflushed = False
                        else:
                            feeder.flush(now)
                            wake_at = min(wake_at, feeder.wake_at)
                if station.at_rest:
                    continue
            busy.add(name)
        return wake_at
