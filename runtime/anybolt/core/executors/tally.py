"""The times that one task of a window or a join has reported."""

import math

import numpy as np
from numpy.typing import NDArray

from anybolt.core.records import Heard, Origin, TimeRecord

AGREEING_SUSPECTS = 3  # this many different ones may be a stream in another unit, not mistakes
_MOST_ORIGINS = 256  # past this, those that can hold nothing back are forgotten


class Tally:
    """A time above twice both the clock and all believed times is suspect, and moves nothing."""

    def __init__(self, record: TimeRecord) -> None:
        self.watermark, self._greatest = record.watermark, record.greatest
        self._heard = {it.origin: it for it in record.heard}
        self._believed, self._suspected = record.believed, record.suspected
        self._recent = list(record.recent)
        # The greatest of each origin and magnitude, in case they come to be believed.
        self._suspects = {(origin, math.frexp(it)[1]): it for origin, it in record.suspects}
        self._record: TimeRecord | None = record

    @property
    def outlier(self) -> float | None:
        """The last suspect, if it is in the minority."""
        return self._recent[-1] if self._recent and self._suspected <= self._believed else None

    def record(self) -> TimeRecord:
        """The same object, until something changes."""
        if self._record is None:
            suspects = tuple((origin, time) for (origin, _), time in self._suspects.items())
            doubts = (self._believed, self._suspected, tuple(self._recent), suspects)
            heard = tuple(self._heard.values())
            self._record = TimeRecord(self.watermark, self._greatest, heard, *doubts)
        return self._record

    def note(self, origin: Origin | None, times: NDArray[np.float64], clock: float) -> None:
        times = times[np.isfinite(times)]
        if len(times) and times.max() > (ceiling := self._ceiling(clock)):
            self._suspect(origin, times[times > ceiling])
            times = times[times <= ceiling]
        if len(times):
            self._believe(origin, float(times.max()), clock)
            self._believed += len(times)
        self._judge_again(clock)
        self._record = None

    def advance(self, watermark: float, greatest: float, clock: float) -> None:
        """Take in what all the bolt's tasks have found together."""
        if watermark > self.watermark or greatest > self._greatest:
            self.watermark = max(self.watermark, watermark)
            self._greatest = max(self._greatest, greatest)
            self._judge_again(clock)
            self._record = None

    def forget_silent(self, idle_secs: float) -> None:
        """A run that gets a new file each minute must not remember them all."""
        if len(self._heard) > _MOST_ORIGINS:
            since = max(it.at for it in self._heard.values()) - idle_secs
            self._heard = {
                origin: it
                for origin, it in self._heard.items()
                if it.time >= self.watermark or it.at >= since
            }

    def forget_origins(self) -> None:
        self._heard, self._record = {}, None

    def _ceiling(self, clock: float) -> float:
        return 2 * max(clock, self._greatest)

    def _believe(self, origin: Origin | None, time: float, clock: float) -> None:
        self._greatest = max(self._greatest, time)
        if origin is not None:
            before = self._heard.get(origin)
            self._heard[origin] = Heard(origin, max(time, before.time) if before else time, clock)

    def _suspect(self, origin: Origin | None, times: NDArray[np.float64]) -> None:
        new = [time for time in dict.fromkeys(times.tolist()) if time not in self._recent]
        self._suspected += len(new)
        self._recent = (self._recent + new)[-AGREEING_SUSPECTS:]
        magnitudes = np.frexp(times)[1]
        for magnitude in np.unique(magnitudes).tolist():
            peak, key = float(times[magnitudes == magnitude].max()), (origin, magnitude)
            self._suspects[key] = max(self._suspects.pop(key, peak), peak)
        while len(self._suspects) > _MOST_ORIGINS:
            del self._suspects[next(iter(self._suspects))]

    def _judge_again(self, clock: float) -> None:
        while cleared := [
            it for it, time in self._suspects.items() if time <= self._ceiling(clock)
        ]:
            for key in cleared:
                self._believe(key[0], self._suspects.pop(key), clock)
            self._recent = [time for time in self._recent if time > self._ceiling(clock)]
            self._believed += self._suspected - len(self._recent)
            self._suspected = len(self._recent)
