"""Putting together the overview of a running topology."""

import os

from anybolt.cluster.control.overview import Overview, without_secrets
from anybolt.cluster.supervisor import letters
from anybolt.cluster.supervisor.jobs import Job, JobContext, Verb
from anybolt.cluster.supervisor.progress import checkpoint_age_secs, watermarks


class TakeOverview(Verb):
    def _steps(self, run: JobContext) -> Job:
        yield from run.await_reports(rounds=1)
        pool, lifecycle = run.pool, run.lifecycle
        run.progress.observe(pool, lifecycle, run.poller.now)
        reports, dead_letters = pool.reports(), letters.waiting(run)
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
            reports,
            pool.totals(),
            reloading=lifecycle.change == "reloading",
            health=run.progress.judge.health(dead_letters),
            dead_letters=dead_letters,
            lags=run.progress.lags,
            watermarks=watermarks(reports),
            checkpoint_age_secs=checkpoint_age_secs(reports),
        )
