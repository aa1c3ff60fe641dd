"""How far one window's or join's time has come, by what all its tasks have reported."""

import math
from collections.abc import Iterable, Mapping
from decimal import Decimal

from anybolt.core.executors.tally import AGREEING_SUSPECTS
from anybolt.core.records import Heard, Origin, TimeRecord, latest_heard
from anybolt_bridge.messages import Timing

# After the last input, the clock for idleness runs on for this share of `idle_secs`. So a pause
# of all origins makes none of them idle.
_PAUSE_SHARE = 0.25
_LARGEST_EXACT = 2.0**53


class Frontier:
    def __init__(self, timing: Timing) -> None:
        self.timing = timing
        self.watermark = self.greatest = self.floor = -math.inf
        self.heard: dict[Origin, Heard] = {}
        self._records: dict[int, TimeRecord] = {}
        self._awake_secs = 0.0  # the clock for idleness
        self._awake_when_heard: dict[Origin, float] = {}

    def update(self, records: Mapping[int, TimeRecord], floor: float) -> set[Origin]:
        """Return the origins that have been heard since the last call."""
        fresh: set[Origin] = set()
        merged = latest_heard(records.values())
        for task, record in records.items():
            if (before := self._records.get(task, TimeRecord())) is not record:
                fresh.update(it.origin for it in set(record.heard).difference(before.heard))
            self.watermark = max(self.watermark, record.watermark)
            self.greatest = max(self.greatest, record.greatest)
        self._records, self.heard, self.floor = dict(records), merged, floor
        self._awake_when_heard = {
            origin: self._awake_secs if origin in fresh else self._awake_when_heard[origin]
            for origin in merged
        }
        self._believe_the_majority(records.values())
        return fresh

    def pass_time(self, since: float, until: float, last_input_at: float) -> None:
        until = min(until, last_input_at + _PAUSE_SHARE * self.timing.idle_secs)
        self._awake_secs += max(until - since, 0)

    def advance(self, watermark: float) -> None:
        self.watermark = max(self.watermark, watermark)

    def time_of(self, origin: Origin) -> float:
        return self.heard[origin].time if origin in self.heard else -math.inf

    def less_lateness(self, time: float) -> float:
        """As on paper: 1.1 less 0.1 is not above 1. A large integer may have been rounded up."""
        if abs(time) >= _LARGEST_EXACT:
            return time - (self.timing.lateness or 0) - 2 * math.ulp(min(abs(time), 1e300))
        return float(Decimal(repr(time)) - Decimal(repr(self.timing.lateness or 0)))

    def is_idle(self, origin: Origin, running_secs: float) -> bool:
        if origin not in self.heard:
            return running_secs >= self.timing.idle_secs
        return self._awake_secs - self._awake_when_heard[origin] >= self.timing.idle_secs

    def _believe_the_majority(self, records: Iterable[TimeRecord]) -> None:
        """So a stream in milliseconds works. The tasks then judge their suspects again."""
        recent = {time for it in records for time in it.recent}
        if (
            len(recent) >= AGREEING_SUSPECTS
            and sum(it.suspected - it.believed for it in records) > 0
        ):
            self.greatest = max(self.greatest, min(recent))
