"""When to start a lost process again, and when to give up."""

_FIRST_DELAY_SECS = 0.02
_LONGEST_DELAY_SECS = 2.0
_STEADY_SECS = 10.0
_FIRST_STARTS = 3  # tries for a component that has never been up
_FRUITLESS_LIVES = 8  # in a row, for one that comes up but has never done anything


class Restarts:
    def __init__(self, is_spout: bool, max_outage_secs: float) -> None:
        self._is_spout = is_spout
        self._max_outage_secs = max_outage_secs
        self._losses = 0  # since it last did useful work
        self._ever_up = self._ever_worked = False
        self._down_since: float | None = None

    def delay(
        self, now: float, was_up: bool, worked: bool, held: bool, lived: float
    ) -> float | None:
        """Return how long to wait, or None to give up.

        A process that died holding tuples may have been poisoned, so that is never a reason to.
        """
        self._ever_up |= was_up
        steady = was_up and lived > _STEADY_SECS
        self._ever_worked |= worked or held or steady
        # A spout that starts over can do the same work in each of its lives.
        self._losses = 1 if steady or (worked and not self._is_spout) else self._losses + 1
        if was_up or self._down_since is None:
            self._down_since = now
        if (
            (not self._ever_up and (self._losses >= _FIRST_STARTS or lived > _STEADY_SECS))
            or (not self._ever_worked and self._losses >= _FRUITLESS_LIVES)
            or now - self._down_since > self._max_outage_secs
        ):
            return None
        return float(min(_FIRST_DELAY_SECS * 2 ** min(self._losses - 1, 20), _LONGEST_DELAY_SECS))
