"""What a join keeps in state. Every later version must open both formats.

Format 2, in which SIDE is `left` or `right`:

    anybolt.join                  JSON text of [inputs, key fields, time fields], two of each
    anybolt.join.format           2
    anybolt.join.latest           the greatest believable time among rows that came from format 1
    anybolt.join.SIDE.dropped     the greatest time of a row that has left
    anybolt.join.SIDE.rows.N.P    part P, from 0, of the bytes of block N, which never change:
                                  msgpack of [times, {field: values}], with the earliest row first
    anybolt.join.SIDE.status.N    how many of the block's first rows have left, as a big-endian u16.
                                  Then a bit for each row, high bit first: it has had a partner.
                                  It is absent while all of that is 0

Format 1 has only the first of those keys, and these two:

    ["anybolt.join.row", N]       [0 for left or 1, time, key's values, {other field: value}]
    ["anybolt.join.alone", N]     true, until that row has had a partner
"""

from collections.abc import Iterator, MutableMapping
from itertools import count, takewhile
from typing import Any, NamedTuple, TypeAlias

import msgspec

from anybolt.connectors.join.spec import SIDES, JoinOptions, Side
from anybolt_bridge.values import pack, unpack

State: TypeAlias = MutableMapping[Any, Any]

_SHAPE = "anybolt.join"
_FORMAT = "anybolt.join.format"
LATEST = "anybolt.join.latest"
_OLD_ROW, _OLD_ALONE = "anybolt.join.row", "anybolt.join.alone"
_VERSION = 2
_LARGEST_PART = 1 << 20


class Unusable(Exception):
    """The join cannot go on from what is stored."""


class StoredBlock(NamedTuple):
    number: int
    times: list[float]
    columns: dict[str, list[Any]]
    gone: int
    paired: bytes


class OldRow(NamedTuple):
    time: float
    values: dict[str, Any]
    paired: bool


class Shelf:
    """The part of state that one side has."""

    def __init__(self, state: State, side: int, frame_bytes: int) -> None:
        self._state, self._prefix = state, f"{_SHAPE}.{SIDES[side]}."
        self._part_bytes = min(frame_bytes // 4, _LARGEST_PART)

    @property
    def dropped(self) -> float | None:
        time: float | None = self._state.get(self._prefix + "dropped")
        return time

    def note_dropped(self, time: float) -> None:
        if self.dropped is None or time > self.dropped:
            self._state[self._prefix + "dropped"] = time

    def write(self, number: int, times: list[float], columns: dict[str, list[Any]]) -> None:
        packed, size = pack([times, columns]), self._part_bytes
        for key, start in zip(self._part_keys(number), range(0, len(packed), size)):
            self._state[key] = packed[start : start + size]

    def write_status(self, number: int, gone: int, paired: bytes) -> None:
        self._state[self._status_key(number)] = gone.to_bytes(2) + paired

    def delete(self, number: int) -> None:
        for key in self._stored_parts(number):
            del self._state[key]
        if self._status_key(number) in self._state:
            del self._state[self._status_key(number)]

    def blocks(self) -> Iterator[StoredBlock]:
        state, prefix = self._state, self._prefix + "rows."
        numbers = {int(key.split(".")[-2]) for key in state if str(key).startswith(prefix)}
        for number in sorted(numbers):
            times, columns = unpack(b"".join(state[key] for key in self._stored_parts(number)))
            status = state.get(self._status_key(number)) or bytes(2 + (len(times) + 7) // 8)
            yield StoredBlock(number, times, columns, int.from_bytes(status[:2]), status[2:])

    def _status_key(self, number: int) -> str:
        return f"{self._prefix}status.{number}"

    def _part_keys(self, number: int) -> Iterator[str]:
        return (f"{self._prefix}rows.{number}.{part}" for part in count())

    def _stored_parts(self, number: int) -> Iterator[str]:
        return takewhile(self._state.__contains__, self._part_keys(number))


def _only_renames(stored: str | None, shape: str) -> bool:
    """Whether the shapes differ only in what the sources are called. A swap is more than that."""
    if stored is None:
        return False
    (before, *rest_before), (now, *rest) = map(msgspec.json.decode, (stored, shape))
    same_streams = [stream for _, stream in before] == [stream for _, stream in now]
    swaps = before[0] == now[1] or before[1] == now[0]
    return rest_before == rest and same_streams and not swaps


def claim(state: State, options: JoinOptions, sides: list[Side]) -> None:
    """Make sure that what is stored suits this join."""
    if (version := state.get(_FORMAT, 1)) > _VERSION:
        raise Unusable(f"this join's state has format {version}, which needs a later anybolt")
    inputs = [[side.source, side.stream] for side in sides]
    shape = msgspec.json.encode([inputs, options.keys, options.times]).decode()
    if state.get(_SHAPE) != shape and _only_renames(state.get(_SHAPE), shape):
        state[_SHAPE] = shape
    if state.get(_SHAPE) != shape:
        if any(_is_old_row(key) or ".rows." in key for key in state):
            if _SHAPE not in state:
                raise Unusable(
                    "this join's waiting tuples were moved between its tasks, as by --repartition, "
                    "which a join cannot follow. Restore the dump with the old number of tasks"
                )
            raise Unusable(
                "the tuples that wait in this join have the inputs, keys and times "
                f"{state[_SHAPE]}. Change them back, "
                "or have it start empty with `anybolt state reset FILE COMPONENT`, "
                "or discard all state with --fresh. Output that is already written stays"
            )
        state.clear()  # The times that were dropped say nothing about other inputs.
        state[_SHAPE] = shape
    if _FORMAT not in state:
        state[_FORMAT] = _VERSION


def has_old_rows(state: State) -> bool:
    return any(map(_is_old_row, state))


def take_old_rows(state: State, options: JoinOptions) -> tuple[list[OldRow], list[OldRow]]:
    """Remove each side's rows of format 1."""
    found: tuple[list[OldRow], list[OldRow]] = [], []
    for _, serial in sorted(filter(_is_old_row, state)):
        side, time, key, others = state.pop((_OLD_ROW, serial))
        values = others | dict(zip(options.keys[side], key))
        if type(written := values.get(options.times[side])) is int:
            time = written  # It was stored as a float, which is too short for nanoseconds.
        found[side].append(OldRow(time, values, not state.pop((_OLD_ALONE, serial), False)))
    return found


def _is_old_row(key: object) -> bool:
    return type(key) is tuple and key[0] == _OLD_ROW
