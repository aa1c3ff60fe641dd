"""An executor: one process after another that hosts some tasks of a component."""

import math
from collections.abc import Callable
from typing import Final

import numpy as np

from anybolt.core.arrays import Refs
from anybolt.core.batch import Batch
from anybolt.core.executors.feeder import Feeder
from anybolt.core.executors.inbox import Inbox
from anybolt.core.executors.inputs import AckProgress, Inputs
from anybolt.core.executors.process import Phase, Process
from anybolt.core.executors.retries import retrier_for
from anybolt.core.executors.source import Source
from anybolt.core.executors.stats import Stats
from anybolt.core.lifecycle import Orders
from anybolt.topology.model import Component, Topology
from anybolt_bridge import messages as m


class Executor:
    """Owns a process, its inbox, its inputs and its roots, and makes changes that span them."""

    def __init__(
        self,
        topology: Topology,
        component: Component,
        tasks: tuple[int, ...],
        inbox: Inbox,
        progress: AckProgress,
        new_cohort: Callable[[], int],
    ) -> None:
        self.component: Final = component
        self.name: Final = component.name
        self.is_spout: Final = component.role == "spout"
        self.title: Final = f"{component.role} {component.name!r}"  # as messages call it
        self.settings: Final = topology.settings(component)
        self.stats: Final = Stats()
        self.inbox: Final = inbox
        self.process: Final = Process(component, self.settings, self.stats)
        self.inputs: Final = Inputs(progress, self.stats)
        self.feeder: Final = Feeder(self.process, inbox, self.inputs)
        retrier = retrier_for(topology, component, new_cohort)
        self.source: Final = Source(self.process, tasks, retrier)
        # Short names for what is read most.
        self.held: Final = self.inputs.held
        self.outbox: Final = self.process.outbox
        self.owed: Final = self.process.owed
        self.tasks = tasks
        self.cleaned = False  # it has been asked to clean up, or will not be
        self.wake_at = 0.0  # when `drive` is next due, if nothing happens before
        self._has_news = True

    @property
    def is_cleaning(self) -> bool:
        return self.process.owes(m.Cleanup)

    @property
    def at_rest(self) -> bool:
        """It has no work, though it may hold tuples."""
        return (
            not self.inbox.queued
            and not self.inputs.uncommitted
            and all(owed.kind is m.Heartbeat or owed.kind is m.Tick for owed in self.owed)
        )

    @property
    def is_settled(self) -> bool:
        """Nothing would be lost if it ended now."""
        phase = self.process.phase
        return (
            self.at_rest
            and not self.source.pending
            and not (self.source.has_verdicts and phase is not Phase.GONE)
            and not (self.feeder.unflushed and phase is Phase.RUNNING)
            and (not self.held.count or self.inputs.never_settles)
        )

    @property
    def has_memory_to_lose(self) -> bool:
        """Its process may keep in memory what it got from tuples that nobody will replay."""
        cleaned_up = self.cleaned and not self.is_cleaning
        beyond_replay = self.inputs.has_acked or self.inputs.had_untracked
        return beyond_replay and not (self.component.stateless or cleaned_up)

    def keep_first_task(self) -> None:
        self.tasks = self.tasks[:1]
        self.source.start_over(self.tasks)

    def said(self, event: m.Event) -> None:
        self._has_news = True
        self.process.said(event)

    def answered(self, count: int, now: float) -> None:
        """The process has synced this many commands."""
        for _ in range(min(count, len(self.owed))):
            owed = self.owed[0]
            if owed.kind is m.Tuples:
                self.inbox.was_read(owed.count, now)
                self.inputs.was_read(owed.first + owed.count)
            elif owed.kind is m.Start:
                self.inbox.pace.start(now)
            else:
                self.source.answered(owed, now)
            self.process.answered(now)

    def lose_process(self, reason: str, now: float) -> None:
        finished = self.source.is_finished
        self.process.reset(Phase.GONE if finished or self.cleaned else Phase.DOWN)
        self.inbox.reset(now)
        self.inputs.forget_process()
        self.feeder.forget_process()
        if not finished:
            self.source.start_over(self.tasks)
        self.stats.note_error(reason)
        self.wake_at = 0.0

    def clean_up(self, exhausted: bool, now: float) -> None:
        if self.process.phase is Phase.RUNNING and not self.cleaned:
            self.cleaned = True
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
        process.pause(stop_reading or too_early, now)
        source.catch_up(stop_feeding, now)
        if process.phase is not Phase.RUNNING:
            self.cleaned |= orders.clean == self.name and process.is_excused
            return []
        if self.is_spout:
            delivered = self._deliver_answers(now) if self.inbox.queued else []
            self.wake_at = min(retry_at, source.ask_for_tuples(orders.active, stop_feeding, now))
        else:
            stopping = orders.ending and not orders.active
            delivered = self.feeder.feed(stop_feeding, stopping, not self.cleaned, now)
            self.wake_at = min(retry_at, self.feeder.wake_at)
        if orders.clean == self.name:
            self.clean_up(orders.exhausted, now)
        return delivered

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
        trees += self.inbox.queued_before(last_renewal)
        trees += self.inputs.renew_backlog(last_renewal, timeout, now)
        for owed in self.owed:
            if owed.kind is m.Tuples and owed.sent_at < last_renewal:
                trees.append(held.renew(held.in_range(owed.first, owed.first + owed.count), now))
        return trees

    def expire_held(self, timeout: float, now: float) -> bool:
        """Return whether a tracked tuple has timed out here."""
        expired = self.inputs.expire(timeout, now)
        if expired and self.inbox.unread:
            self.process.mark_overdue(now)
        return expired

    def _deliver_answers(self, now: float) -> list[tuple[Batch, int]]:
        """A spout's only input is the answers to its calls. It holds none, so all have serial 1."""
        answers = self.inbox.drain()
        for batch in answers:
            if (rows := batch.rows.take(np.flatnonzero(batch.refs))).count:
                sender = (batch.component, batch.stream, batch.source_task)
                self.process.ask(m.Tuples(batch.task, *sender, 1, rows.count, rows.columns), now)
        return [(batch, 1) for batch in answers]
