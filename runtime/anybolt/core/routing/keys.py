"""Hashing keys, to the same number in every process, run and dialect.

Stored state sits with the task that its key hashes to, so this must never change.
"""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import mmh3
import numpy as np
from numpy.typing import NDArray

from anybolt_bridge.columns import Column
from anybolt_bridge.errors import BadValueError

_MULTIPLIER = 0x9E3779B97F4A7C15
_MIXER = 0xBF58476D1CE4E5B9
_NULL = 0x6E756C6C
_SIGN_BIT = 1 << 63
_ALL_BITS = (1 << 64) - 1

# One row's hash, or those of many rows.
Hashes = TypeVar("Hashes", int, NDArray[np.uint64])


def hash_keys(columns: Sequence[Column]) -> NDArray[np.uint64]:
    """A well-mixed 64-bit hash of each row."""
    mixed = hash_column(columns[0]) * _MULTIPLIER
    for column in columns[1:]:
        mixed = (mixed + hash_column(column)) * _MULTIPLIER
    return _finished(mixed)


def hash_key(columns: Iterable[list[Any]], row: int) -> int:
    """`hash_keys` for one row, without the cost of numpy's calls."""
    mixed = 0
    for column in columns:
        mixed = (mixed + _hash(column[row])) * _MULTIPLIER
    return _finished(mixed & _ALL_BITS)


def _finished(mixed: Hashes) -> Hashes:
    mixed ^= mixed >> 32
    mixed *= _MIXER
    mixed &= _ALL_BITS
    mixed ^= mixed >> 32
    return mixed


def hash_column(column: Column) -> NDArray[np.uint64]:
    """The first three cases are `_hash` without any Python bytecode for each value."""
    if short := column.short_texts():
        return _murmur3(*short.padded()).astype(np.int64).view(np.uint64)
    if (texts := column.texts()) is not None:
        return np.fromiter(map(mmh3.hash, texts), np.int64, len(texts)).view(np.uint64)
    if (integers := column.integers()) is not None:
        return integers.view(np.uint64)
    values = column.keys()
    return np.fromiter(map(_hash, values), np.int64, len(values)).view(np.uint64)


def _hash(value: Any) -> int:
    kind = type(value)
    if kind is str:
        return mmh3.hash(value if value.isascii() else value.encode(errors="surrogatepass"))
    if kind is bytes:
        return mmh3.hash(value)
    if value is None:
        return _NULL
    if kind is float and not value.is_integer():
        return mmh3.hash(value.hex())
    if kind in (int, bool, float):  # 1, 1.0 and True are one key
        number = int(value)
        return number if -_SIGN_BIT <= number < _SIGN_BIT else mmh3.hash(hex(number))
    if kind is list:
        return _fold(map(_hash, value))
    if kind is dict:
        return _fold(sorted(_fold(map(_hash, entry)) for entry in value.items()))
    raise BadValueError("a custom type cannot be a key, since languages may encode it differently")


def _fold(hashes: Iterable[int]) -> int:
    folded = 1
    for item in hashes:
        folded = (folded * _MULTIPLIER + item) % _SIGN_BIT
    return folded


def _murmur3(rows: NDArray[np.uint8], lengths: NDArray[np.uint8]) -> NDArray[np.int32]:
    """`mmh3.hash` of each row, which zeros fill up. That library takes one object at a time."""
    hashes = np.zeros(len(rows), np.uint32)
    for at in range(0, int(lengths.max()), 4):
        block = rows.view("<u4")[:, at // 4] * np.uint32(0xCC9E2D51)
        hashes ^= _rotated(block, 15) * np.uint32(0x1B873593)  # zeros change nothing
        stirred = _rotated(hashes, 13) * np.uint32(5) + np.uint32(0xE6546B64)
        hashes ^= (hashes ^ stirred) * (lengths >= at + 4)  # only after a whole block
    hashes ^= lengths
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        hashes ^= hashes >> shift
        hashes *= factor
    hashes ^= hashes >> 16
    return hashes.view(np.int32)


def _rotated(numbers: NDArray[np.uint32], bits: int) -> NDArray[np.uint32]:
    rotated = numbers << np.uint32(bits)
    rotated |= numbers >> np.uint32(32 - bits)
    return rotated
