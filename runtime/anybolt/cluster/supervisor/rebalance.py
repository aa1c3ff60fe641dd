"""A rebalance: check what it would cost, empty the topology, and move the tasks."""

import math
import re
from collections import Counter
from typing import Annotated

from msgspec import Meta, field

from anybolt.cluster.errors import ControlError, RefusedError
from anybolt.cluster.hosting.hosting import patience_secs
from anybolt.cluster.supervisor.costs import check_restart
from anybolt.cluster.supervisor.handover import Handover
from anybolt.cluster.supervisor.jobs import Job, JobContext, Seconds, Verb
from anybolt.cluster.supervisor.trial import has_new_code, try_out
from anybolt.core.acking.ledger import MAX_WORKERS
from anybolt.placement import changes
from anybolt.placement.scheduler import PlacedExecutor
from anybolt.topology.model import Component, Topology
from anybolt.topology.resizing import resized
from anybolt.topology.sources import texts_of

_STATEFUL = re.compile(rb"\.state\b|\bstate_|State\(|WindowBolt")


class Rebalance(Verb):
    workers: Annotated[int, Meta(ge=1, le=MAX_WORKERS)] | None = None
    executors: dict[str, int] = field(default_factory=dict)
    drop_state: bool = False
    wait: Seconds | None = None

    def _steps(self, run: JobContext) -> Job:
        began, old = run.poller.now, run.pool.topology
        with run.changing("rebalancing"):
            try:
                topology = resized(old, self.workers, self.executors)
            except ValueError as error:
                raise RefusedError(str(error)) from None
            if topology.task_ids() != old.task_ids():
                ended = yield from self._add_tasks(run, topology)
            elif (ended := (yield from self._move(run, topology))) is None:
                return {}
        workers = run.pool.assignment.workers
        run.log.write(
            "info",
            f"rebalanced; workers: {workers}, ended: {len(ended)}",
            kind="rebalanced",
            workers=workers,
            executors={name: it.parallelism for name, it in topology.components.items()},
            ended=len(ended),
            seconds=round(run.poller.now - began, 3),
        )
        return dict(Counter(executor.component for executor in ended))

    def _add_tasks(self, run: JobContext, topology: Topology) -> Job:
        """Every process has been told the number of each task, so all are replaced."""
        for name, old in run.pool.topology.components.items():
            if topology.components[name].tasks != old.tasks:
                _check_has_no_state(run, old)
        ended, is_new = run.pool.assignment.executors, (yield from has_new_code(run))
        yield from Handover(run, topology, self.drop_state, self.wait, is_new, is_new).carry_out()
        return ended

    def _move(self, run: JobContext, topology: Topology) -> Job:
        """Return the executors that have ended, or None if all are in place already."""
        pool, lifecycle = run.pool, run.lifecycle
        assignment = changes.assign(topology, pool.hosting.pinned, pool.assignment)
        if assignment == pool.assignment:
            return None
        yield from run.await_reports()
        reports = pool.executor_reports()
        classic = {(it.component, it.worker) for it in reports if it.dialect not in (None, "batch")}
        ended = changes.ended(pool.assignment, assignment, classic)
        check_restart(run, ended, self.drop_state)
        if (yield from has_new_code(run)):
            try:
                yield from try_out(run, topology)
            except RefusedError as error:
                raise RefusedError(f"nothing was changed: {error}") from None
        drained = yield from self._drain(run, ended)
        if drained or topology.state is None:
            # No task starts in its new place until every executor that goes has gone.
            yield from run.answers(pool.reassign(topology, assignment))
            pool.resume()
        else:
            pool.restart_all(topology, assignment)
        yield from run.until(lambda: lifecycle.ready or lifecycle.stopping, math.inf)
        return ended

    def _drain(self, run: JobContext, ended: list[PlacedExecutor]) -> Job:
        """Return whether nothing is in flight."""
        pool, lifecycle, topology = run.pool, run.lifecycle, run.pool.topology
        wait = topology.drain_secs() if self.wait is None else self.wait
        drained = yield from run.drain(wait)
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
                self._check_restart_of_all(run, wait)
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
            check_restart(run, pool.assignment.executors, self.drop_state)
        except RefusedError:  # and those that have cleaned up cannot go on
            pool.abort(f"the rebalance failed: {what}")
            raise ControlError(f"{what}, and has ended") from None
        run.log.write("warning", f"{what}; the rest goes on from the last checkpoint")
        return False

    def _check_restart_of_all(self, run: JobContext, wait: float) -> None:
        try:
            check_restart(run, run.pool.assignment.executors, self.drop_state)
        except RefusedError as error:
            raise ControlError(
                f"nothing was changed: tuples are still in flight after {wait:g} s, and moving "
                f"them restarts every process. Try a longer --wait. Otherwise {error}"
            ) from None


def _check_has_no_state(run: JobContext, bolt: Component) -> None:
    """Until it has had input, an empty state shows nothing. Its source has to."""
    topology = run.pool.topology
    is_known = bolt.use or bolt.is_function or run.pool.totals()[bolt.name].acked
    if topology.state is None or is_known:
        return
    if any(map(_STATEFUL.search, texts_of(bolt, topology))):
        raise RefusedError(
            f"{bolt.name!r} seems to keep state, which more tasks would split. If that is right "
            "for it, set its `tasks` in the topology and reload"
        )
