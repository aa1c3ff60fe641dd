"""Deciding what to send to a bolt, and when."""

import math

from anybolt.core.batch import Batch
from anybolt.core.executors.executor import Executor
from anybolt_bridge.messages import Flush, Heartbeat, Tick, Tuples

_HEARTBEAT_SECS = 1.0
_FIRST_FLUSH_GAP_SECS = 0.025
_LONGEST_FLUSH_GAP_SECS = 1.0
# How long a change of cohort waits for a bolt to settle what it holds. A join may never do so.
_FENCE_SECS = 0.5
_MOST_UNCOMMITTED = 256  # state messages that wait for the disk
_SMALLEST_BACKLOG = 256
_TRICKLE_SECS = 2.0
_RATE_MEMORY_SECS = 4.0


class Feeder:
    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._next_tick: float | None = None
        self._fence_until: float | None = None
        self._counting_since = self._acked_before = 0.0
        self._next_flush = 0.0
        self._flush_gap = _FIRST_FLUSH_GAP_SECS
        self.unflushed = False  # it has had input since its last flush
        self.wake_at = math.inf

    def feed(self, now: float, jammed: bool, stopping: bool) -> list[tuple[Batch, int]]:
        """Send what is due. Return the batches that went, each with its first serial."""
        executor, inbox = self._executor, self._executor.inbox
        self.wake_at = math.inf
        if (seconds := executor.settings.tick_tuple_freq_secs) and not executor.cleaned:
            self._tick(seconds, now)
        jammed = jammed or len(executor.uncommitted) > _MOST_UNCOMMITTED
        if executor.settles_late and self._is_behind(now):
            jammed, self.wake_at = True, min(self.wake_at, executor.acked_at + _TRICKLE_SECS)
        sent = []
        while not jammed and inbox.can_send:
            # After a stop no more is coming, so the queue bounds what the bolt can be left holding.
            if not (stopping or self._has_room()) or not self._may_follow(inbox.queue[0], now):
                if not inbox.unread and executor.held.count:
                    self.flush(now)
                break
            sent.append((batch := inbox.take(), executor.held.next_serial))
            self._deliver(batch, now)
        if not executor.owed and now - executor.answered_at >= _HEARTBEAT_SECS:
            executor.ask(Heartbeat(), now)
        return sent

    def flush(self, now: float) -> None:
        """Ask the bolt to settle what it holds: at once after new input, then ever less often."""
        if now >= self._next_flush and not self._executor.owes(Flush):
            self._executor.ask(Flush(), now)
            self.unflushed = False
            self._next_flush = now + self._flush_gap
            self._flush_gap = min(2 * self._flush_gap, _LONGEST_FLUSH_GAP_SECS)
        if self._next_flush > now:
            self.wake_at = min(self.wake_at, self._next_flush)

    def _tick(self, seconds: float, now: float) -> None:
        if self._next_tick is None:
            self._next_tick = now + seconds
        elif now >= self._next_tick:
            self._next_tick += seconds * (1 + (now - self._next_tick) // seconds)
            if not self._executor.owes(Tick):
                self._executor.ask(Tick(seconds), now)
        self.wake_at = self._next_tick

    def _is_behind(self, now: float) -> bool:
        """A bolt that reads at once and queues the work itself must not be sent more than it can
        do in time. This lasts only while its acks keep coming, since a join may need more input."""
        executor = self._executor
        held, acked = executor.held.count, executor.stats.acked
        if not held:
            self._counting_since, self._acked_before = now, acked
        elapsed, done = now - self._counting_since, acked - self._acked_before
        if elapsed > _RATE_MEMORY_SECS:
            self._counting_since += elapsed / 2
            self._acked_before += done / 2
        return (
            held > _SMALLEST_BACKLOG
            and now < executor.acked_at + _TRICKLE_SECS
            and held * elapsed > done * executor.settings.message_timeout_secs / 3
        )

    def _has_room(self) -> bool:
        held, cap = self._executor.held, self._executor.settings.max_unsettled_bytes
        if held.size >= cap and not self._executor.inbox.unread and not self._executor.has_acked:
            # Storm lets a bolt ignore tuples that nobody tracks, so those must not stall it.
            places = held.everything()
            held.remove(places[held.refs[places] == 0])
        return held.size < cap

    def _may_follow(self, batch: Batch, now: float) -> bool:
        """A cohort of suspects has the executor to itself."""
        executor = self._executor
        if batch.cohort == executor.cohort:
            return True
        if executor.inbox.unread:
            return False
        held = executor.held
        # What outlasted the last change of cohort is not waited for again.
        if len(held.refs[held.in_range(executor.cohort_from, held.next_serial)]):
            if self.unflushed or executor.owes(Flush):
                return False
            self._fence_until = self._fence_until or now + _FENCE_SECS
            if executor.settles_late and now < self._fence_until:
                self.wake_at = min(self.wake_at, self._fence_until)
                return False
        self._fence_until = None
        executor.cohort, executor.cohort_from = batch.cohort, held.next_serial
        return True

    def _deliver(self, batch: Batch, now: float) -> None:
        executor, rows = self._executor, batch.rows
        position = executor.tally.delivered
        first = executor.held.add(batch.refs, batch.edges, rows.row_bytes, position, now)
        executor.tally.delivered += rows.count
        executor.stats.add_received(batch.task, batch.component, batch.stream, rows.count)
        tuples = Tuples(
            batch.task,
            batch.component,
            batch.stream,
            batch.source_task,
            first,
            rows.count,
            rows.columns,
        )
        executor.ask(tuples, now, batch.task, first, rows.count)
        executor.had_untracked |= not batch.refs[0]
        self.unflushed = True
        self._next_flush, self._flush_gap = 0.0, _FIRST_FLUSH_GAP_SECS
