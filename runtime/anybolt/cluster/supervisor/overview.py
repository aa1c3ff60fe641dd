"""Putting together the overview of a running topology."""

import os

from anybolt.cluster.control.overview import Overview, without_secrets
from anybolt.cluster.supervisor.jobs import Job, JobContext, Verb


class TakeOverview(Verb):
    def _steps(self, run: JobContext) -> Job:
        yield from run.await_reports(rounds=1)
        pool, lifecycle = run.pool, run.lifecycle
        return Overview(
            run.name,
            lifecycle.outward_stage,
            not lifecycle.deactivated,
            lifecycle.change == "rebalancing",
            run.started_at,
            os.getpid(),
            without_secrets(pool.topology),
            pool.assignment,
            pool.places(),
            pool.reports(),
            pool.totals(),
            reloading=lifecycle.change == "reloading",
            lags=run.progress.lags,
        )
