"""An executor as the source of roots: asking a spout for tuples, and giving it its verdicts."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from anybolt.core.arrays import Indexes, as_ranges
from anybolt.core.executors.inbox import Pace
from anybolt.core.executors.process import Owed, Phase, Process
from anybolt.core.executors.retries import OUTAGE_STREAK, Retrier
from anybolt.core.executors.roots import Roots
from anybolt.core.failure import Failure
from anybolt_bridge.errors import ProtocolError
from anybolt_bridge.messages import Ack, Activate, Deactivate, Emit, Fail, Next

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

    def __init__(self, process: Process, tasks: tuple[int, ...], retrier: Retrier | None) -> None:
        self._process = process
        self._is_spout = process.component.role == "spout"
        self._send_activate = process.component.send_activate
        self._stats = process.stats
        self.retrier = retrier
        self.pending = 0  # roots with no final verdict, those of lost processes too
        self.waiting_turn = 0  # requests behind an open one with the same id
        self._active_at = 0.0  # when it was last known not to be idle
        self._held_back = False  # by a full inbox downstream, or for want of a process
        self.start_over(tasks)

    def start_over(self, tasks: tuple[int, ...]) -> None:
        """A new process knows nothing of the last one's roots."""
        self._tasks = {task: _Task() for task in tasks}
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
        return self._is_spout and self.done and not self.pending

    @property
    def blocked(self) -> bool:
        """A task will emit nothing new until some of its roots are settled."""
        return any(not task.done and not self._room(task) for task in self._tasks.values())

    @property
    def has_verdicts(self) -> bool:
        return bool(self._acks or self._fails)

    def idle_since(self, now: float) -> float:
        """A spout is not idle while it has no chance to emit."""
        process = self._process
        unable = self._held_back or process.is_awaited or process.is_setting_up
        return now if self.pending or unable or process.owes(Ack, Fail) else self._active_at

    def is_still(self, now: float) -> bool:
        """Each task is done, blocked, or has had nothing to emit for a while."""
        return all(
            task.done or not self._room(task) or now - (task.dry_since or now) > _STILL_SECS
            for task in self._tasks.values()
        )

    # What the process says

    def emitted(self, emit: Emit, now: float) -> None:
        """Raises ProtocolError."""
        self._stats.add_emitted(emit.task, emit.count)
        if emit.first is None and not self._is_spout:
            return
        count, task = emit.count, self._tasks[emit.task]
        if emit.first is not None:
            if emit.first < self.next_serial:
                raise ProtocolError(f"it used the serial {emit.first} for a second tracked tuple")
            self.next_serial = emit.first + count
            task.pending += count
            self.pending += count
        task.emitted += count
        task.row_bytes = emit.size / count
        if task.asked:
            task.asked_in_vain_since = None
        self._active_at = now
        if self.retrier:
            self.retrier.emitted(count)

    def said_done(self, task_id: int) -> None:
        # If a fail is on its way to the spout, it spoke too soon.
        if not self._fails and not self._process.owes(Fail):
            self._tasks[task_id].done = True

    def answered(self, owed: Owed, now: float) -> None:
        if owed.kind is Next:
            self._answered_next(self._tasks[owed.task], now)
        elif owed.kind in (Ack, Fail) or (owed.kind is Activate and self._send_activate):
            self._active_at = now

    # What becomes of its roots

    def acked(self, roots: Roots, rows: Indexes, now: float) -> None:
        if self.retrier:
            self.retrier.acked(roots, len(rows), now)
        if self._is_spout:
            self._stats.add_acked(len(rows), now - roots.emitted_at)
        self._conclude(roots, roots.serials[rows], None, now)

    def failed(self, roots: Roots, failure: Failure, now: float) -> bool:
        """Fail or retry them. Return True if they are dead letters instead."""
        if self._is_spout:
            self._stats.failed += roots.count
            self._stats.timed_out += roots.count * failure.timed_out
        if self.retrier:
            return self.retrier.failed(roots, failure, self._may_show_outage(), now)
        self._conclude(roots, roots.serials, failure.reason, now)
        return False

    def due_retries(self, now: float) -> Iterator[Roots]:
        for roots in self.retrier.release(now) if self.retrier else ():
            self._stats.retried += roots.count
            yield roots

    def dead_letters_written(self, roots: Roots, now: float) -> None:
        self._stats.dead += roots.count
        self._conclude(roots, roots.serials, None, now)

    def stop_retrying(self, now: float) -> None:
        for roots in self.retrier.give_up() if self.retrier else ():
            self._drop(roots, roots.count, now)

    def abandon(self, roots: Roots, reason: str, now: float) -> None:
        """The run is ending. A spout that leaves retries to the worker never hears a fail."""
        if self.retrier:
            self._drop(roots, roots.count, now)
        else:
            self._conclude(roots, roots.serials, reason, now)

    def count_waiting_turn(self, change: int) -> None:
        self.waiting_turn += change

    # What the process is sent

    def catch_up(self, stop_feeding: bool, now: float) -> None:
        """Send the verdicts that have gathered, and note whether it is free to emit."""
        if self._held_back:
            self._active_at = now
        self._held_back = stop_feeding or self._process.is_awaited
        if (self._acks or self._fails) and self._process.phase is Phase.RUNNING:
            if self._acks:
                self._process.ask(Ack(as_ranges(np.concatenate(self._acks))), now)
            for reason, serials in self._fails.items():
                self._process.ask(Fail(as_ranges(np.concatenate(serials)), reason), now)
            self._acks, self._fails = [], {}

    def ask_for_tuples(self, active: bool, stop_feeding: bool, now: float) -> float:
        """Return when to ask again."""
        process, wake_at = self._process, math.inf
        if active != self._active:
            self._active = active
            process.ask(Activate() if active else Deactivate(), now)
        # Syncs are only counted, so one for `next` would hide a spout that ignores `activate`.
        if not active or stop_feeding or process.owes(Activate):
            return wake_at
        for task_id, task in self._tasks.items():
            if task.asked or task.done:
                continue
            if now < task.ask_at:
                wake_at = min(wake_at, task.ask_at)
            elif count := self._room(task):
                if task.dry_since is not None:
                    task.pace.start(now)
                task.asked = True
                process.ask(Next(task_id, count), now, task_id)
        return wake_at

    def _answered_next(self, task: _Task, now: float) -> None:
        if self._process.opening:
            self._active_at = now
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

    def _conclude(
        self, roots: Roots, serials: NDArray[np.int64], reason: str | None, now: float
    ) -> None:
        """Give these roots their one verdict: a fail if there is a reason, else an ack."""
        if self._drop(roots, len(serials), now):
            verdicts = self._acks if reason is None else self._fails.setdefault(reason, [])
            verdicts.append(serials)
            task = self._tasks[roots.task]
            task.ask_at = 0.0
            task.done = task.done and reason is None

    def _drop(self, roots: Roots, count: int, now: float) -> bool:
        """Stop counting these roots. Return whether the process that emitted them still runs."""
        self.pending -= count
        self._active_at = now
        if roots.incarnation != self._process.incarnation:
            return False
        self._tasks[roots.task].pending -= count
        return True

    def _may_show_outage(self) -> bool:
        """It has, or may soon have, enough different roots out to tell an outage from poison."""
        return self.pending >= OUTAGE_STREAK or any(
            task.dry_since is None and not task.done and self._room(task)
            for task in self._tasks.values()
        )

    def _room(self, task: _Task) -> int:
        count = task.pace.credit if self.waiting_turn < _MOST_WAITING_TURN else 0
        if cap := self._process.settings.max_spout_pending:
            count = max(min(count, cap - task.pending), 0)
        return self.retrier.allowance(count) if self.retrier else count
