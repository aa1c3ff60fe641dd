"""When to start a lost process again, and when to give up."""

from dataclasses import dataclass

_FIRST_DELAY_SECS = 0.02
_LONGEST_DELAY_SECS = 2.0
_STEADY_SECS = 10.0
_FIRST_STARTS = 3  # tries for a component that has never been up
_FUTILE_LIVES = 8


@dataclass(frozen=True)
class Life:
    seconds: float
    was_up: bool  # it finished its set-up
    work: int = 0  # tuples emitted and acked
    held: bool = False  # it died holding tuples, which may have poisoned it
    was_killed: bool = False
    saved_state: bool = False


class GiveUpError(Exception):
    """The message completes a sentence about the component."""


class Restarts:
    def __init__(self, is_spout: bool, max_outage_secs: float) -> None:
        self._is_spout = is_spout
        self._max_outage_secs = max_outage_secs
        self._losses = 0  # since it last got anywhere
        self._ever_up = self._ever_worked = False
        self._down_since: float | None = None
        self._last_work = self._alike = 0

    def delay(self, life: Life, now: float) -> float:
        """Return how long to wait before the next life, or raise GiveUpError."""
        steady = life.was_up and life.seconds > _STEADY_SECS
        worked = bool(life.work) or life.held or steady
        # A spout with no stored position repeats itself, so its emits show no progress.
        advanced = steady or (life.saved_state if self._is_spout else bool(life.work))
        self._ever_up |= life.was_up
        self._ever_worked |= worked
        self._losses = 1 if advanced else self._losses + 1
        repeated = life.work == self._last_work and not (life.was_killed or life.saved_state)
        self._alike, self._last_work = self._alike + 1 if repeated else 1, life.work
        if worked or self._down_since is None:
            self._down_since = now
        if self._is_spout and life.work and not steady and self._alike >= _FUTILE_LIVES:
            raise GiveUpError("ends at the same point each time that it is started")
        if not self._ever_up and (self._losses >= _FIRST_STARTS or life.seconds > _STEADY_SECS):
            raise GiveUpError("cannot start")
        if life.was_up and not (self._ever_worked or life.was_killed):
            if self._losses >= _FUTILE_LIVES:
                raise GiveUpError("cannot start")
        elif now - self._down_since > self._max_outage_secs:
            raise GiveUpError("cannot start again (topology.max.outage.secs)")
        return float(min(_FIRST_DELAY_SECS * 2 ** min(self._losses - 1, 20), _LONGEST_DELAY_SECS))
