"""What a receiver's answer means. No I/O."""

from collections.abc import Collection
from datetime import UTC
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import NamedTuple

LONGEST_WAIT_SECS = 300.0

_BUSY = (408, 425, 429)
_BUSY_IF_IT_SAYS_SO = (403, 409)  # with Retry-After
_CREDENTIALS = "Check `token` and `headers`"
_MISDIRECTED = {
    401: _CREDENTIALS,
    405: "Check `url`, which must take a POST",
    407: _CREDENTIALS,
    415: "Check that `url` takes JSON, or set the Content-Type that it wants in `headers`",
}
_AMBIGUOUS = {403: _CREDENTIALS, 404: "Check `url`", 410: "Check `url`"}


class Meaning(Enum):
    ACCEPTED = auto()
    OUTAGE = auto()
    MISDIRECTED = auto()  # the address or the credentials are wrong, whatever the rows
    AMBIGUOUS = auto()  # that, or a refusal
    CONFLICT = auto()  # a refusal, or else an earlier try is still being handled
    REFUSED = auto()


class Answer(NamedTuple):
    meaning: Meaning
    reason: str = ""
    advice: str = ""  # for when it is misdirected
    wait: float = 0.0  # the seconds that it asks for
    leaves_doubt: bool = False  # the receiver may have taken the request, or may yet


def answer_to(status: int, reason: str, wait: float | None, refusals: Collection[int]) -> Answer:
    """For any status but 2xx."""
    if status in refusals:
        return Answer(Meaning.REFUSED, reason)
    if status >= 500 or status in _BUSY or (wait is not None and status in _BUSY_IF_IT_SAYS_SO):
        return Answer(Meaning.OUTAGE, reason, "", wait or 0.0, status >= 500 or status == 409)
    if status < 400:
        advice = "Redirects are not followed: set `url` to the address that takes the POST"
        return Answer(Meaning.MISDIRECTED, reason, advice)
    if status in _MISDIRECTED:
        return Answer(Meaning.MISDIRECTED, reason, _MISDIRECTED[status])
    if status in _AMBIGUOUS:
        fix = f"If {status} is how it refuses a bad tuple, set `refusals: [{status}]`"
        return Answer(Meaning.AMBIGUOUS, reason, f"{_AMBIGUOUS[status]}. {fix}")
    return Answer(Meaning.CONFLICT if status == 409 else Meaning.REFUSED, reason)


def seconds_to_wait(retry_after: str | None, date: str | None, now: float) -> float | None:
    """None if it does not say. A date goes by the receiver's own clock, if that is given."""
    if retry_after is None:
        return None
    if retry_after.isascii() and retry_after.replace(".", "", 1).isdigit():
        return min(float(retry_after), LONGEST_WAIT_SECS)
    if (until := _unix_time(retry_after)) is None:
        return None
    return min(max(until - (_unix_time(date or "") or now), 0.0), LONGEST_WAIT_SECS)


def _unix_time(text: str) -> float | None:
    try:
        moment = parsedate_to_datetime(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None
