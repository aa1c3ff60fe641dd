"""Replaces every process of a run, for new code or other tasks.

It is an orderly stop and a new start within one run, so results are as exact as between two runs.
All that can be checked is checked while the old processes can still go on.
"""

import math
from dataclasses import dataclass
from functools import partial

from anybolt.cluster.errors import ControlError, RefusedError
from anybolt.cluster.hosting.hosting import patience_secs
from anybolt.cluster.supervisor.costs import check_restart
from anybolt.cluster.supervisor.jobs import Job, JobContext
from anybolt.cluster.supervisor.trial import try_out
from anybolt.core.lifecycle import Stage
from anybolt.state.errors import StateError
from anybolt.topology.model import Topology

# For the cleanup of a topology that has not drained, in which something may well be stuck.
_STUCK_CLEANUP_SECS = 5.0
_PAUSED = (
    ". It is inactive, since the new code may not fit it. "
    "Mend the cause and reload, and then run `anybolt activate`"
)


@dataclass
class Handover:
    """Call `Lifecycle.begin_change` first. It raises ControlError if the old topology goes on."""

    run: JobContext
    topology: Topology
    drop_state: bool
    wait: float | None
    has_new_code: bool
    with_trial: bool

    def carry_out(self) -> Job:
        old = self.run.pool.topology
        try:
            drained = yield from self._prepare()
        except ControlError as error:
            raise type(error)(f"nothing was changed: {error}") from None
        yield from self._stop(drained)
        if failure := (yield from self._start(self.topology)):
            yield from self._go_back(old, failure, drained)

    def _go_back(self, old: Topology, failure: str, drained: bool) -> Job:
        """The old code is gone from the disk, and the new may read or emit other fields."""
        run, may_misfit = self.run, self.has_new_code and _changes_own_code(old, self.topology)
        if may_misfit and not drained:
            run.pool.abort(failure)
            raise ControlError(
                f"{failure}\nThe old topology does not fit the new code, and has ended"
            )
        run.log.write("error", f"{failure}\nGoing back to the topology as it was", kind="reverted")
        if may_misfit:
            run.lifecycle.set_active(False)
        if again := (yield from self._start(old)):
            run.pool.abort(again)
            raise ControlError(f"{failure}\nThe old topology did not start either, and has ended")
        outcome = f"So the old topology was started again{_PAUSED if may_misfit else ''}"
        raise ControlError(f"{failure}\n{outcome}")

    def _prepare(self) -> Job:
        """Return whether nothing is in flight."""
        run = self.run
        check_restart(run, run.pool.assignment.executors, self.drop_state)
        yield from self._check_state(with_tuples=False)
        # A second process of an exact sink may put its output in order, so the first must be still.
        must_hold = self.with_trial and (yield from run.aside(run.epochs.has_own_exact_sink))
        if self.with_trial and not must_hold:
            yield from try_out(run, self.topology)
        drained = yield from self._drain()
        if must_hold:
            run.lifecycle.hold()
            yield from run.await_reports()
            yield from try_out(run, self.topology)
        run.require_running()
        return drained

    def _check_state(self, with_tuples: bool) -> Job:
        try:
            check = partial(self.run.epochs.check_fit, self.topology, with_tuples)
            yield from self.run.aside(check)
        except StateError as error:
            raise RefusedError(str(error)) from None

    def _drain(self) -> Job:
        def is_hopeless() -> bool:
            """The new code may be what ends the outage, and a checkpoint keeps what waits."""
            can_go_on = old.state is not None and self.wait is None
            return can_go_on and any(it.outage for it in run.pool.executor_reports())

        run, old = self.run, self.run.pool.topology
        wait = old.drain_secs() if self.wait is None else self.wait
        if (yield from run.drain(wait, is_hopeless)):
            return True
        if old.state is not None:
            yield from self._check_state(with_tuples=True)
        elif not self.drop_state:
            raise ControlError(
                f"tuples are still in flight after {wait:g} s. Without `state:` they would be "
                "replayed, and untracked ones lost. Try a longer --wait, or add --drop-state"
            )
        return False

    def _stop(self, drained: bool) -> Job:
        run, pool, lifecycle = self.run, self.run.pool, self.run.lifecycle
        patience = patience_secs(pool.topology)
        lifecycle.hand_over(run.poller.now, patience if drained else 0)
        seconds = math.inf if drained else _STUCK_CLEANUP_SECS
        yield from run.until(
            lambda: lifecycle.stage is Stage.FINISHED or bool(pool.setback), seconds
        )
        orderly = lifecycle.stage is Stage.FINISHED and not pool.setback
        if not orderly:
            why = pool.setback or f"it took over {seconds:g} s"
            run.log.write("warning", f"the cleanup was cut short: {why}")
        yield from self._end_workers(orderly)

    def _end_workers(self, orderly: bool) -> Job:
        run, pool = self.run, self.run.pool
        run.lifecycle.await_successors()
        yield from run.answers(pool.dismiss(0, not orderly), patience_secs(pool.topology))
        pool.remove(0)
        if run.lifecycle.stopping:
            if not orderly:
                pool.abort(pool.setback or "it was stopped before it had drained")
            raise ControlError(f"the topology {run.name!r} was stopped meanwhile")

    def _start(self, topology: Topology) -> Job:
        """Return why it could not be started, if so. No tuple has moved then."""
        run, pool, lifecycle = self.run, self.run.pool, self.run.lifecycle
        try:
            notes = yield from run.aside(partial(run.epochs.change_to, topology))
        except StateError as error:
            return str(error)
        for note in notes:
            run.log.write("info", note, kind="state_moved")
        lifecycle.start_again(topology)
        pool.start_again(topology)
        run.rounds.start_again()
        while lifecycle.stage is Stage.STARTING and not pool.setback:
            yield None
        if lifecycle.never_ran:
            raise ControlError(f"the topology {run.name!r} was stopped meanwhile")
        if failure := pool.setback:
            yield from self._end_workers(orderly=False)
        return failure


def _changes_own_code(old: Topology, new: Topology) -> bool:
    """Whether a component that runs the user's code is given, or has to give, something else."""

    def terms(topology: Topology, name: str) -> object:
        it = topology.components[name]
        inputs = {(i.source, i.stream): topology.components[i.source].streams for i in it.inputs}
        return it.streams, inputs, it.options, it.function, it.config, it.env

    own = [name for name, it in old.components.items() if it.use in (None, "script")]
    return any(name in new.components and terms(old, name) != terms(new, name) for name in own)
