"""A topology's run, from start to result, in this process."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing

from anybolt.cluster.result import Result, judge
from anybolt.core.conductor import Conductor, Stage
from anybolt.core.scheduler import schedule
from anybolt.topology.model import Topology
from anybolt.worker.errors import StartError
from anybolt.worker.log import Log
from anybolt.worker.report import WorkerReport
from anybolt.worker.state_store import StateError, claimed
from anybolt.worker.worker import Worker

_REVIEW_SECS = 0.005
_IDLE_REVIEW_SECS = 0.1
_PROGRESS_SECS = 0.25


class Run:
    """Raises StartError. `stop` and `abort` may be called from any thread or a signal handler."""

    def __init__(
        self, topology: Topology, log: Log, *, until_idle: float | None = None, fresh: bool = False
    ) -> None:
        self.topology = topology
        self._conductor = Conductor(topology, until_idle)
        self._began = time.monotonic()
        with ExitStack() as resources:
            try:
                state_directory = resources.enter_context(claimed(topology, fresh))
            except (StateError, OSError) as error:
                raise StartError(str(error)) from error
            self._worker = Worker(topology, schedule(topology, 1), log, state_directory)
            resources.enter_context(closing(self._worker))
            self._resources = resources.pop_all()

    def stop(self, wait: float | None = None) -> None:
        """Stop the spouts, drain for at most `wait` or one message time-out, and clean up."""
        worker = self._worker
        worker.mailbox.post(lambda: self._conductor.stop(worker.poller.now, wait))

    def abort(self, reason: str) -> None:
        self._worker.mailbox.post(lambda: self._worker.abort(reason))

    def complete(
        self, on_progress: Callable[[Stage, list[WorkerReport]], None] | None = None
    ) -> Result:
        worker, conductor = self._worker, self._conductor
        engine, poller = worker.engine, worker.poller
        reviewed_at = progress_at = 0.0
        activity, stage = -1, None
        with self._resources:
            while not worker.aborted:
                now = poller.now
                # Only an end that is near is worth a look after every turn.
                if now - reviewed_at >= _REVIEW_SECS or conductor.stage is not Stage.RUNNING:
                    reviewed_at, activity = now, engine.traffic.activity
                    engine.obey(orders := conductor.review([engine.status(now)], now), now)
                    if orders.finished:
                        break
                if on_progress and (now >= progress_at or conductor.stage is not stage):
                    progress_at, stage = now + _PROGRESS_SECS, conductor.stage
                    on_progress(stage, [worker.report()])
                quiet = activity == engine.traffic.activity and not orders.ending
                worker.turn(now + (_IDLE_REVIEW_SECS if quiet else _REVIEW_SECS))
        return judge(self.topology, [worker.report()], time.monotonic() - self._began)
