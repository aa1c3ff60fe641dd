"""Time-outs: of trees, of held tuples, and of processes. Waiting in a queue is no time-out."""

import numpy as np

from anybolt.core.acking.settler import Settler, blamed
from anybolt.core.acking.verdicts import RootAcker
from anybolt.core.effects import Kill, Notice
from anybolt.core.executors.executor import Executor
from anybolt.core.executors.graph import LocalGraph
from anybolt.core.executors.process import Phase
from anybolt.core.failure import Failure
from anybolt.core.outbox import Outbox

_CHECK_SECS = 0.25
_RENEWALS_PER_TIMEOUT = 6
_ACKS_NOTHING = "acks nothing, so the worker cannot keep its untracked input for it through a crash"


class Timeouts:
    def __init__(
        self, graph: LocalGraph, acker: RootAcker, settler: Settler, outbox: Outbox
    ) -> None:
        self._settler = settler
        self._graph = graph
        self._acker = acker
        self._outbox = outbox
        self._timeout = graph.topology.settings().message_timeout_secs
        self._late = f"timed out after {self._timeout:g} s (topology.message.timeout.secs)"
        self._named: set[Executor] = set()
        self._renewed_at = 0.0
        self.wake_at = 0.0

    def check(self, now: float) -> None:
        renewal_secs = self._timeout / _RENEWALS_PER_TIMEOUT
        self.wake_at = now + min(_CHECK_SECS, renewal_secs)
        if now - self._renewed_at >= renewal_secs * 0.99:
            self._renew_waiting(now)
        if len(self._acker.ledger):
            self._expire_trees(now)
        for executor in self._graph.executors:
            if len(expired := executor.expire_held(self._timeout, now)):
                self._settler.fail_held(executor, expired, self._failure_at(executor), now)
                self._report_holder(executor)
            if executor.inputs.ignores_untracked and executor not in self._named:
                self._named.add(executor)
                self._outbox.add(Notice("warning", _ACKS_NOTHING, executor))
            if reason := executor.process.check_for_hang(now):
                self._outbox.add(Kill(executor, reason, is_hung=True))
            executor.wake()

    def _renew_waiting(self, now: float) -> None:
        last, self._renewed_at = self._renewed_at, now
        waiting = [refs for inbox in self._graph.links for refs in inbox.queued_before(last)]
        for executor in self._graph.executors:
            waiting += executor.renew_waiting(last, self._timeout, now)
        if waiting:
            self._acker.extend(np.concatenate(waiting), now)

    def _expire_trees(self, now: float) -> None:
        ledger, executors = self._acker.ledger, self._graph.executors
        if not len(expired := ledger.due_by(now)):
            return
        for executor in [it for it in executors if it.held.count]:
            places = executor.held.everything()
            trees = self._acker.with_ancestors(executor.held.refs[places])
            if len(held_here := np.unique(trees[ledger.are_due(trees, now)])):
                self._acker.fail(held_here, self._failure_at(executor))
                self._report_holder(executor)
        self._acker.fail(expired, Failure(self._late, timed_out=True))  # no bolt here holds these

    def _failure_at(self, executor: Executor) -> Failure:
        return blamed(executor, Failure(f"{self._late}, neither acked nor failed", timed_out=True))

    def _report_holder(self, executor: Executor) -> None:
        text = f"tuples timed out after {self._timeout:g} s while this bolt held them. "
        is_busy, rule = executor.process.phase is Phase.RUNNING and executor.inbox.unread, None
        if is_busy and executor.process.may_await_task_ids:
            text += "Unless it waits for task ids, raise topology.message.timeout.secs"
        elif is_busy:
            text += "It is still busy: raise topology.message.timeout.secs, or ask for more time"
        elif executor.inputs.settles_late:
            text += "If it falls behind, set topology.max.spout.pending or a longer time-out"
        else:
            text += "Does it ack or fail every tuple?"
            rule = "B3"
        executor.stats.note_error(text)
        self._outbox.add(Notice("warning", text, executor, "timeout", rule=rule, is_guess=True))
