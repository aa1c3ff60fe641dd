"""Moves tuples out of inboxes, to executors and over links, as far as there is room downstream."""

import math
from collections.abc import Collection

from anybolt.core.acking.verdicts import RootAcker, Verdicts
from anybolt.core.checkpoints.saver import Saver
from anybolt.core.effects import Abort, Notice
from anybolt.core.executors.executor import Executor
from anybolt.core.executors.graph import LocalGraph
from anybolt.core.executors.retries import Outage
from anybolt.core.failure import Failure
from anybolt.core.lifecycle import Orders
from anybolt.core.outbox import Outbox
from anybolt.core.requests.coordinator import Coordinator

_MAY_BE_A_BUG = (
    ". If that is a bug, stop the run and mend it. A run with finite input gives up after {:g} s"
)
_TOO_LONG = "an outage has lasted over {:g} s (topology.max.outage.secs)"
_PARTLY_DONE = (
    "an input comes to it again, though some of its output or changes to state may have taken "
    "effect already, and so may count twice"
)


class Dispatcher:
    def __init__(
        self,
        graph: LocalGraph,
        coordinator: Coordinator,
        acker: RootAcker,
        verdicts: Verdicts,
        saver: Saver,
        outbox: Outbox,
        repeating: Collection[str],
    ) -> None:
        self._graph = graph
        self._coordinator = coordinator
        self._acker = acker
        self._verdicts = verdicts
        self._saver = saver
        self._outbox = outbox
        self._repeating = repeating
        self._outages: dict[Executor, Outage] = {}  # those that the user has been told of
        self._disk_outage: Outage | None = None

    def set_disk_outage(self, reason: str | None, now: float) -> None:
        self._disk_outage = Outage(Failure(reason, "unavailable"), now) if reason else None

    def dispatch(self, orders: Orders, now: float) -> float:
        """Return when there will next be something to send, if nothing happens before."""
        wake_at, disk_is_behind = math.inf, self._saver.is_congested
        if outage := self._disk_outage:
            disk_is_behind = True
            self._review_disk_outage(outage, orders, now)
        self._feed_links()
        # From the last bolt back, so that room made downstream is used in this same step.
        for runtime in reversed(self._graph.components.values()):
            stop_feeding, stop_reading = disk_is_behind, False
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
        source, retry_at = executor.source, math.inf
        if executor.inputs.waiting or source.retrier.waiting or self._outages:
            self._review_outage(executor, orders, now)
        if source.retrier.waiting and not stop_feeding:
            for roots in source.due_retries(now):
                self._coordinator.resend(executor, roots, now)
                retry_at = now  # its receivers have had their turn in this step
            retry_at = min(retry_at, source.retry_at(now))
        if executor.inbox.queued and (executor.inputs.sink or executor.is_closed):
            self._fill_sink(executor)
        for batch, first_serial in executor.drive(
            orders, stop_feeding, stop_reading, retry_at, now
        ):
            if executor.is_spout:  # acked only now, so a call's answer comes before its ack
                self._acker.ack(batch.refs, batch.edges)
            elif watcher := self._outbox.watcher:
                watcher.delivered(executor, batch, first_serial, now)
            self._outbox.return_credit(batch)
            if batch.partly_done and not executor.inputs.sink:
                self._verdicts.break_promise(executor, _PARTLY_DONE)

    def _fill_sink(self, executor: Executor) -> None:
        if executor.is_closed:
            self._saver.shelve(batches := executor.inbox.drain())
            self._verdicts.count_unfinished(sum(batch.count for batch in batches))
        elif (batches := executor.fill_sink()) and executor.name in self._repeating:
            self._verdicts.count_request_effect()
        for batch in batches:
            self._outbox.return_credit(batch)

    def _review_outage(self, executor: Executor, orders: Orders, now: float) -> None:
        before, outage = self._outages.pop(executor, None), executor.outage
        if before and before is not outage and not orders.abandon:
            text = f"the outage is over after {(seconds := now - before.since):.1f} s; resuming"
            fields = {"kind": "outage_over", "seconds": round(seconds, 3)}
            self._outbox.add(Notice("info", text, executor, "outage over", fields=fields))
        if not outage:
            return
        self._outages[executor] = outage
        reason, limit = outage.failure.reason, executor.settings.max_outage_secs
        if outage is not before:
            text = f"outage: pausing and probing, with no retries counted. {reason}"
            if not outage.declared:
                text += _MAY_BE_A_BUG.format(limit)
            fields = {"kind": "outage", "reason": reason}
            self._outbox.add(Notice("warning", text, executor, "outage", fields=fields))
        is_ending = (orders.ending or orders.bounded) and not orders.changing
        is_finite = executor.has_finite_input or is_ending
        if now - outage.since <= limit or not is_finite:
            return
        text = _TOO_LONG.format(limit)
        has_all_input = orders.ending or (orders.bounded and orders.flushing)
        has_tried_all = has_all_input and not (executor.inbox.queued or executor.inputs.sink)
        if has_tried_all and not outage.declared:
            text += ", and no other tuple is left to try. So these tuples count as bad"
            self._outbox.add(Notice("warning", text, executor))
            executor.take_outage_for_poison()
            del self._outages[executor]
        else:
            hint = ". If the tuples are bad and not the bolt, fail them as `never`"
            self._outbox.add(Abort(f"{text}. {reason}{'' if outage.declared else hint}"))

    def _review_disk_outage(self, outage: Outage, orders: Orders, now: float) -> None:
        limit = self._graph.topology.settings().max_outage_secs
        is_finite = orders.bounded or any(it.has_finite_input for it in self._graph.executors)
        if orders.abandon:
            self._outbox.add(Abort(outage.failure.reason))
        elif is_finite and now - outage.since > limit:
            self._outbox.add(Abort(f"{_TOO_LONG.format(limit)}. {outage.failure.reason}"))

    def _feed_links(self) -> None:
        for inbox in self._graph.links:
            while inbox.can_send:
                batch = inbox.take()
                self._outbox.return_credit(batch)  # a rebalance may have left another's batch here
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
