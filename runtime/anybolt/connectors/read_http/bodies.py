"""Turns a request's body into columns, all of it or none. No I/O."""

import gc
import re
import zlib
from collections.abc import Sequence
from gzip import GzipFile
from io import BytesIO
from itertools import chain
from typing import Any

from msgspec import json

from anybolt.connectors.files.syntax import compression_of
from anybolt.connectors.json_fields import (
    RECORDS_TO_SHOW_KEYS,
    check_nesting,
    explain_json,
    may_have_tags,
    pick,
)
from anybolt.connectors.read_http.refusal import RefusalError
from anybolt_bridge.tagged import from_tagged
from anybolt_bridge.values import MAX_DEPTH, pack

Columns = list[list[Any]]

# A worker holds back at most 32 MiB of one step. Past that, events would go on without their key.
_MOST_EVENTS = 250_000
_MOST_VALUES = 4_000_000  # a short body of empty objects must not become vast columns of nulls
_MOST_PACKED_BYTES = 24 << 20
_MOST_GROWTH = 5  # `0.1,` packs to 9 bytes, and with `into` a value may be there twice
_EVENT_BYTES = 24  # what a worker adds for each

_SHAPES = "send a JSON object, an array of them, or JSON Lines"
_PLACE = re.compile(r"\(byte (\d+)\)$")
_decoder = json.Decoder()


def gunzip(body: bytes, most: int) -> bytes:
    """Its first `most` bytes."""
    try:
        return GzipFile(fileobj=BytesIO(body)).read(most)
    except (OSError, EOFError, zlib.error) as error:
        raise RefusalError(400, f"the body is not valid gzip: {error}") from None


def size_of(body: bytes, columns: Columns) -> int:
    """In bytes, roughly. Missing keys take room too."""
    return len(body) + len(columns[0]) * (_EVENT_BYTES + len(columns))


class BodyParser:
    def __init__(self, fields: Sequence[str], into: str | None) -> None:
        self._fields = fields
        self._into = into
        self._unseen_keys = set(fields) - {into}
        self._events = 0  # while a key is unseen

    def parse(self, body: bytes) -> Columns:
        """Raises RefusalError."""
        text = _as_text(body)
        try:
            events = _events_in(text)
            if len(events) > (most := min(_MOST_EVENTS, _MOST_VALUES // len(self._fields))):
                raise RefusalError(413, f"the body has over {most:,} events; send it in parts")
            if len(text) > 2 * MAX_DEPTH and _may_nest_too_deep(events):
                check_nesting(events, self._into)
            columns = [pick(events, name, self._into) for name in self._fields]
            if "$" in text and may_have_tags(text):
                columns = list(map(from_tagged, columns))
        except (ValueError, RecursionError) as error:
            raise RefusalError(400, _explain(error, text)) from None
        most = _MOST_PACKED_BYTES
        if len(body) * _MOST_GROWTH + _MOST_VALUES > most and len(pack(columns)) > most:
            raise RefusalError(
                413, f"the body makes over {most:,} bytes of tuples; send it in parts"
            )
        if self._unseen_keys:
            self._unseen_keys.difference_update(chain.from_iterable(events))
            self._events += len(events)
        return columns

    def take_unseen_keys(self, least_events: int = RECORDS_TO_SHOW_KEYS) -> list[str]:
        """The fields that no event has had a key for, once there have been so many events."""
        if self._events < least_events:
            return []
        keys, self._unseen_keys, self._events = self._unseen_keys, set(), 0
        return sorted(keys)


def _as_text(body: bytes) -> str:
    try:
        return body.decode().removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        if kind := compression_of(body):
            reason = f"compressed ({kind}); send it plain, or as gzip with `Content-Encoding: gzip`"
        else:
            reason = f"not valid UTF-8: byte {error.start + 1:,} is 0x{body[error.start]:02x}"
        raise RefusalError(400, f"the body is {reason}") from None


def _events_in(text: str) -> list[Any]:
    # `decode_lines` goes by values, not lines. So it also takes objects that are spread over
    # several lines, and JSON Lines whose line breaks `curl -d` has dropped.
    # Without the spaces, it reports a lone surrogate near the end as truncation.
    events: list[Any] = _decoder.decode_lines(text + " " * 6)
    if not events:
        raise ValueError(f"the body is empty; {_SHAPES}")
    if len(events) == 1 and type(events[0]) is list:
        events = events[0]
    if not {dict}.issuperset(map(type, events)):
        number = next(at for at, it in enumerate(events, 1) if type(it) is not dict)
        raise ValueError(f"event {number:,} is not a JSON object; {_SHAPES}")
    return events


def _may_nest_too_deep(events: list[Any]) -> bool:
    """It goes down a level at a time, with no bytecode for each value."""
    level = events
    return all(level := gc.get_referents(*level) for _ in range(MAX_DEPTH))


def _explain(error: Exception, text: str) -> str:
    reason = explain_json(error)
    if "\0" in text[:4]:
        return "the body looks like UTF-16 or UTF-32; send it as UTF-8"
    if found := _PLACE.search(reason):
        before = text.encode()[: int(found[1])].decode(errors="ignore").split("\n")
        return f"{reason[: found.start()]}(line {len(before):,}, column {len(before[-1]) + 1:,})"
    return reason
