"""What only time shows about a run, such as for how long each source has been behind."""

from collections.abc import Sequence

from anybolt.cluster.control.progress import Lag, Watermark
from anybolt.cluster.supervisor.lags import Lags
from anybolt.cluster.supervisor.pool import WorkerPool
from anybolt.cluster.supervisor.verdict import Judge, Signs, WorkerSigns
from anybolt.core.lifecycle import Lifecycle
from anybolt.worker.report import WorkerReport

_SAMPLE_SECS = 1.0


class Progress:
    def __init__(self) -> None:
        self.due_at = 0.0
        self.lags: dict[str, Lag] = {}
        self.judge = Judge()
        self._lags = Lags()

    def observe(self, pool: WorkerPool, lifecycle: Lifecycle, now: float) -> None:
        """Call this once `due_at` has come, or sooner. It asks the workers nothing."""
        self.due_at = now + _SAMPLE_SECS
        reports, totals = pool.reports(), pool.totals()
        # In a handover, tuples leave the queues for the checkpoint, and come back after it.
        is_whole = len(reports) == len(pool.slots) and not lifecycle.is_handing_over
        executors = pool.executor_reports() if is_whole else []
        self.lags = self._lags.read(pool.topology, executors, totals, now)
        signs = Signs(
            pool.topology,
            lifecycle.outward_stage,
            not lifecycle.deactivated,
            lifecycle.change,
            [WorkerSigns(it.index, bool(it.latest), it.silent_secs(now)) for it in pool.slots],
            reports,
            {name: it.restarts for name, it in totals.items()},
            self.lags,
        )
        self.judge.note(signs, now)


def watermarks(reports: Sequence[WorkerReport]) -> dict[str, Watermark]:
    found = {}
    for bolt in dict.fromkeys(bolt for report in reports for bolt in report.marks):
        marks = [report.marks[bolt] for report in reports if bolt in report.marks]
        time = next((it.time for it in marks if it.time is not None), None)
        held_by = max(marks, key=lambda it: it.is_sweep).held_by
        found[bolt] = Watermark(time=time, held_by=held_by).described()
    return found


def checkpoint_age_secs(reports: Sequence[WorkerReport]) -> float | None:
    """A checkpoint counts once every worker has stored its part."""
    ages = [it.checkpoint_age_secs for it in reports]
    return max((it for it in ages if it is not None), default=None)
