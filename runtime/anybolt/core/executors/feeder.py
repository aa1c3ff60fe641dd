"""Deciding what to send to a bolt, and when."""

import math

from anybolt.core.batch import Batch
from anybolt.core.executors.inbox import Inbox
from anybolt.core.executors.inputs import Inputs
from anybolt.core.executors.process import Process
from anybolt.core.executors.steps import Steps
from anybolt_bridge.messages import Flush, Heartbeat, Tick, Tuples

_HEARTBEAT_SECS = 1.0
_FIRST_FLUSH_GAP_SECS = 0.025
_LONGEST_FLUSH_GAP_SECS = 1.0
# How long a change of cohort waits for a bolt to settle what it holds. A join may never do so.
_FENCE_SECS = 0.5
_SMALLEST_BACKLOG = 256
_TRICKLE_SECS = 2.0
_RATE_MEMORY_SECS = 4.0
_ORIGIN_MASK = (1 << 53) - 1  # any language can hold such a number


class Feeder:
    def __init__(self, process: Process, inbox: Inbox, inputs: Inputs, steps: Steps) -> None:
        self._steps = steps
        self._process = process
        self._inbox = inbox
        self._inputs = inputs
        self._settings = process.settings
        self._tick_secs = process.settings.tick_tuple_freq_secs
        self._next_tick: float | None = None
        self._fence_until: float | None = None
        self._counting_since = self._acked_before = 0.0
        self._next_flush = 0.0
        self._flush_gap = _FIRST_FLUSH_GAP_SECS
        self.last_sent: Tuples | None = None  # a sample of its input, for the kit
        self.unflushed = False  # it has had input since its last flush
        self.wake_at = math.inf
        self.forget_process()

    def forget_process(self) -> None:
        self.cohort = self._cohort_from = 0  # that of its last input, and from which serial

    def stop_ticks(self) -> None:
        self._tick_secs = None

    def feed(
        self, stop_feeding: bool, stopping: bool, unprompted: bool, now: float
    ) -> list[tuple[Batch, int]]:
        """Send what is due. Return the batches that went, each with its first serial.

        `unprompted` allows ticks and heartbeats.
        """
        process, inbox, inputs = self._process, self._inbox, self._inputs
        self.wake_at = math.inf
        # While the topology drains, ticks that no tuple waits for could keep it from settling.
        if self._tick_secs and unprompted and (inputs.held.count or not stopping):
            self._tick(self._tick_secs, now)
        if inputs.settles_late and self._is_behind(now):
            stop_feeding, self.wake_at = True, min(self.wake_at, inputs.acked_at + _TRICKLE_SECS)
        sent, blocked = [], self._steps.is_congested or bool(inputs.retrier.outage)
        stop_feeding = stop_feeding or self._steps.is_congested
        while not stop_feeding and inbox.unread < inbox.pace.credit and (head := self._peek(now)):
            # After a stop no more is coming, so the queue bounds what the bolt can be left holding.
            if not (stopping or self._has_room()) or not self._may_follow(head, now):
                blocked = True
                break
            sent.append(self._deliver(head, now))
        blocked = blocked or (inputs.sink is not None and inputs.sink.waits_for_verdicts)
        if blocked and inputs.held.count and not inbox.unread:
            self.flush(now)
        if inputs.waiting and not stop_feeding:
            retry_at = inputs.sink.wake_at(now) if inputs.sink else inputs.retrier.wake_at()
            self.wake_at = min(self.wake_at, retry_at if retry_at > now else math.inf)
        if unprompted and not process.owed and now - process.answered_at >= _HEARTBEAT_SECS:
            process.ask(Heartbeat(), now)
        return sent

    def flush(self, now: float) -> None:
        """Ask the bolt to settle what it holds: at once after new input, then ever less often."""
        if now >= self._next_flush and not self._process.owes(Flush):
            self._process.ask(Flush(), now)
            self.unflushed = False
            self._next_flush = now + self._flush_gap
            self._flush_gap = min(2 * self._flush_gap, _LONGEST_FLUSH_GAP_SECS)
        if self._next_flush > now:
            self.wake_at = min(self.wake_at, self._next_flush)

    def skip_flush(self) -> None:
        self.unflushed = False

    def _tick(self, seconds: float, now: float) -> None:
        if self._next_tick is None:
            self._next_tick = now + seconds
        elif now >= self._next_tick:
            self._next_tick += seconds * (1 + (now - self._next_tick) // seconds)
            if not self._process.owes(Tick):
                self._process.ask(Tick(seconds), now)
        self.wake_at = self._next_tick

    def _is_behind(self, now: float) -> bool:
        """A bolt that reads at once and queues the work itself must not be sent more than it can
        do in time. This lasts only while its acks keep coming, since a join may need more input."""
        held, acked = self._inputs.held.count, self._process.stats.acked
        if not held:
            self._counting_since, self._acked_before = now, acked
        elapsed, done = now - self._counting_since, acked - self._acked_before
        if elapsed > _RATE_MEMORY_SECS:
            self._counting_since += elapsed / 2
            self._acked_before += done / 2
        return (
            held > _SMALLEST_BACKLOG
            and now < self._inputs.acked_at + _TRICKLE_SECS
            and held * elapsed > done * self._settings.message_timeout_secs / 3
        )

    def _has_room(self) -> bool:
        inputs, cap = self._inputs, self._settings.max_unsettled_bytes
        if inputs.held.size >= cap and not self._inbox.unread and not inputs.has_acked:
            # Storm lets a bolt ignore tuples that nobody tracks, so those must not stall it.
            inputs.drop_untracked(not self._process.extended)
            self._steps.look_again(closely=True)
        return inputs.held.size < cap

    def _may_follow(self, batch: Batch, now: float) -> bool:
        """Tuples that are retried to find a bad one must not share a call with any others."""
        if batch.cohort == self.cohort or self._inputs.sink:
            return True
        if self._inbox.unread:
            return False
        held = self._inputs.held
        # Wait only for the last cohort's tuples. Older ones were waited for once already.
        if len(held.refs[held.in_range(self._cohort_from, held.next_serial)]):
            if self.unflushed or self._process.owes(Flush):
                return False
            self._fence_until = self._fence_until or now + _FENCE_SECS
            if self._inputs.settles_late and now < self._fence_until:
                self.wake_at = min(self.wake_at, self._fence_until)
                return False
        self._fence_until = None
        self.cohort, self._cohort_from = batch.cohort, held.next_serial
        return True

    def _peek(self, now: float) -> Batch | None:
        """What goes next. Tuples that go again are ahead of the queue."""
        inputs, queue = self._inputs, self._inbox.queue
        if inputs.sink:
            return inputs.sink.peek(inputs.held.count > 0, now)
        fresh = queue[0] if queue and inputs.retrier.allowance(1) else None
        again = inputs.retrier.peek(now, fresh is not None) if inputs.retrier.waiting else None
        return again or fresh

    def _deliver(self, head: Batch, now: float) -> tuple[Batch, int]:
        inbox, inputs, after, again = self._inbox, self._inputs, None, head.tries is not None
        if inputs.sink:
            again = inputs.sink.was_sent(head)
            batch, after = inputs.sink.take(inbox.pace.credit)
            inbox.bypassed(batch, now)
        elif head.tries:
            batch = inputs.retrier.take(inbox.pace.credit)
            inbox.bypassed(batch, now)
        else:
            batch = inbox.take(inputs.retrier.allowance(head.count))
        rows, first = batch.rows, inputs.add(batch, again, now)
        sender = (batch.component, batch.stream, batch.source_task)
        tuples = Tuples(batch.task, *sender, first, rows.count, rows.columns)
        if batch.origin:
            tuples.origin = hash(batch.origin) & _ORIGIN_MASK
        if inputs.sink:
            tuples.number, tuples.after = batch.number, after
        self._process.ask(tuples, now, batch.task, first, rows.count)
        self.unflushed, self.last_sent = True, tuples
        self._next_flush, self._flush_gap = 0.0, _FIRST_FLUSH_GAP_SECS
        return batch, first
