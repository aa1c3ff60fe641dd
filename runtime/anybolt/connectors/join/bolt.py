"""The built-in bolt `join`: when the matcher runs, and in which calls."""

import math
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from anybolt.connectors.exits import or_exit
from anybolt.connectors.handshake import options_in, setting
from anybolt.connectors.join.matcher import Arrival, Matcher
from anybolt.connectors.join.spec import LATE, JoinOptions, Side
from anybolt.connectors.join.stored import Unusable
from anybolt.connectors.time_columns import Times, times_in
from anybolt_client import Batch, TimedBolt, late_reason

_SHORTEST_SLEEP_SECS, _LONGEST_SLEEP_SECS = 0.05, 3600
_KINDS = {str: "text", int: "a number", float: "a number"}


class Join(TimedBolt):
    auto_ack = False

    def initialize(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        self._options = options = options_in(conf, JoinOptions)
        sides = [
            Side(source, stream, context["source->stream->fields"][source][stream])
            for source, streams in context["source->stream->grouping"].items()
            for stream in streams
        ]
        self._side_of = {side[:2]: number for number, side in enumerate(sides)}
        self._first_keys: dict[int, list[tuple[str, Any]]] = {}  # by side: names and values
        frame_bytes = setting(conf, "max_frame_bytes")
        try:
            self._matcher = Matcher(options, sides, self.state, frame_bytes, self._emit_results)
        except Unusable as error:
            self.abort_run(str(error))
        self._matcher.convert_old_rows(time.time())
        self._latest = -math.inf
        if options.time:
            self.declare_timing(options.lateness, options.idle_secs, in_order=False)
            return
        self.declare_timing()
        # The clock resumes at the last arrival, so rows do not expire while the run is stopped.
        self._clock_zero = time.monotonic() - max(self._matcher.latest, 0)
        self._set_alarm()

    def process_columns(self, batch: Batch) -> None:
        """A call that fails a tuple may not change state, so the rest of the work comes after."""
        side = self._side_of[batch.component, batch.stream]
        if side not in self._first_keys:
            self._note_first_key(side, batch)
        if field := self._options.times[side]:
            times = times_in(batch.column(field), field)
        else:
            times = Times(np.full(len(batch), self._clock()), {})
        arrival = self._matcher.sort_out(side, batch.columns, times)
        if field:
            self.report_times(batch, times.packed(), int(arrival.late.sum()))
        self._refuse(batch, arrival)
        self.call_next(partial(self._add, batch, self._matcher.add(arrival), 0))

    def _note_first_key(self, side: int, batch: Batch) -> None:
        """Text never equals a number, and nothing else would say why there are no pairs."""
        fields = self._options.keys[side]
        key = next((it for it in zip(*map(batch.column, fields)) if None not in it), None)
        if key is None:
            return
        self._first_keys[side] = [
            (f"{field!r} of {batch.component}", value) for field, value in zip(fields, key)
        ]
        for pair in zip(self._first_keys.get(0, ()), self._first_keys.get(1, ())):
            if {_KINDS.get(type(value)) for _, value in pair} == {"text", "a number"}:
                left, right = (f"{name} is {_KINDS[type(it)]} ({it!r:.40})" for name, it in pair)
                fix = "Such keys never match: convert one in an earlier bolt"
                self.log(f"the key {left}, but {right}. {fix}", "warn")

    def _refuse(self, batch: Batch, arrival: Arrival) -> None:
        for row, why in arrival.mistakes.items():
            self.fail(batch[row], why, "never", alone=True)
        if arrival.late.any() and not self.late_is_read():
            late = [batch[row] for row in np.flatnonzero(arrival.late).tolist()]
            gone = self._matcher.partners_gone(arrival.side)
            assert gone is not None
            reason = late_reason(gone, "the other side's tuples have left the join")
            self.fail(late, reason, "never", alone=True)

    @or_exit()
    def _add(self, batch: Batch, parts: Iterator[int], start: int) -> None:
        was_empty = self._matcher.earliest == math.inf
        stop = next(parts)
        self.ack(batch[start:stop])
        if stop < len(batch):
            self.extend(batch[stop:])
            self.call_next(partial(self._add, batch, parts, stop))
        if was_empty and not self._options.time:
            self._set_alarm()

    def _emit_results(self, columns: list[list[Any]], stream: str) -> None:
        if stream != LATE or self.late_is_read():
            self.emit_roots(columns, stream)

    def process_watermark(self, watermark: float, latest: float) -> float:
        self._latest = latest
        horizon = self._matcher.horizon(watermark)
        self._expire(horizon)
        return horizon

    def cleanup(self) -> None:
        if self.input_ended and not self._options.is_endless:
            self.call_next(partial(self._expire, math.inf))

    @or_exit()
    def _expire(self, horizon: float) -> None:
        """Each part has a call of its own, so that it can be sent before the next is made."""
        self._matcher.expire(horizon, self._latest)
        if self._matcher.earliest < horizon:
            self.call_next(partial(self._expire, horizon))
        elif not self._options.time:
            self._set_alarm()

    def _clock(self) -> float:
        return time.monotonic() - self._clock_zero

    def _set_alarm(self) -> None:
        if (earliest := self._matcher.earliest) < math.inf and not self._options.is_endless:
            secs = earliest + self._options.reach - self._clock()
            self.call_later(min(max(secs, _SHORTEST_SLEEP_SECS), _LONGEST_SLEEP_SECS), self._wake)

    def _wake(self) -> None:
        self._expire(self._matcher.horizon(self._clock()))


if __name__ == "__main__":
    Join().run()
