"""The forms that a time in a tuple may have. The Node client takes the same."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from typing import Any

from anybolt_client.errors import NeverRetry

_LARGEST_TIME = 1e30
_EPOCH = r"-?\d{1,30}(\.\d+)?"
# What `fromisoformat` takes differs between versions of Python, so this says what is a time.
_DATE = r"\d{4}(?:-\d\d-\d\d|\d{4}|-W\d\d(?:-\d)?|W\d\d\d?)"
_CLOCK = r"(?:[01]\d|2[0-3])(?:(?P<colon>:?)\d\d(?:(?P=colon)(?P<second>\d\d)(?:[.,]\d+)?)?)?"
_OFFSET = r"[+-]\d\d(?::[0-5]\d(?::[0-5]\d(?:[.,]\d+)?)?|[0-5]\d(?:[0-5]\d(?:[.,]\d+)?)?)?"
_MOMENT = rf"{_DATE}(?:\D{_CLOCK}(?P<zone> ?(?:[Zz]|{_OFFSET}))?)?"


@cache  # Compiling at import would slow the start of every component.
def _matcher(pattern: str) -> Callable[[str], re.Match[str] | None]:
    return re.compile(pattern, re.ASCII).fullmatch


def as_time(value: Any) -> float:
    """A number as it is, or text as Unix seconds. A date with no offset is in UTC."""
    found = _parse(value) if isinstance(value, str) else value
    if isinstance(found, int | float) and type(found) is not bool and abs(found) < _LARGEST_TIME:
        return found
    raise NeverRetry(f"{value!r:.80} is not a time: use a number or ISO 8601 text")


def _parse(text: str) -> float | None:
    if epoch := _matcher(_EPOCH)(text):
        return float(text) if epoch[1] else int(text)
    if not (match := _matcher(_MOMENT)(text)):
        return None
    if (zone := match["zone"]) and zone[0] in " z":
        text = text.removesuffix(zone) + zone.lstrip().upper()
    if match["second"] == "60":  # A leap second has no Unix time of its own.
        text = f"{text[: match.start('second')]}59{text[match.end('second') :]}"
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return (moment if zone else moment.replace(tzinfo=UTC)).timestamp()
