"""Moves tuples out of inboxes, to executors and over links, as far as there is room downstream."""

import math

from anybolt.core.acking.verdicts import RootAcker
from anybolt.core.effects import Abort, Notice
from anybolt.core.executors.executor import Executor
from anybolt.core.executors.graph import LocalGraph
from anybolt.core.executors.retries import Outage, Retrier
from anybolt.core.lifecycle import Orders
from anybolt.core.outbox import Outbox
from anybolt.core.requests.coordinator import Coordinator


class Dispatcher:
    def __init__(
        self, graph: LocalGraph, coordinator: Coordinator, acker: RootAcker, outbox: Outbox
    ) -> None:
        self._graph = graph
        self._coordinator = coordinator
        self._acker = acker
        self._outbox = outbox
        self._outages: dict[Executor, Outage] = {}  # those that the user has been told of

    def dispatch(self, orders: Orders, now: float) -> float:
        """Return when there will next be something to send, if nothing happens before."""
        wake_at = math.inf
        self._feed_links()
        # From the last bolt back, so that room made downstream is used in this same step.
        for runtime in reversed(self._graph.components.values()):
            stop_feeding = stop_reading = False
            for inbox in runtime.downstream:
                if inbox.queued and inbox.full:
                    stop_feeding, stop_reading = True, stop_reading or inbox.overfull
            for executor in runtime.executors:
                if stop_feeding or executor.is_due(now):
                    self._drive(executor, orders, stop_feeding, stop_reading, now)
                if executor.wake_at < wake_at:
                    wake_at = executor.wake_at
        return min(wake_at, self._flush(orders, now)) if orders.flushing else wake_at

    def _drive(
        self, executor: Executor, orders: Orders, stop_feeding: bool, stop_reading: bool, now: float
    ) -> None:
        retrier, retry_at = executor.source.retrier, math.inf
        if retrier and (retrier.waiting or executor in self._outages):
            self._report_outage(executor, retrier, orders, now)
            if not stop_feeding:
                for roots in executor.source.due_retries(now):
                    self._coordinator.resend(executor, roots, now)
                    retry_at = now  # its receivers have had their turn in this step
                retry_at = min(retry_at, retrier.wake_at())
        for batch, first_serial in executor.drive(
            orders, stop_feeding, stop_reading, retry_at, now
        ):
            self._outbox.return_credit(batch)
            if executor.is_spout:  # acked only now, so a call's answer comes before its ack
                self._acker.ack(batch.refs, batch.edges)
            elif watcher := self._outbox.watcher:
                watcher.delivered(executor, batch, first_serial, now)

    def _report_outage(
        self, executor: Executor, retrier: Retrier, orders: Orders, now: float
    ) -> None:
        before, outage = self._outages.pop(executor, None), retrier.outage
        if before and before is not outage:
            text = f"the outage is over after {now - before.since:.1f} s; resuming"
            self._outbox.add(Notice("info", text, executor, "outage over"))
        if not outage:
            return
        self._outages[executor] = outage
        reason, limit = outage.failure.reason, executor.settings.max_outage_secs
        if outage is not before:
            text = f"outage: pausing and probing, with no retries counted. {reason}"
            self._outbox.add(Notice("warning", text, executor, "outage"))
        if now - outage.since > limit and (
            retrier.finite or executor.source.done or orders.bounded
        ):
            text = f"an outage has lasted over {limit:g} s (topology.max.outage.secs). {reason}"
            if not outage.declared:
                text += ". If the tuples are bad and not the bolt, fail them as `never`"
            self._outbox.add(Abort(text))

    def _feed_links(self) -> None:
        for inbox in self._graph.links:
            while inbox.can_send:
                batch = inbox.take()
                self._outbox.return_credit(batch)  # a rebalance may have left another's batch here
                batch.origin = self._graph.worker
                self._outbox.send(inbox.worker, batch)

    def _flush(self, orders: Orders, now: float) -> float:
        """In topological order: a bolt's turn comes once everything above it is at rest."""
        busy: set[str] = set()
        wake_at = math.inf
        for name, runtime in self._graph.components.items():
            if not any(subscription.source in busy for subscription in runtime.component.inputs):
                for executor in runtime.executors:
                    wake_at = min(wake_at, executor.flush(orders.ending, now))
                if runtime.at_rest:
                    continue
            busy.add(name)
        return wake_at
