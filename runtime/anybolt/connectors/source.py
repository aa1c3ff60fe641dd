"""What the built-in spouts make of the records that they read."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class Accepted(NamedTuple):
    """The arguments of `Spout.emit_columns`."""

    columns: Sequence[Sequence[Any]]
    ids: Sequence[int]


class Rejected(NamedTuple):
    """The arguments of `Spout.reject`."""

    values: Sequence[Any]
    id: int
    reason: str
