"""Carries out what becomes of steps: whole ones take effect, and dropped ones leave no trace."""

import math

from anybolt.core.acking.settler import Settler, blamed
from anybolt.core.acking.verdicts import RootAcker, Verdicts
from anybolt.core.arrays import Mask
from anybolt.core.checkpoints.saver import Saver
from anybolt.core.effects import Kill
from anybolt.core.executors.executor import Executor
from anybolt.core.executors.graph import LocalGraph
from anybolt.core.executors.held import OPEN
from anybolt.core.executors.output import HeldEmit, MarkedStep
from anybolt.core.executors.roots import Progress
from anybolt.core.failure import Failure
from anybolt.core.outbox import Outbox
from anybolt.core.requests.coordinator import Coordinator
from anybolt.core.requests.paths import RequestPaths
from anybolt.core.routing.sender import Sender

STOPPED = Failure("the topology was stopped")
_LOST_STATE = (
    "changed its state for a tuple that then failed or timed out, which only a restart undoes"
)


class Releaser:
    def __init__(
        self,
        graph: LocalGraph,
        paths: RequestPaths,
        sender: Sender,
        coordinator: Coordinator,
        acker: RootAcker,
        settler: Settler,
        verdicts: Verdicts,
        saver: Saver,
        outbox: Outbox,
    ) -> None:
        self._graph = graph
        self._paths = paths
        self._sender = sender
        self._coordinator = coordinator
        self._acker = acker
        self._settler = settler
        self._verdicts = verdicts
        self._saver = saver
        self._outbox = outbox

    def release_due(self, now: float) -> float:
        """Return when more will be due."""
        wake_at = math.inf
        for executor in self._graph.executors:
            if now >= executor.steps.due_at and self._resolve(executor, None, now):
                self._restart(executor)
            wake_at = min(wake_at, executor.steps.due_at)
        return wake_at

    def process_lost(self, executor: Executor, reason: str, now: float) -> None:
        failure = blamed(executor, Failure(reason))
        if len(places := executor.held.having(OPEN)):
            alone = blamed(executor, Failure(reason, alone=len(places) == 1))
            self._settler.fail_held(executor, places, alone, now)
        self._resolve(executor, failure, now)
        if (count := executor.may_repeat) and not executor.source.is_finished:
            text = f"it restarted, and {count:,} of its tuples count twice if it emits them again"
            self._verdicts.break_promise(executor, text)
        if executor.cleans_up_again and (executor.has_cleanup_output or executor.component.attach):
            text = (
                "it was lost during its cleanup, so what it emits there may be doubled or missing"
            )
            self._verdicts.break_promise(executor, text)

    def withdraw_inputs(self, executor: Executor, now: float) -> None:
        """The run is ending, and will not wait for this bolt's open steps."""
        if self._resolve(executor, STOPPED, now):
            self._restart(executor)

    def cut_off(self, spout: Executor, now: float) -> None:
        """Drop its step under way, and take no later one. The next run emits those tuples."""
        self._resolve(spout, STOPPED, now)
        spout.process.cut_off()

    def commit(self, executor: Executor, step: MarkedStep, now: float) -> None:
        progress = Progress()
        for held in step.emits:
            if held.roots:
                held.roots[0].count_towards(progress)
                self.open_roots(executor, held, now)
        self._saver.commit(executor, step, progress)
        if step.emits and executor.cleaned:
            executor.note_cleanup_output()
        if step.changes and executor.name in self._paths.repeating:
            self._verdicts.count_request_effect()

    def open_roots(self, executor: Executor, held: HeldEmit, now: float) -> None:
        assert held.roots
        (roots, choice), emit = held.roots, held.emit
        if emit.reject is not None:
            self._verdicts.give_up_on(executor, roots, emit.reject, now, rejected=True)
        elif executor.is_spout and (executor.name, emit.stream) in self._paths.bolts_below:
            self._coordinator.open(executor, roots, choice, now)
        else:
            held.opened(self._sender.open_roots(executor, roots, choice, now))
            if not roots.retried:
                roots.drop_values()

    def _resolve(self, executor: Executor, ending: Failure | None, now: float) -> bool:
        """Return whether the process has changes that will never be committed."""
        inputs, outcome = executor.inputs, executor.steps.resolve(now, ending)
        for held, rows in outcome.dropped:
            self._drop(executor, held, rows, now)
        for step in outcome.steps:
            self.commit(executor, step, now)
        for out in executor.steps.take_released():
            self._sender.send(out, now)
        if outcome.done is not None:
            self._acker.ack(*inputs.finish(outcome.done, now))
        if inputs.failures:
            if watcher := self._outbox.watcher:
                watcher.taking_back(executor, now)
            trees, dead = inputs.take_back(now, process_lost=ending not in (None, STOPPED))
            for refs, failure in trees if ending is not STOPPED else ():
                self._verdicts.fail_trees(refs, failure, process_lost=ending is not None)
            for batch, failures in dead:
                self._verdicts.give_up_on_inputs(executor, batch, failures, now)
        executor.wake()
        return outcome.lost_state

    def _drop(self, executor: Executor, held: HeldEmit, rows: Mask, now: float) -> None:
        if held.out:  # to their trees, it is as if they had been delivered and acked
            if watcher := self._outbox.watcher:
                watcher.dropped(held.out, rows, now)
            out = held.out.only(rows)
            for (_, at), edges in zip(out.choice.shares, out.edges):
                self._acker.ack(out.refs[at], edges)
        elif held.roots:
            executor.source.step_dropped(held.roots[0], now)

    def _restart(self, executor: Executor) -> None:
        executor.process.condemn()
        self._outbox.add(Kill(executor, _LOST_STATE))
