"""The small tables in which a trace keeps what it follows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

_MOST_FOLLOWED = 2_000  # in each table
_SHORT_ARRAY = 256


def among(numbers: NDArray[Any], table: Mapping[int, object]) -> list[int]:
    """Those of the numbers that are keys of the table, each once."""
    if len(numbers) > _SHORT_ARRAY:
        numbers = np.unique(numbers[np.isin(numbers, np.fromiter(table, numbers.dtype))])
    return sorted(table.keys() & numbers.tolist())


def rows_among(numbers: NDArray[Any], table: Mapping[int, object]) -> list[int]:
    """Where those numbers are."""
    found = np.array(among(numbers, table), numbers.dtype)
    return np.flatnonzero(np.isin(numbers, found)).tolist() if len(found) else []


def remember(table: dict[int, Any], key: int, value: object) -> None:
    table[key] = value
    if len(table) > _MOST_FOLLOWED:
        del table[next(iter(table))]
