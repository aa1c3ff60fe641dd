"""An executor as the source of roots: asking a spout for tuples, and giving it its verdicts."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from anybolt.core.arrays import Indexes, as_ranges
from anybolt.core.executors.inbox import Pace
from anybolt.core.executors.open_requests import OpenRequests
from anybolt.core.executors.process import Owed, Phase, Process
from anybolt.core.executors.retries import Retrier
from anybolt.core.executors.roots import Roots
from anybolt.core.executors.unread import Left, Unread
from anybolt.core.executors.unreplayed import Unreplayed
from anybolt.core.failure import Failure
from anybolt.core.records import Origin
from anybolt_bridge.columns import Rows
from anybolt_bridge.errors import ProtocolError
from anybolt_bridge.messages import Ack, Activate, Deactivate, Emit, Fail, Next, Saved

_SHORTEST_POLL_SECS = 0.001
_LONGEST_POLL_SECS = 0.1
_STILL_SECS = 0.1
_MOST_WAITING_TURN = 10_000
_COHORT_PATIENCE_SECS = 0.25
_NO_PROCESS = -1

_Finished = tuple[Roots, NDArray[np.int64]]  # with the serials of those among them that are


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
    wakes: bool = False  # it says when it has tuples, so it gains nothing by polls either
    woken: bool = False  # it has said so since the last `next` was sent
    turns: int = 0  # how many times it has answered `next`
    done: bool = False


class Source:
    """A bolt has one too, for its tracked emits, but is never asked for any.

    With `retried`, the worker answers for its tuples. With `checkpointed`, a spout hears an ack
    only once a checkpoint covers it.
    """

    def __init__(
        self,
        process: Process,
        tasks: tuple[int, ...],
        retrier: Retrier[Roots],
        unreplayed: Unreplayed,
        retried: bool,
        checkpointed: bool,
    ) -> None:
        self._process = process
        self._is_spout = process.component.role == "spout"
        self._send_activate = process.component.send_activate
        self._stats = process.stats
        self._retried, self._retries_fails = retried, True
        self._checkpointed = checkpointed and retried and self._is_spout
        self.retrier = retrier
        self.open_requests = OpenRequests()
        self.unread_input = Unread(self._stats)
        self.pending = 0  # roots with no final verdict, those of lost processes too
        self.waiting_turn = 0  # requests behind an open one with the same id
        self._active_at = 0.0  # when it was last known not to be idle
        self._held_back = False  # by a full inbox downstream, or for want of a process
        self._unnamed = 0  # it counts down, for the serials of roots that have none on the wire
        self._cohort = self._cohort_left = 0
        self._cohort_until = 0.0
        self._uncut: list[_Finished] = []
        self._cut: list[_Finished] = []
        self._unreplayed = unreplayed
        self.start_over(tasks)

    def start_over(self, tasks: tuple[int, ...]) -> None:
        """A new process knows nothing of the last one's roots."""
        self._tasks = {task: _Task() for task in tasks}
        self._acks: list[NDArray[np.int64]] = []
        self._fails: dict[str, list[NDArray[np.int64]]] = {}
        self._saved = 0
        self._active = False
        self.next_serial = 1
        self.emitted_rows = 0
        self.unheard = 0  # its tuples with ids, less the verdicts that it has answered

    @property
    def is_retried(self) -> bool:
        return self._retried or self._process.marks_steps

    @property
    def awaits_checkpoint(self) -> bool:
        return bool(self._uncut)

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
    def is_asleep(self) -> bool:
        """Each task has run dry, and will say when it has more."""
        return all(task.wakes and task.dry_since is not None for task in self._tasks.values())

    @property
    def has_verdicts(self) -> bool:
        return bool(self._acks or self._fails or self._saved)

    def left(self) -> dict[int, Left]:
        return self.unread_input.by_task(lambda it: it in self._tasks and self._tasks[it].done)

    def rows_asked(self) -> int:
        return sum(task.pace.credit for task in self._tasks.values() if task.asked)

    def has_ended(self, task_id: int) -> bool:
        """A fail may still bring more from a task that is only done."""
        return self._tasks[task_id].done and not self._tasks[task_id].pending

    def next_turn(self, task_id: int) -> int:
        """The number of the first `next` that the task has not been sent yet."""
        return self._tasks[task_id].turns + self._tasks[task_id].asked + 1

    def has_had_turn(self, task_id: int, turn: int) -> bool:
        return self._tasks[task_id].turns >= turn or self._tasks[task_id].done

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

    def emitted(
        self, emit: Emit, rows: Rows, direct: Indexes | None, origin: Origin | None, now: float
    ) -> Roots | None:
        """Return the rows as roots, if they are to be tracked. Raises ProtocolError."""
        self._stats.add_emitted(emit.task, count := emit.count)
        if emit.first is None and not self._is_spout:
            return None
        task, process = self._tasks[emit.task], self._process
        if emit.first is not None and emit.first < self.next_serial:
            raise ProtocolError(f"it used the serial {emit.first} for a second tracked tuple", "D6")
        self._unreplayed.emitted(emit.task, count, first_turn=not task.turns)
        self.unread_input.emitted(emit)
        task.emitted += count
        task.row_bytes = emit.size / count
        if task.asked:
            task.asked_in_vain_since = None
        self._active_at = now
        self.emitted_rows += count
        if emit.first is not None:
            self.next_serial = emit.first + count
            self.unheard += count
            serials = np.arange(emit.first, self.next_serial)
        elif process.marks_steps:
            serials = self._name(count)
        else:
            return None
        task.pending += count
        self.pending += count
        emitted = (process.incarnation, emit.task, emit.stream, serials, rows, direct, now)
        return Roots(*emitted, heard=emit.first is not None, retried=self.is_retried, origin=origin)

    def adopt(
        self, task: int, stream: str, rows: Rows, direct: Indexes | None, now: float
    ) -> Roots:
        """Answer for tuples that were emitted in an earlier run."""
        self.pending += rows.count
        serials = self._name(rows.count)
        return Roots(_NO_PROCESS, task, stream, serials, rows, direct, now, False, retried=True)

    def hand_back_fails(self) -> None:
        """For test harnesses, whose rows are never retried."""
        self._retries_fails = False

    def stay_away(self) -> None:
        for task in self._tasks.values():
            task.done = True

    def said_done(self, task_id: int) -> None:
        # If a fail is on its way to the spout, it spoke too soon.
        if not self._fails and not self._process.owes(Fail):
            self._tasks[task_id].done = True

    def said_wake(self, task_id: int) -> None:
        task = self._tasks[task_id]
        task.wakes = task.woken = True

    def answered(self, owed: Owed, now: float) -> None:
        if owed.kind is Next:
            self._answered_next(self._tasks[owed.task], now)
        elif owed.kind in (Ack, Fail) or (owed.kind is Activate and self._send_activate):
            self._active_at = now
            self.unheard -= owed.count

    # What becomes of its roots

    def sending(self, roots: Roots) -> None:
        roots.sent_as = self.retrier.sending(roots.count, fresh=not roots.tries)

    def acked(self, roots: Roots, rows: Indexes, now: float) -> None:
        self.retrier.acked(roots.sent_as)
        self._came_back(roots, len(rows))
        if self._is_spout:
            self._stats.add_acked(len(rows), now - roots.emitted_at)
        self._finish(roots, roots.serials[rows], now)

    def failed(self, roots: Roots, failure: Failure, now: float) -> bool:
        """Fail or retry them. Return True if they are dead letters instead."""
        self._came_back(roots, roots.count)
        if self._is_spout:
            self._stats.failed += roots.count
            self._stats.timed_out += roots.count * failure.timed_out
        if roots.retried and self._retries_fails:
            return self.retrier.failed(roots, failure, roots.sent_as, now)
        process = self._process
        if (
            not (roots.retried or process.component.use)
            and roots.incarnation == process.incarnation
        ):
            self._unreplayed.failed(roots.task, roots.count)
        self._conclude(roots, roots.serials, failure.reason, now)
        return False

    def due_retries(self, now: float) -> Iterator[Roots]:
        """One cohort at a time, since a coordinated bolt's crash fails every open request."""
        while (due := self.retrier.peek(now)) and (not due.cohort or now >= self._next_cohort_at()):
            roots = self.retrier.take(due.count)
            if roots.cohort:
                self._cohort, self._cohort_left = roots.cohort, roots.count
                self._cohort_until = now + _COHORT_PATIENCE_SECS
            self._stats.retried += roots.count
            yield roots

    def retry_at(self, now: float) -> float:
        return self._next_cohort_at() if self.retrier.peek(now) else self.retrier.wake_at()

    def became_dead_letters(self, roots: Roots, now: float) -> None:
        self._stats.add_dead(roots.count)
        self._finish(roots, roots.serials, now)

    def abandon(self, roots: Roots, reason: str, now: float) -> None:
        """They will not be done in this run. A spout that the worker retries hears no fail."""
        if roots.retried:
            self._drop(roots, roots.count, now)
        else:
            self._conclude(roots, roots.serials, reason, now)

    def step_dropped(self, roots: Roots, now: float) -> None:
        self._conclude(roots, roots.serials, "its step was dropped", now)

    def position_counts(self, incarnation: int) -> None:
        self._saved += incarnation == self._process.incarnation

    def cut(self) -> None:
        self._cut, self._uncut = self._uncut, []

    def checkpoint_counts(self, now: float) -> None:
        for roots, serials in self._cut:
            self._conclude(roots, serials, None, now)
        self._cut = []

    def count_waiting_turn(self, change: int) -> None:
        self.waiting_turn += change

    # What the process is sent

    def catch_up(self, stop_feeding: bool, now: float) -> None:
        """Send the verdicts that have gathered, and note whether it is free to emit."""
        if self._held_back:
            self._active_at = now
        self._held_back = stop_feeding or self._process.is_awaited
        process = self._process
        if self.has_verdicts and process.phase is Phase.RUNNING:
            if self._acks and process.may_ask(Ack):
                acked, self._acks = np.concatenate(self._acks), []
                process.ask(Ack(as_ranges(acked)), now, count=len(acked))
            if self._fails and process.may_ask(Fail):
                for reason, serials in self._fails.items():
                    failed = np.concatenate(serials)
                    process.ask(Fail(as_ranges(failed), reason), now, count=len(failed))
                self._fails = {}
            if self._saved:
                process.ask(Saved(self._saved), now)
                self._saved = 0

    def ask_for_tuples(self, active: bool, stop_feeding: bool, now: float) -> float:
        """Return when to ask again."""
        process, wake_at = self._process, math.inf
        if active != self._active:
            self._active = active
            process.ask(Activate() if active else Deactivate(), now)
        # Syncs are only counted, so one for `next` would hide a spout that ignores `activate`.
        if not active or stop_feeding or process.owes(Activate) or not process.may_ask(Next):
            return wake_at
        for task_id, task in self._tasks.items():
            if task.asked or task.done:
                continue
            if now < task.ask_at and not task.woken:
                wake_at = min(wake_at, task.ask_at)
            elif count := self._room(task):
                if task.dry_since is not None:
                    task.pace.start(now)
                task.asked, task.woken, task.ask_at = True, False, 0.0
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
            task.ask_at = now + min(math.inf if task.wakes else pause, _LONGEST_POLL_SECS)
        task.asked, task.emitted, task.turns = False, 0, task.turns + 1

    def _name(self, count: int) -> NDArray[np.int64]:
        self._unnamed -= count
        return np.arange(self._unnamed, self._unnamed + count)

    def _came_back(self, roots: Roots, count: int) -> None:
        if roots.cohort == self._cohort != 0:
            self._cohort_left -= count

    def _next_cohort_at(self) -> float:
        return self._cohort_until if self._cohort_left > 0 else 0.0

    def _finish(self, roots: Roots, serials: NDArray[np.int64], now: float) -> None:
        if roots.progress:
            roots.progress.unfinished -= len(serials)
        self.open_requests.close(roots, serials)
        if self._checkpointed and roots.heard:
            self._uncut.append((roots, serials))
        else:
            self._conclude(roots, serials, None, now)

    def _conclude(
        self, roots: Roots, serials: NDArray[np.int64], reason: str | None, now: float
    ) -> None:
        """Give these roots their one verdict: a fail if there is a reason, else an ack."""
        if self._drop(roots, len(serials), now):
            if roots.heard:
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

    def _room(self, task: _Task) -> int:
        count = task.pace.credit if self.waiting_turn < _MOST_WAITING_TURN else 0
        if cap := self._process.settings.max_spout_pending:
            count = max(min(count, cap - task.pending), 0)
        return self.retrier.allowance(count)
