"""What an exact sink knows about its number, and may conclude if that is missing. No I/O."""

import re

# An id begins with the time of its making. Brokers keep a group's offsets for a day at least.
_TIMED_ID = re.compile(r"([0-9a-f]{8})[0-9a-f]{16}-\d+")
_SURELY_KEPT_SECS = 24 * 3600


class NumberError(Exception):
    """The message is for the user."""


class Number:
    """All tuples up to `own` are stored. Those from there to `_in_doubt` may be."""

    def __init__(self, sink_id: str, acked: int, last: int, now: float) -> None:
        self.own = acked
        self._committed = 0  # by this process
        self._in_doubt = self._highest_sent = last
        timed = _TIMED_ID.fullmatch(sink_id)
        # A number is stored before any record. So if it cannot have expired, there are none.
        if not acked and timed and abs(now - int(timed[1], 16)) < _SURELY_KEPT_SECS:
            self._in_doubt = 0

    def found(self, stored: int | None) -> None:
        """This is what Kafka has, now that no earlier transaction is open."""
        if stored is None and self._in_doubt > self.own:
            raise NumberError(
                f"has no number, so it is unknown whether tuples {self.own + 1} to"
                f" {self._in_doubt} were written. A group's offsets expire after seven days, and go"
                " when their topic is deleted. To write those tuples, perhaps for a second time,"
                " run once with `exact: false`"
            )
        if stored is not None and stored > self._highest_sent:
            raise NumberError(
                f"has tuple {stored}, but the state directory knows of only {self._highest_sent}."
                " So the directory is an older copy, or a copy of it is running too. Use the newest"
                " one alone, or start again with --fresh"
            )
        if stored is not None and stored < self._committed:
            raise NumberError(
                f"is back at tuple {stored}, so Kafka has lost the records from there to tuple"
                f" {self._committed}, which it had committed. The next run will go on without them"
            )
        self.own = self._in_doubt = max(self.own, stored or 0)

    def received(self, number: int) -> None:
        self._highest_sent = max(self._highest_sent, number)

    def committing(self, number: int) -> None:
        self._in_doubt = number

    def committed(self) -> None:
        self.own = self._committed = self._in_doubt
