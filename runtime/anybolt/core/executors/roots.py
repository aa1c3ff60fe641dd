"""Roots: tracked tuples, as their source emitted them. Each is the start of a tree."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from anybolt.core.arrays import Indexes
from anybolt.core.failure import Tries
from anybolt.core.records import Origin
from anybolt_bridge.columns import Rows, Selection


@dataclass(slots=True)
class Progress:
    """Shared by the roots that lead up to one position of a spout."""

    unfinished: int = 0


@dataclass(slots=True)
class Roots:
    """Some roots of one task and stream, which have so far all fared alike."""

    incarnation: int  # of the process that emitted them
    task: int
    stream: str
    serials: NDArray[np.int64]
    rows: Rows  # without columns, once nothing will need them
    direct: Indexes | None
    emitted_at: float
    heard: bool = True  # its source gave it an id, and so hears its verdict
    retried: bool = False  # the worker answers for it, so its source hears no fail
    progress: Progress | None = None
    sent_as: int = 0  # its position among all that its source has sent
    tries: Tries | None = None
    cohort: int = 0
    origin: Origin | None = None

    @property
    def count(self) -> int:
        return len(self.serials)

    @property
    def is_retried_in_place(self) -> bool:
        """A tuple of its tree that fails goes to the same task again."""
        return self.retried

    def count_towards(self, progress: Progress) -> None:
        self.progress = progress
        progress.unfinished += self.count

    def drop_values(self) -> None:
        self.rows = Rows(self.count, [], 0)

    def take(self, rows: Selection) -> Self:
        if isinstance(rows, slice):
            return self._part(rows)
        return self if len(rows) == self.count else self._part(np.sort(rows))

    def join_key(self) -> tuple[object, ...]:
        """Roots with equal keys can be joined."""
        shape = len(self.rows.columns), self.direct is None
        sender = self.incarnation, self.task, self.stream, self.origin
        return sender, self.heard, id(self.progress), shape

    def join(self, others: Sequence["Roots"]) -> Self:
        parts: list[Roots] = [self, *others]
        targets = [part.direct for part in parts if part.direct is not None]
        return replace(
            self,
            serials=np.concatenate([part.serials for part in parts]),
            rows=Rows.join([part.rows for part in parts]),
            direct=np.concatenate(targets) if targets else None,
        )

    def _part(self, rows: Selection) -> Self:
        direct = None if self.direct is None else self.direct[rows]
        return replace(self, serials=self.serials[rows], rows=self.rows.take(rows), direct=direct)
