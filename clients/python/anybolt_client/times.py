"""The forms that a time in a tuple may have. The Node client takes the same."""

import math
import re
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from typing import Any

from anybolt_client.errors import NeverRetry

EXACT_IN_A_FLOAT = 2**53  # A float holds every integer up to here.
_LARGEST_TIME = 1e30
_NUMBER = (int, float)
_EPOCH = r"-?\d{1,30}(\.\d+)?"
# What `fromisoformat` takes differs between versions of Python, so this says what is a time.
_DATE = r"\d{4}(?:-\d\d-\d\d|\d{4}|-W\d\d(?:-\d)?|W\d\d\d?)"
# In `2024-03-31+02:00`, what follows the date could be a zone as well as a time of day.
_SEPARATOR = r"(?![+-]\d\d(?::?\d\d)?\Z)\D"
_CLOCK = r"(?:[01]\d|2[0-3])(?:(?P<colon>:?)\d\d(?:(?P=colon)(?P<second>\d\d)(?:[.,]\d+)?)?)?"
_OFFSET = r"[+-]\d\d(?::[0-5]\d(?::[0-5]\d)?|[0-5]\d(?:[0-5]\d)?)?"
_MOMENT = rf"(?P<date>{_DATE})(?:{_SEPARATOR}(?P<clock>{_CLOCK})(?: ?(?P<zone>[Zz]|{_OFFSET}))?)?"
# The commonest forms, which `fromisoformat` can have as they are.
_USUAL = r"\d{4}-\d\d-\d\d[T ](?:[01]\d|2[0-3]):\d\d:[0-5]\d(?:\.\d+)?(?:Z|[+-]\d\d:[0-5]\d)?"
_ZERO, _ZERO_WITH_NO_ZONE = datetime(1970, 1, 1, tzinfo=UTC), datetime(1970, 1, 1)


@cache  # Compiling at import would slow the start of every component.
def _matcher(pattern: str) -> Callable[[str], re.Match[str] | None]:
    return re.compile(pattern, re.ASCII).fullmatch


def as_time(value: Any) -> float:
    """A number as it is, or text or a `datetime` as Unix seconds. With no offset it is in UTC."""
    found = _parse(value) if isinstance(value, str) else value
    if isinstance(found, _NUMBER) and type(found) is not bool and abs(found) < _LARGEST_TIME:
        return found
    if isinstance(value, datetime):
        return as_time(_unix_seconds(value))  # It is NaN for pandas's NaT.
    raise NeverRetry(f"{value!r:.80} is not a time: use a number or ISO 8601 text")


def rounded_down(time: float) -> float:
    """As a float, to be reported. Rounded up, a time could close its own window."""
    nearest = float(time)
    return nearest if nearest <= time else math.nextafter(nearest, -math.inf)


def _parse(text: str) -> float | None:
    if not _matcher(_USUAL)(text):
        if epoch := _matcher(_EPOCH)(text):
            return float(text) if epoch[1] else int(text)
        if not (match := _matcher(_MOMENT)(text)):
            return None
        text = _tidied(match)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return _unix_seconds(moment)


def _unix_seconds(moment: datetime) -> float:
    return (moment - (_ZERO if moment.tzinfo else _ZERO_WITH_NO_ZONE)).total_seconds()


def _tidied(match: re.Match[str]) -> str:
    clock = match["clock"] or "00"
    if match["second"] == "60":  # A leap second has no Unix time of its own.
        at = match.start("second") - match.start("clock")
        clock = f"{clock[:at]}59{clock[at + 2 :]}"
    return f"{match['date']}T{clock}{(match['zone'] or '').upper()}"
