"""In a round, every worker is given the life cycle's orders, and answers with its status."""

from anybolt.cluster.supervisor.loop import Loop
from anybolt.cluster.supervisor.pool import WorkerPool
from anybolt.cluster.supervisor.slot import Call
from anybolt.core.lifecycle import Lifecycle, Orders, Stage

REPORT_SECS = 0.25
_REVIEW_SECS = 0.005
_IDLE_REVIEW_SECS = 0.25
_LATE_SECS = 1.0  # the others get new orders without waiting longer for one worker


class Rounds:
    def __init__(self, pool: WorkerPool, lifecycle: Lifecycle, loop: Loop) -> None:
        self._pool = pool
        self._lifecycle = lifecycle
        self._loop = loop
        self.orders = Orders(starting=True)
        self.count = 0  # of those that are over
        self._calls: list[Call] | None = None
        self._polled_at = self._reported_at = 0.0
        self._activity, self._quiet, self._hurried = -1, False, True

    def hurry(self) -> None:
        """Have the next round start at once, with reports."""
        self._hurried = True

    def start_again(self) -> None:
        """New workers must not get the orders that ended the last ones."""
        self.orders, self._calls, self._hurried = Orders(starting=True), None, True

    def step(self, now: float) -> float:
        """Return when to step again."""
        self._hurried |= self._loop.has_aborted()
        running = self._lifecycle.stage in (Stage.RUNNING, Stage.REBALANCING)
        # Only an end that is near is worth close watching. A worker on this loop is cheap to ask.
        gap = self._pool.hosting.review_secs / (1 if running else 5)
        if len(self._pool.slots) == 1 and self._loop.is_shared:
            gap = _REVIEW_SECS if running else 0.0
            self._quiet &= self._loop.activity() == self._activity  # it may have worked since
        if self._calls is None and (self._hurried or now >= self._polled_at + gap):
            with_reports = self._hurried or now >= self._reported_at + REPORT_SECS
            self._reported_at = now if with_reports else self._reported_at
            self._polled_at, self._hurried = now, False
            self._calls = self._pool.poll(self.orders, with_reports)
        if self._calls is not None:
            late_at = self._polled_at + _LATE_SECS
            if now < late_at and not all(call.over for call in self._calls):
                return late_at
            self._review(now)
            if self._hurried:
                return now
        if self._quiet and running and not self.orders.ending:
            return self._polled_at + _IDLE_REVIEW_SECS
        return self._polled_at + max(gap, _REVIEW_SECS)

    def _review(self, now: float) -> None:
        statuses = self._pool.take_statuses()
        orders = self._lifecycle.review(statuses, now)
        activity = sum(status.activity for status in statuses)
        self._quiet, self._activity = activity == self._activity, activity
        self._calls = None
        self.count += 1
        if orders != self.orders:
            self.orders, self._polled_at = orders, 0.0
