"""Hashing keys, to the same number in every process, run and dialect.

Stored state sits with the task that its key hashes to, so this must never change.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import mmh3
import numpy as np
from numpy.typing import NDArray

from anybolt_bridge.columns import Column
from anybolt_bridge.errors import BadValueError
from anybolt_bridge.values import check_depth

_MULTIPLIER = 0x9E3779B97F4A7C15
_MIXER = np.uint64(0xBF58476D1CE4E5B9)
_HALF = np.uint64(32)
_NULL = 0x6E756C6C
_SIGN_BIT = 1 << 63


def hash_keys(columns: Sequence[Column]) -> NDArray[np.uint64]:
    """A well-mixed 64-bit hash of each row."""
    mixed = hash_column(columns[0])
    for column in columns[1:]:
        mixed = mixed * np.uint64(_MULTIPLIER) + hash_column(column)
    mixed *= np.uint64(_MULTIPLIER)
    mixed ^= mixed >> _HALF
    mixed *= _MIXER
    mixed ^= mixed >> _HALF
    return mixed


def hash_column(column: Column) -> NDArray[np.uint64]:
    """The first two cases are `_hash` without any Python bytecode for each value."""
    if (texts := column.texts()) is not None:
        return np.fromiter(map(mmh3.hash, texts), np.int64, len(texts)).view(np.uint64)
    if (integers := column.integers()) is not None:
        return integers.view(np.uint64)
    values = column.values()
    check_depth(values)
    return np.fromiter(map(_hash, values), np.int64, len(values)).view(np.uint64)


def _hash(value: Any) -> int:
    kind = type(value)
    if kind is str:
        return mmh3.hash(value.encode(errors="surrogatepass"))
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
