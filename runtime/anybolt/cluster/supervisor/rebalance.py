"""A rebalance: check what it would cost, empty the topology, and move the tasks."""

import math
from collections import Counter
from typing import Annotated

from msgspec import Meta, field

from anybolt.cluster.errors import ControlError, RefusedError
from anybolt.cluster.hosting.hosting import patience_secs
from anybolt.cluster.supervisor.jobs import Job, JobContext, Seconds, Verb
from anybolt.cluster.supervisor.pool import WorkerPool
from anybolt.core.acking.ledger import MAX_WORKERS
from anybolt.core.lifecycle import Stage
from anybolt.placement import changes
from anybolt.placement.scheduler import PlacedExecutor
from anybolt.topology.traits import Traits


class Rebalance(Verb):
    workers: Annotated[int, Meta(ge=1, le=MAX_WORKERS)] | None = None
    executors: dict[str, int] = field(default_factory=dict)
    drop_state: bool = False
    wait: Seconds | None = None

    def _steps(self, run: JobContext) -> Job:
        pool, lifecycle = run.pool, run.lifecycle
        if lifecycle.stage is Stage.REBALANCING:
            raise ControlError("another rebalance is under way")
        _require_running(run)
        try:
            topology = changes.resized(pool.topology, self.workers, self.executors)
        except ValueError as error:
            raise RefusedError(str(error)) from None
        assignment = changes.assign(topology, pool.hosting.pinned, pool.assignment)
        if assignment == pool.assignment:
            return {}
        lifecycle.begin_rebalance()
        try:
            yield from run.await_reports()
            reports = pool.executor_reports()
            classic = {
                (it.component, it.worker) for it in reports if it.dialect not in (None, "batch")
            }
            ended = changes.ended(pool.assignment, assignment, classic)
            self._check(pool, ended)
            drained = yield from self._drain(run, ended)
            if drained or topology.state is None:
                # No task starts in its new place until every executor that goes has gone.
                yield from run.answers(pool.reassign(topology, assignment))
                pool.resume()
            else:
                pool.restart_all(topology, assignment)
            yield from run.until(lambda: lifecycle.ready or lifecycle.stopping, math.inf)
        except Exception as error:
            if not isinstance(error, ControlError):  # tasks may be half moved
                pool.abort(f"the rebalance failed: {error!r}")
            raise
        finally:
            lifecycle.end_rebalance(run.poller.now)
        run.log.write("info", f"rebalanced; workers: {assignment.workers}, ended: {len(ended)}")
        return dict(Counter(executor.component for executor in ended))

    def _check(self, pool: WorkerPool, ended: list[PlacedExecutor]) -> None:
        topology = pool.topology
        components = [topology.components[name] for name in {it.component: 0 for it in ended}]
        for component in components:
            if why := Traits(topology, component).irreplaceable():
                raise RefusedError(f"this would restart the spout {component.name!r}, and {why}")
        if self.drop_state:
            return
        costs = [
            f"restart the spout {name!r}, which has stored no position and may repeat its input"
            for name in changes.starting_over(topology, ended, pool.tasks_with_state())
        ]
        forgetful = [repr(it.name) for it in components if it.role == "bolt" and not it.stateless]
        if forgetful:
            costs.append(f"restart {', '.join(forgetful)} and lose what is held in memory there")
        if costs:
            raise RefusedError(
                f"this would {'; and '.join(costs)}. Add --drop-state to accept that, or set "
                "`stateless: true` on a component of your own whose restart loses nothing"
            )

    def _drain(self, run: JobContext, ended: list[PlacedExecutor]) -> Job:
        """Return whether nothing is in flight."""
        pool, lifecycle, topology = run.pool, run.lifecycle, run.pool.topology
        wait = topology.drain_secs() if self.wait is None else self.wait
        lifecycle.empty_for_rebalance()
        drained = yield from run.until(lambda: lifecycle.settled or lifecycle.stopping, wait)
        _require_running(run)
        leaving = {(it.worker, it.tasks) for it in ended}
        if not drained:
            for it in pool.executor_reports():
                own = not topology.components[it.component].use
                if own and it.pending and (it.worker, it.tasks) in leaving:
                    raise ControlError(
                        f"nothing was changed: {it.component!r} would restart, and still has "
                        f"{it.pending:,} tuples pending after {wait:g} s. Try a longer --wait"
                    )
            if topology.state is not None:
                self._check_restart_of_all(pool, wait)
            fate = (
                "will be replayed" if topology.state is None else "goes on from the last checkpoint"
            )
            run.log.write("warning", f"not drained after {wait:g} s; the rest {fate}")
            return False
        for name in topology.components:
            if tasks := [it.tasks[0] for it in ended if it.component == name]:
                yield from run.answers(pool.ask_all("clean", tasks=tasks))
                yield from run.until(lambda: lifecycle.settled, patience_secs(topology))
        if topology.state is None:
            return True
        lifecycle.freeze()
        if (yield from run.until(lambda: lifecycle.settled, patience_secs(topology))):
            return True
        what = "the topology did not settle after the cleanup"
        try:
            self._check(pool, list(pool.assignment.executors))
        except RefusedError:  # and those that have cleaned up cannot go on
            pool.abort(f"the rebalance failed: {what}")
            raise ControlError(f"{what}, and has ended") from None
        run.log.write("warning", f"{what}; the rest goes on from the last checkpoint")
        return False

    def _check_restart_of_all(self, pool: WorkerPool, wait: float) -> None:
        try:
            self._check(pool, list(pool.assignment.executors))
        except RefusedError as error:
            raise ControlError(
                f"nothing was changed: tuples are still in flight after {wait:g} s, and moving "
                f"them restarts every process. Try a longer --wait. Otherwise {error}"
            ) from None


def _require_running(run: JobContext) -> None:
    stage = run.lifecycle.outward_stage
    if run.lifecycle.stopping or stage is not Stage.RUNNING:
        doing = "starting" if stage is Stage.STARTING else "ending"
        raise ControlError(f"the topology {run.name!r} is {doing}, so nothing was changed")
