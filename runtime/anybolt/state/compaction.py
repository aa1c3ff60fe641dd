"""A log of changes, reduced to the state that it leaves."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate
from operator import add

import msgspec

from anybolt.core.records import Change

_KEYS_PER_CHANGE = 50_000
_BYTES_PER_CHANGE = 8 << 20  # SQLite refuses a row of 1 GB, and each change is restored as a frame

_split = msgspec.msgpack.Decoder(list[msgspec.Raw]).decode
_read_times = msgspec.msgpack.Decoder(list[float | None]).decode
_pack = msgspec.msgpack.Encoder().encode


def _canonical(keys: bytes) -> list[bytes]:
    """Re-encode each key, since clients may write the same key as different msgpack bytes."""
    try:
        return list(map(_pack, msgspec.msgpack.decode(keys)))
    except (msgspec.DecodeError, ValueError, RecursionError):  # such as text that is not UTF-8
        return list(map(bytes, _split(keys)))


def _parts(values: dict[bytes, msgspec.Raw]) -> Iterator[list[bytes]]:
    """Cut the keys into runs that each suit one change."""
    keys = list(values)
    ends = [0, *accumulate(map(add, map(len, keys), map(len, values.values())))]
    start = 0
    while start < len(keys):
        fitting = bisect_right(ends, ends[start] + _BYTES_PER_CHANGE) - 1
        stop = min(max(fitting, start + 1), start + _KEYS_PER_CHANGE)
        yield keys[start:stop]
        start = stop


def net_effect(changes: Iterable[Change], now: float) -> list[Change]:
    """The same state, with each key that has not expired set once."""
    values: dict[bytes, msgspec.Raw] = {}
    expiries: dict[bytes, float | None] = {}
    for change in changes:
        keys = _canonical(change.keys)
        values.update(zip(keys, _split(change.values)))
        if change.expires:
            expiries.update(zip(keys, _read_times(change.expires)))
        elif expiries:
            expiries.update(dict.fromkeys(expiries.keys() & keys))
        for key in _canonical(change.deleted) if change.deleted else ():
            values.pop(key, None)
    for key, expiry in expiries.items():
        if expiry is not None and expiry <= now:
            values.pop(key, None)
    return [
        Change(
            _pack(list(map(msgspec.Raw, keys))),
            _pack(list(map(values.__getitem__, keys))),
            _pack(list(map(expiries.get, keys))) if expiries else None,
        )
        for keys in _parts(values)
    ]
