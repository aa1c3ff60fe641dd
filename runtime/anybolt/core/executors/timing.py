"""An executor as a window or a join: the times that it reports, and the watermarks that it gets."""

import math
from collections.abc import Mapping

import numpy as np

from anybolt.core.arrays import spans, split_by
from anybolt.core.executors.held import Held
from anybolt.core.executors.process import Phase, Process
from anybolt.core.executors.tally import Tally
from anybolt.core.records import TaskRecord, TimeRecord
from anybolt_bridge import messages as m
from anybolt_bridge.errors import ProtocolError


class Timing:
    """`clock` is Unix time."""

    def __init__(self, process: Process, held: Held, records: Mapping[int, TaskRecord]) -> None:
        self._process = process
        self._held = held
        self._stored = {task: record.times for task, record in records.items()}
        self._tallies = {task: Tally(it or TimeRecord()) for task, it in self._stored.items()}
        self.floors = dict.fromkeys(records, -math.inf)
        self.declared: m.Timing | None = None
        self.watermark = self._latest = -math.inf
        self.changes = 0  # it grows with all that the keeper of the watermarks should hear
        self._has_started = False
        self._named_outlier: float | None = None
        self.forget_process()

    def forget_process(self) -> None:
        self._sent = self.applied = -math.inf
        self._has_declared = False

    @property
    def goes_by_event_time(self) -> bool:
        return self.declared is not None and self.declared.lateness is not None

    @property
    def is_behind(self) -> bool:
        return self.applied < self.watermark and (self.goes_by_event_time or not self._has_started)

    def record(self, task: int) -> TimeRecord | None:
        if self.goes_by_event_time:
            return self._tallies[task].record()
        return None if self._has_started else self._stored[task]

    # What the process says. Each raises ProtocolError.

    def declare(self, timing: m.Timing) -> None:
        if self._process.phase is not Phase.STARTING or self._process.component.role != "bolt":
            raise ProtocolError(
                "only a bolt may send `timing`, and only before it answers `start`", "W1"
            )
        self.declared, self._has_declared = timing, True
        self.changes += 1

    def note_times(self, times: m.Times, clock: float) -> None:
        self._require_event_time("times")
        self._process.stats.late += times.late
        if not times.times:
            return
        bounds, values = np.array(times.ranges), np.frombuffer(times.times, "<f8")
        places = self._held.of_serials(spans(bounds[::2], np.diff(bounds)[::2]))
        for first, at in split_by(self._held.firsts(places)):
            if arrival := self._held.arrivals.get(first):  # or else they have timed out
                self._tallies[arrival.task].note(arrival.origin, values[at], clock)
        self.changes += 1

    def note_floor(self, floor: m.Floor) -> None:
        self._require_event_time("floor")
        if floor.time > self.floors[floor.task]:
            self.floors[floor.task] = floor.time
            self.changes += 1

    def take_outlier(self) -> float | None:
        """A suspect time that the log has not named yet."""
        for tally in self._tallies.values():
            if tally.outlier is not None and tally.outlier != self._named_outlier:
                self._named_outlier = tally.outlier
                return tally.outlier
        return None

    def started(self) -> None:
        if self.declared and not self._has_declared:
            raise ProtocolError(
                "it sent no `timing`, but its last process was a window or a join", "W1"
            )
        self._has_started = True

    def answered(self) -> None:
        self.applied = self._sent

    # What it is told

    def advance(self, watermark: float, latest: float, clock: float) -> None:
        self.watermark, self._latest = max(self.watermark, watermark), max(self._latest, latest)
        for tally in self._tallies.values():
            before = tally.record()
            if self.declared and watermark > tally.watermark:
                tally.forget_silent(self.declared.idle_secs)
            tally.advance(watermark, latest, clock)
            self.changes += tally.record().suspects != before.suspects

    def forget_origins(self) -> None:
        for tally in self._tallies.values():
            tally.forget_origins()

    def send_if_due(self, now: float) -> None:
        if self._sent < self.watermark and not self._process.owes(m.Watermark):
            self.send(now)

    def send(self, now: float) -> None:
        if self.goes_by_event_time:
            self._sent = self.watermark
            self._process.ask(m.Watermark(self.watermark, self._latest), now)

    def _require_event_time(self, message: str) -> None:
        if not self.goes_by_event_time:
            raise ProtocolError(f"it sent `{message}`, but no `timing` with a `lateness`", "W1")
