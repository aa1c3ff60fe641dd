"""Time-outs: of trees, of held tuples, and of processes. Waiting in a queue is no time-out."""

import numpy as np

from anybolt.core.acking.acker import Acker
from anybolt.core.arrays import Refs
from anybolt.core.effects import Effect, Kill, Notice
from anybolt.core.executors.executor import Executor, Phase
from anybolt.core.executors.graph import Network
from anybolt.core.executors.inbox import Inbox
from anybolt.core.executors.roots import Roots
from anybolt.core.failure import Failure
from anybolt_bridge.messages import Tuples

_SWEEP_SECS = 0.25
_RENEWALS_PER_TIMEOUT = 6


class Sweeper:
    def __init__(
        self,
        network: Network,
        acker: Acker[Roots],
        timeout: float,
        effects: list[Effect],
    ) -> None:
        self._network = network
        self._acker = acker
        self._timeout = timeout
        self._effects = effects
        self._renewed_at = 0.0
        self.wake_at = 0.0

    def sweep(self, now: float) -> None:
        renewal_secs = self._timeout / _RENEWALS_PER_TIMEOUT
        self.wake_at = now + min(_SWEEP_SECS, renewal_secs)
        if now - self._renewed_at >= renewal_secs * 0.99:
            self._renew_waiting(now)
            self._renewed_at = now
        if len(self._acker.ledger):
            self._expire_trees(now)
        for executor in self._network.nodes:
            if executor.held.count:
                self._expire_held(executor, now)
            if reason := executor.hang(now):
                self._effects.append(Kill(executor, reason))

    def _renew_waiting(self, now: float) -> None:
        """Give more time to tuples whose turn has not come, unless their executor is stuck."""
        waiting: list[Refs] = []
        for inbox in self._network.links:
            waiting += self._queued(inbox)
        for executor in self._network.nodes:
            held = executor.held
            if executor.paused:  # its acks may be in the pipe
                places = held.everything()
                held.since[places] = now
                waiting.append(held.refs[places])
            elif executor.inbox.unread and not executor.progressed:
                continue
            waiting += self._queued(executor.inbox)
            waiting += [refs for acks in executor.uncommitted for refs, _ in acks]
            if executor.settles_late and executor.acked_at > self._renewed_at:
                # It is working off a queue of its own. A forgotten tuple is passed by later acks.
                ahead = np.arange(len(held.since))[held.in_range(executor.acked_until, 1 << 62)]
                ahead = ahead[held.since[ahead] < now - self._timeout / 3]
                held.since[ahead] = now
                waiting.append(held.refs[ahead])
            for owed in executor.owed:
                if owed.kind is Tuples and owed.sent_at < self._renewed_at:
                    unread = held.in_range(owed.first, owed.first + owed.count)
                    held.since[unread] = now
                    waiting.append(held.refs[unread])
            executor.progressed = False
        if waiting:
            self._acker.extend(np.concatenate(waiting), now)

    def _queued(self, inbox: Inbox) -> list[Refs]:
        return [refs for batch, refs in inbox.waiting() if batch.queued_at < self._renewed_at]

    def _expire_trees(self, now: float) -> None:
        ledger = self._acker.ledger
        if not len(expired := ledger.due_by(now)):
            return
        late = f"timed out after {self._timeout:g} s (topology.message.timeout.secs)"
        for executor in self._network.nodes:
            if not executor.held.count:
                continue
            places = executor.held.everything()
            trees = self._acker.with_ancestors(executor.held.refs[places])
            if len(culpable := np.unique(trees[ledger.are_due(trees, now)])):
                reason = f"{late}, neither acked nor failed"
                failure = executor.blame(places, Failure(reason, timed_out=True))
                self._acker.fail(culpable, failure)
                self._report_holder(executor)
        acks = sum(executor.stats.acked for executor in self._network.nodes if executor.is_spout)
        self._acker.fail(expired, Failure(late, timed_out=True, position=acks + 1, newest_ack=acks))

    def _expire_held(self, executor: Executor, now: float) -> None:
        held = executor.held
        places = held.everything()
        if len(stale := places[held.since[places] + self._timeout < now]):
            refs, _ = held.remove(stale)
            executor.stats.timed_out += len(refs)
            executor.never_settles = not executor.stats.acked and not executor.stats.failed
            if refs.any():
                if executor.inbox.unread:
                    executor.overdue_since = executor.overdue_since or now
                self._report_holder(executor)

    def _report_holder(self, executor: Executor) -> None:
        text = f"tuples timed out after {self._timeout:g} s while this bolt held them. "
        if executor.phase is Phase.RUNNING and executor.inbox.unread:
            text += "It is still busy: raise topology.message.timeout.secs, or ask for more time"
        elif executor.settles_late:
            text += "If it falls behind, set topology.max.spout.pending or a longer time-out"
        else:
            text += "Does it ack or fail every tuple?"
        executor.stats.last_error = text
        self._effects.append(Notice("warning", text, executor, "timeout"))
