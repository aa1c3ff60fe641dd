"""Steps: a process's work is taken whole or not at all, and its emits leave in their order."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from anybolt.core.arrays import Mask
from anybolt.core.batch import Outgoing
from anybolt.core.executors.closure import Closure
from anybolt.core.executors.held import ACKED, Places
from anybolt.core.executors.inputs import Inputs
from anybolt.core.executors.output import HeldEmit, MarkedStep
from anybolt.core.failure import Failure
from anybolt.core.records import Change
from anybolt_bridge.errors import ProtocolError
from anybolt_bridge.messages import MAX_ROWS, Step

_MOST_UNDECIDED_BYTES = 32 << 20
_CONGESTED_BYTES = 16 << 20
_TIMEOUTS_OF_PATIENCE = 2
# A bolt that anchors to a sliding window of inputs makes one endless step. It shows in how the
# step grows, or, after a fail, in how each new input shares a step with one that went again.
_OLD_SECS = 2.0
_MOST_SPREADS = 8
_SECS_PER_ITEM, _SECS_PER_INPUT = 2e-4, 1e-7  # a few times what a full look costs

_FELLOW = Failure("it was in one step with a tuple that failed")


@dataclass(slots=True)
class Outcome:
    steps: list[MarkedStep] = field(default_factory=list)  # these take effect, in this order
    dropped: list[tuple[HeldEmit, Mask]] = field(default_factory=list)
    done: Places | None = None  # the inputs of whole steps
    lost_state: bool = False  # the process has changes that will never be committed


class Steps:
    def __init__(self, inputs: Inputs, message_timeout_secs: float) -> None:
        self._inputs = inputs
        self._patience = _TIMEOUTS_OF_PATIENCE * message_timeout_secs
        self._queue: deque[HeldEmit] = deque()  # all emits that have not left
        self._undecided: list[HeldEmit | MarkedStep] = []
        self._unended: MarkedStep | None = None
        self._queued_bytes = self._undecided_bytes = 0
        self._not_before = self._excused_at = 0.0
        self.due_at = math.inf  # when to `resolve`
        self.forget_process()

    def forget_process(self) -> None:
        self._endless, self._spreads = False, 0
        self._look_closely = False
        self.torn = 0  # rows that have left before the end of their step

    @property
    def is_empty(self) -> bool:
        return not (self._queue or self._undecided or self._unended)

    @property
    def needs_acks(self) -> bool:
        """If not, an ack is final at once."""
        return bool(self._undecided)

    @property
    def is_congested(self) -> bool:
        return self._queued_bytes > _CONGESTED_BYTES

    def is_old(self, now: float) -> bool:
        """The oldest open step is worth a close look."""
        return bool(self._undecided) and (
            self.is_congested or now - self._undecided[0].made_at > _OLD_SECS
        )

    def has_any_from(self, time: float) -> bool:
        """Whether anything that the process had made by then has yet to take effect."""
        oldest = [*islice(self._queue, 1), *self._undecided[:1], self._unended]
        return any(it and it.made_at <= time for it in oldest)

    # What the process makes

    def hold_anchored(self, emit: HeldEmit, parents: Places) -> None:
        held = self._inputs.held
        if isinstance(parents, slice):
            first, last = parents.start, parents.stop - 1
        else:
            first, last = (parents.min(), parents.max()) if len(parents) else (0, 0)
        emit.irregular = not 0 < first <= last
        emit.since = 0 if emit.irregular else held.serial_at(first)
        emit.until = held.serial_at(max(last, 0)) + 1
        self._undecided.append(emit)
        self._enqueue(emit)
        if emit.irregular or self._endless:
            self.look_again(closely=True)

    def hold_until_mark(self, emit: HeldEmit) -> None:
        self._step_under_way(emit.made_at).emits.append(emit)
        self._enqueue(emit)

    def keep_in_line(self, emit: HeldEmit) -> None:
        """It depends on nothing, but must not overtake."""
        self._enqueue(emit)
        self._accept(emit)
        self.look_again()

    def change(self, task: int, change: Change, now: float) -> None:
        self._step_under_way(now).changes.append((task, change))

    def mark(self, mark: Step, now: float) -> None:
        """Raises ProtocolError."""
        step, held = self._step_under_way(now), self._inputs.held
        if (named := sum(mark.inputs[1::2]) - sum(mark.inputs[::2])) > MAX_ROWS:
            raise ProtocolError(f"a step names over {MAX_ROWS:,} inputs", "E3")
        step.notify, self._unended = mark.notify, None
        if named:
            step.inputs, step.since, step.until = mark.inputs, min(mark.inputs), max(mark.inputs)
            step.irregular = len(held.refs[held.in_ranges(mark.inputs)]) != named
            if self.torn:
                self._inputs.released_early(int(step.until))
        self._undecided.append(step)
        self.look_again(closely=step.irregular)

    def excuse(self, now: float) -> None:
        """So far it is the worker that has kept the open steps waiting."""
        self._excused_at = now

    def look_again(self, closely: bool = False) -> None:
        self.due_at = 0.0 if self._inputs.failures else min(self.due_at, self._not_before)
        self._look_closely |= closely

    # What becomes of it

    def resolve(self, now: float, ending: Failure | None = None) -> Outcome:
        """With `ending`, the process is over, and the inputs of its open steps go again."""
        self.due_at, outcome = math.inf, Outcome()
        overdue = self._is_overdue(now)
        plain = not (self._inputs.failures or self._look_closely or ending or overdue)
        if not (plain and self._resolve_in_order(outcome)):
            self._resolve_fully(outcome, overdue, ending, now)
        if (step := self._unended) and (ending or outcome.lost_state):
            self._drop_step(step, outcome)
            self._unended, outcome.lost_state = None, True  # the rest of it may yet come
        elif step and overdue and self._is_overdue(now):
            outcome.steps.append(early := MarkedStep(now, emits=step.emits))
            step.emits, step.made_at = [], now
            self.torn += sum(emit.emit.count for emit in early.emits)
            for emit in early.emits:
                self._accept(emit)
        return outcome

    def take_released(self) -> Iterator[Outgoing]:
        while self._queue:
            head = self._queue[0]
            if out := head.take_head():
                yield out
            if not head.is_decided:
                return
            self._queued_bytes -= self._queue.popleft().size

    def accepted(self) -> list[Outgoing]:
        """What belongs to whole steps, and only waits for its turn."""
        return [out for emit in self._queue if (out := emit.accepted())]

    def _resolve_in_order(self, outcome: Outcome) -> bool:
        """The usual case: the oldest inputs are acked, and no later output names them."""
        held, items = self._inputs.held, self._undecided
        frontier = held.first_open()
        count = next((at for at, it in enumerate(items) if it.until > frontier), len(items))
        whole, rest = items[:count], items[count:]
        done = held.having(ACKED)
        if rest:
            reach = max(
                [held.serial_at(done[-1]) + 1 if len(done) else 0, *(it.until for it in whole)]
            )
            if any(it.since < reach or it.since == math.inf for it in rest):
                return False
        self._undecided = rest
        for item in whole:
            if isinstance(item, MarkedStep):
                self._accept_step(item, outcome)
            else:
                self._accept(item)
        if len(done):
            unbroken = done[-1] - done[0] == len(done) - 1
            outcome.done = slice(int(done[0]), int(done[-1]) + 1) if unbroken else done
        return True

    def _resolve_fully(
        self, outcome: Outcome, overdue: bool, ending: Failure | None, now: float
    ) -> None:
        inputs, items = self._inputs, self._undecided
        emits = [it for it in items if isinstance(it, HeldEmit)]
        steps = [it for it in items if isinstance(it, MarkedStep)]
        closure = Closure(inputs, emits, steps, lenient=self._endless)
        self._watch_for_endless(closure, steps, now)
        outcome.lost_state = closure.drops_state
        if ending or outcome.lost_state:
            closure.drop_open()
        elif items and (overdue or self._endless):
            closure.accept_open()
            inputs.released_early(int(max(it.until for it in items)))
        for emit in emits:
            if (rows := closure.rows_of(emit)) is None:
                self._accept(emit)
            else:
                self._decide(emit, *rows, outcome)
        waiting: set[HeldEmit | MarkedStep] = {it for it in emits if not it.is_decided}
        for step, (is_open, is_dropped) in zip(steps, closure.fate_of_steps()):
            if is_dropped:
                self._drop_step(step, outcome)
            elif is_open:
                waiting.add(step)
            else:
                self._accept_step(step, outcome)
        self._undecided = [it for it in items if it in waiting]
        if len(done := closure.done()):
            outcome.done = done
        if len(fellows := closure.fellows()):
            inputs.withdraw(fellows, ending or _FELLOW)
        self._look_closely = False
        cost = _SECS_PER_ITEM * len(self._undecided) + _SECS_PER_INPUT * inputs.held.count
        self._not_before = now + cost if cost > 0.002 and self._undecided else 0.0

    def _watch_for_endless(self, closure: Closure, steps: list[MarkedStep], now: float) -> None:
        """Notice a bolt whose steps could never be whole while its output is held back."""
        self._spreads += closure.spreads_from_revoked
        self._endless |= self._spreads > _MOST_SPREADS
        if self.is_old(now) and not self._endless:
            # It may be waiting for the ack of a tracked emit before it acks the input.
            awaits_ack = any(
                it.emit.first is not None and now - max(step.made_at, self._excused_at) > _OLD_SECS
                for step, (is_open, _) in zip(steps[:1], closure.fate_of_steps())
                for it in step.emits
                if is_open
            )
            self._endless = awaits_ack or closure.grows_after_acks()

    def _is_overdue(self, now: float) -> bool:
        oldest = self._undecided[0] if self._undecided else self._unended
        return self._undecided_bytes > _MOST_UNDECIDED_BYTES or (
            oldest is not None and now - max(oldest.made_at, self._excused_at) > self._patience
        )

    def _step_under_way(self, now: float) -> MarkedStep:
        self._unended = self._unended or MarkedStep(now)
        return self._unended

    def _enqueue(self, emit: HeldEmit) -> None:
        self._queue.append(emit)
        self._queued_bytes += (size := emit.size)
        self._undecided_bytes += size
        if self._undecided_bytes > _MOST_UNDECIDED_BYTES:
            self.due_at = 0.0

    def _accept(self, emit: HeldEmit) -> None:
        emit.accept()
        self._undecided_bytes -= emit.size
        if emit.emit.base is not None and not emit.irregular:
            self._spreads = 0

    def _decide(self, emit: HeldEmit, undecided: Mask, dropped: Mask, outcome: Outcome) -> None:
        if (dropped := emit.decide(undecided, dropped)).any():
            outcome.dropped.append((emit, dropped))
        if emit.is_decided:
            self._undecided_bytes -= emit.size

    def _accept_step(self, step: MarkedStep, outcome: Outcome) -> None:
        outcome.steps.append(step)
        self.torn = 0
        for emit in step.emits:
            self._accept(emit)

    def _drop_step(self, step: MarkedStep, outcome: Outcome) -> None:
        outcome.lost_state |= bool(step.changes)
        for emit in step.emits:
            every_row = np.ones(emit.emit.count, np.bool_)
            self._decide(emit, ~every_row, every_row, outcome)
