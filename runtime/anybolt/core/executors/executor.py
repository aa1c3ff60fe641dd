"""An executor: one process after another that hosts some tasks of a component."""

import math
from collections.abc import Callable, Mapping
from typing import Final

import numpy as np
from msgspec.structs import replace

from anybolt.core.arrays import Indexes, Refs, has_tree
from anybolt.core.batch import Batch
from anybolt.core.executors.feeder import Feeder
from anybolt.core.executors.inbox import Inbox
from anybolt.core.executors.inputs import Inputs
from anybolt.core.executors.origins import Origins
from anybolt.core.executors.process import Phase, Process
from anybolt.core.executors.recorded import Recorded
from anybolt.core.executors.retries import Outage, Retrier
from anybolt.core.executors.source import Source
from anybolt.core.executors.stats import Stats
from anybolt.core.executors.steps import Steps
from anybolt.core.executors.timing import Timing
from anybolt.core.executors.unreplayed import Unreplayed
from anybolt.core.lifecycle import Orders
from anybolt.core.records import Origin, TaskRecord
from anybolt.topology.model import Component, Topology
from anybolt.topology.traits import Traits
from anybolt_bridge import messages as m
from anybolt_bridge.lag import LAG_METRIC

_MANY_TUPLES = 32


class Executor:
    """Owns a process, its inbox, its inputs and its roots, and makes changes that span them."""

    def __init__(
        self,
        topology: Topology,
        component: Component,
        tasks: tuple[int, ...],
        inbox: Inbox,
        records: Mapping[int, TaskRecord],
        new_cohort: Callable[[], int],
        unreplayed: Unreplayed,
    ) -> None:
        traits = Traits(topology, component)
        self.component: Final = component
        self.name: Final = component.name
        self.is_spout: Final = component.role == "spout"
        self.title: Final = f"{component.role} {component.name!r}"  # as messages call it
        self.settings: Final = topology.settings(component)
        self.has_finite_input: Final = traits.has_finite_input
        self.stats: Final = Stats()
        self.inbox: Final = inbox
        self.process: Final = Process(component, self.settings, self.stats)
        self._max_retries = retries = traits.retry_limit
        self.inputs: Final = Inputs(self.stats, retries, new_cohort)
        self.steps: Final = Steps(self.inputs, self.settings.message_timeout_secs)
        self.feeder: Final = Feeder(self.process, inbox, self.inputs, self.steps)
        retried = not self.is_spout or traits.max_retries is not None
        self.source: Final = Source(
            self.process,
            tasks,
            Retrier(retries, new_cohort),
            unreplayed,
            retried,
            topology.state is not None,
        )
        self.recorded: Final = Recorded(self.inputs, records, tasks)
        self.timing: Final = Timing(self.process, self.inputs.held, self.recorded.at_start)
        self.origins: Final = Origins(self.process, self.source, topology.task_ids()[self.name][0])
        # Short names for what is read most.
        self.held: Final = self.inputs.held
        self.outbox: Final = self.process.outbox
        self.owed: Final = self.process.owed
        self.tasks = tasks
        self.cleaned = False  # it has been asked to clean up, or will not be
        self.wake_at = 0.0  # when `drive` is next due, if nothing happens before
        self._has_news = True
        self.may_start_over: Final = traits.may_start_over
        self._is_checkpointed = topology.state is not None
        self._stays_away = self._keeps_position = self._had_state = False
        self.has_cleanup_output = False  # some of what it emitted in its cleanup has left
        self.is_closed = False  # numbered tuples were left to the next run, and none may pass them

    @property
    def is_cleaning(self) -> bool:
        return self.process.owes(m.Cleanup)

    @property
    def at_rest(self) -> bool:
        """It has no work, though it may hold tuples."""
        return not self.inbox.queued and all(
            owed.kind is m.Heartbeat or owed.kind is m.Tick for owed in self.owed
        )

    @property
    def is_settled(self) -> bool:
        """Nothing would be lost if it ended now."""
        phase = self.process.phase
        return (
            self.at_rest
            and not self.source.pending
            and not self.inputs.waiting
            and self.steps.is_empty
            and not (self.source.has_verdicts and phase is not Phase.GONE)
            and not (self.feeder.unflushed and phase is Phase.RUNNING)
            and (not self.held.count or (self.inputs.never_settles and not self.held.keeps_values))
        )

    @property
    def has_memory_to_lose(self) -> bool:
        """Its process may keep in memory what it got from tuples that nobody will replay."""
        cleaned_up = self.cleaned and not self.is_cleaning
        beyond_replay = self.inputs.has_acked or self.inputs.had_untracked
        return beyond_replay and not (self.component.stateless or cleaned_up)

    @property
    def outage(self) -> Outage | None:
        inputs = self.inputs
        return (inputs.sink or inputs.retrier).outage or self.source.retrier.outage

    @property
    def backlog(self) -> int:
        """The tuples that wait for it. Those that a bolt has read and chooses to hold do not."""
        at_work = self.held.count + self.source.pending if self.outage else self.inbox.unread
        retrying = 0 if self.outage else self.source.retrier.waiting
        return self.inbox.queued + self.inputs.waiting + at_work + retrying

    @property
    def work_ahead_secs(self) -> float:
        """About how long a bolt can go on with what it has been sent, if that is many tuples."""
        ahead = min(self.inbox.unread, self.held.count)
        return ahead * self.inbox.pace.secs_per_tuple if ahead >= _MANY_TUPLES else 0.0

    @property
    def may_repeat(self) -> int:
        """How many of the tuples that it has emitted a new process might emit again."""
        source = self.source
        if self.process.marks_steps:
            return self.steps.torn
        if not (self.is_spout and source.is_retried) or self._keeps_position:
            return 0
        starts_over = self.may_start_over and not (self.has_state or self.cleaned)
        return source.emitted_rows if starts_over else source.unheard

    @property
    def cleans_up_again(self) -> bool:
        """If it is lost now, a new process can do its cleanup from the stored state."""
        return self._is_checkpointed and not self.is_spout and self.is_cleaning

    @property
    def has_state(self) -> bool:
        return self._had_state or self.process.saved_state or self.process.had_state

    @property
    def awaits_checkpoint(self) -> bool:
        sink = self.inputs.sink
        return self.source.awaits_checkpoint or (sink is not None and sink.awaits_checkpoint)

    @property
    def is_stalled_by_checkpoint(self) -> bool:
        """Nothing more will move here until there has been one."""
        if sink := self.inputs.sink:
            return sink.awaits_checkpoint and sink.is_full(self.inbox.pace.credit)
        return self.source.awaits_checkpoint and self.source.blocked

    def has_input_from(self, time: float) -> bool:
        """Whether any tuple that had come by then, or a root that may go again, is unfinished."""
        if self.source.retrier.waiting or self.source.open_requests.has_any_from(time):
            return True
        if self.inbox.has_any_from(time):
            return True
        return self.inputs.has_any_from(time) and not self.is_settled

    def origin_of(self, emit: m.Emit) -> Origin | None:
        """Unless it inherits one.

        What a cleanup emits, or a new window process that finishes one, has none and so moves no
        watermark: other tasks may have earlier times to come.
        """
        if not self.origins.traced or self.cleaned:
            return None
        is_resuming = self.timing.declared and self.process.phase is Phase.STARTING
        return None if is_resuming else self.origins.of_loose(emit)

    def trace_origins(self) -> None:
        self.origins.trace()
        self.held.note_arrivals()

    def cut(self) -> None:
        self.source.cut()
        if self.inputs.sink:
            self.inputs.sink.cut()

    def checkpoint_counts(self, now: float) -> None:
        self.source.checkpoint_counts(now)
        if self.inputs.sink:
            self.inputs.sink.checkpoint_counts()
        self.wake()

    def records(self) -> dict[int, TaskRecord]:
        """For a checkpoint."""
        if self._stays_away:
            return self.recorded.at_start
        holding = self.held.count > 0 or self.is_closed
        is_plain = self.process.phase is Phase.RUNNING and not self.inputs.sink
        if is_plain and self.is_settled and not holding:
            self.recorded.note_none_left()
        records = self.recorded.current(
            self.tasks, holding, self.may_repeat, self.has_memory_to_lose
        )
        return {task: replace(it, times=self.timing.record(task)) for task, it in records.items()}

    def greeted(self, greeting: m.Greeted) -> None:
        self.process.greeted(greeting)
        self.origins.greeted(greeting)
        self._keeps_position = greeting.steps
        if greeting.exact:
            self.recorded.start_sink(self._max_retries)

    def take_outage_for_poison(self) -> None:
        inputs = self.inputs
        (inputs.retrier if inputs.retrier.outage else self.source.retrier).take_for_poison()

    def note_cleanup_output(self) -> None:
        self.has_cleanup_output = True

    def give_up(self) -> list[Batch]:
        """Return all that waits for it."""
        batches = [*self.inputs.give_up(), *self.inbox.drain()]
        self.is_closed |= any(batch.number for batch in batches)
        return batches

    def stay_away(self) -> None:
        """This run has no use for it, so no process is started."""
        self._stays_away = True
        self.process.reset(Phase.GONE)
        self.source.stay_away()

    def keep_first_task(self) -> None:
        self.tasks = self.tasks[:1]
        self.source.start_over(self.tasks)

    def said(self, event: m.Event) -> None:
        self._has_news = True
        self.process.said(event)
        if type(event) is m.Metrics and event.name == LAG_METRIC and self.is_spout:
            self.source.unread_input.reported(event)

    def answered(self, count: int, now: float) -> None:
        """The process has synced this many commands."""
        for _ in range(min(count, len(self.owed))):
            owed = self.owed[0]
            if owed.kind is m.Tuples:
                self.inbox.was_read(owed.count, now)
                self.inputs.was_read(owed.first + owed.count)
            elif owed.kind is m.Start:
                self.inbox.pace.start(now)
                self.timing.started()
            elif owed.kind is m.Watermark:
                self.timing.answered()
            else:
                self.source.answered(owed, now)
            self.process.answered(now)

    def lose_process(self, reason: str, now: float) -> None:
        finished, self._had_state = self.source.is_finished, self.has_state
        self.cleaned &= not self.cleans_up_again
        self.process.reset(Phase.GONE if finished or self.cleaned else Phase.DOWN)
        self.inbox.reset(now)
        self.inputs.forget_process()
        self.steps.forget_process()
        self.feeder.forget_process()
        self.timing.forget_process()
        self.origins.forget_process()
        if not finished:
            self.source.start_over(self.tasks)
        self.stats.note_error(reason)
        self.wake_at = 0.0

    def clean_up(self, exhausted: bool, now: float) -> None:
        if self.process.phase is Phase.RUNNING and not self.cleaned:
            self.cleaned = True
            self.wake()
            self.feeder.stop_ticks()
            self.timing.send(now)
            self.process.ask(m.Cleanup(exhausted), now)

    def wake(self) -> None:
        """Something has happened that may make a command due."""
        self._has_news = True

    def is_due(self, now: float) -> bool:
        return self._has_news or now >= self.wake_at or self.inbox.queued > 0

    def drive(
        self, orders: Orders, stop_feeding: bool, stop_reading: bool, retry_at: float, now: float
    ) -> list[tuple[Batch, int]]:
        """Send what is due. Return the batches that left the inbox, each with its first serial."""
        process, source, delivered = self.process, self.source, []
        self.wake_at, self._has_news = retry_at, stop_feeding  # look again once there is room
        # Until all have started, even a spout that emits unprompted moves no tuple.
        too_early = self.is_spout and not (orders.active or orders.flushing)
        if self.is_spout:
            stop_reading = source.unread_input.must_pause(stop_reading, source.rows_asked)
        process.pause(stop_reading or too_early, now)
        if self.is_spout or source.has_verdicts:
            source.catch_up(stop_feeding, now)
        if process.phase is not Phase.RUNNING or process.condemned:
            self.cleaned |= orders.clean == self.name and process.is_excused
            return []
        if self.is_spout:
            delivered = self._deliver_answers(now) if self.inbox.queued else []
            if self.origins.traced and orders.active:
                self.origins.send_due(now)
            self.wake_at = min(retry_at, source.ask_for_tuples(orders.active, stop_feeding, now))
        else:
            stopping = orders.ending and not orders.active
            unprompted = not (orders.frozen or orders.starting)
            delivered = self.feeder.feed(stop_feeding or orders.starting, stopping, unprompted, now)
            self.wake_at = min(retry_at, self.feeder.wake_at)
            if not (stop_feeding or orders.starting or self.cleaned):
                self.timing.send_if_due(now)
        if orders.clean == self.name:
            self.clean_up(orders.exhausted, now)
        if orders.frozen and self.is_settled and not self.owed:
            process.pause(True, now)
        return delivered

    def fill_sink(self) -> list[Batch]:
        """Move the queue to an exact sink's outbox, if that has room. Return what moved."""
        sink, inbox = self.inputs.sink, self.inbox
        if sink is None or sink.is_full(inbox.pace.credit):
            return []
        for batch in (batches := inbox.drain()):
            sink.put(batch)
        return batches

    def flush(self, ending: bool, now: float) -> float:
        """Ask a bolt at rest for what it has kept back. Return when to ask again."""
        has_work = self.held.count or (self.feeder.unflushed and ending)
        if not (has_work and self.process.phase is Phase.RUNNING and self.at_rest):
            return math.inf
        if self.cleaned:
            self.feeder.skip_flush()
            return math.inf
        self.feeder.flush(now)
        return self.feeder.wake_at

    def renew_waiting(self, last_renewal: float, timeout: float, now: float) -> list[Refs]:
        """The trees of the tuples whose turn has not come, unless the process is stuck."""
        process, held = self.process, self.held
        if not (process.take_progress() or process.paused) and self.inbox.unread:
            return []
        # While it is not read from, its acks may be in the pipe.
        trees = [held.renew(held.everything(), now)] if process.paused else []
        trees += self.inputs.renew_backlog(last_renewal, timeout, now)
        if process.paused or any(map(len, trees)):
            self.steps.excuse(now)
        trees += self.inbox.queued_before(last_renewal)
        for owed in self.owed:
            if owed.kind is m.Tuples and owed.sent_at < last_renewal:
                trees.append(held.renew(held.in_range(owed.first, owed.first + owed.count), now))
        return trees

    def expire_held(self, timeout: float, now: float) -> Indexes:
        """Return the tracked tuples that have timed out here."""
        before = self.held.count
        expired = self.inputs.expire(timeout, not self.process.extended, now)
        if len(expired) and self.inbox.unread:
            self.process.mark_overdue(now)
        if not self.steps.is_empty:  # what it holds back may be overdue, or have lost its parents
            self.steps.look_again(closely=self.held.count != before or self.steps.is_old(now))
        return expired

    def _deliver_answers(self, now: float) -> list[tuple[Batch, int]]:
        """A spout's only input is the answers to its calls. It holds none, so all have serial 1."""
        answers = self.inbox.drain()
        for batch in answers:
            if (rows := batch.rows.take(np.flatnonzero(has_tree(batch.refs)))).count:
                sender = (batch.component, batch.stream, batch.source_task)
                self.process.ask(m.Tuples(batch.task, *sender, 1, rows.count, rows.columns), now)
        return [(batch, 1) for batch in answers]
