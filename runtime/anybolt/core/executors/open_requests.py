"""A spout's requests with no verdict yet. A checkpoint holds these, and none of their tuples."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from anybolt.core.executors.roots import Roots


class OpenRequests:
    def __init__(self) -> None:
        self._rows: dict[tuple[int, int], tuple[Roots, int]] = {}  # by incarnation and serial
        self._partly_done: set[tuple[int, int]] = set()

    def add(self, roots: Roots) -> None:
        for row, key in enumerate(_keys(roots, roots.serials)):
            self._rows[key] = roots, row

    def mark_partly_done(self, roots: Roots) -> None:
        self._partly_done.update(key for key in _keys(roots, roots.serials) if key in self._rows)

    def close(self, roots: Roots, serials: NDArray[np.int64]) -> None:
        for key in _keys(roots, serials) if self._rows else ():
            self._rows.pop(key, None)
            self._partly_done.discard(key)

    def has_any_from(self, time: float) -> bool:
        oldest = next(iter(self._rows.values()), None)
        return oldest is not None and oldest[0].emitted_at <= time

    def __iter__(self) -> Iterator[tuple[Roots, bool]]:
        """Requests that are alike, and whether some of their results may have left."""
        groups: dict[tuple[object, ...], tuple[Roots, bool, list[int]]] = {}
        for key, (roots, row) in self._rows.items():
            partly_done = key in self._partly_done
            target = None if roots.direct is None else roots.direct[row]
            groups.setdefault((id(roots), partly_done, target), (roots, partly_done, []))[2].append(
                row
            )
        for roots, partly_done, rows in groups.values():
            yield roots.take(np.array(rows, np.intp)), partly_done


def _keys(roots: Roots, serials: NDArray[np.int64]) -> list[tuple[int, int]]:
    return [(roots.incarnation, serial) for serial in serials.tolist()]
