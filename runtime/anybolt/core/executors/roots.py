"""Roots: tracked tuples, as their source emitted them. Each is the start of a tree."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from anybolt.core.arrays import Indexes
from anybolt.core.failure import Failure
from anybolt_bridge.columns import Rows, Selection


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
    # The rest is the `Retrier`'s.
    strikes: int = 0  # retries that failed alone
    first_failure: Failure | None = None
    in_streak: bool = False  # counted towards an outage already
    cohort: int = 0  # this and the next two say how they were last sent
    sent_alone: bool = False
    probe: bool = False

    @property
    def count(self) -> int:
        return len(self.serials)

    def drop_values(self) -> None:
        self.rows = Rows(self.count, [], 0)

    def take(self, rows: Selection) -> Self:
        if isinstance(rows, slice):
            return self._part(rows)
        return self if len(rows) == self.count else self._part(np.sort(rows))

    def join_key(self) -> tuple[object, ...]:
        """Roots with equal keys can be joined."""
        shape = len(self.rows.columns), self.direct is None
        return self.incarnation, self.task, self.stream, self.strikes, self.in_streak, shape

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
