"""An executor as the source of roots: asking a spout for tuples, and giving it its verdicts."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from anybolt.core.arrays import as_ranges
from anybolt.core.executors.executor import Executor
from anybolt.core.executors.inbox import Pace
from anybolt.core.executors.retries import OUTAGE_STREAK, Retrier
from anybolt.core.executors.roots import Roots
from anybolt_bridge.messages import Ack, Activate, Deactivate, Fail, Next

_SHORTEST_POLL_SECS = 0.001
_LONGEST_POLL_SECS = 0.1
_STILL_SECS = 0.1
_MOST_WAITING_TURN = 10_000


@dataclass(slots=True)
class _Task:
    pace: Pace = field(default_factory=Pace)
    pending: int = 0
    asked: bool = False
    emitted: int = 0  # since it last answered a `next`
    row_bytes: float = 0.0
    dry_since: float | None = 0.0
    # Since when `next` has brought nothing. A spout that emits by itself gains nothing by polls.
    asked_in_vain_since: float | None = 0.0
    ask_at: float = 0.0
    done: bool = False


class Source:
    """A bolt has one too, for its tracked emits, but is never asked for any."""

    def __init__(
        self,
        executor: Executor,
        retrier: Retrier | None,
        stages: dict[str, list[range]],
        finite: bool,
    ) -> None:
        self.executor = executor
        self.retrier = retrier
        self.stages = stages  # by stream: the tasks of each coordinated bolt downstream, in order
        self.finite = finite
        self.pending = 0  # roots with no final verdict, those of lost processes too
        self.waiting_turn = 0  # requests behind an open one with the same id
        self.active_at = 0.0  # when it was last known not to be idle
        self._held_back = False  # by a jam downstream, or for want of a process
        self.wake_at = math.inf
        self.has_news = True  # something has happened that may make a command due
        self.forget_process()

    def forget_process(self) -> None:
        self._tasks = {task: _Task() for task in self.executor.tasks}
        self._acks: list[NDArray[np.int64]] = []
        self._fails: dict[str, list[NDArray[np.int64]]] = {}
        self._active = False
        self.next_serial = 1

    @property
    def done(self) -> bool:
        return all(task.done for task in self._tasks.values())

    @property
    def is_finished(self) -> bool:
        """A spout that is done, with no root pending, needs no process."""
        return self.executor.is_spout and self.done and not self.pending

    @property
    def blocked(self) -> bool:
        """A task will emit nothing new until some of its roots are settled."""
        return any(not task.done and not self._room(task) for task in self._tasks.values())

    def hold_back(self, held_back: bool, now: float) -> None:
        if self._held_back:
            self.active_at = now
        self._held_back = held_back

    def idle_since(self, now: float) -> float:
        """A spout is not idle while it has no chance to emit."""
        executor = self.executor
        unable = self._held_back or executor.is_awaited or executor.is_setting_up
        return now if self.pending or unable or executor.owes(Ack, Fail) else self.active_at

    def is_still(self, now: float) -> bool:
        """Each task is done, blocked, or has had nothing to emit for a while."""
        return all(
            task.done or not self._room(task) or now - (task.dry_since or now) > _STILL_SECS
            for task in self._tasks.values()
        )

    @property
    def may_show_outage(self) -> bool:
        """It has, or may soon have, enough different roots out to tell an outage from poison."""
        return self.pending >= OUTAGE_STREAK or any(
            task.dry_since is None and not task.done and self._room(task)
            for task in self._tasks.values()
        )

    @property
    def has_verdicts(self) -> bool:
        return bool(self._acks or self._fails)

    def emitted(self, task_id: int, count: int, tracked: bool, size: int, now: float) -> None:
        task = self._tasks[task_id]
        task.emitted += count
        task.row_bytes = size / count
        if task.asked:
            task.asked_in_vain_since = None
        self.active_at = now
        if tracked:
            task.pending += count
            self.pending += count
        if self.retrier and self.retrier.outage:
            self.retrier.outage.fresh = max(self.retrier.outage.fresh - count, 0)

    def said_done(self, task_id: int) -> None:
        # If a fail is on its way to the spout, it spoke too soon.
        if not self._fails and not self.executor.owes(Fail):
            self._tasks[task_id].done = True

    def answered_next(self, task_id: int, now: float) -> None:
        task = self._tasks[task_id]
        if self.executor.opening:
            self.executor.opening, self.active_at = False, now
        if task.emitted:
            task.pace.finished(task.emitted, task.row_bytes, now)
            task.dry_since = None
        else:
            task.dry_since = task.dry_since or now
        if not task.emitted or task.asked_in_vain_since is not None:
            task.asked_in_vain_since = task.asked_in_vain_since or now
            pause = max((now - task.asked_in_vain_since) / 20, _SHORTEST_POLL_SECS)
            task.ask_at = now + min(pause, _LONGEST_POLL_SECS)
        task.asked, task.emitted = False, 0

    def conclude(
        self, roots: Roots, serials: NDArray[np.int64], reason: str | None, now: float
    ) -> None:
        """Give these roots their one verdict: a fail if there is a reason, else an ack."""
        if self.drop(roots, len(serials), now):
            verdicts = self._acks if reason is None else self._fails.setdefault(reason, [])
            verdicts.append(serials)
            task = self._tasks[roots.task]
            task.ask_at = 0.0
            task.done = task.done and reason is None

    def drop(self, roots: Roots, count: int, now: float) -> bool:
        """Stop counting these roots. Return whether the process that emitted them still runs."""
        self.pending -= count
        self.has_news = True
        self.active_at = now
        if roots.incarnation != self.executor.incarnation:
            return False
        self._tasks[roots.task].pending -= count
        return True

    def send_verdicts(self, now: float) -> None:
        if self._acks:
            self.executor.ask(Ack(as_ranges(np.concatenate(self._acks))), now)
        for reason, serials in self._fails.items():
            self.executor.ask(Fail(as_ranges(np.concatenate(serials)), reason), now)
        self._acks, self._fails = [], {}

    def ask_for_tuples(self, now: float, active: bool, jammed: bool) -> None:
        self.wake_at = math.inf
        if active != self._active:
            self._active = active
            self.executor.ask(Activate() if active else Deactivate(), now)
        # Syncs are only counted, so one for `next` would hide a spout that ignores `activate`.
        if not active or jammed or self.executor.owes(Activate):
            return
        for task_id, task in self._tasks.items():
            if task.asked or task.done:
                continue
            if now < task.ask_at:
                self.wake_at = min(self.wake_at, task.ask_at)
            elif count := self._room(task):
                if task.dry_since is not None:
                    task.pace.start(now)
                task.asked = True
                self.executor.ask(Next(task_id, count), now, task_id)

    def _room(self, task: _Task) -> int:
        count = task.pace.credit if self.waiting_turn < _MOST_WAITING_TURN else 0
        if cap := self.executor.settings.max_spout_pending:
            count = max(min(count, cap - task.pending), 0)
        return self.retrier.allowance(count) if self.retrier else count
