"""How JSON values become a spout's fields, by its `fields` and its option `into`. No I/O."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any

from msgspec import DecodeError, ValidationError

from anybolt_bridge.values import MAX_DEPTH, check_depth

RECORDS_TO_SHOW_KEYS = 10_000  # a key that none of so many has is likely to be misspelled

_TAG = re.compile(r'"\$(?:bytes|float|ext|map)"')


def check_fields(fields: Sequence[str], into: str | None, reader: str) -> Iterator[str]:
    if not fields and not into:
        yield (
            f"{reader} needs `fields: [key, ...]` to pick keys as columns,"
            " or `into: NAME` under `with` to put each whole value in one field"
        )
    if fields and into and into not in fields:
        yield f"`into` names {into!r}; add that to `fields`"


def pick(
    values: list[Any], name: str, into: str | None, absent: Iterable[Any] = repeat(None)
) -> list[Any]:
    """The column for one field. `absent` has what each value gives if it lacks the key."""
    if name == into:
        return values
    try:
        return list(map(dict.get, values, repeat(name), absent))
    except TypeError:
        raise ValueError(f"not a JSON object, so it has no key {name!r}") from None


def check_nesting(values: list[Any], into: str | None) -> None:
    """Without `into`, the outermost object is no part of a tuple, and so does not count."""
    check_depth(values, 0 if into else -1)


def may_have_tags(text: str) -> bool:
    """If so, its columns go through `from_tagged`."""
    return bool(_TAG.search(text))


def explain_json(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return f"it nests more than {MAX_DEPTH} levels deep"
    if type(error) is DecodeError:
        return f"not valid JSON: {str(error).removeprefix('JSON is malformed: ')}"
    if type(error) is ValidationError and "out of range" in str(error):
        return "a number is out of range: a float must fit 64 bits, and an integer 4,300 digits"
    return str(error)
